"""Updates that the deploy would install, and that head's tree did not get.

Both sides would then send the same, and that would prove nothing.
"""

import re
from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from drift_bot.blame.inventory import Inventory
from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems import runtimes
from drift_bot.ecosystems.failures import stale_lock
from drift_bot.ecosystems.locks import other_locks
from drift_bot.ecosystems.paths import is_for_development
from drift_bot.ecosystems.python import sections
from drift_bot.ecosystems.registry import names_dependencies
from drift_bot.git.revision import ancestors, is_within, join, parent
from drift_bot.measure import versions
from drift_bot.measure.change import Change
from drift_bot.measure.observation import Observation
from drift_bot.measure.versions import AskedVersion
from drift_bot.measure.workbench import Plan

_MOST_NAMED = 5
# Packages whose name gives no hint of their module's.
_MODULES = {"pillow": "pil", "beautifulsoup4": "bs4", "scikit-learn": "sklearn", "pymupdf": "fitz"}


def missed_update(base: Observation, head: Observation, change: Change) -> Undetermined | None:
    """The first such update, with the setting that would install it."""
    old, new = base.inventory, head.inventory
    if not (old and new):
        return None
    if unmet := newly_unmet(old, new):
        return stale_lock(head.plan.recipe.lock, unmet)
    if new.runtime_gap and new.runtime_gap != old.runtime_gap:
        return Undetermined(new.runtime_gap)
    problems = (
        *_runtime_not_used(base, head),
        *_lock_not_used(base, head, change),
        *_pin_not_used(base, head, change),
        *_import_not_found(base, head, change),
    )
    return Undetermined(problems[0]) if problems else None


def newly_unmet(base: Inventory, head: Inventory) -> list[str]:
    """What head's manifest asks for and its lock lacks, unless base's asked for it too."""
    asked_before = base.bounds.union(base.unmet)
    return [need for need in head.unmet if need not in asked_before]


def never_installed(base: Observation, head: Observation, change: Change) -> list[str]:
    """Packages that the target's own dependency files move, and that it does not have."""
    names: set[str] = set()
    for path in change.listings & head.plan.inputs.dependency_files:
        names.update(_moved(*_pins_in(path, base, head)))
    return sorted(names - _installed(base).keys() - _installed(head).keys())


