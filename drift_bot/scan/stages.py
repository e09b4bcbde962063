"""Running a plan's repositories side by side: on one machine, or one stage to a job."""

import tarfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from drift_bot.core.errors import InputError
from drift_bot.core.progress import Progress
from drift_bot.core.scratch import scratch_folder
from drift_bot.github.server import Server
from drift_bot.report.phrases import counted
from drift_bot.scan import fleet, store
from drift_bot.scan.addresses import without_login
from drift_bot.scan.fetch import fetch
from drift_bot.scan.measure import measure
from drift_bot.scan.model import ScanResult
from drift_bot.scan.plan import PlannedRepository, ScanJob, ScanPlan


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
        server = Server.from_environment(self.env)
        return fetch(
            entry, self.plan, into, server=server, state=self.state, progress=self.progress
        )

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
