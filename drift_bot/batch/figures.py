"""What follows from a batch's measurements: its saving, what cancels out, and the exit code."""

from collections.abc import Iterable, Sequence

import msgspec

from drift_bot.batch.grouping import grouping
from drift_bot.batch.model import BatchReport, DeployCost, Queued
from drift_bot.core.config.model import Config
from drift_bot.github.marker import is_batchable
from drift_bot.impact.model import Impact
from drift_bot.report.model import Report, TargetReport
from drift_bot.report.policy import decide, judged


def with_figures(batch: BatchReport, config: Config) -> BatchReport:
    """Everything is worked out afresh, since a batch that is read from a file is untrusted."""
    combined = batch.combined and decide(batch.combined, config)
    pulls = tuple(_judged_again(pull, combined, config) for pull in batch.pulls)
    alone = [pull.report for pull in pulls if pull.report and pull.left_out is None]
    separately = together = saving = None
    if combined and is_batchable(combined, config):
        separately, together = _cost(alone), _cost([combined])
        if separately.one_off_usd is not None and together.one_off_usd is not None:
            saving = separately.one_off_usd - together.one_off_usd
    return msgspec.structs.replace(
        batch,
        pulls=pulls,
        combined=combined,
        separately=separately,
        together=together,
        saving_usd=saving,
        grouping=grouping([pull.report for pull in pulls if pull.report], config.batch),
    )


def exit_code(batch: BatchReport) -> int:
    if batch.combined and not batch.together:  # only a batch that is fit has a cost
        return 3 if batch.combined.verdict == "error" else 1
    unmeasured = any(pull.measurement_failed for pull in batch.pulls)
    return 3 if unmeasured or (batch.release and batch.release.failures) else 0


def _judged_again(pull: Queued, combined: Report | None, config: Config) -> Queued:
    report = pull.report and decide(pull.report, config)
    cancelled = False
    if report and combined and is_batchable(combined, config) and pull.left_out is None:
        cancelled = _cancels_out(report, combined)
    return msgspec.structs.replace(pull, report=report, cancelled_out=cancelled)


def _cancels_out(alone: Report, combined: Report) -> bool:
    if not (_drifted(alone) and _drifted(combined)):
        return bool(_drifted(alone))
    own, remaining = _changed_tools(alone), _changed_tools(combined)
    return bool(own and remaining) and own.isdisjoint(remaining)


def _changed_tools(report: Report) -> set[tuple[str, str | None]]:
    """By tool, since two changes to one tool can add up to a finding that neither has alone."""
    changed = set()
    for target in _drifted(report):
        for finding in judged(target).findings:
            if finding.verdict != "clean":
                changed.add((target.name, finding.tool))
    return changed


def _drifted(report: Report) -> list[TargetReport]:
    return [t for t in report.targets if judged(t).verdict in ("cosmetic", "interface")]


def _cost(deploys: Sequence[Report]) -> DeployCost:
    impacts = []
    for report in deploys:
        impacts += [target.impact or Impact() for target in _drifted(report)]
    return DeployCost(
        cold_windows=sum(bool(_drifted(report)) for report in deploys),
        one_off_usd=_total(impact.one_off_usd for impact in impacts),
        per_miss_usd=_total(impact.per_miss_usd for impact in impacts),
    )


def _total(amounts: Iterable[float | None]) -> float | None:
    """None unless every part is known."""
    parts = list(amounts)
    return None if None in parts else sum(filter(None, parts))
