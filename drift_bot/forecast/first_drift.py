"""For a forecast: at which release each culprit starts to drift, and what is free to take."""

import time
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain

import msgspec

from drift_bot.blame.inventory import WITHIN
from drift_bot.blame.search import OutOfTime
from drift_bot.core.config.model import Config
from drift_bot.core.errors import DriftBotError
from drift_bot.core.secrets import redact
from drift_bot.editors.edit import Edit
from drift_bot.editors.relock import releases, relocked
from drift_bot.forecast.upgrades import not_installed
from drift_bot.measure.difference import differences
from drift_bot.measure.observation import Observation, Observer
from drift_bot.measure.plans import entry_name
from drift_bot.report.model import Blame, FirstDrift, Forecast, PackageChange, TargetReport


def with_forecasts(
    observer: Observer,
    base: Observation,
    head: Observation,
    entries: Sequence[TargetReport],
    config: Config,
) -> list[TargetReport]:
    """`entries` are one target's. What is free, and each bound, holds for all of them."""
    bisector = _Bisector(observer, base, head, entries, config)
    bisections = {entry.name: bisector.of(entry) for entry in entries}
    bounds = bisector.bounds(list(chain(*bisections.values())))
    free = _free(entries)
    return [
        msgspec.structs.replace(
            entry,
            forecast=Forecast(bisections=bisections[entry.name], free=free),
            blame=entry.blame and _with_bounds(entry.blame, bounds),
        )
        for entry in entries
    ]


def _with_bounds(blame: Blame, bounds: dict[str, str]) -> Blame:
    culprits = [msgspec.structs.replace(one, bound=bounds.get(one.name)) for one in blame.culprits]
    return msgspec.structs.replace(blame, culprits=tuple(culprits))


def _free(entries: Sequence[TargetReport]) -> tuple[PackageChange, ...]:
    held: set[str] = set()
    for entry in entries:
        if entry.verdict == "clean":
            continue
        if not (entry.blame and entry.blame.confirmed):
            return ()
        held.update(entry.blame.held)
    return tuple(change for change in entries[0].packages if change.name not in held)


class _Bisector:
    """Each release is listed and measured once, whichever entries ask for it."""

    def __init__(
        self,
        observer: Observer,
        base: Observation,
        head: Observation,
        entries: Sequence[TargetReport],
        config: Config,
    ) -> None:
        self._observer, self._base, self._config = observer, base, config
        self._deadline = time.monotonic() + config.blame_seconds
        old = base.inventory.packages if base.inventory else {}
        new = head.inventory.packages if head.inventory else {}
        self._steps = {}
        for name in chain.from_iterable(entry.culprits for entry in entries):
            # No launcher's command can give the version of a package's own dependency.
            if name in old and name in new and WITHIN not in name:
                self._steps[name] = (old[name].versions[-1], new[name].versions[-1])
        self._releases, self._verdicts = cache(self._list), cache(self._measure)

    def of(self, entry: TargetReport) -> tuple[FirstDrift, ...]:
        culprits = (name for name in entry.culprits if name in self._steps)
        return tuple(self._first_drift(name, entry.name) for name in culprits)

    def bounds(self, bisections: Sequence[FirstDrift]) -> dict[str, str]:
        """Of each culprit whose drift was found for every entry: the tightest."""
        unknown = {one.name for one in bisections if not one.first_drifting}
        known = [one for one in bisections if one.name not in unknown]
        known.sort(key=lambda one: -self._releases(one.name).index(one.first_drifting or ""))
        bounds = {}
        for one in known:
            bounds[one.name] = f"<{one.first_drifting}"
            if one.unmeasured:  # any of those may be the first that drifts
                bounds[one.name] = f"<={one.newest_safe}"
        return bounds

    def _first_drift(self, name: str, entry: str) -> FirstDrift:
        try:
            releases = self._releases(name)
        except DriftBotError as error:
            note = f"Its releases could not be listed: {redact(error.message)}"
            return FirstDrift(name=name, note=note)
        seen = bisect(releases, lambda version: self._drifts(name, version, entry))
        safe = tuple(version for version in releases if seen.get(version) is False)
        drifting = tuple(version for version in releases if seen.get(version))
        newest_safe = safe[-1] if safe else self._steps[name][0]
        if not drifting:
            note = (
                "On its own it changes nothing." if safe else "No newer release could be measured."
            )
            return FirstDrift(name=name, newest_safe=newest_safe, safe=safe, note=note)
        start = releases.index(safe[-1]) + 1 if safe else 0
        return FirstDrift(
            name=name,
            first_drifting=drifting[0],
            newest_safe=newest_safe,
            safe=safe,
            drifting=drifting,
            unmeasured=tuple(releases[start : releases.index(drifting[0])]),
        )

    def _drifts(self, name: str, version: str, entry: str) -> bool | None:
        verdicts = self._verdicts(name, version)
        if not verdicts or verdicts.get(entry) == "error":
            return None
        if entry in verdicts:
            return verdicts[entry] != "clean"
        # Either the program crashed before it got to this agent, or the agent is yet to come.
        return verdicts.get(self._observer.name) == "broken"

    def _list(self, name: str) -> list[str]:
        """Oldest first."""
        old, new = self._steps[name]
        observer = self._observer
        with observer.progress.step(f"{observer.name}: list the releases of {name}"):
            listed = releases(observer.bench, self._base.plan, name, f">{old},<={new}")
            return list(listed)[::-1]

    def _measure(self, name: str, version: str) -> dict[str, str]:
        """By entry. Empty for a release that does not install, which says nothing of the block."""
        if time.monotonic() > self._deadline:
            raise OutOfTime
        observer, base = self._observer, self._base
        assert base.inventory
        # With no lock to keep them, the other culprits would move too, and this one get the blame.
        edits = []
        if not base.inventory.locked:
            edits = [Edit(other, old) for other, (old, _) in self._steps.items() if other != name]
        edits.append(Edit(name, version, this_python_only=True))
        try:
            plan = relocked(observer.bench, base.plan, edits)
        except DriftBotError:
            return {}
        tried = observer.observe(plan, f"{name} {version}")
        observer.discard(tried)
        missed = not_installed(tried.inventory, {name: version})
        if missed or not (tried.renderings or tried.crashed):
            return {}
        found = differences(base, tried, self._config, base.plan.target.model)
        return {entry_name(observer.name, label): one.verdict for label, one in found.items()}


def bisect(releases: Sequence[str], drifts: Callable[[str], bool | None]) -> dict[str, bool | None]:
    """What was measured. `releases` are oldest first, and the one before them all is safe.

    `drifts` gives None for a release that cannot be measured. The newest goes first: if it does not
    drift on its own, there is nothing to look for.
    """
    seen: dict[str, bool | None] = {}
    safe, drifting = -1, len(releases)
    untried = list(range(len(releases)))
    while untried:
        index = _farthest_from_the_tried(untried) if seen else untried[-1]
        try:
            seen[releases[index]] = result = drifts(releases[index])
        except OutOfTime:
            break
        if result:
            drifting = index
        elif result is not None:
            safe = index
        untried = [other for other in untried if safe < other < drifting and other != index]
    return seen


def _farthest_from_the_tried(untried: Sequence[int]) -> int:
    """The middle of the longest run. Releases that do not install tend to stand together."""
    runs: list[list[int]] = []
    for index in untried:
        if runs and runs[-1][-1] == index - 1:
            runs[-1].append(index)
        else:
            runs.append([index])
    longest = max(runs, key=len)
    return longest[(len(longest) - 1) // 2]
