"""`drift-bot batch`: measure the queued pull requests, each alone and all together.

It runs their code, and writes nothing to GitHub or to the user's repository.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from drift_bot.batch.figures import with_figures
from drift_bot.batch.merges import BatchOptions, Merges
from drift_bot.batch.model import BatchReport, Queued
from drift_bot.batch.queue import UNCONFIRMED, Queue, age_days, no_config, why_not_queued
from drift_bot.core.config.model import Config
from drift_bot.core.errors import InputError
from drift_bot.core.scratch import scratch_folder
from drift_bot.git.repository import Repository, git
from drift_bot.github.base_policy import read_config
from drift_bot.github.thread import Thread
from drift_bot.github.update_bots import full_limits


def measure_queue(queue: Queue, options: BatchOptions) -> BatchReport:
    config, repository = queue.config, queue.repository
    labelled = [pull for pull in queue.open_pulls if pull.has_label(config.labels.batch)]
    pulls = [
        Queued(
            number=pull.number,
            title=pull.title,
            head=pull.head.sha,
            age_days=round(queue.days_waited(pull, options.now), 2),
            left_out=why_not_queued(pull, config),
        )
        for pull in labelled
    ]
    accepted = [
        queued
        for queued, pull in zip(pulls, labelled, strict=True)
        if pull.has_label(config.labels.accepted) and pull.same_repository
    ]
    batch = BatchReport(
        format=1,
        repository=repository.name,
        branch=queue.branch,
        pulls=tuple(pulls),
        full_limits=tuple(full_limits(repository, queue.branch, queue.open_pulls, config)),
    )
    if batch.members:
        with scratch_folder() as scratch:
            with options.progress.step(f"Fetching {repository.name}"):
                base = _fetch(queue, [*batch.members, *accepted], scratch)
            merges = Merges(scratch, base, config, queue.config_file, options)
            batch = _without_unconfirmed(queue, merges.each_alone(batch))
            batch = merges.together(batch, accepted)
    return with_figures(batch, config)


def measure_branches(
    start: Path,
    branches: Sequence[str],
    base: str | None,
    config_file: str | None,
    options: BatchOptions,
) -> tuple[BatchReport, Config]:
    """The same for branches of the repository around `start`, with no GitHub."""
    with scratch_folder() as scratch:
        local = Repository(start, scratch)
        base = base or local.default_branch()
        tip = local.resolve(base)
        config = read_config(local.revision(tip).read, config_file)
        if config is None:
            raise no_config(local.root.name, base, config_file)
        pulls = [
            _queued_branch(local, tip, branch, number, options.now)
            for number, branch in enumerate(dict.fromkeys(branches), 1)
        ]
        batch = BatchReport(format=1, repository=local.root.name, branch=base, pulls=tuple(pulls))
        merges = Merges(local.root, tip, config, config_file, options)
        batch = merges.together(merges.each_alone(batch))
    return with_figures(batch, config), config


def _without_unconfirmed(queue: Queue, batch: BatchReport) -> BatchReport:
    """Leave out what a release would keep back, so that it releases the very set measured.

    If that is every member, nothing will be released, and the figures may as well cover them.
    """
    by_number = {pull.number: pull for pull in queue.open_pulls}
    unconfirmed = [
        member
        for member in batch.members
        if not Thread(queue.repository, by_number[member.number], queue.config).is_fit_for_batch
    ]
    if unconfirmed == batch.members:
        return batch
    pulls = list(batch.pulls)
    for member in unconfirmed:
        pulls[pulls.index(member)] = msgspec.structs.replace(member, left_out=UNCONFIRMED)
    return msgspec.structs.replace(batch, pulls=tuple(pulls))


def _fetch(queue: Queue, pulls: Sequence[Queued], folder: Path) -> str:
    """Fill a new repository with the pull requests and their base, and give the base's commit."""
    name = queue.repository.name
    git(folder, "init", "--quiet")
    git(folder, "remote", "add", "origin", queue.server.clone_url(name))
    refspecs = [f"refs/heads/{queue.branch}:refs/heads/batch/base"]
    refspecs += [f"{pull.head}:refs/heads/batch/{pull.number}" for pull in pulls]
    queue.server.fetch(name, refspecs, into=folder)
    return git(folder, "rev-parse", "refs/heads/batch/base").decode().strip()


def _queued_branch(local: Repository, base: str, branch: str, number: int, now: datetime) -> Queued:
    head = local.resolve(branch)
    log = local.git("log", "--no-show-signature", "--reverse", "--format=%at %s", f"{base}..{head}")
    if not log:
        raise InputError(f"{branch} has no commit that the base lacks. Check --base.")
    written, _, title = log.splitlines()[0].decode(errors="replace").partition(" ")
    age = age_days(datetime.fromtimestamp(int(written), UTC), now)
    return Queued(number=number, title=title, head=head, age_days=round(age, 2), branch=branch)
