"""A batch, and its release, as terminal text, Markdown or JSON."""

import json
from collections.abc import Mapping

from drift_bot.batch.model import BatchReport, Cost, Queued, Release
from drift_bot.core.config.github import Batch
from drift_bot.core.config.model import Config
from drift_bot.github import runner
from drift_bot.report.codec import dump_report
from drift_bot.report.model import Report
from drift_bot.report.phrases import clipped, counted, usd
from drift_bot.report.policy import judged

_SHOWN_PULLS = 200
_SHOWN_CHANGES = 20


def show(batch: BatchReport, output_format: str, config: Config) -> str:
    from drift_bot.report.templating import render_template

    if output_format == "json":
        return dump_report(batch)
    release = batch.release
    return render_template(
        "batch.md.j2" if output_format == "markdown" else "batch.txt.j2",
        batch=batch,
        headline=_headline(batch, config),
        rows=[_row(pull, release) for pull in batch.pulls[:_SHOWN_PULLS]],
        paragraphs=[*_findings(batch), *(_release(release, batch) if release else [])],
        changes=_changes(batch.combined) if batch.combined else [],
    )


def tell_runner(batch: BatchReport, config: Config, env: Mapping[str, str]) -> None:
    runner.write_summary(env, show(batch, "markdown", config))
    released = batch.release.released if batch.release and not batch.release.dry_run else []
    runner.write_outputs(env, {"released": json.dumps(released)})


def _headline(batch: BatchReport, config: Config) -> str:
    pulls = counted(len(batch.members), "pull request")
    if not batch.pulls:
        return f"No open pull request is labelled {config.labels.batch}"
    if batch.combined is None:
        return "No pull request can go into a batch"
    if not (batch.separately and batch.together):
        return f"Together, {pulls} cannot be released: the verdict is {batch.combined.verdict}"
    windows = counted(batch.together.cold_windows, "cold window")
    return f"A batch of {pulls}: {windows} against {batch.separately.cold_windows}"


def _row(pull: Queued, release: Release | None) -> dict[str, object]:
    state = "cancels out" if pull.cancelled_out else "in the batch"
    if pull.left_out:
        state = f"left out: {pull.left_out}"
    elif release and pull.number in release.kept_back:
        state = f"kept back: {release.kept_back[pull.number]}"
    elif release and pull.number in release.released:
        state = "would be released" if release.dry_run else "released"
    return {
        "number": pull.number,
        "title": clipped(pull.title, 70),
        "age": counted(int(pull.age_days), "day"),
        "verdict": pull.report.verdict if pull.report else "-",
        "state": clipped(state, 400),
    }


def _findings(batch: BatchReport) -> list[str]:
    separately, together = batch.separately, batch.together
    if not (separately and together) or separately.cold_windows < 2:
        return []
    said = [_saving(separately, together, batch.saving_usd)]
    if cancelled := [str(pull.number) for pull in batch.members if pull.cancelled_out]:
        said.append(
            f"Changes cancel out: nothing that these change alone is left in the batch's block: "
            f"{', '.join(cancelled[:_SHOWN_PULLS])}."
        )
    return [*said, "The saving holds only if the merges share one deploy."]


def _saving(separately: Cost, together: Cost, saving: float | None) -> str:
    if saving is not None and separately.one_off_usd is not None:
        return (
            f"One by one they cost about {usd(separately.one_off_usd)}, and together about "
            f"{usd(together.one_off_usd or 0)}: the batch saves about {usd(saving)}."
        )
    saved = counted(separately.cold_windows - together.cold_windows, "cold window")
    if not together.per_miss_usd:
        return f"The batch saves {saved}."
    return (
        f"The batch saves {saved}. In the one that is left, each miss costs about "
        f"{usd(together.per_miss_usd)}. Add [traffic] to the config to have the saving in dollars."
    )


def _release(release: Release, batch: BatchReport) -> list[str]:
    if release.due is None:
        waiting = batch.together and len(release.kept_back) < len(batch.members)
        return [_not_due(release.schedule) if waiting else "Nothing was released."]
    pulls = counted(len(release.released), "pull request")
    done = f"A dry run: {pulls} would be accepted" if release.dry_run else f"Accepted {pulls}"
    return [f"The batch is due, since {release.due}. {done}.", *release.failures]


def _not_due(schedule: Batch) -> str:
    times = [f"on {day.title()}" for day in schedule.days]
    if schedule.max_wait_days is not None:
        times.append(f"once a pull request is {schedule.max_wait_days:g} days old")
    if not times:
        return "The batch is never due by itself. Set `days` or `max-wait-days` under [batch]."
    return f"The batch is not due yet. It will be {' or '.join(times)}."


def _changes(report: Report) -> list[str]:
    """What a release accepts, or what stops it."""
    lines = [
        ": ".join(filter(None, (target.name, finding.tool, finding.message or finding.rule)))
        for target in report.targets
        for finding in judged(target).findings
        if finding.verdict != "clean"
    ]
    lines += [f"{t.name}: {failure.message}" for t in report.targets for failure in t.failures]
    more = [f"and {len(lines) - _SHOWN_CHANGES:,} more"] if lines[_SHOWN_CHANGES:] else []
    return [clipped(line, 300) for line in lines[:_SHOWN_CHANGES]] + more
