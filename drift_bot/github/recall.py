"""Finding the report of this workflow's previous run on a pull request.

A label or a new title changes the gate's answer but not the measurement. The report is taken from
that run's artifact, which only its own jobs can write. A cache entry could be any workflow's.
"""

import io
import zipfile
import zlib
from datetime import datetime

import msgspec

from drift_bot import __version__
from drift_bot.core.errors import InputError
from drift_bot.core.limits import JSON_FILE_BYTES
from drift_bot.github.model import Pull, WorkflowRun
from drift_bot.github.repository import RepositoryClient
from drift_bot.github.run import CurrentRun
from drift_bot.github.update_bots import is_marked_as_security
from drift_bot.report.codec import parse_report
from drift_bot.report.model import Report


class _Artifact(msgspec.Struct):
    id: int
    expired: bool
    created_at: datetime


def recall(run: CurrentRun, run_id: int, config_file: str | None = None) -> Report | None:
    """Give the previous run's report, or None where this run has to measure."""
    pull = run.event
    repository = run.repository
    if not isinstance(pull, Pull) or run.base_changed:
        return None
    earlier = [other for other in repository.check_runs(pull, run.workflow) if other.id < run_id]
    # Only the very last one counts: any before it may have been for another base branch. The
    # workflow's `concurrency` has made this run wait for that one to end.
    report = _report_of(repository, earlier[-1]) if earlier else None
    # An older drift-bot may have compared less, and the Action's tag moves with no commit.
    if report is None or report.version != __version__ or report.commits.pr_head != pull.head_sha:
        return None
    if repository.is_tip(pull.base.ref, report.commits.base):
        return report
    # A check's result stands when the base branch moves. But what may turn a failure into a pass
    # is judged by what would be merged today.
    config, _ = repository.config_in_force(pull.base.ref, config_file)
    may_pass_now = any(map(pull.has_label, (config.labels.accepted, *config.security.labels)))
    if may_pass_now or is_marked_as_security(pull, config.security):
        return None
    return report


def _report_of(repository: RepositoryClient, run: WorkflowRun) -> Report | None:
    path = f"/actions/runs/{run.id}/artifacts"
    artifacts = repository.pages(path, _Artifact, key="artifacts", name="drift-bot")
    newest = max(artifacts, key=lambda artifact: artifact.created_at, default=None)
    if newest is None or newest.expired:
        return None
    packed = repository.download(f"/actions/artifacts/{newest.id}/zip", JSON_FILE_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            [name] = archive.namelist()
            return parse_report(archive.open(name).read(JSON_FILE_BYTES), name)
    except (zipfile.BadZipFile, zlib.error, ValueError, InputError):
        return None
