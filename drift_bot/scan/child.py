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
from drift_bot.core.pins import PIN_FILE
from drift_bot.core.progress import Progress
from drift_bot.dialects import saved_form
from drift_bot.editors.relock import has_dependencies
from drift_bot.forecast import ForecastOptions, forecast
from drift_bot.git.repository import git, try_git
from drift_bot.git.revision import Revision
from drift_bot.measure.observation import Observation, Observer
from drift_bot.measure.plans import entry_name, require_targets
from drift_bot.measure.rendered import Rendered, entries_of
from drift_bot.measure.workbench import Plan, Workbench, workbench
from drift_bot.pin import check_pins
from drift_bot.render.rendering import Failed
from drift_bot.report.model import Failure
from drift_bot.scan import model
from drift_bot.scan.drift import add_drift
from drift_bot.scan.model import CurrentTarget, FoundSetUp, ScanJob, ScanResult, Snapshot


def scan_repository(job: ScanJob, clone: Path) -> ScanResult:
    """As much as could be measured within the time limit."""
    signal.signal(signal.SIGALRM, lambda *_: process.interrupt())
    signal.setitimer(signal.ITIMER_REAL, job.settings.time_limit)
    result = ScanResult(format=1, plan=job.plan, repository=model.RepositoryReport(job.name))
    try:
        _fill_in(result, job, clone)
    except process.Interrupted:
        result.repository.error = f"It ran past the time limit of {job.settings.time_limit:g} s."
    except DriftBotError as error:
        result.repository.error, result.repository.output = error.message, error.output
    return result


def _fill_in(result: ScanResult, job: ScanJob, clone: Path) -> None:
    """Today's targets, then the drift since the last scan, and last the slow forecast."""
    report, settings = result.repository, job.settings
    git(clone, "reset", "--quiet", "--hard")
    if (clone / ".gitmodules").exists():  # if this fails, a target that needs one says so
        try_git(clone, "submodule", "update", "--quiet", "--init", "--recursive")
    with workbench(clone, cache=settings.cache) as bench:
        revision = bench.repository.revision(bench.repository.resolve("HEAD"))
        today = Snapshot(format=1, commit=revision.commit)
        selection = _selection(job, revision)
        config = selection.resolve(revision.read)
        if not selection.names and not (config and config.targets):
            result.has_no_targets = True  # which stands if the next line raises
            today.found = _set_up(job, bench, revision, config or Config())
            result.has_no_targets, report.set_up_by_scan = False, today.found.seen
            targets = convert(today.found.targets, dict[str, Target], "the scan's state")
            found = msgspec.structs.replace(config or Config(), targets=targets)
            selection = replace(selection, config=found)
            config = selection.resolve(revision.read)
        require_targets(selection, config)
        assert config
        current = []
        for name in config.targets:
            current += _measure_today(bench, revision, name, config, today)
        _check_pins(bench, revision, current)
    report.commit, report.targets = revision.commit, current

    previous = _comparable(job.previous, today.found)
    report.first_scan = previous is None
    if previous:
        failed = {target.name for target in current if target.failure}
        add_drift(today, previous, failed, clone, selection, config, settings)
    report.drift, result.snapshot = today.drift, today

    if names := {target.configured_name for target in current if target.can_be_forecast}:
        selection = Selection(names=tuple(sorted(names)), config=config)
        options = ForecastOptions((), settings.latest, "HEAD", settings.blame, settings.cache)
        report.forecast, _ = forecast(clone, selection, options, Progress())


def _selection(job: ScanJob, revision: Revision) -> Selection:
    """The repository's own targets, or else those that the scan gives it."""
    names, keys, own = job.settings.names, job.settings.keys, find_config(revision.read)
    if own and own.targets:
        return Selection(names=names, keys={key: keys[key] for key in keys if key not in SOURCES})
    return Selection(names=names, keys=keys, config=job.config or own)


def _set_up(job: ScanJob, bench: Workbench, revision: Revision, config: Config) -> FoundSetUp:
    """What worked last time is kept, so that a release which breaks it shows as `broken`."""
    earlier = job.previous.found if job.previous else None
    if job.previous and earlier and job.previous.commit == revision.commit:
        return earlier
    from drift_bot.init.run import find_targets  # slow to import, and most have a config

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


def _measure_today(
    bench: Workbench, revision: Revision, name: str, config: Config, today: Snapshot
) -> list[CurrentTarget]:
    """A row for each agent or server of a target. Those that render are also added to `today`."""
    try:
        plan = Plan.of(revision, config.targets[name])
    except InputError as error:
        failure = Failure(side="base", stage="install", message=error.message)
        return [CurrentTarget(name, failure=failure)]
    # Never from the cache, which cannot know that a remote server has changed.
    found = Observer(bench, Progress(), name).observe_base(plan)
    bench.clear_trees()
    rendered = found.renderings.blocks if found.renderings else {}
    failed = dict(found.renderings.failures) if found.renderings else {}
    if found.error:
        failed[""] = Failed(
            found.error.message, found.error.output, isinstance(found.error, Broken)
        )
    elif "" in rendered and not (rendered[""].block.tools or rendered[""].block.requests):
        # One server of several may have no tools, but a target must have some.
        rendered, failed[""] = {}, Failed("It lists no tools.", "", broken=True)

    def new_row(label: str) -> CurrentTarget:
        row = CurrentTarget(entry_name(name, label), parent=name if label else None)
        row.contained, row.refused = found.contained, found.refused
        rows.append(row)
        return row

    rows: list[CurrentTarget] = []
    blocks = entries_of(name, found) if rendered else {}
    for label, rendering in rendered.items():
        row, is_remote = new_row(label), bool(rendering.remote or plan.target.remote_url)
        block, row.side = blocks[row.name]
        row.requests = len(block.requests)
        row.no_forecast = "remote" if is_remote else _why_no_forecast(plan)
        findings = compare_blocks(block, block, config, plan.target.model).findings
        row.keeps_missing = any(finding.rule == "prefix-broken-base" for finding in findings)
        today.targets[row.name] = model.SeenTarget(
            side=row.side,
            block=block.data.decode(),
            packages=_versions(found),
            parent=row.parent,
            whole=compact(saved_form(block)).decode(),
            course=msgspec.to_builtins(rendering.samples[0].course),
            remote=is_remote,
        )
    for label, one in failed.items():
        row = new_row(label)
        failure = Failure(side="base", stage=found.stage, message=one.message, output=one.output)
        row.failure, row.broken = failure, one.broken
    return rows


def _versions(found: Observation) -> dict[str, str]:
    assert found.inventory
    return {name: package.label for name, package in found.inventory.packages.items()}


def _why_no_forecast(plan: Plan) -> model.NoForecast | None:
    if plan.target.install:
        return "own-install"
    return None if has_dependencies(plan) else "no-dependencies"


def _check_pins(bench: Workbench, revision: Revision, current: list[CurrentTarget]) -> None:
    """Note on each row how it differs from the pin file. A pinned agent that is gone gets a row."""
    sides = {target.name: target.side for target in current if target.side}
    if revision.read(PIN_FILE) is None or not sides:
        return
    rows, root = {target.name: target for target in current}, bench.repository.root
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
