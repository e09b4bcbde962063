"""The process that measures one repository: `python -m ... JOB CLONE RESULT`."""

import signal
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from drift_bot.core import process
from drift_bot.core.config.keys import SOURCES
from drift_bot.core.config.load import convert, find_config
from drift_bot.core.config.model import Config, Target
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import DriftBotError, Undetermined
from drift_bot.core.progress import Progress
from drift_bot.forecast.run import ForecastOptions, forecast
from drift_bot.git.repository import git, try_git
from drift_bot.git.revision import Revision
from drift_bot.init.run import find_targets
from drift_bot.measure.plans import require_targets
from drift_bot.measure.workbench import Workbench, workbench
from drift_bot.scan import store
from drift_bot.scan.drift import next_snapshot
from drift_bot.scan.model import FoundSetUp, RepositoryReport, ScanResult, Snapshot
from drift_bot.scan.store import ScanJob
from drift_bot.scan.today import measure_today


def scan_repository(job: ScanJob, clone: Path) -> ScanResult:
    """As much as could be measured within the time limit."""
    signal.signal(signal.SIGALRM, lambda *_: process.interrupt())
    signal.setitimer(signal.ITIMER_REAL, job.settings.time_limit)
    report, snapshot = RepositoryReport(name=job.name), None
    try:
        for report, snapshot in _steps(job, clone):  # noqa: B007
            pass
    except process.Interrupted:
        late = f"It ran past the time limit of {job.settings.time_limit:g} s."
        report = msgspec.structs.replace(report, error=late)
    except DriftBotError as error:
        report = msgspec.structs.replace(report, error=error.message, output=error.output)
    return ScanResult(format=1, plan=job.plan, repository=report, snapshot=snapshot)


def _steps(job: ScanJob, clone: Path) -> Iterator[tuple[RepositoryReport, Snapshot | None]]:
    """What is known after each step. The slowest comes last."""
    git(clone, "reset", "--quiet", "--hard")
    if (clone / ".gitmodules").exists():  # if this fails, a target that needs one says so
        try_git(clone, "submodule", "update", "--quiet", "--init", "--recursive")
    with workbench(clone, cache=job.settings.cache) as bench:
        revision = bench.repository.revision(bench.repository.resolve("HEAD"))
        selection, config, found = _config(job, bench, revision)
        targets, seen = measure_today(bench, revision, config)
    previous = _comparable(job.previous, found)
    report = RepositoryReport(
        name=job.name,
        commit=revision.commit,
        targets=targets,
        first_scan=not previous,
        set_up_by_scan=found.seen if found else None,
    )
    yield report, None

    snapshot = Snapshot(format=1, commit=revision.commit, targets=seen, found=found)
    if previous:
        failed = {target.name for target in targets if target.failure}
        snapshot = next_snapshot(previous, snapshot, failed, clone, selection, config, job.settings)
        report = msgspec.structs.replace(report, drift=snapshot.drift)
    yield report, snapshot

    if names := {target.configured_name for target in targets if target.can_be_forecast}:
        selection = Selection(names=tuple(sorted(names)), config=config)
        settings = job.settings
        options = ForecastOptions(
            ref="HEAD", latest=settings.latest, blame=settings.blame, cache=settings.cache
        )
        ahead, _ = forecast(clone, selection, options, Progress())
        yield msgspec.structs.replace(report, forecast=ahead), snapshot


def _config(
    job: ScanJob, bench: Workbench, revision: Revision
) -> tuple[Selection, Config, FoundSetUp | None]:
    """The repository's own targets; else those that the scan gives it; else those that we find."""
    selection = Selection(names=job.settings.names, keys=job.settings.keys)
    own = find_config(revision.read)
    if own and own.targets:
        keys = {key: value for key, value in selection.keys.items() if key not in SOURCES}
        selection = replace(selection, keys=keys)
    else:
        selection = replace(selection, config=job.config or own)
    config, found = selection.resolve(revision.read), None
    if not selection.names and not (config and config.targets):
        config = config or Config()
        found = _set_up(job, bench, revision, config)
        targets = convert(found.targets, dict[str, Target], "the scan's state")
        selection = replace(selection, config=msgspec.structs.replace(config, targets=targets))
        config = selection.resolve(revision.read)
    require_targets(selection, config)
    assert config
    return selection, config, found


def _set_up(job: ScanJob, bench: Workbench, revision: Revision, config: Config) -> FoundSetUp:
    """What worked last time is kept, so that a release which breaks it shows as `broken`."""
    earlier = job.previous.found if job.previous else None
    if job.previous and earlier and job.previous.commit == revision.commit:
        return earlier
    try:
        return FoundSetUp(*find_targets(bench, revision, job.settings.keys, config))
    except Undetermined:
        if earlier:
            return earlier
        raise


def _comparable(previous: Snapshot | None, found: FoundSetUp | None) -> Snapshot | None:
    """A target that we now start in another way may send something else for that reason alone."""
    if not (previous and previous.found and found):
        return previous
    same = [
        name for name, keys in found.targets.items() if previous.found.targets.get(name) == keys
    ]
    kept = {name: seen for name, seen in previous.targets.items() if (seen.parent or name) in same}
    return msgspec.structs.replace(previous, targets=kept) if kept else None


if __name__ == "__main__":
    job_file, clone, result_file = map(Path, sys.argv[1:])
    store.write(result_file, scan_repository(store.read(job_file, ScanJob), clone))
