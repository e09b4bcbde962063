"""The locked tree against the newest allowed, or against named upgrades."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from drift_bot import __version__
from drift_bot.core.config.load import suggest
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import Broken, InputError, Undetermined
from drift_bot.core.progress import Progress
from drift_bot.ecosystems.environment import redact
from drift_bot.forecast.first_drift import outlook
from drift_bot.forecast.upgrades import RequestedUpgrade, choose_versions
from drift_bot.measure.plans import config_at, plan_all
from drift_bot.measure.scope import Scope
from drift_bot.measure.side import Measured, Measurer
from drift_bot.measure.target import TargetChecker
from drift_bot.measure.upgrade import with_newest, with_versions
from drift_bot.measure.workbench import Plan, workbench
from drift_bot.report.model import Commits, Report, TargetReport
from drift_bot.report.policy import decide

_DEPENDENCIES_ONLY = Scope(True, False, frozenset(), frozenset())


@dataclass(frozen=True)
class ForecastOptions:
    requirements: Sequence[str] = ()
    latest: bool = False
    ref: str | None = None
    """By default, the working tree."""
    blame: bool = True
    cache: bool = True


def forecast(
    start: Path, selection: Selection, options: ForecastOptions, progress: Progress
) -> Report:
    return forecast_with_policy(start, selection, options, progress)[0]


def forecast_with_policy(
    start: Path, selection: Selection, options: ForecastOptions, progress: Progress
) -> tuple[Report, Config]:
    wishes = [RequestedUpgrade.parse(text) for text in options.requirements]
    with workbench(start, cache=options.cache) as bench:
        revision, config = config_at(bench.repository, options.ref, selection)
        commit = bench.repository.resolve(options.ref or "HEAD")
        measurers = {name: Measurer(bench, progress, name) for name in config.targets}
        bases = {
            name: _base(measurers[name], plan, dated=not wishes)
            for name, plan in plan_all(revision, config).items()
        }
        _require_known(wishes, list(bases.values()))
        targets = tuple(
            _target(
                TargetChecker(measurers[name], config, options.blame), base, wishes, options.latest
            )
            for name, base in bases.items()
        )
    report = Report(
        format=1, verdict="error", commits=Commits(commit), targets=targets, version=__version__
    )
    return decide(report, config), config


def _base(measurer: Measurer, plan: Plan, *, dated: bool) -> Measured:
    if dated:
        # What is not locked is already the newest today. It was last known to work back then.
        seconds = measurer.bench.repository.committed_at(plan.revision.commit)
        plan = replace(plan, as_of=datetime.fromtimestamp(seconds, UTC))
    base = measurer.remembered(plan) or measurer.measure_side(plan, "base")
    measurer.bench.clear_trees()
    return base


def _require_known(wishes: Sequence[RequestedUpgrade], bases: Sequence[Measured]) -> None:
    inventories = [base.inventory for base in bases if base.inventory]
    for wish in wishes if len(inventories) == len(bases) else ():
        if not any(wish.name_in(inventory) for inventory in inventories):
            known = sorted({name for inventory in inventories for name in inventory.packages})
            raise InputError(f"no target installs {wish.name}. {suggest(wish.name, known)}")


def _target(
    checker: TargetChecker, base: Measured, wishes: Sequence[RequestedUpgrade], latest: bool
) -> TargetReport:
    measurer, plan = checker.measurer, base.plan
    concerned = not base.inventory or any(wish.name_in(base.inventory) for wish in wishes)
    if wishes and not concerned and not latest:
        return TargetReport(
            name=measurer.name, path=plan.target.folder, verdict="clean", skipped=True
        )
    head = _upgraded(measurer, base, wishes, latest)
    report = checker.report(base, head, _DEPENDENCIES_ONLY)
    ahead = outlook(measurer, base, head, report, checker.config.blame_seconds)
    measurer.bench.clear_trees()
    dated = plan.as_of and base.inventory and not base.inventory.locked
    notes = []
    if head is base:
        notes.append("It has no dependency file, so nothing was upgraded.")
    elif dated:
        notes.append(f"What is not locked was taken as of the last commit, {plan.as_of:%Y-%m-%d}.")
    return msgspec.structs.replace(report, forecast=ahead, notes=tuple(notes))


def _upgraded(
    measurer: Measurer, base: Measured, wishes: Sequence[RequestedUpgrade], latest: bool
) -> Measured:
    bench, plan = measurer.bench, base.plan
    if not (base.rendering and base.inventory):
        return Measured(plan, error=Undetermined("not tried, since the locked tree does not run"))
    if not (plan.recipe.lock or plan.target.install):
        return base  # it has no dependencies
    try:
        with measurer.progress.step(f"{measurer.name}: resolve the upgrade"):
            pins = choose_versions(bench, plan, base.inventory, wishes)
            if wishes and not latest:
                upgraded = with_versions(bench, plan, pins)
            else:
                upgraded = with_newest(bench, plan, unbound=latest, pins=pins)
    except (Broken, Undetermined) as error:
        message = f"the upgrade could not be resolved: {error.message}"
        return Measured(plan, error=Undetermined(redact(message), redact(error.output)))
    return measurer.measure_side(upgraded, "the upgrade")
