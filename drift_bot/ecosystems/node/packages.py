"""The packages under node_modules, found as Node finds them, whichever installer laid them out.

A package can have several copies in a tree, each nested under those that need it.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct

from drift_bot.blame.inventory import Need, Package, oldest_first, reachable_from
from drift_bot.core import parse
from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems.documents import table
from drift_bot.ecosystems.node.manifest import SECTIONS


@cache
def accepts(spec: str, version: str) -> bool:
    """Test a version against one of npm's ranges."""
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
        """Whether it is one of the repository's projects."""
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
                with suppress(OSError), open(f"{folder}/{name}", "rb") as file:
                    digest.update(os.fsencode(name) + file.read())
        return digest.hexdigest()[:16]

    def resolve(self, name: str) -> "PackageCopy | None":
        """Find the copy that this package would get by importing `name`."""
        for folder in (self.folder, *self.folder.parents):
            if (folder / "node_modules" / name / "package.json").is_file():
                return PackageCopy(name, (folder / "node_modules" / name).resolve())
        return None

    def edges(self) -> Iterator[tuple[str, "PackageCopy"]]:
        """Yield each range that it asks for, with the copy that it gets."""
        for name, spec in self.specs.items():
            if found := self.resolve(name):
                yield spec, found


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


# Putting packages from one tree, the donor, into another, so that blame can try a mix of the two

# A copy in the tree that is being changed, and the donor's copy that it was made from.
_Pair = tuple[PackageCopy, PackageCopy]


def graft(projects: list[Path], donor_projects: list[Path], names: Collection[str]) -> None:
    """Make these packages what they are in the donor, with whatever they need from there."""
    copies = reachable(projects)
    donated = reachable(donor_projects)
    # A conflict that either side has, as under an override, is none of the mix's making.
    tolerated = set(_conflicts(copies + donated))

    # First the copies that both trees have. All are chosen before any is changed.
    in_donor = {copy.contents for copy in donated if copy.name in names and not copy.is_own}
    replacements = []
    for copy in copies:
        if copy.name in names and not copy.is_own and copy.contents not in in_donor:
            replacements.append((copy, _counterpart(copy, copies, donated)))
    placed: list[_Pair] = []
    for copy, given in replacements:
        _replace(copy.folder, given)
        if given:
            placed.append((PackageCopy(copy.name, copy.folder), given))

    # Then those that only the donor has, whether or not a project there asks for them.
    for project, donor in zip(projects, donor_projects, strict=True):
        placed += _add_needs(PackageCopy("", project), PackageCopy("", donor), only=names)
    for given in donated:
        is_at_top = given.folder == donor_projects[-1] / "node_modules" / given.name
        folder = projects[-1] / "node_modules" / given.name
        is_missing = not (folder / "package.json").exists() and not folder.is_symlink()
        if given.name in names and is_at_top and is_missing:
            _replace(folder, given)
            placed.append((PackageCopy(given.name, folder), given))

    # Last, what all those need in turn. The list grows while it is read.
    for copy, given in placed:
        placed += _add_needs(copy, given, only=given.specs)
    if conflicts := set(_conflicts(reachable(projects))) - tolerated:
        raise Undetermined(f"the mix is inconsistent: {min(conflicts)}")


def _counterpart(
    copy: PackageCopy, copies: list[PackageCopy], donated: list[PackageCopy]
) -> PackageCopy | None:
    """Find the donor's copy that the same packages use, or else the one nearest to the project."""
    users = set()
    for user in copies:
        if copy.name in user.specs and user.resolve(copy.name) == copy:
            users.add(user.name)
    for user in donated:
        if user.name in users and copy.name in user.specs and (used := user.resolve(copy.name)):
            return used
    return next((given for given in donated if given.name == copy.name), None)


def _replace(folder: Path, given: PackageCopy | None) -> None:
    """Empty the folder, and fill it from `given`. What is nested in it may be in use, and stays."""
    for path in folder.iterdir() if folder.exists() else ():
        if path.is_symlink() or path.is_file():
            path.unlink()
        elif path.name != "node_modules":
            shutil.rmtree(path)
    if given:
        top = str(given.folder)
        shutil.copytree(
            given.folder,
            folder,
            symlinks=True,
            dirs_exist_ok=True,
            ignore=lambda place, _: ["node_modules"] if place == top else [],
        )


def _add_needs(copy: PackageCopy, given: PackageCopy, only: Collection[str]) -> list[_Pair]:
    """Nest under `copy` what it lacks or cannot accept, as an installer would."""
    nested = []
    for spec, needed in given.edges():
        found = copy.resolve(needed.name)
        if needed.name not in only or needed.is_own:
            continue
        if found and (found.version == needed.version or accepts(spec, found.version)):
            continue
        # A peer must be the very copy that the packages around it use.
        if found and needed.name in table(given.manifest, "peerDependencies"):
            continue
        folder = copy.folder / "node_modules" / needed.name
        if folder.is_symlink():
            folder.unlink()
        _replace(folder, needed)
        nested.append((PackageCopy(needed.name, folder), needed))
    return nested


def _conflicts(copies: list[PackageCopy]) -> Iterator[str]:
    """Describe each range that the copy which it resolves to does not satisfy."""
    for copy in copies:
        for spec, found in copy.edges():
            if not copy.is_own and not accepts(spec, found.version):
                yield f"{copy.name} {copy.version} needs {found.name} {spec}"
