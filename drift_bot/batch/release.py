"""`drift-bot batch --release`: accept a measured batch, so that auto-merge can take it.

It runs none of the pull requests' code, and never merges or pushes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

import msgspec

from drift_bot.batch.figures import with_figures
from drift_bot.batch.model import BatchReport, Queued, Release
from drift_bot.batch.queue import UNCONFIRMED, Queue, why_not_queued
from drift_bot.core import files
from drift_bot.core.config.tables import Batch, Weekday
from drift_bot.core.errors import InputError
from drift_bot.github import marker
from drift_bot.github.client import ACTIONS_BOT, GitHubError
from drift_bot.github.marker import is_batchable
from drift_bot.github.model import WorkflowRun
from drift_bot.github.thread import Thread
from drift_bot.report.codec import REPORT_BYTES, parse_versioned
from drift_bot.report.phrases import counted
from drift_bot.report.policy import acceptance_digests


@dataclass(frozen=True)
class ReleaseOptions:
    max_wait_days: float | None = None
    """Overrides the config's."""
    at_once: bool = False
    dry_run: bool = False


def release_batch(queue: Queue, file: Path, options: ReleaseOptions, now: datetime) -> BatchReport:
    schedule = queue.config.batch
    if options.max_wait_days is not None:
        schedule = msgspec.structs.replace(schedule, max_wait_days=options.max_wait_days)
    release = Release(dry_run=options.dry_run, schedule=schedule)
    batch = msgspec.structs.replace(_load(file, queue), release=release)
    if batch.combined is None or not is_batchable(batch.combined, queue.config):
        return batch
    ready = _ready(queue, batch, release)
    ages = [queue.days_waited(thread.pull, now) for thread in ready]
    release.due = "it was asked for" if options.at_once and ready else why_due(ages, schedule, now)
    if release.due is None:
        return batch
    stale_runs = _runs_to_repeat(ready, release)
    going = [thread for thread in ready if thread.pull.number in stale_runs]
    if absent := _absent_members(queue, batch, going):
        reason = f"it was measured together with {absent[0].name}, which cannot go now"
        release.kept_back |= {thread.pull.number: reason for thread in going}
        return batch
    reports = [batch.combined, *(member.report for member in batch.members if member.report)]
    fit = [report for report in reports if is_batchable(report, queue.config)]
    measured = [acceptance_digests(report, queue.config) for report in fit]
    for thread in going:
        try:
            _release(queue, thread, measured, release, stale_runs[thread.pull.number])
        except GitHubError as error:
            release.failures.append(f"Pull request {thread.pull.number}: {error.message}")
    return batch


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


def _load(file: Path, queue: Queue) -> BatchReport:
    data = files.read_bytes(file, REPORT_BYTES)
    batch = parse_versioned(data, str(file), BatchReport, "`drift-bot batch --format json`")
    if any(pull.branch for pull in batch.pulls):
        raise InputError(f"{file}: is a batch of local branches, which cannot be released.")
    if batch.repository.casefold() != queue.repository.name.casefold():
        raise InputError(f"{file}: is not a batch of {queue.repository.name}.")
    if batch.members and batch.combined is None:
        raise InputError(f"{file}: has no measurement of its pull requests together.")
    if len({pull.number for pull in batch.pulls}) < len(batch.pulls):
        raise InputError(f"{file}: lists a pull request twice.")
    return with_figures(batch, queue.config)


def _ready(queue: Queue, batch: BatchReport, release: Release) -> list[Thread]:
    still_open = {pull.number: pull for pull in queue.open_pulls}
    ready = []
    for member in batch.members:
        if member.number not in still_open:
            release.kept_back[member.number] = f"it is no longer open against {queue.branch}"
            continue
        thread = Thread(queue.repository, still_open[member.number], queue.config)
        if reason := _why_kept_back(queue, member, thread):
            release.kept_back[member.number] = reason
        else:
            ready.append(thread)
    return ready


def _why_kept_back(queue: Queue, member: Queued, thread: Thread) -> str | None:
    if reason := why_not_queued(thread.pull, queue.config):
        return reason
    if thread.pull.head.sha != member.head:
        return "it has changed since the batch was measured"
    return None if thread.is_fit_for_batch else UNCONFIRMED


def _runs_to_repeat(ready: list[Thread], release: Release) -> dict[int, WorkflowRun | None]:
    """By pull request, its failed run. One whose run has not ended is kept back instead."""
    runs = {}
    for thread in ready:
        run = _latest_gate_run(thread) if _needs_rerun(thread) else None
        if run and run.status != "completed":
            release.kept_back[thread.pull.number] = "its check is running"
        else:
            runs[thread.pull.number] = run
    return runs


def _absent_members(queue: Queue, batch: BatchReport, going: list[Thread]) -> list[Queued]:
    """Those without which the rest would be a combination that nobody measured."""
    numbers = {thread.pull.number for thread in going}
    absent = [
        member
        for member in batch.members
        if member.number not in numbers and not _has_gone_ahead(queue, member)
    ]
    # Each member was also measured alone.
    return absent if len(batch.members) - len(absent) > 1 else []


def _has_gone_ahead(queue: Queue, member: Queued) -> bool:
    pull = queue.repository.pull(member.number)
    accepted = pull.state == "open" and pull.has_label(queue.config.labels.accepted)
    return pull.head.sha == member.head and (accepted or pull.merged_at is not None)


def _needs_rerun(thread: Thread) -> bool:
    """A label from GITHUB_TOKEN starts no workflow. One from an App or a person does."""
    return thread.repository.client.login == ACTIONS_BOT and not thread.marker.passes


def _release(
    queue: Queue,
    thread: Thread,
    measured: list[frozenset[str]],
    release: Release,
    run: WorkflowRun | None,
) -> None:
    if not release.dry_run:
        thread.write(_accepting(thread, measured))
        thread.add_label(queue.config.labels.accepted)
    release.released.append(thread.pull.number)
    if release.dry_run or not _needs_rerun(thread):
        return
    # Not "re-run it": GitHub refuses that to people too, after 30 days.
    by_hand = "it is accepted, but its check did not run again. Add any label to start it."
    if run is None:
        raise GitHubError(f"{by_hand} No run of it was found.")
    try:
        queue.repository.rerun(run)
    except GitHubError as error:
        raise GitHubError(f"{by_hand} {error.message}") from error


def _latest_gate_run(thread: Thread) -> WorkflowRun | None:
    """Only a workflow's newest run counts towards a required check."""
    runs = thread.repository.runs(thread.pull.head.sha)
    checks = [run for run in runs if run.is_check(thread.marker.workflow)]
    return max(checks, key=lambda run: run.id, default=None)


def _accepting(thread: Thread, measured: list[frozenset[str]]) -> str:
    """Our comment, with a marker that accepts as many of the batch's findings as fit."""
    assert thread.comment
    accepted = set(thread.marker.published)
    for digests in map(marker.fold, measured):
        if len(accepted.union(digests)) <= marker.MOST_ACCEPTED:
            accepted.update(digests)
    released = msgspec.structs.replace(
        thread.marker,
        accepted=tuple(sorted(accepted)),
        accepted_by=thread.repository.client.login,
        in_batch=True,
        label_event=None,
    )
    return marker.replaced(thread.comment.body, released)
