"""`drift-bot batch`: measure the queued pull requests, each alone and all together.

It runs their code, and writes nothing to GitHub or to the user's repository.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec

from drift_bot.batch.combine import combine
from drift_bot.batch.figures import with_figures
from drift_bot.batch.model import BatchReport, Queued
from drift_bot.batch.queue import Queue, age_days, why_not_queued
from drift_bot.check import CheckOptions, check
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import DriftBotError
from drift_bot.core.progress import Progress
from drift_bot.git.repository import git
from drift_bot.github.acceptance import is_batchable
from drift_bot.report.model import Report


def measure_batch(
    queue: Queue, now: datetime, progress: Progress, *, blame: bool = True, cache: bool = True
) -> BatchReport:
    config = queue.config
    labelled = [
        pull
        for pull in queue.repository.open_pulls(base=queue.branch)
        if pull.has_label(config.labels.batch)
    ]
    pulls = [
        Queued(
            number=pull.number,
            title=pull.title,
            head=pull.head.sha,
            age_days=round(age_days(pull, now), 2),
            left_out=why_not_queued(pull, config),
        )
        for pull in sorted(labelled, key=lambda pull: pull.number)
    ]
    batch = BatchReport(
        format=1, repository=queue.repository.name, branch=queue.branch, pulls=tuple(pulls)
    )
    if batch.members:
        with tempfile.TemporaryDirectory(prefix="drift-bot-batch-") as scratch:
            clone = _BatchClone(queue, Path(scratch), progress, blame, cache)
            clone.fetch(batch.members)
            batch = msgspec.structs.replace(batch, pulls=tuple(map(clone.measure_alone, pulls)))
            batch = clone.measure_together(batch)
    return with_figures(batch, config)


@dataclass
class _BatchClone:
    """A clone of our own, in which pull requests are merged and measured."""

    queue: Queue
    scratch: Path
    progress: Progress
    blame: bool
    cache: bool
    base: str = ""

    @property
    def folder(self) -> Path:
        return self.scratch / "clone"

    def fetch(self, pulls: Sequence[Queued]) -> None:
        name, server = self.queue.repository.name, self.queue.server
        git(self.scratch, "init", "--quiet", "clone")
        git(self.folder, "remote", "add", "origin", server.clone_url(name))
        refspecs = [f"refs/heads/{self.queue.branch}:refs/heads/batch/base"]
        refspecs += [f"{pull.head}:refs/heads/batch/{pull.number}" for pull in pulls]
        with self.progress.step(f"Fetching {name}"):
            server.fetch(name, refspecs, into=self.folder)
        self.base = git(self.folder, "rev-parse", "refs/heads/batch/base").decode().strip()

    def measure_alone(self, pull: Queued) -> Queued:
        if pull.left_out:
            return pull
        self.progress.note(f"Measuring pull request {pull.number} alone.")
        try:
            report, left_out = self._measure([pull.head], blame=self.blame)
        except DriftBotError as error:
            problem = f"it cannot be measured: {error.message}"
            return msgspec.structs.replace(pull, left_out=problem, measurement_failed=True)
        reason = left_out.get(pull.head)
        if report and not is_batchable(report):
            reason = f"alone on today's {self.queue.branch}, its verdict is {report.verdict}"
            if report.verdict == "interface":
                reason = "it removes a target, so a person must accept it"
        failed = report is not None and report.verdict == "error" and reason is not None
        return msgspec.structs.replace(
            pull, report=report, left_out=reason, measurement_failed=failed
        )

    def measure_together(self, batch: BatchReport) -> BatchReport:
        members = batch.members
        if len(members) < 2:
            return msgspec.structs.replace(batch, combined=members[0].report if members else None)
        self.progress.note(f"Measuring {len(members)} pull requests together.")
        combined, left_out = self._measure([pull.head for pull in members], blame=False)
        pulls = tuple(
            msgspec.structs.replace(pull, left_out=pull.left_out or left_out.get(pull.head))
            for pull in batch.pulls
        )
        return msgspec.structs.replace(batch, pulls=pulls, combined=combined)

    def _measure(self, heads: list[str], *, blame: bool) -> tuple[Report | None, dict[str, str]]:
        config = self.queue.config
        with tempfile.TemporaryDirectory(dir=self.scratch) as scratch:
            combined = combine(self.folder, self.base, heads, config, Path(scratch))
            if set(heads) <= combined.left_out.keys():
                return None, combined.left_out
            selection = Selection(config=config if self.queue.config_file else None)
            options = CheckOptions(
                base=self.base, head=combined.commit, blame=blame, cache=self.cache
            )
            return check(combined.repository, selection, options, self.progress), combined.left_out
