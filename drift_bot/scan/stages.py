"""A scan's middle stages, for many repositories side by side.

Fetching holds the credential, and runs nothing. Measuring runs each repository's code in a process
of its own, which gets no credential. One machine may do both, or a workflow may give each a job.
"""

import os
import re
import shutil
import sys
import tarfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import msgspec

from drift_bot.core import process
from drift_bot.core.errors import DriftBotError, InputError, Undetermined
from drift_bot.core.progress import Progress
from drift_bot.core.scratch import scratch_folder
from drift_bot.core.secrets import redact
from drift_bot.git.repository import git, try_git
from drift_bot.github.server import Server
from drift_bot.report.phrases import counted
from drift_bot.scan import fleet, store
from drift_bot.scan.model import RepositoryReport, ScanResult, Snapshot
from drift_bot.scan.store import (
    PlannedRepository,
    RepositoryAddress,
    ScanJob,
    ScanPlan,
    without_login,
)

_PROTOCOLS = {"GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}
# The child keeps its own time limit, and so can say what it had found. This is for one that won't.
_GRACE_SECONDS = 20
_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN")
_WITHHELD = re.compile(
    r"(GITHUB|GH|ACTIONS|INPUT)_.*|SSH_(AUTH_SOCK|ASKPASS)"
    r"|GIT_(ASKPASS|SSH.*|CONFIG_(COUNT|PARAMETERS|KEY_.*|VALUE_.*))"
)


@dataclass(frozen=True)
class Scan:
    plan: ScanPlan
    workspace: store.Workspace
    state: Path
    jobs: int
    env: Mapping[str, str]
    progress: Progress

    def save_plan(self) -> None:
        for source in (entry.source for entry in self.plan.entries):
            if without_login(source.location) != source.location:
                raise InputError(
                    f"{source.name} is given with a login, which a plan would pass to every job. "
                    "Leave it out of the URL, and give the fetch stage a git credential helper."
                )
        store.write(self.workspace.plan, self.plan)

    def fetch_and_measure(self) -> None:
        """One repository after another, so that the disk holds only the clones in use."""

        def work(entry: PlannedRepository, scratch: Path) -> None:
            job = self._fetch(entry, scratch / "clone")
            self._keep(entry, measure(job, scratch / "clone", scratch))

        self._for_each(self.plan.entries, "Scanning", work)

    def fetch(self, shard: int | None) -> None:
        def work(entry: PlannedRepository, scratch: Path) -> None:
            job = self._fetch(entry, scratch / "clone")
            store.write(self.workspace.job(entry.source), job)
            if not job.fetch_error:  # an archive, since artifacts lose empty folders
                with tarfile.open(self.workspace.archive(entry.source), "w") as archive:
                    archive.add(scratch / "clone", ".")

        self._for_each(self._shard(shard), "Fetching", work)

    def measure(self, shard: int | None) -> None:
        def work(entry: PlannedRepository, scratch: Path) -> None:
            if not self.workspace.job(entry.source).exists():
                return self.progress.note(f"{entry.source.name}: was not fetched")
            job = store.read(self.workspace.job(entry.source), ScanJob)
            if not job.fetch_error:
                packed = self.workspace.archive(entry.source)
                with tarfile.open(packed) as archive:
                    archive.extraction_filter = getattr(tarfile, "data_filter", None)  # 3.11.4 on
                    archive.extractall(scratch / "clone")
                packed.unlink()
            return self._keep(entry, measure(job, scratch / "clone", scratch))

        self._for_each(self._shard(shard), "Measuring", work)

    def _shard(self, shard: int | None) -> Sequence[PlannedRepository]:
        if shard is not None and shard >= self.plan.shards:
            raise InputError(f"--shard {shard}: the plan's shards are 0 to {self.plan.shards - 1}.")
        return self.plan.shard(shard)

    def _fetch(self, entry: PlannedRepository, into: Path) -> ScanJob:
        """Clone the default branch, with no files checked out. A failure is recorded in the job."""
        job = ScanJob(
            format=1,
            plan=self.plan.id,
            name=entry.source.name,
            settings=self.plan.settings,
            config=entry.config,
            previous=_previous(store.snapshot_file(self.state, entry.source), self.progress),
        )
        try:
            _clone(entry.source, into, Server.from_environment(self.env))
        except DriftBotError as error:
            shutil.rmtree(into, ignore_errors=True)
            said = redact(error.output.replace(str(into), "the clone"))
            return msgspec.structs.replace(job, fetch_error=error.message, fetch_output=said)
        return job

    def _keep(self, entry: PlannedRepository, result: ScanResult) -> None:
        store.write(self.workspace.result(entry.source), result)
        self.progress.note(f"{entry.source.name}: {fleet.assess(result.repository).verdict}")

    def _for_each(
        self,
        entries: Sequence[PlannedRepository],
        doing: str,
        work: Callable[[PlannedRepository, Path], None],
    ) -> None:
        def one(entry: PlannedRepository) -> None:
            try:
                with scratch_folder() as scratch:
                    work(entry, scratch)
            except (OSError, InputError, tarfile.TarError) as error:
                # With no result on disk, the report shows the repository as missing.
                self.progress.note(f"{entry.source.name}: {error}")
            advance()

        description = f"{doing} {counted(len(entries), 'repository', 'repositories')}"
        with self.progress.step(description, len(entries)) as advance:
            pool = ThreadPoolExecutor(self.jobs)
            try:
                list(pool.map(one, entries))
            finally:
                pool.shutdown(cancel_futures=True)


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
    kept = {name: value for name, value in env.items() if not _WITHHELD.fullmatch(name)}
    for token in tokens:
        kept = {name: value for name, value in kept.items() if token not in value}
    return kept
