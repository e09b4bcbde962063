"""What is installed on one side, in terms that suit any ecosystem."""

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import TypeVar

import msgspec

Node = TypeVar("Node")

INTERPRETER = "python"
WITHIN = ">"
"""Joins a launched package's name to that of a dependency of its own, as in `server>zod`."""


class Need(msgspec.Struct, frozen=True, array_like=True):
    """A package's requirement on another. An `exact` one accepts a single version."""

    name: str
    spec: str
    exact: bool = False


class Package(msgspec.Struct, frozen=True, array_like=True):
    versions: tuple[str, ...]
    """Oldest first. Node can hold several at once."""
    needs: tuple[Need, ...] = ()
    origin: str = ""
    """Tells apart builds that share a version, such as two git commits."""
    swappable: bool = True
    """Whether blame can put it into another tree. A compiled-in module or an image is not."""
    reference: str = ""
    """How to ask for this very copy, such as by URL or commit, where its version would not do."""
    contents: str = ""
    """A digest of its files, where they can be told from the rest."""
    modules: tuple[str, ...] = ()
    """The names by which it is imported. With none, it counts as always loaded."""

    @property
    def label(self) -> str:
        return ", ".join(self.versions) + (f" ({self.origin})" if self.origin else "")


class Inventory(msgspec.Struct, frozen=True):
    """The runtime and the packages that one install holds."""

    packages: dict[str, Package]
    """Without the repository's own projects, and with the interpreter."""
    direct: frozenset[str] = frozenset()
    runtime: str | None = None
    nests: bool = False
    """Whether each package can have a private copy of what it needs, as in Node."""
    locked: bool = True
    complete: bool = True
    """False where packages may be somewhere that we cannot list: then it proves no absence."""
    unmet: tuple[str, ...] = ()
    """What the manifest asks for and the lock does not give, according to the installer."""
    runtime_gap: str | None = None
    """Set where the project asks for a runtime that this machine lacks, and another was used."""
    bounds: frozenset[str] = frozenset()
    """What is asked for, met or not, in manifests that the installer does not read."""
    not_fetched: tuple[str, ...] = ()
    """Commands with which the program tried to download, and that we could not do for it."""
    submodule_locks: dict[str, str] = {}
    """The text of each lock in a submodule that was checked out."""

    def label(self, name: str) -> str | None:
        return self.packages[name].label if name in self.packages else None

    def needs(self, name: str) -> tuple[Need, ...]:
        return self.packages[name].needs if name in self.packages else ()

    def versions(self, name: str) -> tuple[str, ...]:
        return self.packages[name].versions if name in self.packages else ()

    def can_swap(self, names: Iterable[str]) -> bool:
        return all(self.packages[name].swappable for name in self.packages.keys() & names)

    def needed_by(self, name: str) -> set[str]:
        return {need.name for need in self.needs(name)}

    def pulled_in_by(self, name: str) -> tuple[str, ...]:
        """List the direct dependencies that lead to `name`. There are none if it is one itself."""
        if name in self.direct:
            return ()
        direct = sorted(self.direct)
        return tuple(one for one in direct if name in reachable_from([one], self.needed_by))


def reachable_from(starts: Iterable[Node], step: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """List `starts`, and all that `step` leads to from them: each once, and nearest first."""
    seen = dict.fromkeys(starts)
    found = list(seen)
    for node in found:  # it grows as we go
        for other in step(node):
            if other not in seen:
                seen[other] = None
                found.append(other)
    return found


def changed_names(base: Inventory, head: Inventory) -> list[str]:
    """List the packages that were added, dropped or updated."""
    names = base.packages.keys() | head.packages.keys()
    return sorted(name for name in names if base.label(name) != head.label(name))


def told_apart(base: Inventory, head: Inventory) -> tuple[Inventory, Inventory]:
    """Relabel each package that has the same version on both sides, but not the same files."""
    old, new = dict(base.packages), dict(head.packages)
    for name in old.keys() & new.keys():
        if old[name].label == new[name].label and old[name].contents != new[name].contents:
            for side in (old, new):
                digest = hashlib.sha256(side[name].contents.encode()).hexdigest()
                side[name] = msgspec.structs.replace(side[name], origin=f"contents {digest[:8]}")
    return msgspec.structs.replace(base, packages=old), msgspec.structs.replace(head, packages=new)


def merged(inventories: Sequence[Inventory]) -> Inventory:
    """Join the inventories of several ecosystems in one tree. The first gives the runtime."""
    packages: dict[str, Package] = {}
    for inventory in inventories:
        for name, package in inventory.packages.items():
            packages[name] = _both(packages[name], package) if name in packages else package
    gaps = (inventory.runtime_gap for inventory in inventories)
    return Inventory(
        packages=packages,
        direct=frozenset().union(*(one.direct for one in inventories)),
        runtime=inventories[0].runtime if inventories else None,
        nests=any(one.nests for one in inventories),
        locked=all(one.locked for one in inventories),
        complete=all(one.complete for one in inventories),
        unmet=tuple(chain.from_iterable(one.unmet for one in inventories)),
        runtime_gap=next(filter(None, gaps), None),
        bounds=frozenset().union(*(one.bounds for one in inventories)),
        not_fetched=tuple(chain.from_iterable(one.not_fetched for one in inventories)),
    )


def _both(one: Package, other: Package) -> Package:
    """Join two packages of one name, such as the project's copy and a launched server's."""
    return Package(
        versions=oldest_first([*one.versions, *other.versions]),
        needs=tuple(dict.fromkeys((*one.needs, *other.needs))),
        origin=", ".join(filter(None, dict.fromkeys((one.origin, other.origin)))),
        swappable=one.swappable and other.swappable,
        reference=one.reference or other.reference,
        contents=one.contents + other.contents,
        modules=(*one.modules, *other.modules) if one.modules and other.modules else (),
    )


def oldest_first(versions: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(versions), key=lambda version: (numbers(version), version)))


def numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]
