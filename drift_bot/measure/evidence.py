"""Why two sides that look alike may prove nothing. Each reason makes the verdict `error`.

Head's tree may lack an update that the deploy would install. Or the runs may have ended early, and
then they say nothing of what comes after.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from drift_bot.blame.inventory import reachable_from
from drift_bot.block import worst
from drift_bot.core.errors import Undetermined
from drift_bot.core.secrets import redact
from drift_bot.ecosystems import runtimes
from drift_bot.ecosystems.failures import stale_lock
from drift_bot.ecosystems.locks import other_locks
from drift_bot.ecosystems.paths import is_for_development
from drift_bot.ecosystems.python.manifest import declared_in
from drift_bot.ecosystems.python.requirements import canonicalize_name
from drift_bot.ecosystems.registry import names_dependencies
from drift_bot.git.revision import ancestors, is_within, join, parent
from drift_bot.measure import versions
from drift_bot.measure.change import Change
from drift_bot.measure.difference import ObservedSides
from drift_bot.measure.observation import Observation
from drift_bot.render.pairing import unfinished
from drift_bot.render.rendering import network_advice
from drift_bot.report.model import Failure, TargetReport
from drift_bot.report.policy import judged

_Pins = dict[str, versions.AskedVersion]
# The files that have extras or groups.
_MANIFESTS = ("pyproject.toml", "setup.cfg", "Pipfile")
# Packages whose name gives no hint of their module's.
_MODULES = {"pillow": "pil", "beautifulsoup4": "bs4", "scikit-learn": "sklearn", "pymupdf": "fitz"}


def missed_update(base: Observation, head: Observation, change: Change) -> Undetermined | None:
    """Find an update that head's tree did not get, and name the setting that would install it."""
    old, new = base.inventory, head.inventory
    if not (old and new):
        return None
    if unmet := newly_unmet(base, head):
        return stale_lock(head.plan.recipe.lock, unmet)
    if new.runtime_gap and new.runtime_gap != old.runtime_gap:
        return Undetermined(new.runtime_gap)

    # The changed files that a deploy may install from, besides those that our install reads.
    unread = []
    for path in {*change.package_lists, *change.with_versions}:
        # An image's file is read for its runtime alone.
        is_unread = path in change.uninstalled or runtimes.is_container_file(path)
        if is_unread and not versions.is_code(path) and _is_deployed_with(path, head):
            unread.append(path)
    # A submodule's lock is for its own tests, unless the target has none or starts in there.
    target, locks = head.plan.target, new.submodule_locks
    commands = f"{target.source[1]} {target.serve} {target.env}"
    starts_inside = any(parent(lock).rpartition("/")[2] in commands for lock in locks)
    if starts_inside or not (head.plan.recipe.lock and new.locked):
        unread += [path for path in locks if old.submodule_locks.get(path) != locks[path]]

    problems = (
        *_runtime_not_used(base, head, new.runtime or ""),
        *_lock_not_used(base, head, change),
        *_pin_not_used(base, head, sorted(unread)),
        *_import_not_found(base, head, change, unread),
    )
    return Undetermined(problems[0]) if problems else None


def newly_unmet(base: Observation, head: Observation) -> list[str]:
    """List what head's manifest asks for and its lock lacks, unless base asked for it too."""
    old, new = base.inventory, head.inventory
    if not (old and new):
        return []
    return [need for need in new.unmet if need not in old.bounds and need not in old.unmet]


def never_installed(base: Observation, head: Observation, change: Change) -> set[str]:
    """Find the packages that the target's own dependency files move, and that it does not have."""
    names: set[str] = set()
    for path in change.package_lists & head.plan.inputs.dependency_files:
        names |= _moved(_pins(path, base), _pins(path, head))
    return names - base.versions.keys() - head.versions.keys()


def _runtime_not_used(base: Observation, head: Observation, runtime: str) -> Iterator[str]:
    """Report a runtime that moves in one file, while another file or a setting outranks it."""
    name, _, used = runtime.partition(" ")
    if name not in runtimes.NAMES:
        return
    old, new = _declared_series(base, name), _declared_series(head, name)
    for file, series in new.items():
        has_moved = old.get(file, series) != series and series[0].isdigit()
        # The first file is the one that outranks the others.
        is_own = parent(next(iter(new))) == parent(file) or _is_deployed_with(file, head)
        if has_moved and is_own and not f"{used}.".startswith(f"{series}."):
            remedy = f"Name it in {join(head.plan.target.folder, '.nvmrc')}."
            if name == "python":
                remedy = f'Set `python = "{series}"` in the target.'
            yield f"{file} moves {name} to {series}, but head was run on {used}. {remedy}"


