"""`forecast`: what an upgrade would do, before anyone proposes it.

The locked tree is compared with the newest that its manifest allows, or with named upgrades. Each
culprit's releases are then searched for the first that drifts.
"""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import chain, groupby
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from drift_bot.blame.inventory import INTERPRETER, WITHIN, Inventory, numbers
from drift_bot.core.config.load import suggest
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import Broken, DriftBotError, InputError, Undetermined
from drift_bot.core.progress import Progress
from drift_bot.core.secrets import redact
from drift_bot.ecosystems.python.requirements import canonicalize_name
from drift_bot.editors.edit import Edit, Others
from drift_bot.editors.relock import ecosystem_name, has_dependencies, releases, relocked
from drift_bot.measure import stored
from drift_bot.measure.change import UPGRADE
from drift_bot.measure.difference import differences
from drift_bot.measure.observation import Observation, Observer
from drift_bot.measure.plans import config_at, entry_name, plan_all
from drift_bot.measure.target import TargetChecker
from drift_bot.measure.unmeasured import skipped_report
from drift_bot.measure.workbench import Plan, Workbench, workbench
from drift_bot.report.model import Commits, FirstDrift, Forecast, Report, TargetReport
from drift_bot.report.policy import build_report

# Each culprit's version on base and on head.
_Moves = dict[str, tuple[str, str]]
_REQUIREMENT = r"(@?\w[\w./-]*)\s*(?:\[[^\]]*\])?\s*(?:@|(?=[<>=!~^]|$))\s*(.*)"


class ForecastOptions(Struct, frozen=True):
    requirements: Sequence[str] = ()
    latest: bool = False
    ref: str | None = None
    """By default, the working tree."""
    blame: bool = True
    cache: bool = True


def forecast(
    start: Path, selection: Selection, options: ForecastOptions, progress: Progress
) -> tuple[Report, Config]:
    """Return the report, and the config that it was judged by."""
    upgrades = dict(map(parse_upgrade, options.requirements))
    others: Others = "newest"
    if options.latest:
        others = "latest"
    elif upgrades:
        others = "stay"
    with workbench(start, cache=options.cache) as bench:
        revision, config = config_at(bench.repository, options.ref, selection)
        commit = bench.repository.resolve(options.ref or "HEAD")
        # Every base is observed first, so that a misspelt name is refused before any upgrade.
        bases = {}
        for name, plan in plan_all(revision, config).items():
            bases[name] = _base(Observer(bench, progress, name), plan, dated=not upgrades)
        _require_known(upgrades, [base.inventory for base in bases.values()])
        reports = []
        for name, base in bases.items():
            checker = TargetChecker(Observer(bench, progress, name), config, options.blame)
            reports += _entries(checker, base, upgrades, others)
    return build_report(Commits(commit), reports, config), config


def _base(observer: Observer, plan: Plan, *, dated: bool) -> Observation:
    """Observe the tree as it is locked now, or recall it from the cache."""
    if dated:
        # What is not locked is already the newest today. It was last known to work back then.
        seconds = observer.bench.repository.committed_at(plan.revision.commit)
        plan = replace(plan, as_of=datetime.fromtimestamp(seconds, UTC))
    base = stored.recall(observer.bench, plan)
    if base is None or base.outdated or base.ran_once:
        base = stored.observe_base(observer, plan)
    observer.bench.clear_trees()
    return base


def _entries(
    checker: TargetChecker, base: Observation, upgrades: Mapping[str, str], others: Others
) -> list[TargetReport]:
    """Upgrade one target, and write its entries in the report."""
    observer = checker.observer
    plan = base.plan
    notes = []
    if others == "stay" and base.inventory and not _installed(upgrades, base.inventory):
        return [skipped_report(observer.name, plan.target)]
    if not (base.renderings and base.inventory):
        failure = Undetermined("not tried, since the locked tree does not run")
        head = Observation(plan, error=failure)
    elif has_dependencies(plan):
        head = _upgraded(observer, plan, _installed(upgrades, base.inventory), others)
        # Before any drift is reported, base is measured again, and not taken from the cache.
        if base.cached and head.installed and not base.agrees_with(head):
            base = stored.observe_base(observer, plan)
    else:
        head = base
        notes = ["It has no dependency file, so nothing was upgraded."]
    if plan.as_of and base.inventory and not base.inventory.locked and not notes:
        notes = [f"What is not locked was taken as of the last commit, {plan.as_of:%Y-%m-%d}."]
    first, *rest = _with_forecasts(checker, base, head, checker.entries(base, head, UPGRADE))
    observer.bench.clear_trees()
    return [replace(first, notes=(*first.notes, *notes)), *rest]


