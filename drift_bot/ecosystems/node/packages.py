"""The packages under node_modules, found as Node finds them, whichever installer laid them out."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from drift_bot.blame.inventory import Need, Package, oldest_first
from drift_bot.core import parse
from drift_bot.ecosystems.documents import json_file, table
from drift_bot.ecosystems.node.manifest import SECTIONS

_ALIAS = re.compile(r"npm:(@?[^@]+@)?")


@cache
def accepts(spec: str, version: str) -> bool:
    import nodesemver

    bounds = _ALIAS.sub("", spec)
    # Tags, URLs and workspace links say nothing of the version.
    if not nodesemver.valid_range(bounds, loose=False):
        return True
    return bool(nodesemver.satisfies(version, bounds, include_prerelease=True))


@dataclass(frozen=True)
class PackageCopy:
    """One folder with a package.json."""

    name: str
    folder: Path

    @cached_property
    def manifest(self) -> dict[str, Any]:
        file = self.folder / "package.json"
        try:
            return json_file(file) if self.is_own else table(parse.json(file.read_bytes()))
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
        for folder in (self.folder, *self.folder.parents):
            if (folder / "node_modules" / name / "package.json").is_file():
                return PackageCopy(name, (folder / "node_modules" / name).resolve())
        return None

    def edges(self) -> Iterator[tuple[str, "PackageCopy"]]:
        return ((spec, found) for name, spec in self.specs.items() if (found := self.resolve(name)))


def reachable(projects: Sequence[Path]) -> list[PackageCopy]:
    """The projects, and each package that they can import."""
    copies = [PackageCopy("", folder.resolve()) for folder in projects]
    # Hoisting lets a project import what only its neighbour in a workspace asks for.
    for modules in [folder / "node_modules" for folder in projects]:
        for file in sorted([*modules.glob("*/package.json"), *modules.glob("@*/*/package.json")]):
            copy = PackageCopy(file.parent.relative_to(modules).as_posix(), file.parent.resolve())
            if not copy.is_own and not copy.name.startswith("."):
                copies.append(copy)
    seen = {copy.folder for copy in copies}
    for copy in copies:  # it grows as we go
        for _, found in copy.edges():
            if found.folder not in seen:
                seen.add(found.folder)
                copies.append(found)
    return copies


def read_packages(projects: Sequence[Path]) -> tuple[dict[str, Package], set[str]]:
    """What others published, and the names that the repository's own projects ask for."""
    by_name: dict[str, list[PackageCopy]] = {}
    asked_for: set[str] = set()
    for copy in reachable(projects):
        if copy.is_own:
            asked_for.update(copy.specs)
        else:
            by_name.setdefault(copy.name, []).append(copy)
    packages = {}
    for name, group in by_name.items():
        packages[name] = Package(
            oldest_first(copy.version for copy in group),
            tuple(dict.fromkeys(chain.from_iterable(map(_needs, group)))),
            contents="".join(sorted({copy.contents for copy in group})),
            modules=(name,),
        )
    return packages, asked_for


def _needs(copy: PackageCopy) -> Iterator[Need]:
    for spec, found in copy.edges():
        yield Need(found.name, spec, exact=spec.lstrip("=v") == found.version)
