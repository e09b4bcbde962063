"""The verdict on each block of two measured sides, counting failures and instability too."""

from dataclasses import replace
from typing import Literal

from drift_bot.block.finding import Finding, display_json, worst_first
from drift_bot.block.instability import Instability
from drift_bot.block.model import Block
from drift_bot.block.verdict import Verdict, worst
from drift_bot.conversation.compare import compare_blocks
from drift_bot.conversation.tools import Comparison
from drift_bot.core.config.model import Config
from drift_bot.core.errors import Broken
from drift_bot.core.secrets import redact
from drift_bot.measure.entries import Difference
from drift_bot.measure.observation import Observation
from drift_bot.render.cure import is_only_the_cure
from drift_bot.render.pairing import lined_up, new_failures, requests_in_common
from drift_bot.render.rendering import Failed, Rendering, Renderings
from drift_bot.render.sampling import relabelled
from drift_bot.render.stability import masked, masked_again, masked_pair, worse_than
from drift_bot.report.model import Failure, Fix

_DEFAULTS = Config()
_WITHIN_ONE_SIDE = {"prefix-broken", "prefix-not-shared"}


def differences(
    base: Observation | None,
    head: Observation,
    config: Config = _DEFAULTS,
    model: str | None = None,
) -> dict[str, Difference]:
    """By label. `base` is None where base's source lacks the program."""
    old, new = base.renderings if base else None, head.renderings
    if old and new:
        return between_sides(old, new, config, model)
    if new and base is None:
        found = {label: _new(rendering) for label, rendering in new.blocks.items()}
        return found | {
            label: _failed(None, None, None, one) for label, one in new.failures.items()
        }
    before = old.blocks.get("") if old else None
    after = new.blocks.get("") if new else None
    if isinstance(head.error, Broken) and (old or not base):
        what = "start" if head.stage == "render" else head.stage
        return {"": _unpaired(before, after, _head_fails(what))}
    return {"": replace(_unpaired(before, after), verdict="error")}


def between_sides(
    base: Renderings, head: Renderings, config: Config = _DEFAULTS, model: str | None = None
) -> dict[str, Difference]:
    """By label, in head's order, and then those that head lacks."""
    head = relabelled(head, base)
    found = {}
    for label in head.blocks | head.failures | base.blocks | base.failures:
        old, new = base.blocks.get(label), head.blocks.get(label)
        if label in base.failures or label in head.failures:
            found[label] = _failed(old, new, base.failures.get(label), head.failures.get(label))
        elif old and new:
            found[label] = between(old, new, config, model)
        elif not _is_out_of_reach(old or new, head if old else base):
            found[label] = _unpaired(old, new, _presence(label, old, new))
    return found


def _is_out_of_reach(agent: Rendering | None, other: Renderings) -> bool:
    """The other side ran out of time or played a shallower script, and so may not have met it."""
    if other.ending and other.ending.kind == "busy":
        return True
    depths = [rendering.samples[0].course.depth for rendering in other.blocks.values()]
    return agent is not None and agent.samples[0].course.depth > max(depths, default=3)


def between(
    base: Rendering, head: Rendering, config: Config = _DEFAULTS, model: str | None = None
) -> Difference:
    first, second = base.samples[0], head.samples[0]
    common = requests_in_common(first, second)
    same_depth = first.course.depth == second.course.depth

    def compared(old: Block, new: Block) -> Comparison:
        old, new = lined_up(old, new, common, same_depth=same_depth)
        return compare_blocks(old, new, config, model)

    old, new = masked_pair(base, head)
    comparison = compared(old, new)
    if comparison.verdict != "clean" and (steadier := masked_again(new, head)) != new:
        new, comparison = steadier, compared(old, steadier)
    findings = [
        *comparison.findings,
        *_stability_findings(base, head),
        *new_failures(first, second),
    ]
    if common is not None and same_depth and len(old.requests) >= min(len(new.requests), 2):
        # Whether a request extends the one before it needs no counterpart on the other side.
        whole = compare_blocks(old, new, config, model).findings
        known = {finding.rule for finding in findings}
        findings += [one for one in whole if one.rule in _WITHIN_ONE_SIDE - known]
    return Difference(
        worst(finding.verdict for finding in findings),
        worst_first(findings),
        old,
        new,
        comparison,
        _fix(base, head, findings, old, new),
        base_rendering=base,
        head_rendering=head,
        gaps=_gaps(base, head, common),
    )


