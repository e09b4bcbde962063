"""Putting packages from one node_modules tree into another."""

import shutil
from collections.abc import Collection
from pathlib import Path

from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems.documents import table
from drift_bot.ecosystems.node.packages import PackageCopy, accepts, reachable


def graft(projects: list[Path], donor_projects: list[Path], names: Collection[str]) -> None:
    """Make these packages what they are in the donor, with whatever they need from there."""
    copies, donated = reachable(projects), reachable(donor_projects)
    tolerated = _conflicts(copies) | _conflicts(donated)
    known = {copy.contents for copy in donated if copy.name in names and not copy.is_own}
    named = [copy for copy in copies if copy.name in names and not copy.is_own]
    moved = [copy for copy in named if copy.contents not in known]
    pairs = [(copy, _counterpart(copy, copies, donated)) for copy in moved]
    for copy, given in pairs:
        _replace(copy.folder, given)
    pending = [(PackageCopy(copy.name, copy.folder), given) for copy, given in pairs if given]
    for project, donor in zip(projects, donor_projects, strict=True):
        pending += _restore(PackageCopy("", project), PackageCopy("", donor), only=names)
    for given in donated:  # one that only the donor has, and that no project there asks for
        if given.name in names and given.folder == donor_projects[-1] / "node_modules" / given.name:
            folder = projects[-1] / "node_modules" / given.name
            if not (folder / "package.json").exists() and not folder.is_symlink():
                _replace(folder, given)
                pending.append((PackageCopy(given.name, folder), given))
    for copy, given in pending:
        pending += _restore(copy, given, only=given.specs)
    if conflicts := _conflicts(reachable(projects)) - tolerated:
        raise Undetermined(f"the mix is inconsistent: {min(conflicts)}")


def _counterpart(
    copy: PackageCopy, copies: list[PackageCopy], donated: list[PackageCopy]
) -> PackageCopy | None:
    """The donor's copy that the same packages use; else the one nearest to the project."""
    users = {
        other.name
        for other in copies
        if copy.name in other.specs and other.resolve(copy.name) == copy
    }
    used = (
        other.resolve(copy.name)
        for other in donated
        if other.name in users and copy.name in other.specs
    )
    return next(
        filter(None, (*used, *(other for other in donated if other.name == copy.name))), None
    )


def _replace(folder: Path, given: PackageCopy | None) -> None:
    # What is nested in it may be in use, so that stays.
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


def _restore(
    copy: PackageCopy, given: PackageCopy, only: Collection[str]
) -> list[tuple[PackageCopy, PackageCopy]]:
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
