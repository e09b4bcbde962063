"""Which changed packages can move on their own, and which of them to try first.

A unit is a set of packages that can only move together, such as pydantic and pydantic-core. It is
known by the name of its first lead, which is a member that no other member pins.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import chain, product

from msgspec import Struct

from drift_bot.blame import inventory
from drift_bot.blame.inventory import INTERPRETER, WITHIN, Inventory, Need, reachable_from

Accepts = Callable[[str, str], bool]
"""Whether a specifier accepts a version."""

# Those that change a schema most often come first. `langchain` stands for `langchain-core` too.
_SCHEMA_MAKERS = (
    *("pydantic", "zod", INTERPRETER, "fastmcp", "mcp", "@modelcontextprotocol", "langchain"),
    *("@langchain", "ai", "@ai-sdk", "openai", "anthropic", "google-genai", "litellm", "griffe"),
    *("docstring-parser", "strands", "smolagents", "llama-index", "crewai", "msgspec", "valibot"),
    *("google-adk", "langgraph", "@anthropic-ai", "@openai", "@google", "@mastra"),
)


class Unit(Struct, frozen=True):
    leads: tuple[str, ...]
    """What can be named as a culprit. Several only where their bounds tie them to each other."""
    members: frozenset[str]
    """The leads and the packages that they pin."""
    followers: frozenset[str]
    """Packages that are there only because a member needs them."""
    forces: frozenset[str]
    """The other units that must be at head whenever this one is, directly or not."""


class Update(Struct, frozen=True):
    """The packages that differ between two installs, sorted into units."""

    base: Inventory
    head: Inventory
    units: Mapping[str, Unit]
    loaded: Collection[str] = ()
    """The packages that the program imported."""

    def leads(self, units: Iterable[str]) -> list[str]:
        return sorted(chain.from_iterable(self.units[unit].leads for unit in units))

    def held_packages(self, moved: frozenset[str]) -> frozenset[str]:
        """List the packages to put back as base has them, so that only `moved` is at head."""
        held = self.units.keys() - moved
        followers = self._followers_of(held)
        gone = followers - self.head.packages.keys()
        new = followers - self.base.packages.keys() - self._followers_of(moved)
        return frozenset(gone | new).union(*(self.units[name].members for name in held))

    def undone_by_holding(self, held: frozenset[str]) -> frozenset[str]:
        """List every changed package that stays behind with these units, private copies too."""
        moved = frozenset(self.units) - held
        return self.held_packages(moved) | (self._followers_of(held) - self._followers_of(moved))

    def _followers_of(self, units: Iterable[str]) -> set[str]:
        return set().union(*(self.units[name].followers for name in units))

    def pinned_by(self, lead: str, unit: str) -> frozenset[str]:
        """Return a lead with the members of its unit that it pins exactly."""

        def pins(name: str) -> frozenset[str]:
            needs = (*self.base.needs(name), *self.head.needs(name))
            return self.units[unit].members & {need.name for need in needs if need.exact}

        return frozenset(reachable_from([lead], pins))

    def replaced_version(self, package: str) -> str:
        """Return base's version of a package. Of several, take the newest that head dropped."""
        old = self.base.versions(package)
        given_up = [version for version in old if version not in self.head.versions(package)]
        return (given_up or old)[-1]

    def can_swap(self, packages: Collection[str]) -> bool:
        return self.base.can_swap(packages) and self.head.can_swap(packages)

    def unmixable(self) -> frozenset[str]:
        """Return the units that no mix can hold back, and those that they force."""
        stuck = [name for name, unit in self.units.items() if not self.can_swap(unit.members)]
        return frozenset(stuck).union(*(self.units[name].forces for name in stuck))

    # The order saves runs, and measurements decide the answer.

    def is_loaded(self, unit: str) -> bool:
        packages = self.units[unit].members | self.units[unit].followers
        return INTERPRETER in packages or not packages.isdisjoint(self.loaded)

    def likeliest_first(self, units: Iterable[str]) -> list[str]:
        ranks = {unit: min(map(self._rank, self.units[unit].members)) for unit in units}
        return sorted(ranks, key=lambda unit: (not self.is_loaded(unit), ranks[unit], unit))

    def likeliest_leads(self, unit: str) -> list[str]:
        leads = self.units[unit].leads
        return sorted(leads, key=lambda lead: (lead not in self.loaded, self._rank(lead)))

    def suspects(self, units: Collection[str]) -> tuple[str, ...]:
        """List the units' leads, likeliest first. If any was loaded, leave out the others."""
        loaded = [unit for unit in units if self.is_loaded(unit)]
        ranked = self.likeliest_first(loaded or units)
        return tuple(chain.from_iterable(self.units[unit].leads for unit in ranked))

    def _rank(self, package: str) -> tuple[object, ...]:
        """Sort known schema makers first, then what the project asks for, then larger steps."""
        old = inventory.numbers(self.base.label(package) or "")
        new = inventory.numbers(self.head.label(package) or "")
        # A new major version differs in its first number, and so sorts before a new minor one.
        otherwise = package not in self.head.direct, list(map(operator.eq, old, new))
        name = package.rpartition(WITHIN)[2]
        for place, family in enumerate(_SCHEMA_MAKERS):
            if name == family or name.startswith((f"{family}-", f"{family}/")):
                return place, name != family, otherwise
        return len(_SCHEMA_MAKERS), True, otherwise


