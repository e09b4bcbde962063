"""A scan's middle stages, for many repositories side by side.

Fetching holds the credential, and runs nothing. Measuring runs each repository's code in a process
of its own, which gets no credential. One machine may do both, or a workflow may give each a job.
"""

import os
import re
import shutil
import sys
import tarfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from drift_bot.core import process
from drift_bot.core.errors import DriftBotError, InputError, Undetermined
from drift_bot.core.folders import scratch_folder
from drift_bot.core.progress import Progress
from drift_bot.core.secrets import redact
from drift_bot.git.repository import git, try_git
from drift_bot.github.client import Client
from drift_bot.report.phrases import counted
from drift_bot.scan import fleet, model
from drift_bot.scan.model import PlannedRepository, RepositoryAddress, ScanJob, ScanResult
from drift_bot.scan.planning import without_login

# The child keeps its own time limit, and so can say what it had found. This is for one that won't.
_GRACE_SECONDS = 20
_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN")
# The runner's own variables, and those that would let git sign in as the user.
_WITHHELD = (
    r"(GITHUB|GH|ACTIONS|INPUT)_.*|SSH_(AUTH_SOCK|ASKPASS)"
    r"|GIT_(ASKPASS|SSH.*|CONFIG_(COUNT|PARAMETERS|KEY_.*|VALUE_.*))"
)


class Scan(msgspec.Struct, frozen=True):
    plan: model.ScanPlan
    work: Path
    """The folder that the stages share. A workflow moves its parts between jobs as artifacts."""
    state: Path
    """The folder in which one scan leaves what the next compares with."""
    env: Mapping[str, str]
    progress: Progress

    def result_file(self, source: RepositoryAddress) -> Path:
        return self.work / "results" / f"{source.key}.json"

    def snapshot_file(self, source: RepositoryAddress) -> Path:
        return self.state / f"{source.key}.json"

    def save_plan(self) -> None:
        for source in (entry.source for entry in self.plan.entries):
            if without_login(source.location) != source.location:
                raise InputError(
                    f"{source.name} is given with a login, which a plan would pass to every job. "
                    "Leave it out of the URL, and give the fetch stage a git credential helper."
                )
        model.write(self.work / "plan.json", self.plan)

    def run(self, stage: str | None, shard: int | None, jobs: int) -> None:
        """Run the stage "fetch" or "measure", for one shard or for all.

        With no stage, each repository is fetched and then measured, so that the disk holds only
        the clones in use.
        """
        entries = self.plan.entries
        if shard is not None:
            shards = self.plan.shards
            if shard >= shards:
                raise InputError(f"--shard {shard}: the plan's shards are 0 to {shards - 1}.")
            entries = entries[shard::shards]

        def run_one(entry: PlannedRepository) -> None:
            try:
                with scratch_folder() as scratch:
                    self._run_one(stage, entry, scratch)
            except (OSError, InputError, tarfile.TarError) as error:
                # With no result on disk, the report shows the repository as missing.
                self.progress.note(f"{entry.source.name}: {error}")
            advance()

        doing = {"fetch": "Fetching", "measure": "Measuring", None: "Scanning"}[stage]
        description = f"{doing} {counted(len(entries), 'repository', 'repositories')}"
        step = self.progress.step(description, len(entries))
        with step as advance, ThreadPoolExecutor(jobs) as pool:
            # After Ctrl-C, `map` cancels the repositories that have not started.
            list(pool.map(run_one, entries))

    def _run_one(self, stage: str | None, entry: PlannedRepository, scratch: Path) -> None:
        clone = scratch / "clone"
        job_file = self.work / "fetched" / f"{entry.source.key}.json"
        # Clones pass between jobs as archives, since artifacts lose empty folders.
        packed = job_file.with_suffix(".tar")
        job = model.read(job_file, ScanJob) if stage == "measure" else self._fetch(entry, clone)
        if stage == "measure" and not job.fetch_error:  # another job fetched it
            with tarfile.open(packed) as archive:
                archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from 3.11.4
                archive.extractall(clone)
            packed.unlink()
        if stage == "fetch":
            model.write(job_file, job)
            if not job.fetch_error:
                with tarfile.open(packed, "w") as archive:
                    archive.add(clone, ".")
            return
        result = _measure(job, clone, scratch)
        model.write(self.result_file(entry.source), result)
        self.progress.note(f"{entry.source.name}: {fleet.assess(result.repository).verdict}")

    def _fetch(self, entry: PlannedRepository, into: Path) -> ScanJob:
        """Clone the default branch, with no files checked out. A failure is recorded in the job."""
        job = ScanJob(1, self.plan.id, entry.source.name, self.plan.settings, entry.config)
        try:
            if self.snapshot_file(entry.source).exists():
                job.previous = model.read(self.snapshot_file(entry.source), model.Snapshot)
        except InputError as error:
            self.progress.note(f"Starting afresh: {error.message}")
        try:
            _clone(entry.source, into, Client(self.env))
        except DriftBotError as error:
            job.fetch_error = error.message
            job.fetch_output = redact(error.output.replace(str(into), "the clone"))
        return job


