"""A batch, and its release, as terminal text, Markdown or JSON."""

import json
from collections.abc import Mapping

from drift_bot.batch.model import BatchReport
from drift_bot.core.config.model import Config
from drift_bot.github import runner
from drift_bot.report.changes import changes_in
from drift_bot.report.codec import dump_report
from drift_bot.report.coverage import containment
from drift_bot.report.model import Report
from drift_bot.report.phrases import clipped
from drift_bot.report.policy import judged
from drift_bot.report.templating import render_template


def show(batch: BatchReport, output_format: str, config: Config) -> str:
    if output_format == "json":
        return dump_report(batch)
    targets = batch.combined.targets if batch.combined else ()
    return render_template(
        "batch.md.j2" if output_format == "markdown" else "batch.txt.j2",
        batch=batch,
        labels=config.labels,
        changes=_changes(batch.combined) if batch.combined else [],
        warnings=_warnings(batch),
        containment=containment(target.coverage for target in targets),
        clipped=clipped,
    )


def write_to_runner(batch: BatchReport, config: Config, env: Mapping[str, str]) -> None:
    runner.write_summary(env, show(batch, "markdown", config))
    released = batch.release.released if batch.release and not batch.release.dry_run else []
    runner.write_outputs(env, {"released": json.dumps(released)})


def _warnings(batch: BatchReport) -> list[str]:
    failures = batch.release.failures if batch.release else []
    return [*failures, *(limit.message for limit in batch.full_limits)]


def _changes(report: Report) -> list[str]:
    """What a release accepts, or what stops it."""
    found = changes_in([(target, judged(target).findings) for target in report.targets])
    lines = [str(change.summary) for change in found if change.kind != "note"]
    for target in report.targets:
        lines += [f"{target.name}: {failure.message}" for failure in target.failures]
    return lines
