"""Runs that ended early. Two that stop at the same place say nothing of what comes after it."""

import re
from collections.abc import Sequence

import msgspec

from drift_bot.block.verdict import worst
from drift_bot.core.config.model import Config
from drift_bot.core.errors import Undetermined
from drift_bot.core.secrets import redact
from drift_bot.measure.mixes import Mixer
from drift_bot.measure.observation import Observation
from drift_bot.render.pairing import unfinished
from drift_bot.render.sample import network_advice
from drift_bot.report.model import Failure, TargetReport
from drift_bot.report.policy import judged

_SETTING = re.compile(r"\b[A-Z][A-Z0-9_]{2,}\b")
# pydantic-settings names the field, and reads the variable of that name in any case.
_MISSING_FIELD = re.compile(
    r"validation errors? for \w*(?:Settings|Config)\n(\w+)\n +Field required"
)


def unless_cut_short(entries: Sequence[TargetReport], mixer: Mixer, config: Config) -> TargetReport:
    """A target's first entry, made an `error` if the runs did not get far enough to pass it."""
    first, base, head = entries[0], mixer.base, mixer.head
    if not (base.renderings and head.renderings) or not (reason := _why_unfinished(base, head)):
        return first
    message, output = redact(reason.message), redact(reason.output)
    failure = Failure(side="head", stage="render", message=message, output=output)
    failed = msgspec.structs.replace(
        first, verdict=worst([first.verdict, "error"]), failures=(*first.failures, failure)
    )
    if not mixer.dependencies_differ:
        # If an edit is what cuts the run short, its author must hear, and not the next update.
        is_new = head.renderings.ending and not base.renderings.ending
        is_own = is_new and not head.plan.target.partial and not mixer.change.only_updates
        return msgspec.structs.replace(failed, cause="source") if is_own else first

    # A finding that was seen says more, provided that it holds the update back.
    failing = config.fail_on_for(first.name)
    if any(judged(entry).verdict in failing for entry in entries) and not _is_newly_refused(
        base, head
    ):
        return first
    if first.cause in ("source", "both"):
        effect = msgspec.structs.replace(judged(first), verdict="error")
        return msgspec.structs.replace(failed, cause="both", dependency_effect=effect)
    return msgspec.structs.replace(failed, cause="dependencies")


def _why_unfinished(base: Observation, head: Observation) -> Undetermined | None:
    """Why sides that look alike may not be."""
    assert base.renderings and head.renderings and head.inventory
    advice = network_advice(head.refused, head.plan.target) if head.refused else ""
    if head.renderings.ending and _is_newly_refused(base, head):
        return Undetermined(
            f"{head.renderings.ending.message}. {advice}", head.renderings.ending.output
        )
    if head.inventory.not_fetched:
        return Undetermined(
            f"the program runs `{head.inventory.not_fetched[0]}`, which failed, since a run cannot "
            f"download. Fetch that in the target's `build`. {advice}".strip()
        )
    # Like the gate's other settings, `partial` is base's.
    if ending := unfinished(base.renderings, head.renderings, base.plan.target.partial):
        return Undetermined(f"{ending.message}. {ending.remedy} {advice}".strip(), ending.output)
    return None


def _is_newly_refused(base: Observation, head: Observation) -> bool:
    """Head alone ended early, after it was refused a host that base did not ask for."""
    assert base.renderings and head.renderings
    ends_alone = head.renderings.ending and not base.renderings.ending
    return bool(ends_alone and set(head.refused) - set(base.refused))


def missing_setting(side: Observation, output: str, changed: frozenset[str]) -> str | None:
    """A variable that the last words of a crash name, and that the source takes from outside."""
    if field := _MISSING_FIELD.search(output):
        return field[1].upper()
    named = [name for name in _SETTING.findall(output[-600:]) if name not in side.plan.target.env]
    files = sorted(changed.union(side.read or ()))
    for name in reversed(named):
        # As in `os.environ["NAME"]`, `os.getenv("NAME")` and `process.env.NAME`.
        use = re.compile(rf"(?i:environ|getenv|\benv)\W{{1,3}}(get\W{{1,3}}|var\W{{1,3}})?{name}\b")
        if any(use.search(side.plan.revision.text(path)) for path in files):
            return str(name)
    return None
