"""The packages under node_modules, found as Node finds them, whichever installer laid them out."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct

from drift_bot.blame.inventory import Need, Package, oldest_first, reachable_from
from drift_bot.core import parse
from drift_bot.ecosystems.documents import table
from drift_bot.ecosystems.node.manifest import SECTIONS


@cache
def accepts(spec: str, version: str) -> bool:
    import nodesemver  # slow to import

    bounds = re.sub(r"npm:(@?[^@]+@)?", "", spec)  # an alias, as in `npm:zod@^3`
    # Tags, URLs and workspace links say nothing of the version.
    if not nodesemver.valid_range(bounds, loose=False):
        return True
    return bool(nodesemver.satisfies(version, bounds, include_prerelease=True))


class PackageCopy(Struct, frozen=True, dict=True):
    """One folder with a package.json."""

    name: str
    """The name by which it is imported, which may be an alias."""
    folder: Path

    @cached_property
    def manifest(self) -> dict[str, Any]:
        # Bun allows comments in the project's own, but looking for them in every package is slow.
        load = parse.jsonc if self.is_own else parse.json
        try:
            return table(load((self.folder / "package.json").read_bytes()))
        except (OSError, ValueError):
            return {}

    @property
    def version(self) -> str:
        return str(self.manifest.get("version", "0.0.0"))

    @property
    def is_own(self) -> bool:
        return "node_modules" not in self.folder.parts

    @cached_property
    def specs(self) -> dict[str, str]:
        """The range that it asks for of each package."""
        found: dict[str, Any] = {}
        for section in SECTIONS:
            if self.is_own or section != "devDependencies":
                found |= table(self.manifest, section)
        return {name: str(spec) for name, spec in found.items()}

    @cached_property
    def contents(self) -> str:
        """A digest of its files, which tells a patched copy or another commit from the release."""
        digest = hashlib.sha256()
        for folder, below, files in os.walk(self.folder):
            below[:] = sorted(name for name in below if name != "node_modules")
            for name in sorted(files):
                with suppress(OSError), open(f"{folder}/{name}", "rb") as file:  # noqa: PTH123
                    digest.update(os.fsencode(name) + file.read())
        return digest.hexdigest()[:16]

    def resolve(self, name: str) -> "PackageCopy | None":
        """Find the copy that this package would get by importing `name`."""
        for folder in (self.folder, *self.folder.parents):
            if (folder / "node_modules" / name / "package.json").is_file():
                return PackageCopy(name, (folder / "node_modules" / name).resolve())
        return None

    def edges(self) -> Iterator[tuple[str, "PackageCopy"]]:
        return ((spec, found) for name, spec in self.specs.items() if (found := self.resolve(name)))


def copies_in(modules: Path) -> Iterator[PackageCopy]:
    """Yield the packages at the top of a node_modules folder."""
    for file in sorted([*modules.glob("*/package.json"), *modules.glob("@*/*/package.json")]):
        yield PackageCopy(file.parent.relative_to(modules).as_posix(), file.parent.resolve())


def reachable(projects: Sequence[Path]) -> list[PackageCopy]:
    """List the projects, and each package that they can import."""
    starts = [PackageCopy("", folder.resolve()) for folder in projects]
    # Hoisting lets a project import what only its neighbour in a workspace asks for.
    for folder in projects:
        hoisted = copies_in(folder / "node_modules")
        starts += [copy for copy in hoisted if not (copy.is_own or copy.name.startswith("."))]
    return reachable_from(starts, lambda copy: (found for _, found in copy.edges()))


def read_packages(projects: Sequence[Path]) -> tuple[dict[str, Package], set[str]]:
    """Return what others published, and the names that the repository's own projects ask for."""
    by_name: dict[str, list[PackageCopy]] = {}
    asked_for: set[str] = set()
    for copy in reachable(projects):
        if copy.is_own:
            asked_for.update(copy.specs)
        else:
            by_name.setdefault(copy.name, []).append(copy)
    return {name: _package(name, copies) for name, copies in by_name.items()}, asked_for


def _package(name: str, copies: list[PackageCopy]) -> Package:
    needs = []
    for copy in copies:
        for spec, found in copy.edges():
            needs.append(Need(found.name, spec, exact=spec.lstrip("=v") == found.version))
    versions = oldest_first(copy.version for copy in copies)
    contents = "".join(sorted({copy.contents for copy in copies}))
    return Package(versions, tuple(dict.fromkeys(needs)), contents=contents, modules=(name,))
