"""`drift-bot batch`: measure the queued pull requests, each alone and all together.

It runs their code, and writes nothing to GitHub or to the user's repository.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from drift_bot.batch.combine import combine
from drift_bot.batch.figures import with_figures
from drift_bot.batch.model import BatchReport, Queued
from drift_bot.batch.queue import Queue, age_days, no_config, why_not_queued
from drift_bot.batch.spoilers import find_spoilers
from drift_bot.check import CheckOptions, check
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import DriftBotError, InputError
from drift_bot.core.progress import Progress
from drift_bot.core.scratch import scratch_folder
from drift_bot.git.repository import Repository, git
from drift_bot.github.acceptance import is_batchable
from drift_bot.github.base_policy import read_config
from drift_bot.github.update_bots import full_limits
from drift_bot.report.model import Report
from drift_bot.report.policy import judged, may_batch


@dataclass(frozen=True)
class BatchOptions:
    now: datetime
    progress: Progress = field(default_factory=Progress)
    blame: bool = True
    cache: bool = True


def measure_queue(queue: Queue, options: BatchOptions) -> BatchReport:
    config, repository = queue.config, queue.repository
    pulls = [
        Queued(
            number=pull.number,
            title=pull.title,
            head=pull.head.sha,
            age_days=round(queue.days_waited(pull, options.now), 2),
            left_out=why_not_queued(pull, config),
        )
        for pull in queue.open_pulls
        if pull.has_label(config.labels.batch)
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
                base = _fetch(queue, batch.members, scratch)
            batch = _Merges(scratch, base, config, queue.config_file, options).measure(batch)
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
        batch = _Merges(local.root, tip, config, config_file, options).measure(batch)
    return with_figures(batch, config), config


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


@dataclass(frozen=True)
class _MeasuredMerge:
    report: Report | None
    """None if nothing could be merged."""
    unmerged: dict[str, str]
    """By head commit, why."""


@dataclass
class _Merges:
    """Merges sets of heads onto `base` in scratch clones of `folder`, and checks each set once."""

    folder: Path
    base: str
    config: Config
    config_file: str | None
    options: BatchOptions
    _measured: dict[tuple[str, ...], _MeasuredMerge] = field(default_factory=dict)

    def measure(self, batch: BatchReport) -> BatchReport:
        pulls = tuple(self._alone(pull, batch.branch) for pull in batch.pulls)
        batch = msgspec.structs.replace(batch, pulls=pulls)
        if not batch.members:
            return batch
        self.options.progress.note("Measuring them together.")
        oldest_first = sorted(batch.members, key=lambda pull: -pull.age_days)
        heads = tuple(dict.fromkeys(pull.head for pull in oldest_first))
        spoilers = find_spoilers(heads, self._is_fit)
        together = self._merge(tuple(head for head in heads if head not in spoilers))
        names = {pull.head: pull.name for pull in batch.members}

        def placed(pull: Queued) -> Queued:
            if pull.left_out:
                return pull
            if spoiled := spoilers.get(pull.head):
                others = ", ".join(names[head] for head in spoiled if head != pull.head)
                return _left_out(pull, f"together with {others}", self._merge(spoiled).report)
            return msgspec.structs.replace(pull, left_out=together.unmerged.get(pull.head))

        pulls = tuple(map(placed, pulls))
        return msgspec.structs.replace(batch, pulls=pulls, combined=together.report)

    def _alone(self, pull: Queued, branch: str) -> Queued:
        if pull.left_out:
            return pull
        self.options.progress.note(f"Measuring {pull.name} alone.")
        try:
            merge = self._merge((pull.head,))
        except DriftBotError as error:
            problem = f"it cannot be measured: {error.message}"
            return msgspec.structs.replace(pull, left_out=problem, measurement_failed=True)
        pull = msgspec.structs.replace(
            pull, report=merge.report, left_out=merge.unmerged.get(pull.head)
        )
        if merge.report and not is_batchable(merge.report):
            return _left_out(pull, f"alone on today's {branch}", merge.report)
        return pull

    def _is_fit(self, heads: tuple[str, ...]) -> bool:
        report = self._merge(heads).report
        return report is not None and is_batchable(report)

    def _merge(self, heads: tuple[str, ...]) -> _MeasuredMerge:
        if heads not in self._measured:
            with scratch_folder() as scratch:
                combined = combine(self.folder, self.base, heads, self.config, scratch)
                report = None
                if len(combined.left_out) < len(heads):
                    report = self._check(combined.repository, combined.commit, len(heads) == 1)
            self._measured[heads] = _MeasuredMerge(report, combined.left_out)
        return self._measured[heads]

    def _check(self, clone: Path, commit: str, alone: bool) -> Report:
        selection = Selection(config=self.config if self.config_file else None)
        blame = self.options.blame and alone
        options = CheckOptions(base=self.base, head=commit, blame=blame, cache=self.options.cache)
        return check(clone, selection, options, self.options.progress)


def _left_out(pull: Queued, where: str, report: Report | None) -> Queued:
    """`report` is of a merge with this pull request that a batch may not release."""
    assert report
    reason = f"{where}, its verdict is {report.verdict}"
    if report.verdict == "interface":
        changed = [target for target in report.targets if judged(target).verdict == "interface"]
        harm = "it removes a target or an agent"
        if not all(map(may_batch, changed)):
            harm = f"{where}, a provider may refuse its requests"
        reason = f"{harm}, so a person must accept it"
    failed = report.verdict == "error"
    return msgspec.structs.replace(pull, left_out=reason, measurement_failed=failed)
