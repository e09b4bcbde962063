"""A scan's second stage: copy each repository. It holds the credential, and runs nothing."""

import shutil
from pathlib import Path

import msgspec

from drift_bot.core.errors import DriftBotError, InputError, Undetermined
from drift_bot.core.progress import Progress
from drift_bot.ecosystems.environment import redact
from drift_bot.git.repository import git, try_git
from drift_bot.github.server import Server
from drift_bot.scan import store
from drift_bot.scan.addresses import without_login
from drift_bot.scan.model import Snapshot
from drift_bot.scan.plan import PlannedRepository, RepositoryAddress, ScanJob, ScanPlan

_PROTOCOLS = {"GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}


def fetch(
    entry: PlannedRepository,
    plan: ScanPlan,
    into: Path,
    *,
    server: Server,
    state: Path,
    progress: Progress,
) -> ScanJob:
    """Clone the default branch, with no files checked out. A failure is recorded in the job."""
    job = ScanJob(
        format=1,
        plan=plan.id,
        name=entry.source.name,
        settings=plan.settings,
        config=entry.config,
        previous=_previous(store.snapshot_file(state, entry.source), progress),
    )
    try:
        _clone(entry.source, into, server)
    except DriftBotError as error:
        shutil.rmtree(into, ignore_errors=True)
        said = redact(error.output.replace(str(into), "the clone"))
        return msgspec.structs.replace(job, fetch_error=error.message, fetch_output=said)
    return job


def _previous(path: Path, progress: Progress) -> Snapshot | None:
    try:
        return store.read(path, Snapshot) if path.exists() else None
    except InputError as error:
        progress.note(f"Starting afresh: {error.message}")
        return None


def _clone(source: RepositoryAddress, into: Path, server: Server) -> None:
    address, credentials = source.location, {}
    if source.kind == "github":
        address, credentials = server.clone_url(source.name), server.git_credentials()
    elif source.kind == "path":
        address = _root_of(Path(source.location))
    # With --no-local nothing is hard-linked, so scanned code cannot write to the original.
    options = ("--quiet", "--no-local", "--no-checkout", "--single-branch", "--template=")
    cloned = try_git(
        into.parent, "clone", *options, "--", address, into, env=_PROTOCOLS | credentials
    )
    if cloned.code:
        problem = "It could not be cloned."
        if source.kind == "github":
            problem += " Check its name, and that the token has `contents: read` on it."
        raise Undetermined(problem, cloned.output)
    if source.kind == "url":
        git(into, "remote", "set-url", "origin", without_login(address))
        shutil.rmtree(into / ".git" / "logs", ignore_errors=True)
    if try_git(into, "rev-parse", "--verify", "HEAD").code:
        raise Undetermined("Its default branch has no commit.")


def _root_of(folder: Path) -> str:
    if not folder.is_dir():
        raise InputError("There is no such folder. A repository on GitHub is written owner/name.")
    top = try_git(folder, "rev-parse", "--show-toplevel")
    return str(folder) if top.code else top.text  # a bare repository has no top level
