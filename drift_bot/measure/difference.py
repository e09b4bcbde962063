"""The verdict on two measured sides, counting failures and instability as well as bytes."""

from drift_bot.block.compare import compare
from drift_bot.block.finding import Finding, display_json
from drift_bot.block.instability import Instability
from drift_bot.block.summary import worst_first
from drift_bot.block.verdict import Verdict, worst
from drift_bot.core.errors import Broken
from drift_bot.measure.side import Measured
from drift_bot.measure.target_report import Difference
from drift_bot.render.stability import Rendering, masked, worse_than
from drift_bot.report.model import Fix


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
    fix: Fix | None = None
    if comparison.mends_rule:
        fix = "mends-rule"
    elif head.stable and not base.stable:
        fix = "cures-instability"
    return Difference(
        worst(finding.verdict for finding in findings),
        worst_first(findings),
        old,
        new,
        comparison,
        fix,
    )


def _stability_findings(base: Rendering, head: Rendering) -> list[Finding]:
    if new := worse_than(head, base):
        return [_finding("unstable", "unstable", "now differs between processes", i) for i in new]
    if base.stable:
        return []
    if head.stable:
        rule, message = "instability-cured", "no longer differs between processes"
    else:
        rule, message = "unstable-base", "differed between processes before this change too"
    places = (one for one in base.instabilities if not one.is_remark)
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
