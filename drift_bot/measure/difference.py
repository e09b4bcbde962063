"""The verdict on two measured sides, counting failures and instability as well as bytes."""

from dataclasses import dataclass

from drift_bot.block.compare import Comparison, compare
from drift_bot.block.finding import Finding, display_json
from drift_bot.block.instability import Instability
from drift_bot.block.model import Block
from drift_bot.block.summary import worst_first
from drift_bot.block.verdict import Verdict, worst
from drift_bot.core.errors import Broken
from drift_bot.measure.side import Measured
from drift_bot.render.stability import Rendering, masked, worse_than
from drift_bot.report.model import Fix


@dataclass(frozen=True)
class Difference:
    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    base: Block | None = None
    head: Block | None = None
    """Both without the values that change on every run."""
    comparison: Comparison | None = None
    fix: Fix | None = None


def difference(base: Measured | None, head: Measured) -> Difference:
    """`base` is None where base has no such target."""
    old = base.rendering if base else None
    if old and head.rendering:
        return between(old, head.rendering)
    before, after = (masked(side.block, side) if side else None for side in (old, head.rendering))
    if isinstance(head.error, Broken) and (old or not base):
        what = "start" if head.stage == "render" else head.stage
        failed = Finding(rule="head-fails", verdict="broken", message=f"head does not {what}")
        return Difference("broken", (failed,), before, after)
    if head.rendering and (base is None or base.crashed):
        why = "base does not start" if base else "base has no such target"
        new = Finding(rule="target-new", verdict="new", message=f"{why}, so nothing was compared")
        return Difference("new", (new,), before, after)
    return Difference("error", (), before, after)


def between(base: Rendering, head: Rendering) -> Difference:
    old, new = masked(base.block, base), masked(head.block, base)
    comparison = compare(old, new)
    if comparison.verdict != "clean" and not head.stable:
        # Or the findings would differ on every run, and no acceptance could ever hold.
        new = masked(new, head)
        comparison = compare(old, new)
    findings = [*comparison.findings, *_stability_findings(base, head)]
    cured = head.stable and not base.stable
    return Difference(
        worst(finding.verdict for finding in findings),
        worst_first(findings),
        old,
        new,
        comparison,
        "mends-rule" if comparison.mends_rule else "cures-instability" if cured else None,
    )


def _stability_findings(base: Rendering, head: Rendering) -> list[Finding]:
    if new := worse_than(head, base):
        return [_finding("unstable", "unstable", "now differs between processes", i) for i in new]
    if base.stable:
        return []
    rule, message = (
        ("instability-cured", "no longer differs between processes")
        if head.stable
        else ("unstable-base", "differed between processes before this change too")
    )
    places = (one for one in base.instabilities if one.cause not in ("date", "working-folder"))
    return [_finding(rule, "clean", message, place) for place in places]


def _finding(rule: str, verdict: Verdict, message: str, place: Instability) -> Finding:
    return Finding(
        rule=rule,
        verdict=verdict,
        message=message,
        tool=place.tool,
        pointer=place.pointer,
        new=display_json(place.cause),
    )
