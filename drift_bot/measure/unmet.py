"""Changes that ask for something which head's tree did not get. Comparing would prove nothing."""

from collections.abc import Sequence

from packaging.utils import canonicalize_name

from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems.dependency_files import names_dependencies
from drift_bot.ecosystems.failures import stale_lock
from drift_bot.ecosystems.paths import is_for_development
from drift_bot.git.revision import parent
from drift_bot.measure import versions
from drift_bot.measure.measured import Measured
from drift_bot.measure.scope import Scope
from drift_bot.measure.workbench import Plan

_MOST_NAMED = 5


def which_lock(head: Plan, scope: Scope) -> Undetermined:
    return Undetermined(
        f"the change is to {first_few(sorted(scope.other_locks))}, but the target is installed "
        f"from {head.recipe.lock or 'no lock'}. Set `lock` in the target to the one that you "
        "deploy, or set `install`."
    )


def unmet_request(base: Measured, head: Measured, scope: Scope) -> Undetermined | None:
    if not (base.inventory and head.inventory):
        return None
    if unmet := newly_unmet(base, head):
        return stale_lock(head.plan.recipe.lock, unmet)
    gap = head.inventory.runtime_gap
    if gap and gap != base.inventory.runtime_gap:
        return Undetermined(gap)
    return _pin_not_installed(base, head, scope)


def newly_unmet(base: Measured | None, head: Measured) -> list[str]:
    """What head's manifest asks for and its lock lacks, unless base's asked for it too."""
    if not (base and base.inventory and head.inventory):
        return []
    asked_before = base.inventory.bounds.union(base.inventory.unmet)
    return [need for need in head.inventory.unmet if need not in asked_before]


def _pin_not_installed(base: Measured, head: Measured, scope: Scope) -> Undetermined | None:
    """A file such as a Dockerfile moves one of the target's packages, and our install does not."""
    assert base.inventory and head.inventory
    target = head.plan.target
    if target.lock or target.install:
        return None  # the user has said what to install
    known: dict[str, str] = {canonicalize_name(name): name for name in head.inventory.packages}
    for path in sorted(scope.unread):
        # Where the target has a full lock, a file in another folder is another project's.
        elsewhere = head.inventory.locked and parent(path) != target.folder
        if elsewhere or is_for_development(path.removeprefix(f"{target.folder}/")):
            continue
        for name, version in _moved_pins(base, head, path).items():
            installed = head.inventory.label(known.get(name, name))
            if installed and installed == base.inventory.label(known.get(name, name)):
                return Undetermined(
                    f"{path} moves {name} to {version}, but both sides are installed with "
                    f"{installed}. Set `lock` or `install` in the target to what you deploy."
                )
    return None


def never_installed(base: Measured, head: Measured, scope: Scope) -> list[str]:
    """Packages that the target's own dependency files move, and that neither side has."""
    if not (base.inventory and head.inventory):
        return []
    files = scope.dependency_files & head.plan.inputs.dependency_files
    moved = {
        name for path in filter(names_dependencies, files) for name in _moved_pins(base, head, path)
    }
    installed = map(canonicalize_name, [*base.inventory.packages, *head.inventory.packages])
    return sorted(moved.difference(installed))


def _moved_pins(base: Measured, head: Measured, path: str) -> dict[str, str]:
    old, new = (versions.searchable(side.plan.revision, path) or "" for side in (base, head))
    return {
        canonicalize_name(move.name.partition("[")[0]): move.new[0].version
        for move in versions.moves(path, old, new)
    }


def first_few(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")