def _upgraded(observer: Observer, plan: Plan, specs: dict[str, str], others: Others) -> Observation:
    """Observe the tree with these packages, and with the `others`, moved."""
    try:
        with observer.progress.step(f"{observer.name}: resolve the upgrade"):
            edits = [_edit_for(observer.bench, plan, name, spec) for name, spec in specs.items()]
            upgraded = relocked(observer.bench, plan, edits, others)
    except (Broken, Undetermined) as error:
        message = f"the upgrade could not be resolved: {error.message}"
        return Observation(plan, error=Undetermined(redact(message), redact(error.output)))
    head = observer.observe(upgraded, "the upgrade")
    if missed := [f"{edit.name} {edit.version}" for edit in edits if _was_ignored(edit, head)]:
        problem = f"{' and '.join(missed)} could not be forced on this project."
        failure = Undetermined(f"{problem} Make the change yourself, and run `check`.")
        return replace(head, stage="install", error=failure, renderings=None)
    return head


def _was_ignored(edit: Edit, side: Observation) -> bool:
    """Tell whether the installer took another version, as it does for a package from git."""

    def release(version: str) -> str:
        """Give 2.12, 2.12.0 and 2.12.0+cpu the same spelling."""
        return re.sub(r"(\.0)+$", "", ".".join(map(str, numbers(version.partition("+")[0]))))

    installed = _versions(side, edit.name)
    return bool(installed) and release(edit.version or "") not in map(release, installed)


def _versions(side: Observation, name: str) -> tuple[str, ...]:
    return side.inventory.versions(name) if side.inventory else ()


# The upgrades that a user names


def parse_upgrade(text: str) -> tuple[str, str]:
    """Split `pydantic==2.12.0`, `zod@^4` and the like into a name and a specifier."""
    if not (match := re.fullmatch(_REQUIREMENT, text.strip())):
        raise InputError(f"{text!r} is not a requirement. Write pydantic==2.12.0, or zod@4.3.0.")
    if canonicalize_name(match[1]) == INTERPRETER:
        raise InputError("to try another Python, edit .python-version and run `check`.")
    return match[1], "" if match[2] == "latest" else match[2]


def _installed(upgrades: Mapping[str, str], inventory: Inventory) -> dict[str, str]:
    """Pick the upgrades that concern one tree, by the name under which it has the package."""
    found = {}
    for typed, spec in upgrades.items():
        name = typed if typed in inventory.packages else canonicalize_name(typed)
        if name in inventory.packages:
            found[name] = spec
    return found


def _require_known(upgrades: Mapping[str, str], inventories: list[Inventory | None]) -> None:
    """Refuse an upgrade of a package that no target has, which is mostly a slip in its name."""
    known = set[str]().union(*(inventory.packages for inventory in inventories if inventory))
    for name in upgrades:
        # A target that does not install may be the one that has it.
        if all(inventories) and not {name, canonicalize_name(name)} & known:
            raise InputError(f"no target installs {name}. {suggest(name, known)}")


def _edit_for(bench: Workbench, plan: Plan, name: str, spec: str) -> Edit:
    """Move to the one version that `spec` names, or else to the newest release that it accepts."""
    ecosystem = ecosystem_name(plan, name)
    if ecosystem == "foreign" and spec.lstrip("="):  # such as a container image's tag
        return Edit(name, spec.lstrip("="))
    # To npm, Go and Cargo, `4` and `4.x` are ranges.
    number = r"\d[\w.!+-]*" if ecosystem == "python" else r"\d+\.\d+\.\d+[\w.+-]*"
    if exact := re.fullmatch(rf"={{0,3}}\s*v?({number})", spec):
        return Edit(name, f"v{exact[1]}" if ecosystem == "go" else exact[1])
    if not (newest := next(releases(bench, plan, name, spec), None)):
        raise InputError(f"no release of {name} matches {spec!r}.")
    return Edit(name, newest)


# The first release that drifts


def _with_forecasts(
    checker: TargetChecker, base: Observation, head: Observation, entries: list[TargetReport]
) -> list[TargetReport]:
    """Add each culprit's bound, and what is free to take. Both hold for all a target's entries."""
    moves = {}
    for name in chain.from_iterable(entry.culprits for entry in entries):
        old, new = _versions(base, name), _versions(head, name)
        # No launcher's command can give the version of a package's own dependency.
        if old and new and WITHIN not in name:
            moves[name] = (old[-1], new[-1])
    search = _ReleaseSearch(checker, base, moves)
    found = {}
    for entry in entries:
        culprits = filter(moves.get, entry.culprits)
        found[entry.name] = tuple(search.first_drift(name, entry.name) for name in culprits)
    bounds = {name: search.bound(name, list(chain(*found.values()))) for name in moves}

    free = entries[0].packages
    for entry in entries:
        if entry.blame and entry.blame.confirmed:
            free = tuple(change for change in free if change.name not in entry.blame.held)
        elif entry.verdict != "clean":
            free = ()  # nothing is known to be harmless

    results = []
    for entry in entries:
        if blame := entry.blame:
            bounded = (replace(item, bound=bounds.get(item.name)) for item in blame.culprits)
            blame = replace(blame, culprits=tuple(bounded))
        outcome = Forecast(bisections=found[entry.name], free=free)
        results.append(replace(entry, blame=blame, forecast=outcome))
    return results


