"""The process that measures one repository: `python -m drift_bot.scan.child JOB CLONE RESULT`."""

import signal
import sys
from dataclasses import replace
from pathlib import Path

import msgspec

from drift_bot.block import compact
from drift_bot.conversation import compare_blocks
from drift_bot.core import process
from drift_bot.core.config.keys import SOURCES
from drift_bot.core.config.load import convert, find_config
from drift_bot.core.config.model import Config, Target
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import Broken, DriftBotError, InputError, Undetermined
from drift_bot.core.progress import Progress
from drift_bot.dialects import saved_form
from drift_bot.editors.relock import has_dependencies
from drift_bot.forecast import ForecastOptions, forecast
from drift_bot.git.repository import git, try_git
from drift_bot.git.revision import Revision
from drift_bot.measure.observation import Observation, Observer
from drift_bot.measure.plans import entry_name, require_targets
from drift_bot.measure.rendered import Rendered, entries_of
from drift_bot.measure.stored import observe_base
from drift_bot.measure.workbench import Plan, Workbench, workbench
from drift_bot.pin import check_pins
from drift_bot.report.model import Failure
from drift_bot.report.pins import PIN_FILE
from drift_bot.scan import model
from drift_bot.scan.drift import add_drift
from drift_bot.scan.model import CurrentTarget, FoundSetUp, ScanJob, ScanResult, Snapshot


def scan_repository(job: ScanJob, clone: Path) -> ScanResult:
    """Measure as much as the time limit allows."""
    signal.signal(signal.SIGALRM, lambda *_: process.interrupt())
    signal.setitimer(signal.ITIMER_REAL, job.settings.time_limit)
    report = model.RepositoryReport(job.name)
    result = ScanResult(format=1, plan=job.plan, repository=report)
    try:
        _fill_in(result, job, clone)
    except process.Interrupted:
        report.error = f"It ran past the time limit of {job.settings.time_limit:g} s."
    except DriftBotError as error:
        report.error = error.message
        report.output = error.output
    return result


def _fill_in(result: ScanResult, job: ScanJob, clone: Path) -> None:
    """Measure today's targets, then the drift since the last scan, and last the slow forecast."""
    report = result.repository
    settings = job.settings
    git(clone, "reset", "--quiet", "--hard")
    if (clone / ".gitmodules").exists():  # if this fails, a target that needs one says so
        try_git(clone, "submodule", "update", "--quiet", "--init", "--recursive")
    with workbench(clone, cache=settings.cache) as bench:
        revision = bench.repository.revision(bench.repository.resolve("HEAD"))
        today = Snapshot(format=1, commit=revision.commit)
        selection = _selection(job, revision)
        config = selection.resolve(revision.read) or Config()
        if not (selection.names or config.targets):
            today.found = _set_up(job, bench, revision, config, result)
            report.set_up_by_scan = today.found.seen
            targets = convert(today.found.targets, dict[str, Target], "the scan's state")
            selection = replace(selection, config=msgspec.structs.replace(config, targets=targets))
            config = selection.resolve(revision.read) or config
        require_targets(selection, config)
        rows = []
        for name in config.targets:
            rows += _measure_today(bench, revision, name, config, today)
        _check_pins(bench, revision, rows)
    report.commit = revision.commit
    report.targets = rows

    previous = _comparable(job.previous, today.found)
    report.first_scan = previous is None
    if previous:
        failed = {row.name for row in rows if row.failure}
        add_drift(today, previous, failed, clone, selection, config, settings)
    report.drift = today.drift
    result.snapshot = today

    if names := {row.configured_name for row in rows if row.can_be_forecast}:
        selection = Selection(names=tuple(sorted(names)), config=config)
        options = ForecastOptions((), settings.latest, "HEAD", settings.blame, settings.cache)
        report.forecast, _ = forecast(clone, selection, options, Progress())


def _selection(job: ScanJob, revision: Revision) -> Selection:
    """Choose the repository's own targets, or else those that the scan gives it."""
    flags = job.settings.keys
    config = find_config(revision.read)
    if config and config.targets:
        without_source = {key: flags[key] for key in flags if key not in SOURCES}
        return Selection(names=job.settings.names, keys=without_source)
    return Selection(names=job.settings.names, keys=flags, config=job.config or config)


def _set_up(
    job: ScanJob, bench: Workbench, revision: Revision, config: Config, result: ScanResult
) -> FoundSetUp:
    """Find the targets of a repository that has no config, by `init`'s search."""
    last = job.previous
    if last and last.found and last.commit == revision.commit:
        return last.found
    from drift_bot.init.run import find_targets  # slow to import, and most have a config

    try:
        return FoundSetUp(*find_targets(bench, revision, job.settings.keys, config))
    except Undetermined:
        # What worked last time is kept, so that a release which breaks it shows as `broken`.
        if last and last.found:
            return last.found
        result.has_no_targets = True
        raise