def _declared_series(side: Observation, runtime: str) -> dict[str, str]:
    """Map each file that names the runtime to its series, such as 3.12.

    A patch release may not be obtainable here, so only the series counts.
    """
    parts = 2 if runtime == "python" else 1
    series: dict[str, str] = {}
    plan = side.plan
    for version, file in runtimes.declarations(plan.revision, plan.target.folder, runtime):
        series.setdefault(file, ".".join(version.removeprefix("v").split(".")[:parts]))
    return series


def _lock_not_used(base: Observation, head: Observation, change: Change) -> Iterator[str]:
    """Report a change to a lock of the project's that we do not install from."""
    plan = head.plan
    for path in other_locks(plan, change.uninstalled):
        # A build may have installed it.
        if not (_pins(path, head) and _has_all_pins(path, base) and _has_all_pins(path, head)):
            yield (
                f"the change is to {path}, but the target is installed from "
                f"{plan.recipe.lock or 'no lock'}. Set `lock` in the target to the one that you "
                "deploy, or set `install`."
            )


def _has_all_pins(path: str, side: Observation) -> bool:
    installed = side.versions
    return all(pin.accepts(installed.get(name, ())) for name, pin in _pins(path, side).items())


def _pin_not_used(base: Observation, head: Observation, unread: list[str]) -> Iterator[str]:
    """Report a package that moves in a file such as a Dockerfile, but not in our install."""
    target, before, installed = head.plan.target, base.versions, head.versions
    for path in unread:
        # With `install` or `lock`, the user has said what the deploy installs.
        is_other_lock = names_dependencies(path) and not runtimes.is_container_file(path)
        if target.install or (target.lock and is_other_lock):
            continue
        old = _pins(path, base)
        for name, pin in _pins(path, head).items():
            if pin == old.get(name) or name not in installed or installed[name] != before.get(name):
                continue
            # If both sides have the new version, base was not run as it is deployed.
            if not (pin.accepts(installed[name]) and old.get(name, pin).accepts(installed[name])):
                yield (
                    f"{path} moves {name} to {pin.version}, but both sides are installed with "
                    f"{', '.join(installed[name])}. Set `lock` or `install` in the target to what "
                    "you deploy."
                )


def _import_not_found(
    base: Observation, head: Observation, change: Change, unread: list[str]
) -> Iterator[str]:
    """Report an updated package that the program tried to import, and went on without."""
    if not (head.renderings and head.renderings.missing):
        return
    installed = head.versions.keys()
    for path in sorted({*unread, *(change.package_lists & head.plan.inputs.dependency_files)}):
        old, new = _pins(path, base), _pins(path, head)
        if path.endswith(_MANIFESTS) and not head.plan.recipe.has_lock:
            # With no lock to show it, a new range or a name with no version is the update.
            old |= _declared(path, base)
            new |= _declared(path, head)
        updated = _moved(old, new)
        # A first lock adds nothing: it writes down what the project had.
        if path in base.plan.revision.files or runtimes.is_container_file(path):
            updated |= new.keys() - old.keys()
        updated -= installed
        needs = {name: new.keys() & pin.needs for name, pin in new.items()}
        for name in sorted(new.keys() - installed):
            modules = [module for module in head.renderings.missing if _provides(name, module)]
            if not modules or updated.isdisjoint(reachable_from([name], needs.__getitem__)):
                continue
            remedy = _setting_for(name, modules[0], head)
            if not remedy and path in unread:
                remedy = "`install` to the command that you deploy with"
            if remedy:
                yield (
                    f"the program tried to import {modules[0]}, and {path} updates it, but the "
                    f"target does not install it. In the target, set {remedy}."
                )


