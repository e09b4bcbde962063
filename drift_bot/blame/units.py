"""Which changed packages can move on their own, and what each one drags along."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, product

from drift_bot.blame.inventory import Inventory, Need, changed_names

Accepts = Callable[[str, str], bool]
"""Whether a specifier accepts a version."""


@dataclass(frozen=True)
class Unit:
    leads: tuple[str, ...]
    """What can be named as a culprit. Several only where their bounds tie them to each other."""
    members: frozenset[str]
    """The leads and the packages that they pin."""
    followers: frozenset[str]
    """Packages that are there only because a member needs them."""
    forces: frozenset[str]
    """The other units that must be at head whenever this one is, directly or not."""


@dataclass(frozen=True)
class Update:
    base: Inventory
    head: Inventory
    units: Mapping[str, Unit]

    def held_packages(self, moved: frozenset[str]) -> frozenset[str]:
        """The packages to put back as base has them, when only the `moved` units are at head."""
        held = self.units.keys() - moved
        followers = self._followers_of(held)
        gone = followers - self.head.packages.keys()
        new = followers - self.base.packages.keys() - self._followers_of(moved)
        return frozenset(gone | new).union(*(self.units[name].members for name in held))

    def undone_by_holding(self, held: frozenset[str]) -> frozenset[str]:
        """Every changed package that stays behind with these units, private copies included."""
        moved = frozenset(self.units) - held
        return self.held_packages(moved) | (self._followers_of(held) - self._followers_of(moved))

    def _followers_of(self, units: Iterable[str]) -> set[str]:
        return set().union(*(self.units[name].followers for name in units))

    def pinned_by(self, lead: str, unit: str) -> frozenset[str]:
        """A lead, and the members of its unit that it pins exactly."""
        members = self.units[unit].members

        def pins(name: str) -> list[str]:
            needs = (*self.base.needs(name), *self.head.needs(name))
            return [need.name for need in needs if need.exact and need.name in members]

        return frozenset(_reach([lead], pins))

    def replaced_version(self, package: str) -> str:
        """Base's version of it. Of several, the newest that head has given up."""
        old = self.base.packages[package].versions
        new = self.head.packages[package].versions if package in self.head.packages else ()
        return next((version for version in reversed(old) if version not in new), old[-1])

    def is_swappable(self, package: str) -> bool:
        found = (side.packages.get(package) for side in (self.base, self.head))
        return all(one.swappable for one in found if one)

    def unmixable(self) -> frozenset[str]:
        """The units that no mix can hold back, and those that they force."""
        stuck = [
            name
            for name, unit in self.units.items()
            if not all(map(self.is_swappable, unit.members))
        ]
        return frozenset(stuck).union(*(self.units[name].forces for name in stuck))


def group(base: Inventory, head: Inventory, accepts: Accepts, *, nests: bool) -> Update:
    """`nests`: every package can have a private copy of what it needs, as in Node."""
    changed = set(changed_names(base, head))
    followers = _followers(base, head, changed, nests)
    movers = changed - followers
    forces: dict[str, set[str]] = {name: set() for name in movers}
    pinned, trailing = set(), {name: set[str]() for name in movers}
    for side, other in ((head, base), (base, head)):
        for name in movers:
            needs = _needs_through(side, name, followers)
            trailing[name] |= {need.name for need in needs} & followers
            for need in (need for need in needs if need.name in movers - {name}):
                offered = other.packages[need.name].versions if need.name in other.packages else ()
                if need.exact:
                    pinned.add(need.name)
                    forces[name].add(need.name)
                    forces[need.name].add(name)
                elif not any(not need.spec or accepts(need.spec, one) for one in offered):
                    if side is head:
                        forces[name].add(need.name)  # its new version needs that update
                    else:
                        forces[need.name].add(name)  # its old version cannot live with that update
    return Update(base, head, _units(forces, pinned, trailing))


def _followers(base: Inventory, head: Inventory, changed: set[str], nests: bool) -> set[str]:
    needs = [*_needs_of(base, base.packages), *_needs_of(head, head.packages)]
    ranged = {need.name for need in needs if not need.exact}
    candidates = {
        name
        for name in changed - base.direct - head.direct
        if name not in base.packages or name not in head.packages or (nests and name not in ranged)
    }
    # One that no other change brings along is an update of its own.
    brought_along: set[str] = set()
    for side, name in product((base, head), changed - candidates):
        brought_along.update(need.name for need in _needs_through(side, name, candidates))
    return candidates & brought_along


def _needs_through(side: Inventory, name: str, followers: set[str]) -> list[Need]:
    reached = _reach([name], lambda n: (d.name for d in side.needs(n) if d.name in followers))
    return _needs_of(side, reached)


def _needs_of(side: Inventory, packages: Iterable[str]) -> list[Need]:
    return list(chain.from_iterable(map(side.needs, packages)))


def _reach(start: Iterable[str], step: Callable[[str], Iterable[str]]) -> set[str]:
    reached = set(start)
    pending = list(reached)
    while pending:
        found = set(step(pending.pop())) - reached
        reached |= found
        pending += found
    return reached


def _units(
    forces: Mapping[str, set[str]], pinned: set[str], trailing: Mapping[str, set[str]]
) -> dict[str, Unit]:
    closure = {name: _reach([name], forces.__getitem__) for name in forces}
    members, leads = {}, {}
    for name in forces:
        # Packages that force each other can only move together.
        members[name] = frozenset(other for other in closure[name] if name in closure[other])
        leads[name] = tuple(sorted(members[name] - pinned or members[name]))
    units = {}
    for name in sorted(forces):
        if leads[name][0] == name:
            followers = frozenset[str]().union(*(trailing[member] for member in members[name]))
            forced = frozenset(leads[other][0] for other in closure[name] - members[name])
            units[name] = Unit(leads[name], members[name], followers, forced)
    return units