def _comparable(previous: Snapshot | None, set_up: FoundSetUp | None) -> Snapshot | None:
    """Forget the targets that we now start in another way: that alone may change what they send."""
    if not (previous and previous.found and set_up):
        return previous
    kept = {}
    for name, seen in previous.targets.items():
        keys = set_up.targets.get(seen.parent or name)
        if keys and keys == previous.found.targets.get(seen.parent or name):
            kept[name] = seen
    return msgspec.structs.replace(previous, targets=kept) if kept else None


def _measure_today(
    bench: Workbench, revision: Revision, name: str, config: Config, today: Snapshot
) -> list[CurrentTarget]:
    """Give a row for each agent or server of a target, and add those that render to `today`."""
    try:
        plan = Plan.of(revision, config.targets[name])
    except InputError as error:
        failure = Failure(side="base", stage="install", message=error.message)
        return [CurrentTarget(name, failure=failure)]
    # Never from the cache, which cannot know that a remote server has changed.
    observed = observe_base(Observer(bench, Progress(), name), plan)
    bench.clear_trees()
    if not (observed.renderings and observed.inventory):
        return [_failed_row(name, "", observed, observed.error)]
    rows = []
    for label in observed.renderings.failures:
        rows.append(_failed_row(name, label, observed, observed.error_in(label)))
    # One server of several may have no tools, but a target must have some.
    first = observed.renderings.blocks.get("")
    if first and not (first.block.tools or first.block.requests):
        return [*rows, _failed_row(name, "", observed, Broken("It lists no tools."))]

    entries = entries_of(name, observed)
    versions = {package: held.label for package, held in observed.inventory.packages.items()}
    rendered = []
    for label, rendering in observed.renderings.blocks.items():
        row = _new_row(name, label, observed)
        block, row.side = entries[row.name]
        row.requests = len(block.requests)
        is_remote = bool(rendering.remote or plan.target.remote_url)
        row.no_forecast = "remote" if is_remote else _why_no_forecast(plan)
        findings = compare_blocks(block, block, config, plan.target.model).findings
        row.keeps_missing = any(finding.rule == "prefix-broken-base" for finding in findings)
        rendered.append(row)
        today.targets[row.name] = model.SeenTarget(
            side=row.side,
            block=block.data.decode(),
            packages=versions,
            parent=row.parent,
            whole=compact(saved_form(block)).decode(),
            course=msgspec.to_builtins(rendering.samples[0].course),
            remote=is_remote,
        )
    return rendered + rows


def _new_row(name: str, label: str, observed: Observation) -> CurrentTarget:
    parent = name if label else None
    entry = entry_name(name, label)
    return CurrentTarget(entry, parent, contained=observed.contained, refused=observed.refused)


def _failed_row(
    name: str, label: str, observed: Observation, error: DriftBotError | None
) -> CurrentTarget:
    assert error
    row = _new_row(name, label, observed)
    stage = observed.stage
    row.failure = Failure(side="base", stage=stage, message=error.message, output=error.output)
    row.broken = isinstance(error, Broken)
    return row


def _why_no_forecast(plan: Plan) -> model.NoForecast | None:
    if plan.target.install:
        return "own-install"
    return None if has_dependencies(plan) else "no-dependencies"


def _check_pins(bench: Workbench, revision: Revision, current: list[CurrentTarget]) -> None:
    """Note on each row how it differs from the pin file. A pinned agent that is gone gets a row."""
    sides = {target.name: target.side for target in current if target.side}
    if revision.read(PIN_FILE) is None or not sides:
        return
    rows = {target.name: target for target in current}
    root = bench.repository.root
    measured = tuple(dict.fromkeys(rows[name].configured_name for name in sides))
    try:
        statuses = check_pins(Rendered(root, measured, {}, sides), every_target=False)
    except InputError as error:
        rows[next(iter(sides))].pin_mismatch = error.message.replace(f"{root}/", "")
        return
    for status in statuses:
        row = rows.get(status.name) or CurrentTarget(status.name)
        if status.changes and not row.failure:
            row.pin_mismatch = f"{PIN_FILE} no longer matches: {', '.join(status.changes)}."
            if status.name not in rows:
                current.append(row)


if __name__ == "__main__":
    job_file, clone, result_file = map(Path, sys.argv[1:])
    model.write(result_file, scan_repository(model.read(job_file, ScanJob), clone))
