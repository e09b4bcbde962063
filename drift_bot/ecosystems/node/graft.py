"""Putting packages from one node_modules tree into another, so that blame can try a mix of two.

The tree that gives the packages is the donor. A package can have several copies in a tree, each
nested under those that need it.
"""

import shutil
from collections.abc import Collection
from pathlib import Path

from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems.documents import table
from drift_bot.ecosystems.node.packages import PackageCopy, accepts, reachable

# A copy in the tree that is being changed, and the donor's copy that it was made from.
_Pair = tuple[PackageCopy, PackageCopy]


def graft(projects: list[Path], donor_projects: list[Path], names: Collection[str]) -> None:
    """Make these packages what they are in the donor, with whatever they need from there."""
    copies = reachable(projects)
    donated = reachable(donor_projects)
    tolerated = _conflicts(copies) | _conflicts(donated)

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
    if conflicts := _conflicts(reachable(projects)) - tolerated:
        raise Undetermined(f"the mix is inconsistent: {min(conflicts)}")


def _counterpart(
    copy: PackageCopy, copies: list[PackageCopy], donated: list[PackageCopy]
) -> PackageCopy | None:
    """The donor's copy that the same packages use, or else the one nearest to the project."""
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


def _conflicts(copies: list[PackageCopy]) -> set[str]:
    conflicts = set()
    for copy in copies:
        for spec, found in copy.edges():
            if not copy.is_own and not accepts(spec, found.version):
                conflicts.add(f"{copy.name} {copy.version} needs {found.name} {spec}")
    return conflicts