def _fix(
    base: Rendering, head: Rendering, findings: list[Finding], old: Block, new: Block
) -> Fix | None:
    """A fix passes the gate, so it must not carry any other change through."""
    mended = {finding.tool for finding in findings if finding.rule == "rule-mended"}
    changed = {finding.tool for finding in findings if finding.verdict not in ("clean", "cosmetic")}
    if mended and (None in mended or changed <= mended):
        return "mends-rule"
    cured = head.stable and not base.stable
    if cured and is_only_the_cure(findings, base.instabilities, old, new):
        return "cures-instability"
    return None


def _gaps(base: Rendering, head: Rendering, common: int | None) -> tuple[str, ...]:
    gaps = [*head.gaps, *(f"On base: {gap}" for gap in base.gaps if gap not in head.gaps)]
    if common is not None:
        what = f"Requests after number {common} were" if common else "The turns were"
        gaps.append(f"{what} not compared, since the two sides' conversations went differently.")
    return tuple(map(redact, gaps))


def _stability_findings(base: Rendering, head: Rendering) -> list[Finding]:
    new = worse_than(head, base)
    findings = [_finding("unstable", "unstable", "now differs between processes", i) for i in new]
    if head.stable:
        rule, message = "instability-cured", "no longer differs between processes"
    else:
        rule, message = "unstable-base", "differed between processes before this change too"
    had = (one for one in base.instabilities if not one.is_remark)
    findings += [_finding(rule, "clean", message, place) for place in had]
    return list(dict.fromkeys(findings))


def _finding(rule: str, verdict: Verdict, message: str, place: Instability) -> Finding:
    return Finding(
        rule=rule,
        verdict=verdict,
        message=message,
        tool=place.tool,
        pointer=place.pointer,
        new=display_json(place.cause),
    )


def _unpaired(base: Rendering | None, head: Rendering | None, *findings: Finding) -> Difference:
    old = masked(base) if base else None
    new = masked(head) if head else None
    return Difference(
        worst(finding.verdict for finding in findings),
        findings,
        old,
        new,
        base_rendering=base,
        head_rendering=head,
        gaps=tuple(map(redact, head.gaps)) if head else (),
    )


def _presence(label: str, base: Rendering | None, head: Rendering | None) -> Finding:
    only = base or head
    assert only
    verdict: Verdict = "interface"
    if only.block.request and head:
        rule, message = "agent-added", "this agent is new"
    elif only.block.request:
        rule, message = "agent-gone", "this agent is no longer reached"
    elif head:
        rule, message = "server-added", "this server is new"
    else:
        rule, message, verdict = "server-gone", "this server is gone, with its tools", "breaking"
    # The fingerprint binds an acceptance to these tools.
    value = display_json([label, masked(only).fingerprint])
    old, new = (value, None) if base else (None, value)
    return Finding(rule=rule, verdict=verdict, message=message, old=old, new=new)


def _head_fails(what: str) -> Finding:
    return Finding(rule="head-fails", verdict="broken", message=f"head does not {what}")


def _new(head: Rendering) -> Difference:
    message = "base has no such target, so nothing was compared"
    return _unpaired(None, head, Finding(rule="target-new", verdict="new", message=message))


def _failed(
    base: Rendering | None, head: Rendering | None, on_base: Failed | None, on_head: Failed | None
) -> Difference:
    """One block of several could not be had, on one side or on both."""
    if on_head and on_head.broken and not on_base:
        found = _unpaired(base, None, _head_fails("start"))
    else:
        found = replace(_unpaired(base, head), verdict="error")
    sides: dict[Literal["base", "head"], Failed | None] = {"base": on_base, "head": on_head}
    failures = tuple(
        Failure(
            side=side,
            stage="render",
            message=redact(one.message),
            output=redact(one.output),
            own_fault=one.broken,
        )
        for side, one in sides.items()
        if one
    )
    return replace(found, failures=failures)
