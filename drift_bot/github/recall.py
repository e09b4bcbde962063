"""Finding the report of this workflow's previous run on a pull request.

A label or a new title changes the gate's answer but not the measurement. The report is taken from
that run's artifact, which only its own jobs can write. A cache entry could be any workflow's.
"""

import io
import zipfile
import zlib
from pathlib import Path

from drift_bot import __version__
from drift_bot.core.errors import InputError
from drift_bot.github.base_policy import read_policy
from drift_bot.github.event import RunContext
from drift_bot.github.model import Pull, WorkflowRun
from drift_bot.github.repository import HostedRepository
from drift_bot.github.update_bots import is_marked_as_security
from drift_bot.report.codec import REPORT_BYTES, parse_report
from drift_bot.report.model import Report

ARTIFACT = "drift-bot"


def recall(run: RunContext, run_id: int, config_file: str | None = None) -> Report | None:
    """None where this run has to measure."""
    pull, repository = run.event, run.hosted_repository()
    if not isinstance(pull, Pull) or run.base_changed:
        return None
    # The workflow's `concurrency` has made this run wait for that one to end.
    previous = _previous_run(repository, run, pull, run_id)
    report = _report_of(repository, previous) if previous else None
    # An older drift-bot may have compared less, and the Action's tag moves with no commit.
    if report is None or report.version != __version__ or report.commits.pr_head != pull.head.sha:
        return None
    if report.commits.base == run.server.tip(run.repository, pull.base.ref, cwd=Path.cwd()):
        return report
    # A check's result stands when the base branch moves. But what may turn a failure into a pass
    # is judged by what would be merged today.
    config = read_policy(repository, pull.base.ref, config_file).config
    may_pass_now = any(map(pull.has_label, (config.labels.accepted, *config.security.labels)))
    return None if may_pass_now or is_marked_as_security(pull, config.security) else report


def _previous_run(
    repository: HostedRepository, run: RunContext, pull: Pull, run_id: int
) -> WorkflowRun | None:
    """Only the very last one counts: any before it may have been for another base branch."""
    earlier = [
        other
        for other in repository.runs(pull.head.sha)
        if other.id < run_id and other.is_check(run.workflow) and other.is_for(pull)
    ]
    return max(earlier, key=lambda other: other.id, default=None)


def _report_of(repository: HostedRepository, run: WorkflowRun) -> Report | None:
    artifacts = [
        artifact for artifact in repository.artifacts(run, ARTIFACT) if not artifact.expired
    ]
    if not artifacts:
        return None
    newest = max(artifacts, key=lambda artifact: artifact.created_at)
    try:
        with zipfile.ZipFile(io.BytesIO(repository.download(newest, REPORT_BYTES))) as archive:
            [name] = archive.namelist()
            return parse_report(archive.open(name).read(REPORT_BYTES + 1), name)
    except (zipfile.BadZipFile, zlib.error, ValueError, InputError):
        return None