def _setting_for(package: str, module: str, head: Observation) -> str | None:
    """Name the setting for the extra or group that brings a package."""
    revision = head.plan.revision
    statement = re.compile(rf"\b(import|from) {re.escape(module)}\b")
    own_code = [path for path in head.read or () if path.endswith(".py")]
    is_own_import = any(statement.search(revision.text(path)) for path in own_code)
    for name in _MANIFESTS:
        manifest = join(head.plan.recipe.project, name)
        for kind, section, requirement in declared_in(revision, manifest):
            brings_it = kind != "main" and requirement.name == package
            # Libraries try to import many things that a project has only for its tests.
            if brings_it and (is_own_import or not is_for_development(section)):
                return f'`{kind}s = ["{section}"]`'
    return None


def _provides(package: str, module: str) -> bool:
    """Guess from the names whether a package has a module: google-genai gives google.genai.

    The package is not installed, so there is nothing to look into.
    """
    spelt = canonicalize_name(module)
    bare = re.sub(r"^(python-|py)|-(python|py|sdk|client|binary|slim)$", "", package)
    is_part = package.startswith(f"{spelt}-") or spelt.startswith(f"{package}-")
    return is_part or spelt in (package, bare, _MODULES.get(package))


def _is_deployed_with(path: str, side: Observation) -> bool:
    """Whether a file is the target's, and not a neighbouring project's or only for development."""
    revision, folder, home = side.plan.revision, side.plan.target.folder, parent(path)
    if is_for_development(path.removeprefix(f"{folder}/")):
        return False
    if home not in ancestors(folder) and any(map(versions.is_code, revision.below(home))):
        return False
    is_locked = side.inventory is not None and side.inventory.locked
    return is_within(path, folder) or not is_locked or folder in revision.text(path)


def _pins(path: str, side: Observation) -> _Pins:
    in_submodule = side.inventory.submodule_locks.get(path) if side.inventory else None
    return versions.pins(path, in_submodule or side.plan.revision.text(path))


def _declared(manifest: str, side: Observation) -> _Pins:
    """Read every requirement in a manifest. All that it says of a package stands for a version."""
    said: dict[str, str] = defaultdict(str)
    for _, _, requirement in declared_in(side.plan.revision, manifest):
        said[requirement.name] += str(requirement.url or requirement.specifier)
    return {name: versions.AskedVersion(text, "") for name, text in said.items()}


def _moved(old: _Pins, new: _Pins) -> set[str]:
    return {name for name in old.keys() & new.keys() if old[name].version != new[name].version}


# Runs that ended early


def unless_cut_short(entries: Sequence[TargetReport], sides: ObservedSides) -> TargetReport:
    """Return a target's first entry, as an `error` if the runs did not get far enough to pass."""
    first, base, head = entries[0], sides.base, sides.head
    if not (base.renderings and head.renderings):
        return first
    own_ending = None if base.renderings.ending else head.renderings.ending  # head's alone
    is_newly_refused = own_ending and set(head.refused) - set(base.refused)
    if own_ending and is_newly_refused:
        message, output = f"{own_ending.message}.", own_ending.output
    elif commands := sides.head_inventory.not_fetched:
        problem = f"the program runs `{commands[0]}`, which failed, since a run cannot download"
        message, output = f"{problem}. Fetch that in the target's `build`.", ""
    # Like the gate's other settings, `partial` is base's.
    elif ending := unfinished(base.renderings, head.renderings, base.plan.target.partial):
        message, output = f"{ending.message}. {ending.remedy}".strip(), ending.output
    else:
        return first
    if head.refused:
        message += f" {network_advice(head.refused, head.plan.target)}"
    failure = Failure(side="head", stage="render", message=redact(message), output=redact(output))
    verdict = worst([first.verdict, "error"])
    failed = replace(first, verdict=verdict, failures=(*first.failures, failure))

    if not sides.dependencies_differ:
        # If an edit is what cuts the run short, its author must hear, and not the next update.
        is_edit = own_ending and not head.plan.target.partial and not sides.change.only_updates
        return replace(failed, cause="source") if is_edit else first
    # A finding that was seen says more, provided that it holds the update back.
    failing = sides.config.fail_on_for(first.name)
    if any(judged(entry).verdict in failing for entry in entries) and not is_newly_refused:
        return first
    if first.cause in ("source", "both"):
        effect = replace(judged(first), verdict="error")
        return replace(failed, cause="both", dependency_effect=effect)
    return replace(failed, cause="dependencies")
