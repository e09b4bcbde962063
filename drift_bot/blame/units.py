"""Which changed packages can move on their own, and which of them to try first.

A unit is a set of packages that can only move together, such as pydantic and pydantic-core. It is
known by the name of its first lead.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import chain, product

from msgspec import Struct

from drift_bot.blame import inventory
from drift_bot.blame.inventory import INTERPRETER, WITHIN, Inventory, Need, numbers, reachable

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
    base: Inventory
    head: Inventory
    units: Mapping[str, Unit]
    loaded: Collection[str] = ()
    """The packages that the program imported."""

    def leads(self, units: Iterable[str]) -> list[str]:
        return sorted(chain.from_iterable(self.units[unit].leads for unit in units))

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

        def pins(name: str) -> frozenset[str]:
            needs = (*self.base.needs(name), *self.head.needs(name))
            return self.units[unit].members & {need.name for need in needs if need.exact}

        return frozenset(reachable(lead, pins))

    def replaced_version(self, package: str) -> str:
        """Base's version of it. Of several, the newest that head has given up."""
        old = self.base.packages[package].versions
        new = self.head.packages[package].versions if package in self.head.packages else ()
        return next((version for version in reversed(old) if version not in new), old[-1])

    def can_swap(self, packages: Iterable[str]) -> bool:
        return all(self.base.can_swap(name) and self.head.can_swap(name) for name in packages)

    def unmixable(self) -> frozenset[str]:
        """The units that no mix can hold back, and those that they force."""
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
        """Their leads, the likeliest first. If any was loaded, those that were not are left out."""
        ranked = self.likeliest_first(list(filter(self.is_loaded, units)) or units)
        return tuple(chain.from_iterable(self.units[unit].leads for unit in ranked))

    def _rank(self, package: str) -> tuple[int, bool, bool, int]:
        """Known schema makers, then what the project itself asks for, then the larger step."""
        name = package.rpartition(WITHIN)[2]
        is_of = [f"{name}-".startswith((f"{one}-", f"{one}/")) for one in _SCHEMA_MAKERS]
        old, new = (numbers(side.label(package) or "") for side in (self.base, self.head))
        same = [before == after for before, after in zip(old, new, strict=False)]
        family, step = [*is_of, True].index(True), [*same, False].index(False)
        return family, name not in _SCHEMA_MAKERS, package not in self.head.direct, step


def group(base: Inventory, head: Inventory, accepts: Accepts, *, nests: bool) -> Update:
    """`nests`: every package can have a private copy of what it needs, as in Node."""
    changed = set(inventory.changed_names(base, head))
    followers = _followers(base, head, changed, nests)
    movers = changed - followers
    forces = {name: set[str]() for name in movers}
    trailing = {name: set[str]() for name in movers}
    pinned = set()
    for (side, other), name in product([(head, base), (base, head)], movers):
        needs = _needs_through(side, name, followers)
        trailing[name] |= {need.name for need in needs} & followers
        for need in (need for need in needs if need.name in movers and need.name != name):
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

    # Packages that force each other can only move together.
    closure = {name: reachable(name, forces.__getitem__) for name in movers}
    members, leads, units = {}, {}, {}
    for name in movers:
        members[name] = frozenset(other for other in closure[name] if name in closure[other])
        leads[name] = tuple(sorted(members[name] - pinned or members[name]))
    for name in sorted({names[0] for names in leads.values()}):
        trail = frozenset[str]().union(*(trailing[member] for member in members[name]))
        forced = frozenset(leads[other][0] for other in closure[name] - members[name])
        units[name] = Unit(leads[name], members[name], trail, forced)
    return Update(base, head, units)


def _followers(base: Inventory, head: Inventory, changed: set[str], nests: bool) -> set[str]:
    """The changed packages that only come, go or move because another one needs them."""
    packages = [*base.packages.values(), *head.packages.values()]
    needs = chain.from_iterable(package.needs for package in packages)
    ranged = {need.name for need in needs if not need.exact}
    on_both_sides = base.packages.keys() & head.packages.keys()
    candidates = changed - base.direct - head.direct
    candidates -= on_both_sides & ranged if nests else on_both_sides
    # One that no other change brings along is an update of its own.
    brought_along: set[str] = set()
    for side, name in product((base, head), changed - candidates):
        brought_along.update(need.name for need in _needs_through(side, name, candidates))
    return candidates & brought_along


def _needs_through(side: Inventory, name: str, followers: set[str]) -> list[Need]:
    """What a package needs, with what its followers need."""
    reached = reachable(name, lambda one: followers & side.needed_by(one))
    return list(chain.from_iterable(map(side.needs, reached)))
