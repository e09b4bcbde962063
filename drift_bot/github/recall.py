"""Finding the report that another run of this workflow made for the same two commits.

A label or a new title changes the gate's answer but not the measurement. The report is taken from
that run's artifact, which only its own jobs can write. A cache entry could be any workflow's.
"""

import io
import time
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field

from drift_bot import __version__
from drift_bot.core.errors import InputError
from drift_bot.github.commits import is_stale_merge
from drift_bot.github.event import RunContext
from drift_bot.github.model import Artifact, Pull, WorkflowRun
from drift_bot.github.repository import HostedRepository
from drift_bot.report.codec import REPORT_BYTES, parse_report
from drift_bot.report.model import Report

ARTIFACT = "drift-bot"
# The pauses grow, since all of a repository's runs share 1,000 requests an hour.
_PAUSES_SECONDS = (5, 10, 15, 30, 30, 30, 60, 60, 60, *[120] * 20)
_QUEUED_SECONDS = 120


@dataclass
class Recall:
    run: RunContext
    run_id: int
    job: str
    """The id of this job in the workflow. A run that skips it is one that measures."""
    sleep: Callable[[float], None] = time.sleep
    repository: HostedRepository = field(init=False)

    def __post_init__(self) -> None:
        self.repository = self.run.hosted_repository()

    def find(self) -> Report | None:
        """The newest report for this run's commits, once the runs ahead of this one have ended."""
        pull = self.run.event
        if not (isinstance(pull, Pull) and self.run.sha):
            return None
        commits = self._base(pull, self.run.sha), pull.head.sha
        artifacts = [
            artifact
            for other in self._wait_for_others(pull)
            for artifact in self.repository.artifacts(other, ARTIFACT)
            if not artifact.expired
        ]
        for artifact in sorted(artifacts, key=lambda each: each.created_at, reverse=True):
            report = self._read(artifact)
            # An older drift-bot may have compared less, and the Action's tag moves with no commit.
            if report is None or report.version != __version__:
                continue
            if (report.commits.base, report.commits.pr_head) == commits:
                return report
        return None

    def _base(self, pull: Pull, test_merge: str) -> str:
        parents = [parent.sha for parent in self.repository.commit(test_merge).parents]
        if is_stale_merge(self.run, pull, parents):
            return self.repository.commit(f"heads/{pull.base.ref}").sha
        return parents[0]

    def _wait_for_others(self, pull: Pull) -> list[WorkflowRun]:
        """An update bot opens and labels a pull request at once, so these runs start together."""
        others = self._other_runs(pull)
        ahead = {other.id for other in _unfinished(others) if self._goes_first(other)}
        waited = 0
        for pause in _PAUSES_SECONDS:
            awaited = [other for other in _unfinished(others) if other.id in ahead]
            # With few runners, this job may be holding the one that they are queued for.
            if not awaited or (waited >= _QUEUED_SECONDS and not any(map(self._works, awaited))):
                break
            self.sleep(pause)
            waited += pause
            others = self._other_runs(pull)
        return others

    def _other_runs(self, pull: Pull) -> list[WorkflowRun]:
        source = pull.head.repo and pull.head.repo.full_name
        return [
            other
            for other in self.repository.runs(pull.head.sha)
            if other.id != self.run_id
            and other.is_check(self.run.workflow)
            and other.head_branch == pull.head.ref
            and (other.head_repository and other.head_repository.full_name) == source
        ]

    def _goes_first(self, other: WorkflowRun) -> bool:
        """An older run, or one that measures and so waits for none. Two never await each other."""
        return other.id < self.run_id or any(
            job.name.rpartition(" / ")[2] == self.job and job.conclusion == "skipped"
            for job in self.repository.jobs(other)
        )

    def _works(self, other: WorkflowRun) -> bool:
        return any(job.status == "in_progress" for job in self.repository.jobs(other))

    def _read(self, artifact: Artifact) -> Report | None:
        packed = self.repository.download(artifact, REPORT_BYTES)
        try:
            with zipfile.ZipFile(io.BytesIO(packed)) as archive:
                [name] = archive.namelist()
                return parse_report(archive.open(name).read(REPORT_BYTES + 1), name)
        except (zipfile.BadZipFile, zlib.error, ValueError, InputError):
            return None


def _unfinished(runs: list[WorkflowRun]) -> list[WorkflowRun]:
    return [run for run in runs if run.status != "completed"]