class _ReleaseSearch:
    """Bisects one target's culprits. A release is measured once, whichever entries ask for it."""

    def __init__(self, checker: TargetChecker, base: Observation, moves: _Moves) -> None:
        self._observer = checker.observer
        self._config = checker.config
        self._base = base
        self._moves = moves
        self._deadline = time.monotonic() + checker.config.blame_seconds
        self._releases = cache(self._list)
        self._verdicts = cache(self._measure)

    def bound(self, name: str, found: list[FirstDrift]) -> str | None:
        """Return a package's tightest bound, or None unless its drift was found for every entry."""
        own = [drift for drift in found if drift.name == name]
        if not all(drift.first_drifting for drift in own):
            return None
        first = min(own, key=lambda drift: self._releases(name).index(drift.first_drifting or ""))
        # Any release that could not be measured may be the first that drifts.
        if first.unmeasured:
            return f"<={first.newest_safe}"
        return f"<{first.first_drifting}"

    def first_drift(self, name: str, entry: str) -> FirstDrift:
        """Search one package's releases, for the first that changes what this entry sends."""
        try:
            versions = self._releases(name)
        except DriftBotError as error:
            note = f"Its releases could not be listed: {redact(error.message)}"
            return FirstDrift(name=name, note=note)
        seen = bisect(versions, lambda version: self._drifts(name, version, entry))
        safe = tuple(version for version in versions if seen.get(version) is False)
        locked, _ = self._moves[name]
        found = FirstDrift(name=name, safe=safe, newest_safe=safe[-1] if safe else locked)
        if drifting := tuple(filter(seen.get, versions)):
            start = versions.index(safe[-1]) + 1 if safe else 0
            between = tuple(versions[start : versions.index(drifting[0])])
            return replace(found, first_drifting=drifting[0], drifting=drifting, unmeasured=between)
        if safe:
            return replace(found, note="On its own it changes nothing.")
        return replace(found, note="No newer release could be measured.")

    def _drifts(self, name: str, version: str, entry: str) -> bool | None:
        """Tell whether a release drifts for this entry. Return None if that cannot be told."""
        verdicts = self._verdicts(name, version)
        if not verdicts or verdicts.get(entry) == "error":
            return None
        if entry in verdicts:
            return verdicts[entry] != "clean"
        # Either the program crashed before it got to this agent, or the agent is yet to come.
        return verdicts.get(self._observer.name) == "broken"

    def _list(self, name: str) -> list[str]:
        """List the releases between base's version and head's, oldest first."""
        observer = self._observer
        old, new = self._moves[name]
        with observer.progress.step(f"{observer.name}: list the releases of {name}"):
            return list(releases(observer.bench, self._base.plan, name, f">{old},<={new}"))[::-1]

    def _measure(self, name: str, version: str) -> dict[str, str]:
        """Give each entry's verdict on a release, or none if it does not install or time is up."""
        observer = self._observer
        base = self._base
        if time.monotonic() > self._deadline:
            return {}
        edits = []
        edit = Edit(name, version, this_python_only=True)
        # With no lock to keep them, the other culprits would move too, and this one get the blame.
        if base.inventory and not base.inventory.locked:
            edits = [Edit(other, old) for other, (old, _) in self._moves.items() if other != name]
        try:
            plan = relocked(observer.bench, base.plan, [*edits, edit])
        except DriftBotError:
            return {}
        tried = observer.observe(plan, f"{name} {version}")
        observer.discard(tried)
        if _was_ignored(edit, tried) or not (tried.renderings or tried.crashed):
            return {}
        found = differences(base, tried, self._config, base.plan.target.model)
        return {entry_name(observer.name, label): one.verdict for label, one in found.items()}


def bisect(versions: list[str], drifts: Callable[[str], bool | None]) -> dict[str, bool | None]:
    """Search for the first release that drifts, and return what was measured on the way.

    `versions` are oldest first, and the one before them all is safe.
    `drifts` gives None for a release that cannot be measured. The newest goes first: if it does not
    drift on its own, there is nothing to look for.
    """
    seen: dict[str, bool | None] = {}
    while not all(version in seen for version in versions):
        # Releases that do not install tend to stand together, so keep far from those tried.
        runs = groupby(versions, key=lambda version: version in seen)
        longest = max((list(run) for is_tried, run in runs if not is_tried), key=len)
        version = longest[(len(longest) - 1) // 2] if seen else longest[-1]
        seen[version] = drifts(version)
        if seen[version]:
            versions = versions[: versions.index(version)]
        elif seen[version] is False:
            versions = versions[versions.index(version) + 1 :]
    return seen
