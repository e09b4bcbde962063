"""A scan's third stage: measure each clone in a process of its own, which gets no credential."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from drift_bot.core import process
from drift_bot.core.errors import DriftBotError
from drift_bot.scan import store
from drift_bot.scan.model import RepositoryReport, ScanResult
from drift_bot.scan.plan import ScanJob

# The child keeps its own time limit, and so can say what it had found. This is for one that won't.
_GRACE_SECONDS = 20
_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN")
_WITHHELD = re.compile(
    r"(GITHUB|GH|ACTIONS|INPUT)_.*|SSH_(AUTH_SOCK|ASKPASS)"
    r"|GIT_(ASKPASS|SSH.*|CONFIG_(COUNT|PARAMETERS|KEY_.*|VALUE_.*))"
)


def measure(job: ScanJob, clone: Path, scratch: Path) -> ScanResult:
    """Whatever happens to the child, there is a result. `scratch` is the child's to fill."""
    if job.fetch_error:
        return failed(job, job.fetch_error, job.fetch_output)
    job_file, result_file = scratch / "job.json", scratch / "result.json"
    temporary = scratch / "tmp"
    store.write(job_file, job)
    temporary.mkdir()
    # With -P, no module in the working folder, which may be a scanned one, can shadow ours.
    child = [sys.executable, "-P", "-m", "drift_bot.scan.child"]
    try:
        done = process.run(
            [*child, job_file, clone, result_file],
            cwd=Path.cwd(),
            env={**without_credentials(os.environ), "TMPDIR": str(temporary)},
            timeout=job.settings.time_limit + _GRACE_SECONDS,
        )
        if done.code:
            return failed(job, f"The measuring process ended with code {done.code}.", done.output)
        return store.read(result_file, ScanResult)
    except DriftBotError as error:
        return failed(job, f"The measuring process gave no result: {error.message}", error.output)


def failed(job: ScanJob, message: str, output: str = "") -> ScanResult:
    report = RepositoryReport(name=job.name, error=message, output=output)
    return ScanResult(format=1, plan=job.plan, repository=report)


def without_credentials(env: Mapping[str, str]) -> dict[str, str]:
    """Package-index settings stay, for the installers. GitHub's token goes, under any name."""
    tokens = [token for name in _TOKENS if len(token := env.get(name, "").strip()) >= 8]
    return {
        name: value
        for name, value in env.items()
        if not _WITHHELD.fullmatch(name) and not any(token in value for token in tokens)
    }
