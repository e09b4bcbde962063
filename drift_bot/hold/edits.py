"""Which edits keep some of an update's packages back."""

from collections.abc import Mapping

from drift_bot.blame.inventory import INTERPRETER, WITHIN, Inventory, changed_names, numbers
from drift_bot.blame.units import Accepts, group
from drift_bot.core.errors import Undetermined
from drift_bot.editors.edit import Edit
from drift_bot.report.bot_rules import bound_between


def edits_to_hold(
    base: Inventory,
    head: Inventory,
    wanted: Mapping[str, str | None],
    accepts: Accepts,
    *,
    nests: bool,
) -> list[Edit]:
    """`wanted` has the packages to hold, each with its bound where a forecast has found one.

    Whatever cannot be installed beside their old versions goes back with them.
    """
    names = wanted.keys() & changed_names(base, head)
    for name in sorted(names):
        _require_version(name, base, head)
    update = group(base, head, accepts, nests=nests)
    units = {key for key, unit in update.units.items() if names & (unit.members | unit.followers)}
    units |= {key for key, unit in update.units.items() if unit.forces & units}
    leads = set().union(*(update.units[key].leads for key in units))

    edits = []
    for name in sorted(update.undone_by_holding(frozenset(units)) | names):
        if name not in base.packages:
            edits.append(Edit(name, None, follows=True))
            continue
        package, safe = base.packages[name], update.replaced_version(name)
        # A resolver works out the rest by itself. In Node it would rather add a private copy.
        follows = name not in names and not (name in leads and (nests or name in head.direct))
        if follows or name not in head.packages or name == INTERPRETER or package.reference:
            edits.append(Edit(name, package.reference or safe, follows=follows))
            continue
        drifting = _successor(safe, base.packages[name].versions, head.packages[name].versions)
        # With no lock, a deploy would take any later patch without a check.
        bound = bound_between(safe, drifting) if head.locked else f"<={safe}"
        users = _users(head, name, (safe, drifting), accepts)
        edits.append(Edit(name, safe, bound=wanted.get(name) or bound, users=users))
    return edits


def _require_version(name: str, base: Inventory, head: Inventory) -> None:
    if WITHIN in name:
        launched = name.partition(WITHIN)[0]
        raise Undetermined(f"{name} is chosen by {launched} when it starts, so it cannot be held")
    if name not in base.packages:
        parents = " or ".join(head.pulled_in_by(name))
        remedy = f"Hold {parents}, which needs it." if parents else "Remove it yourself."
        raise Undetermined(f"{name} is new in this update, so it has no version to keep. {remedy}")
    old, new = base.packages[name], head.packages.get(name)
    is_from_a_source = old.origin or (new and new.origin)
    if is_from_a_source and old.swappable:  # Go and Cargo can be told a commit
        raise Undetermined(
            f"{name} comes from git, an archive or a folder, where a version selects nothing. "
            "Put its old line back yourself."
        )


def _successor(safe: str, old: tuple[str, ...], new: tuple[str, ...]) -> str:
    """Of head's versions, the one that took `safe`'s place."""
    arrived = [version for version in new if version not in old] or list(new)
    return next((version for version in arrived if numbers(version) > numbers(safe)), arrived[0])


def _users(
    head: Inventory, name: str, versions: tuple[str, str], accepts: Accepts
) -> tuple[str, ...]:
    """The packages that use these versions of `name`. Empty if no package needs any other."""
    everyone, users = set(), set()
    for user in head.packages:
        for need in head.needs(user):
            if need.name == name:
                everyone.add(user)
                if any(accepts(need.spec, version) for version in versions):
                    users.add(user)
    return () if users == everyone else tuple(sorted(users))