def group(base: Inventory, head: Inventory, accepts: Accepts, *, nests: bool) -> Update:
    """Sort the changed packages into units.

    With `nests`, every package can have a private copy of what it needs, as in Node.
    """
    changed = set(inventory.changed_names(base, head))
    followers = _followers(base, head, changed, nests)
    movers = changed - followers
    # For each mover: those that must be at head whenever it is, and its own followers.
    forces: dict[str, set[str]] = defaultdict(set)
    trailing: dict[str, set[str]] = defaultdict(set)
    pinned = set()
    for (side, other_side), name in product([(head, base), (base, head)], movers):
        for need in _needs_through(side, name, followers):
            if need.name in followers:
                trailing[name].add(need.name)
            if need.name not in movers or need.name == name:
                continue
            offered = other_side.versions(need.name)
            if need.exact:
                pinned.add(need.name)
                forces[name].add(need.name)
                forces[need.name].add(name)
            elif any(not need.spec or accepts(need.spec, version) for version in offered):
                continue  # it can do with the other side's version too
            elif side is head:
                forces[name].add(need.name)  # its new version needs that update
            else:
                forces[need.name].add(name)  # its old version cannot live with that update
    return Update(base, head, _units(movers, forces, trailing, pinned))


def _units(
    movers: set[str], forces: dict[str, set[str]], trailing: dict[str, set[str]], pinned: set[str]
) -> dict[str, Unit]:
    """Join the packages that force each other, since they can only move together."""
    forced = {name: frozenset(reachable_from([name], forces.__getitem__)) for name in movers}
    members, leads = {}, {}
    for name in movers:
        members[name] = frozenset(other for other in forced[name] if name in forced[other])
        leads[name] = tuple(sorted(members[name] - pinned or members[name]))
    units = {}
    for name in sorted({names[0] for names in leads.values()}):
        followers = frozenset[str]().union(*(trailing[member] for member in members[name]))
        other_units = frozenset(leads[other][0] for other in forced[name] - members[name])
        units[name] = Unit(leads[name], members[name], followers, other_units)
    return units


def _followers(base: Inventory, head: Inventory, changed: set[str], nests: bool) -> set[str]:
    """Find the changed packages that only come, go or move because another one needs them."""
    # One that both sides have moves by itself, unless each of its users pins a private copy.
    independent = base.packages.keys() & head.packages.keys()
    if nests:
        packages = [*base.packages.values(), *head.packages.values()]
        needs = chain.from_iterable(package.needs for package in packages)
        independent &= {need.name for need in needs if not need.exact}
    candidates = changed - base.direct - head.direct - independent
    # One that no other change brings along is an update of its own.
    brought_along: set[str] = set()
    for side, name in product((base, head), changed - candidates):
        brought_along.update(need.name for need in _needs_through(side, name, candidates))
    return candidates & brought_along


def _needs_through(side: Inventory, name: str, followers: set[str]) -> list[Need]:
    """List what a package needs, together with what its followers need."""
    reached = reachable_from([name], lambda package: followers & side.needed_by(package))
    return list(chain.from_iterable(map(side.needs, reached)))
