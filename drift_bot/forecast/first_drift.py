"""For a forecast: at which release each culprit starts to drift, and what is free to take."""

import time

from drift_bot.blame.bisection import bisect
from drift_bot.blame.search import OutOfTime
from drift_bot.core.errors import DriftBotError
from drift_bot.ecosystems.environment import redact
from drift_bot.measure.difference import difference
from drift_bot.measure.install import prepare
from drift_bot.measure.side import Measured, Measurer
from drift_bot.measure.upgrade import with_versions
from drift_bot.report.model import FirstDrift, Forecast, TargetReport


def forecast_releases(
    measurer: Measurer, base: Measured, head: Measured, report: TargetReport, seconds: float
) -> Forecast:
    if report.verdict == "clean":
        return Forecast(free=report.packages)
    if not (report.blame and base.inventory and head.inventory):
        return Forecast()
    old, new = base.inventory.packages, head.inventory.packages
    deadline = time.monotonic() + seconds
    # With no lock to keep them, the other culprits would move too, and this one get the blame.
    unlocked = () if base.inventory.locked else report.culprits
    held = {name: old[name].versions[-1] for name in unlocked if name in old}
    bisections = tuple(
        _first_drift(measurer, base, name, new[name].versions[-1], held, deadline)
        for name in report.culprits
        if name in old and name in new
    )
    tied = {*report.blame.held, *(name for c in report.blame.culprits for name in c.moves_with)}
    free = tuple(change for change in report.packages if change.name not in tied)
    return Forecast(bisections=bisections, free=free if report.blame.confirmed else ())


def _first_drift(
    measurer: Measurer, base: Measured, name: str, new: str, held: dict[str, str], deadline: float
) -> FirstDrift:
    assert base.inventory
    old = base.inventory.packages[name].versions[-1]

    def drifts(version: str) -> bool | None:
        if time.monotonic() > deadline:
            raise OutOfTime
        try:
            plan = with_versions(measurer.bench, base.plan, {**held, name: version})
        except DriftBotError:
            return None
        tried = measurer.measure_side(plan, f"{name} {version}")
        measurer.discard(tried)
        if not (tried.rendering or tried.crashed):
            return None  # a release that does not install says nothing about the block
        return difference(base, tried).verdict != "clean"

    try:
        with measurer.progress.step(f"{measurer.name}: list the releases of {name}"):
            context = prepare(measurer.bench, base.plan)
            listed = base.plan.recipe.ecosystem.releases(context, name, f">{old},<={new}")
            versions = list(listed)[::-1]
    except DriftBotError as error:
        return FirstDrift(
            name=name, note=f"Its releases could not be listed: {redact(error.message)}"
        )
    seen = bisect(versions, drifts)
    safe = tuple(version for version in versions if seen.get(version) is False)
    drifting = tuple(version for version in versions if seen.get(version))
    newest_safe = safe[-1] if safe else old
    if not drifting:
        note = "On its own it changes nothing." if safe else "No newer release could be measured."
        return FirstDrift(name=name, newest_safe=newest_safe, safe=safe, note=note)
    start = versions.index(safe[-1]) + 1 if safe else 0
    return FirstDrift(
        name=name,
        first_drifting=drifting[0],
        newest_safe=newest_safe,
        safe=safe,
        drifting=drifting,
        unmeasured=tuple(versions[start : versions.index(drifting[0])]),
    )