def _clone(source: RepositoryAddress, into: Path, github: Client) -> None:
    address = source.location
    problem = "It could not be cloned."
    # Not git's `ext` transport, which would run a command that the address names.
    env = {"GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}
    if source.kind == "github":
        address = f"{github.url}/{source.name}.git"
        env |= github.git_credentials()
        problem += " Check its name, and that the token has `contents: read` on it."
    elif source.kind == "path":
        if not Path(address).is_dir():
            hint = "A repository on GitHub is written owner/name."
            raise InputError(f"There is no such folder. {hint}")
        top = try_git(Path(address), "rev-parse", "--show-toplevel")
        if top.code == 0:  # a bare repository has no top level
            address = top.text
    # With --no-local nothing is hard-linked, so scanned code cannot write to the original.
    options = ("--quiet", "--no-local", "--no-checkout", "--single-branch", "--template=")
    cloned = try_git(into.parent, "clone", *options, "--", address, into, env=env)
    if cloned.code:
        raise Undetermined(problem, cloned.output)
    if source.kind == "url":  # git keeps its login in the config and in the logs
        git(into, "remote", "set-url", "origin", without_login(address))
        shutil.rmtree(into / ".git" / "logs", ignore_errors=True)
    if try_git(into, "rev-parse", "--verify", "HEAD").code:
        raise Undetermined("Its default branch has no commit.")


def _measure(job: ScanJob, clone: Path, scratch: Path) -> ScanResult:
    """Measure in a child process, which may fill `scratch`. Whatever happens, there is a result."""

    def failed(message: str, output: str) -> ScanResult:
        report = model.RepositoryReport(job.name, error=message, output=output)
        return ScanResult(format=1, plan=job.plan, repository=report)

    if job.fetch_error:
        return failed(job.fetch_error, job.fetch_output)
    job_file, result_file = scratch / "job.json", scratch / "result.json"
    model.write(job_file, job)
    (scratch / "tmp").mkdir()
    env = without_credentials(os.environ) | {"TMPDIR": str(scratch / "tmp")}
    # With -P, no module in the working folder, which may be a scanned one, can shadow ours.
    child = (sys.executable, "-P", "-m", "drift_bot.scan.child", job_file, clone, result_file)
    timeout = job.settings.time_limit + _GRACE_SECONDS
    try:
        done = process.run(child, cwd=Path.cwd(), env=env, timeout=timeout)
        if done.code:
            return failed(f"The measuring process ended with code {done.code}.", done.output)
        return model.read(result_file, ScanResult)
    except DriftBotError as error:
        return failed(f"The measuring process gave no result: {error.message}", error.output)


def without_credentials(env: Mapping[str, str]) -> dict[str, str]:
    """Drop GitHub's token, under any name. Package-index settings stay, for the installers."""
    # A very short value is no token, and would match harmless variables.
    tokens = [token for name in _TOKENS if len(token := env.get(name, "").strip()) >= 8]
    kept = {name: value for name, value in env.items() if not re.fullmatch(_WITHHELD, name)}
    for token in tokens:
        kept = {name: value for name, value in kept.items() if token not in value}
    return kept