def first_few(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def _runtime_not_used(base: Observation, head: Observation) -> Iterator[str]:
    """A file such as a Dockerfile moves the runtime, and another file or a setting outranks it."""
    assert head.inventory
    name, _, used = (head.inventory.runtime or "").partition(" ")
    if name not in runtimes.NAMES:
        return
    old, new = _declared_series(base.plan, name), _declared_series(head.plan, name)
    folder = head.plan.target.folder
    for file, series in new.items():
        has_moved = old.get(file, series) != series and series[0].isdigit()
        is_own = parent(next(iter(new))) == parent(file) or _is_deployed_with(file, head)
        if has_moved and is_own and not f"{used}.".startswith(f"{series}."):
            remedy = f"Name it in {join(folder, '.nvmrc')}."
            if name == "python":
                remedy = f'Set `python = "{series}"` in the target.'
            yield f"{file} moves {name} to {series}, but head was run on {used}. {remedy}"


def _declared_series(plan: Plan, runtime: str) -> dict[str, str]:
    """By file. A patch release may not be obtainable here, so its series stands in for it."""
    parts = 2 if runtime == "python" else 1
    series: dict[str, str] = {}
    for version, file in runtimes.declarations(plan.revision, plan.target.folder, runtime):
        series.setdefault(file, ".".join(version.removeprefix("v").split(".")[:parts]))
    return series


def _lock_not_used(base: Observation, head: Observation, change: Change) -> Iterator[str]:
    plan = head.plan
    for path in sorted(other_locks(plan.revision, plan.target, plan.recipe, change.uninstalled)):
        old, new = _pins_in(path, base, head)
        # A build may have installed it.
        if not (new and _has_all(base, old) and _has_all(head, new)):
            yield (
                f"the change is to {path}, but the target is installed from "
                f"{plan.recipe.lock or 'no lock'}. Set `lock` in the target to the one that you "
                "deploy, or set `install`."
            )


def _has_all(side: Observation, pins: dict[str, AskedVersion]) -> bool:
    installed = _installed(side)
    return all(pin.accepts(installed.get(name, ())) for name, pin in pins.items())


def _pin_not_used(base: Observation, head: Observation, change: Change) -> Iterator[str]:
    """A file such as a Dockerfile moves one of the target's packages, and our install does not."""
    target, before, installed = head.plan.target, _installed(base), _installed(head)
    if target.install:
        return  # the user has said what to install
    for path in _further_files(base, head, change):
        if target.lock and names_dependencies(path) and not runtimes.is_container_file(path):
            continue
        old, new = _pins_in(path, base, head)
        for name, pin in new.items():
            is_unmoved = name in installed and installed[name] == before.get(name)
            if pin == old.get(name) or not is_unmoved:
                continue
            # If both sides have the new version, base was not run as it is deployed.
            if not (pin.accepts(installed[name]) and old.get(name, pin).accepts(installed[name])):
                yield (
                    f"{path} moves {name} to {pin.version}, but both sides are installed with "
                    f"{', '.join(installed[name])}. Set `lock` or `install` in the target to what "
                    "you deploy."
                )


def _import_not_found(base: Observation, head: Observation, change: Change) -> Iterator[str]:
    """The program went on without a package, as it does where the import is optional."""
    missing = head.renderings.missing if head.renderings else ()
    installed = _installed(head)
    further = _further_files(base, head, change)
    for path in (
        {*further, *(change.listings & head.plan.inputs.dependency_files)} if missing else ()
    ):
        old, new = _pins_in(path, base, head)
        added = new.keys() - old.keys() if runtimes.is_container_file(path) else set()
        moved = (_moved(old, new) | added) - installed.keys()
        for name in sorted(new.keys() - installed.keys()) if moved else ():
            module = next((one for one in missing if _provides(name, one)), None)
            if not module or moved.isdisjoint(_with_needs(name, new)):
                continue
            remedy = "`install` to the command that you deploy with" if path in further else None
            if remedy := _setting_for(name, module, head) or remedy:
                yield (
                    f"the program tried to import {module}, and {path} updates it, but the target "
                    f"does not install it. In the target, set {remedy}."
                )


def _setting_for(package: str, module: str, head: Observation) -> str | None:
    """The extra or group that brings a package."""
    plan = head.plan
    for name in ("pyproject.toml", "setup.cfg", "Pipfile"):
        for one in sections.declared_in(plan.revision, join(plan.recipe.project, name)):
            kind, section = one.section
            if kind == "main" or canonicalize_name(one.requirement.name) != package:
                continue
            # Libraries try to import many things that a project has only for its tests.
            if not is_for_development(section) or _imports_itself(head, module):
                return f'`{kind}s = ["{section}"]`'
    return None


def _imports_itself(side: Observation, module: str) -> bool:
    statement = re.compile(rf"\b(import|from) {re.escape(module)}\b")
    files = [path for path in side.read or () if path.endswith(".py")]
    return any(statement.search(side.plan.revision.text(path)) for path in files)


def _provides(package: str, module: str) -> bool:
    """By name, since the package is not there to look into: google-genai gives google.genai."""
    spelt = canonicalize_name(module)
    bare = re.sub(r"^(python-|py)|-(python|py|sdk|client|binary|slim)$", "", package)
    if spelt in (package, bare, _MODULES.get(package)):
        return True
    return package.startswith(f"{spelt}-") or spelt.startswith(f"{package}-")


def _with_needs(name: str, pins: dict[str, AskedVersion]) -> list[str]:
    reached = [name]
    for one in reached:  # it grows as we go
        reached += [need for need in pins[one].needs if need in pins and need not in reached]
    return reached


def _further_files(base: Observation, head: Observation, change: Change) -> list[str]:
    """The changed files that a deploy may install from, besides those that our install reads."""
    assert base.inventory and head.inventory
    files = []
    for path in change.listings | change.with_versions:
        # An image's file is read for its runtime alone.
        is_unread = path in change.uninstalled or runtimes.is_container_file(path)
        if is_unread and not versions.is_code(path) and _is_deployed_with(path, head):
            files.append(path)
    old, new = base.inventory.submodule_locks, head.inventory.submodule_locks
    # A library's lock is for its own tests, so it counts only where the target has none.
    if not head.plan.recipe.lock or not head.inventory.locked or _starts_inside(head.plan, new):
        files += [path for path in new if old.get(path) != new[path]]
    return sorted(files)


def _starts_inside(plan: Plan, locks: dict[str, str]) -> bool:
    """Whether the target's commands name the folder of one of these locks."""
    commands = f"{plan.target.source[1]} {plan.target.serve} {plan.target.env}"
    return any(parent(lock).rpartition("/")[2] in commands for lock in locks)


def _is_deployed_with(path: str, side: Observation) -> bool:
    """Whether a file is the target's, and not a neighbouring project's or only for development."""
    revision, folder, home = side.plan.revision, side.plan.target.folder, parent(path)
    if is_for_development(path.removeprefix(f"{folder}/")):
        return False
    if home not in ancestors(folder) and any(map(versions.is_code, revision.below(home))):
        return False
    is_locked = side.inventory is not None and side.inventory.locked
    return is_within(path, folder) or not is_locked or folder in revision.text(path)


def _pins_in(
    path: str, base: Observation, head: Observation
) -> tuple[dict[str, AskedVersion], ...]:
    found = []
    for side in (base, head):
        in_submodule = side.inventory.submodule_locks.get(path) if side.inventory else None
        found.append(versions.pins(path, in_submodule or side.plan.revision.text(path)))
    return tuple(found)


def _moved(old: dict[str, AskedVersion], new: dict[str, AskedVersion]) -> set[str]:
    return {name for name in old.keys() & new.keys() if old[name].version != new[name].version}


def _installed(side: Observation) -> dict[str, tuple[str, ...]]:
    packages = side.inventory.packages if side.inventory else {}
    return {canonicalize_name(name): package.versions for name, package in packages.items()}
