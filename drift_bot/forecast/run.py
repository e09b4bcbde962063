"""The locked tree against the newest allowed, or against named upgrades."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from drift_bot.core.config.load import suggest
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import Broken, InputError, Undetermined
from drift_bot.core.progress import Progress
from drift_bot.core.secrets import redact
from drift_bot.editors.edit import Edit, Others
from drift_bot.editors.relock import has_dependencies, relocked
from drift_bot.forecast.first_drift import with_forecasts
from drift_bot.forecast.upgrades import RequestedUpgrade, choose_versions, not_installed
from drift_bot.measure.change import UPGRADE
from drift_bot.measure.observation import Observation, Observer
from drift_bot.measure.plans import config_at, plan_all
from drift_bot.measure.target import TargetChecker
from drift_bot.measure.unmeasured import skipped_report
from drift_bot.measure.workbench import Plan, workbench
from drift_bot.report.model import Commits, Report, TargetReport
from drift_bot.report.policy import build_report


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
) -> tuple[Report, Config]:
    """The report, and the config that it was judged by."""
    upgrades = [RequestedUpgrade.parse(text) for text in options.requirements]
    with workbench(start, cache=options.cache) as bench:
        revision, config = config_at(bench.repository, options.ref, selection)
        commit = bench.repository.resolve(options.ref or "HEAD")
        observers = {name: Observer(bench, progress, name) for name in config.targets}
        bases = {
            name: _base(observers[name], plan, dated=not upgrades)
            for name, plan in plan_all(revision, config).items()
        }
        _require_known(upgrades, list(bases.values()))
        reports: list[TargetReport] = []
        for name, base in bases.items():
            checker = TargetChecker(observers[name], config, options.blame)
            reports += _entries(checker, base, upgrades, options)
    return build_report(Commits(commit), reports, config), config


def _base(observer: Observer, plan: Plan, *, dated: bool) -> Observation:
    if dated:
        # What is not locked is already the newest today. It was last known to work back then.
        seconds = observer.bench.repository.committed_at(plan.revision.commit)
        plan = replace(plan, as_of=datetime.fromtimestamp(seconds, UTC))
    base = observer.recall(plan)
    if base is None or base.outdated or base.ran_once:
        base = observer.observe_base(plan)
        observer.discard(base)
    observer.bench.clear_trees()
    return base


def _require_known(upgrades: Sequence[RequestedUpgrade], bases: Sequence[Observation]) -> None:
    inventories = [base.inventory for base in bases if base.inventory]
    if len(inventories) < len(bases):
        return  # a target that does not install may be the one that has it
    for upgrade in upgrades:
        if not any(upgrade.name_in(inventory) for inventory in inventories):
            known = set().union(*(inventory.packages for inventory in inventories))
            raise InputError(f"no target installs {upgrade.name}. {suggest(upgrade.name, known)}")


def _entries(
    checker: TargetChecker,
    base: Observation,
    upgrades: Sequence[RequestedUpgrade],
    options: ForecastOptions,
) -> list[TargetReport]:
    observer, plan = checker.observer, base.plan
    concerned = not base.inventory or any(upgrade.name_in(base.inventory) for upgrade in upgrades)
    if upgrades and not concerned and not options.latest:
        return [skipped_report(observer.name, plan.target)]
    head = _upgraded(observer, base, upgrades, options.latest)
    notes = _notes(base, head)
    if base.cached and head is not base and head.installed and not base.agrees_with(head):
        base = observer.observe_base(plan)
    entries = checker.entries(base, head, UPGRADE)
    first, *others = with_forecasts(observer, base, head, entries, checker.config)
    observer.bench.clear_trees()
    return [msgspec.structs.replace(first, notes=(*first.notes, *notes)), *others]


def _notes(base: Observation, head: Observation) -> list[str]:
    if head is base:
        return ["It has no dependency file, so nothing was upgraded."]
    if base.plan.as_of and base.inventory and not base.inventory.locked:
        return [f"What is not locked was taken as of the last commit, {base.plan.as_of:%Y-%m-%d}."]
    return []


def _upgraded(
    observer: Observer, base: Observation, upgrades: Sequence[RequestedUpgrade], latest: bool
) -> Observation:
    bench, plan = observer.bench, base.plan
    if not (base.renderings and base.inventory):
        return Observation(
            plan, error=Undetermined("not tried, since the locked tree does not run")
        )
    if not has_dependencies(plan):
        return base
    try:
        with observer.progress.step(f"{observer.name}: resolve the upgrade"):
            pins = choose_versions(bench, plan, base.inventory, upgrades)
            edits = [Edit(name, version) for name, version in pins.items()]
            others: Others = "stay" if upgrades else "newest"
            upgraded = relocked(bench, plan, edits, "latest" if latest else others)
    except (Broken, Undetermined) as error:
        message = f"the upgrade could not be resolved: {error.message}"
        return Observation(plan, error=Undetermined(redact(message), redact(error.output)))
    head = observer.observe(upgraded, "the upgrade")
    if missed := not_installed(head.inventory, pins):
        message = (
            f"{' and '.join(missed)} could not be forced on this project. "
            "Make the change yourself, and run `check`."
        )
        return replace(head, stage="install", error=Undetermined(message), renderings=None)
    return head
