"""Whose fault it is when base crashes. Its own lets any head pass as `new`, so that needs proof."""

import re
from dataclasses import replace
from http import HTTPStatus

import msgspec

from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems.failures import outside_cause
from drift_bot.measure.measured import Measured

_ERROR_STATUS = re.compile(
    "|".join([r"\b[45]\d\d\b", *(status.phrase for status in HTTPStatus if status >= 400)]),
    re.IGNORECASE,
)


def judged_alone(base: Measured) -> Measured:
    """By what it printed."""
    if base.error and base.crashed:
        output = base.error.output
        if base.plan.target.serve and base.crash_reached_outside is False:
            # It spoke to no server but its own, so any refusal came from its own code.
            output = _ERROR_STATUS.sub("", output)
        cause = outside_cause(output)
        return _in_doubt(base, f"perhaps because of {cause}") if cause else base
    failures = base.renderings.failures if base.renderings else {}
    return _failures_in_doubt(
        base, {name for name in failures if outside_cause(failures[name].output)}
    )


def judged_by_earlier_run(base: Measured, earlier: Measured) -> Measured:
    """What the same files have rendered before is not simply broken."""
    if not earlier.renderings:
        return base
    if base.crashed:
        return _in_doubt(base, "though it worked in an earlier run")
    return _failures_in_doubt(base, set(earlier.renderings.blocks))


def judged_by_reach(base: Measured, head: Measured) -> Measured:
    """A program that uses a service or a file of the machine may put its failure in any words."""
    reached = base.crash_reached_outside or (head.renderings and head.renderings.reached_outside)
    if base.crashed and reached:
        return _in_doubt(base, "perhaps because of something outside its tree")
    return base


def _in_doubt(base: Measured, reason: str) -> Measured:
    assert base.error
    return replace(base, error=Undetermined(f"{base.error.message}, {reason}", base.error.output))


def _failures_in_doubt(base: Measured, labels: set[str]) -> Measured:
    """For a source with several blocks, of which some failed."""
    if not base.renderings:
        return base
    failures = {
        label: msgspec.structs.replace(failed, broken=False) if label in labels else failed
        for label, failed in base.renderings.failures.items()
    }
    return replace(base, renderings=msgspec.structs.replace(base.renderings, failures=failures))
