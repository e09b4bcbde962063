"""The process that measures one repository: `python -m ... JOB CLONE RESULT`."""

import signal
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from drift_bot.core import process
from drift_bot.core.config.keys import SOURCES
from drift_bot.core.config.load import find_config
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import Broken, DriftBotError, InputError
from drift_bot.core.pins import PIN_FILE, pin_changes, read_pins
from drift_bot.core.progress import Progress
from drift_bot.forecast.run import ForecastOptions, forecast
from drift_bot.git.repository import git, try_git
from drift_bot.git.revision import Revision
from drift_bot.measure.describe import side_of
from drift_bot.measure.plans import require_targets
from drift_bot.measure.side import Measured, Measurer
from drift_bot.measure.workbench import Plan, Workbench, workbench
from drift_bot.render.stability import masked
from drift_bot.report.model import Failure, Side
from drift_bot.scan import store
from drift_bot.scan.drift import drift_since
from drift_bot.scan.model import (
    CurrentTarget,
    NoForecast,
    RepositoryReport,
    ScanResult,
    SeenTarget,
    Snapshot,
)
from drift_bot.scan.plan import ScanJob

_QUIET = Progress()


@dataclass(frozen=True)
class _Today:
    commit: str
    config: Config
    targets: tuple[CurrentTarget, ...]
    seen: dict[str, SeenTarget]
    """The targets that rendered."""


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
    today = _today(job, clone)
    report = RepositoryReport(
        name=job.name, commit=today.commit, targets=today.targets, first_scan=not job.previous
    )
    yield report, None

    snapshot = Snapshot(format=1, commit=today.commit, targets=today.seen)
    if job.previous:
        drift = drift_since(job.previous, snapshot, clone, today.config, job.settings)
        report = msgspec.structs.replace(report, drift=drift)
        # A target that is broken or left out today is later compared with its last good block.
        seen = job.previous.targets | today.seen
        snapshot = msgspec.structs.replace(snapshot, targets=seen, drift=drift)
    yield report, snapshot

    if names := tuple(target.name for target in today.targets if target.can_be_forecast):
        selection = Selection(names=names, config=today.config)
        settings = job.settings
        options = ForecastOptions(
            ref="HEAD", latest=settings.latest, blame=settings.blame, cache=settings.cache
        )
        ahead = forecast(clone, selection, options, _QUIET)
        yield msgspec.structs.replace(report, forecast=ahead), snapshot


def _today(job: ScanJob, clone: Path) -> _Today:
    targets, seen = [], {}
    with workbench(clone, cache=job.settings.cache) as bench:
        revision = bench.repository.revision(bench.repository.resolve("HEAD"))
        config = _config(job, revision)
        for name in config.targets:
            current, block = _measure(bench, revision, config, name)
            targets.append(current)
            if block:
                seen[name] = block
            bench.clear_trees()
    return _Today(revision.commit, config, tuple(targets), seen)


def _config(job: ScanJob, revision: Revision) -> Config:
    """The repository's own targets if it has any, and else those that the scan gives it."""
    selection = Selection(names=job.settings.names, keys=job.settings.keys)
    own = find_config(revision.read)
    if own and own.targets:
        keys = {key: value for key, value in selection.keys.items() if key not in SOURCES}
        selection = replace(selection, keys=keys, config=own)
    else:
        selection = replace(selection, config=job.config or own)
    config = selection.resolve(revision.read)
    if not selection.names and not (config and config.targets):
        raise InputError(
            "It is not set up. Run `drift-bot init` in it, or give it targets in the scan's config."
        )
    require_targets(selection, config)
    assert config
    return config


def _measure(
    bench: Workbench, revision: Revision, config: Config, name: str
) -> tuple[CurrentTarget, SeenTarget | None]:
    try:
        plan = Plan.of(revision, config.targets[name])
    except InputError as error:
        failure = Failure(side="base", stage="install", message=error.message)
        return CurrentTarget(name=name, failure=failure), None
    measurer = Measurer(bench, _QUIET, name)
    found = measurer.remembered(plan) or measurer.measure_base(plan)
    if not (found.rendering and found.inventory):
        return _failed(name, found), None
    block = masked(found.rendering.block, found.rendering)
    if not block.tools:
        failure = Failure(side="base", stage="render", message="It lists no tools.")
        return CurrentTarget(name=name, failure=failure, broken=True), None
    side = side_of(found, block)
    assert side
    packages = {package: held.label for package, held in found.inventory.packages.items()}
    current = CurrentTarget(
        name=name,
        side=side,
        pin_mismatch=_pin_mismatch(revision, name, side),
        no_forecast=_why_no_forecast(plan),
    )
    return current, SeenTarget(side=side, block=block.data.decode(), packages=packages)


def _why_no_forecast(plan: Plan) -> NoForecast | None:
    if plan.target.install:
        return "own-install"
    return None if plan.recipe.lock else "no-dependencies"


def _failed(name: str, found: Measured) -> CurrentTarget:
    error = found.error
    assert error
    failure = Failure(side="base", stage=found.stage, message=error.message, output=error.output)
    return CurrentTarget(name=name, failure=failure, broken=isinstance(error, Broken))


def _pin_mismatch(revision: Revision, name: str, side: Side) -> str | None:
    if (data := revision.read(PIN_FILE)) is None:
        return None
    try:
        pin = read_pins(data, PIN_FILE).get(name)
    except InputError as error:
        return error.message
    if pin is None:
        return f"{PIN_FILE} does not pin this target. Run `drift-bot pin`."
    changes = pin_changes(pin, side)
    return f"{PIN_FILE} no longer matches: {', '.join(changes)}." if changes else None


if __name__ == "__main__":
    job_file, clone, result_file = map(Path, sys.argv[1:])
    store.write(result_file, scan_repository(store.read(job_file, ScanJob), clone))
