"""`drift-bot batch --release`: accept a measured batch, so that auto-merge can take it.

It runs none of the pull requests' code, and never merges or pushes.
"""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from drift_bot.batch.model import BatchReport, Queued, Release
from drift_bot.batch.queue import UNCONFIRMED, Queue
from drift_bot.batch.summary import add_figures, show
from drift_bot.core.config.model import Config
from drift_bot.core.config.tables import Batch, Weekday
from drift_bot.core.errors import InputError
from drift_bot.github import marker, runner
from drift_bot.github.client import ACTIONS_BOT, GitHubError
from drift_bot.github.model import WorkflowRun
from drift_bot.github.thread import Thread
from drift_bot.report import codec
from drift_bot.report.phrases import counted
from drift_bot.report.policy import acceptance_digests, is_batchable

# Not "re-run it": GitHub refuses that to people too, after 30 days.
_NOT_RERUN = "it is accepted, but its check did not run again. Add any label to start it."


def release_batch(
    queue: Queue, file: Path, max_wait_days: float | None, at_once: bool, dry_run: bool
) -> BatchReport:
    """Release a batch if it is due, or `at_once`. `max_wait_days` overrides the config's."""
    batch = _load(file, queue)
    batch.release = release = Release(dry_run=dry_run, schedule=queue.config.batch)
    if max_wait_days is not None:
        release.schedule = replace(release.schedule, max_wait_days=max_wait_days)
    if not batch.together:  # only a batch that is fit has a cost
        return batch
    ready = []
    for member in batch.members:
        if reason := _why_kept_back(queue, member):
            release.kept_back[member.number] = reason
        else:
            ready.append(queue.threads[member.number])
    ages = [queue.days_waited(thread.pull) for thread in ready]
    release.due = why_due(ages, release.schedule, datetime.now(UTC))
    if at_once and ready:
        release.due = "it was asked for"
    if release.due:
        _release(queue, batch, release, ready)
    return batch


def write_to_runner(batch: BatchReport, config: Config, env: Mapping[str, str]) -> None:
    runner.write_summary(env, show(batch, "markdown", config))
    released = batch.release.released if batch.release and not batch.release.dry_run else []
    runner.write_outputs(env, {"released": json.dumps(released)})


def why_due(ages: Sequence[float], schedule: Batch, now: datetime) -> str | None:
    """Say why the batch is due, or give None while it should wait. `now` is in UTC."""
    today: str = get_args(Weekday)[now.weekday()]
    if ages and today in schedule.days:
        return f"{today.title()} is a release day"
    if ages and schedule.max_wait_days is not None and max(ages) >= schedule.max_wait_days:
        return f"its oldest pull request has waited {counted(int(max(ages)), 'day')}"
    return None


def _load(file: Path, queue: Queue) -> BatchReport:
    batch = codec.load(file, BatchReport, "batch --format json")
    if any(pull.branch for pull in batch.pulls):
        raise InputError(f"{file}: is a batch of local branches, which cannot be released.")
    if batch.repository.casefold() != queue.repository.name.casefold():
        raise InputError(f"{file}: is not a batch of {queue.repository.name}.")
    if batch.members and batch.combined is None:
        raise InputError(f"{file}: has no measurement of its pull requests together.")
    if len({pull.number for pull in batch.pulls}) < len(batch.pulls):
        raise InputError(f"{file}: lists a pull request twice.")
    add_figures(batch, queue.config)
    return batch


def _why_kept_back(queue: Queue, member: Queued) -> str | None:
    thread = queue.threads.get(member.number)
    if thread is None:
        return f"it is no longer open against {queue.branch}"
    if reason := queue.why_not_queued(thread.pull):
        return reason
    if thread.pull.head_sha != member.head:
        return "it has changed since the batch was measured"
    return None if thread.is_fit_for_batch else UNCONFIRMED


def _release(queue: Queue, batch: BatchReport, release: Release, ready: list[Thread]) -> None:
    # By pull request, the run to repeat. Only a workflow's newest counts towards a required check.
    going: dict[int, list[WorkflowRun]] = {}
    for thread in ready:
        runs = []
        if _needs_rerun(thread):
            runs = queue.repository.check_runs(thread.pull, thread.marker.workflow)
        if runs and runs[-1].status != "completed":
            release.kept_back[thread.pull.number] = "its check is running"
        else:
            going[thread.pull.number] = runs
    # Without a member, the rest are a combination that nobody measured, unless only one is left.
    staying = [member for member in batch.members if member.number not in going]
    absent = [member for member in staying if not _has_gone_ahead(queue, member)]
    if absent and len(batch.members) - len(absent) > 1:
        reason = f"it was measured together with {absent[0].name}, which cannot go now"
        release.kept_back |= dict.fromkeys(going, reason)
        return
    if release.dry_run:
        release.released = list(going)
        return
    for number, runs in going.items():
        thread = queue.threads[number]
        try:
            _accept(thread, batch, queue.config)
            release.released.append(number)
            if _needs_rerun(thread):
                _rerun(thread, runs)
        except GitHubError as error:
            release.failures.append(f"Pull request {number}: {error.message}")


def _has_gone_ahead(queue: Queue, member: Queued) -> bool:
    """Whether the commit that was measured has merged, or is accepted and so will."""
    pull = queue.repository.pull(member.number)
    is_accepted = pull.state == "open" and pull.has_label(queue.config.labels.accepted)
    return pull.head_sha == member.head and (is_accepted or pull.merged_at is not None)


def _accept(thread: Thread, batch: BatchReport, config: Config) -> None:
    """Accept the findings of every member and of their sum, so that they can merge in any order."""
    digests = set(thread.marker.published)
    for report in [batch.combined, *(member.report for member in batch.members)]:
        if report and is_batchable(report, config):
            more = digests.union(marker.fold(acceptance_digests(report, config)))
            if len(more) <= marker.MOST_ACCEPTED:  # the comment has room for no more
                digests = more
    accepted = replace(thread.marker, accepted=tuple(sorted(digests)), label_event=None)
    accepted = replace(accepted, accepted_by=thread.repository.login, in_batch=True)
    assert thread.comment and thread.comment.body
    thread.write(marker.line(accepted) + thread.comment.body.partition("\n")[2])
    thread.add_label(config.labels.accepted)


def _needs_rerun(thread: Thread) -> bool:
    """A label from GITHUB_TOKEN starts no workflow. One from an App or a person does."""
    return thread.repository.login == ACTIONS_BOT and not thread.marker.passes


def _rerun(thread: Thread, runs: list[WorkflowRun]) -> None:
    if not runs:
        raise GitHubError(f"{_NOT_RERUN} No run of it was found.")
    try:
        thread.repository.send("POST", f"/actions/runs/{runs[-1].id}/rerun")
    except GitHubError as error:
        raise GitHubError(f"{_NOT_RERUN} {error.message}") from error
