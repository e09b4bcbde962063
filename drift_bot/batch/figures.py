"""What follows from a batch's measurements: its saving, what cancels out, and when it is due."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import get_args

import msgspec

from drift_bot.batch.grouping import grouping
from drift_bot.batch.model import BatchReport, Cost, Queued
from drift_bot.core.config.github import Batch, Weekday
from drift_bot.core.config.model import Config
from drift_bot.github.acceptance import is_batchable
from drift_bot.github.model import Pull
from drift_bot.report.model import Report, TargetReport
from drift_bot.report.phrases import counted
from drift_bot.report.policy import decide, judged


def with_figures(batch: BatchReport, config: Config) -> BatchReport:
    """Everything is worked out afresh, since a batch that is read from a file is untrusted."""
    combined = batch.combined and decide(batch.combined, config)
    pulls = tuple(_reviewed(pull, combined, config) for pull in batch.pulls)
    alone = [pull.report for pull in pulls if pull.report and pull.left_out is None]
    priced = combined is not None and is_batchable(combined)
    separately = _cost(alone) if priced else None
    together = _cost([combined]) if priced and combined else None
    saving = None
    if separately and together and None not in (separately.one_off_usd, together.one_off_usd):
        saving = (separately.one_off_usd or 0) - (together.one_off_usd or 0)
    return msgspec.structs.replace(
        batch,
        pulls=pulls,
        combined=combined,
        separately=separately,
        together=together,
        saving_usd=saving,
        grouping=grouping([pull.report for pull in pulls if pull.report], config.batch),
    )


def age_days(pull: Pull, now: datetime) -> float:
    return max(0, (now - (pull.created_at or now)).total_seconds() / 86_400)


def why_due(ages: Sequence[float], schedule: Batch, now: datetime) -> str | None:
    """None while the batch should wait."""
    today: str = get_args(Weekday)[now.astimezone(UTC).weekday()]
    if not ages:
        return None
    if today in schedule.days:
        return f"{today.title()} is a release day"
    if schedule.max_wait_days is not None and max(ages) >= schedule.max_wait_days:
        return f"its oldest pull request has waited {counted(int(max(ages)), 'day')}"
    return None


def _reviewed(pull: Queued, combined: Report | None, config: Config) -> Queued:
    report = pull.report and decide(pull.report, config)
    cancelled = False
    if report and combined and is_batchable(combined) and pull.left_out is None:
        own, left = _changed_places(report), _changed_places(combined)
        gone = bool(own and left and not own & left) if _drifted(combined) else True
        cancelled = gone and bool(_drifted(report))
    return msgspec.structs.replace(pull, report=report, cancelled_out=cancelled)


def _changed_places(report: Report) -> set[tuple[str, str | None]]:
    """By tool, since two changes to one tool can add up to a finding that neither has alone."""
    return {
        (target.name, finding.tool)
        for target in _drifted(report)
        for finding in judged(target).findings
        if finding.verdict != "clean"
    }


def _drifted(report: Report) -> list[TargetReport]:
    return [t for t in report.targets if judged(t).verdict in ("cosmetic", "interface")]


def _cost(deploys: Sequence[Report]) -> Cost:
    impacts = [target.impact for report in deploys for target in _drifted(report)]
    return Cost(
        cold_windows=sum(bool(_drifted(report)) for report in deploys),
        one_off_usd=_total(impact.one_off_usd if impact else None for impact in impacts),
        per_miss_usd=_total(impact.per_miss_usd if impact else None for impact in impacts),
    )


def _total(amounts: Iterable[float | None]) -> float | None:
    """None unless every part is known."""
    parts = list(amounts)
    return None if None in parts else sum(filter(None, parts))
