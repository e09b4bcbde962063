"""Sorting the files of a change by how they could bear on a target's dependencies."""

import posixpath
from dataclasses import dataclass, field

from drift_bot.ecosystems.dependency_files import may_change_versions, names_dependencies
from drift_bot.git.revision import join
from drift_bot.measure import versions
from drift_bot.measure.vendored import vendored_files
from drift_bot.measure.workbench import Plan


@dataclass
class ChangedFiles:
    whole: set[str]
    """Dependencies, in all their content."""
    with_versions: set[str] = field(default_factory=set)
    """Other files, in which a version moved."""
    only_versions: set[str] = field(default_factory=set)
    """Of those, the ones in which nothing else changed."""
    possible: set[str] = field(default_factory=set)
    """Data that names a further version, or is too large to search."""
    data: set[str] = field(default_factory=set)
    """Scripts and settings: all that is neither code, nor prose, nor in `whole`."""
    with_numbers: set[str] = field(default_factory=set)
    """Data in which some number changed, which a script may take for a version."""

    @property
    def suspect(self) -> set[str]:
        return self.whole | self.with_versions | self.possible | self.with_numbers


def sort_files(base: Plan, head: Plan, changed: frozenset[str]) -> ChangedFiles:
    changed -= _moved_along(base, head, changed)
    files = ChangedFiles(vendored_files(base, head, changed))
    for path in changed - files.whole:
        if _is_dependency(path, base, head):
            files.whole.add(path)
        elif not versions.is_for_people(path):
            old, new = (versions.searchable(side.revision, path) for side in (base, head))
            _sort_by_text(path, old, new, files)
            if not versions.is_code(path):
                files.data.add(path)
    return files


def _is_dependency(path: str, base: Plan, head: Plan) -> bool:
    if names_dependencies(path) or versions.is_code(path):
        # Of these, the ecosystems can tell which parts matter.
        return may_change_versions(base.revision, head.revision, path)
    return path in base.inputs.dependency_files or path in head.inputs.dependency_files


def _sort_by_text(path: str, old: str | None, new: str | None, files: ChangedFiles) -> None:
    if old is None or new is None:
        files.possible.add(path)
    elif versions.moves(path, old, new):
        files.with_versions.add(path)
        if versions.with_versions_of(path, new, old) == old:
            files.only_versions.add(path)
    elif versions.is_code(path):
        return
    elif versions.adds_version(path, old, new):
        files.possible.add(path)
    elif versions.changes_number(old, new):
        files.with_numbers.add(path)


def _moved_along(base: Plan, head: Plan, changed: frozenset[str]) -> set[str]:
    """Where the target's folder moved, both names of each file that moved with it, unedited."""
    old, new, moved = base.revision.files, head.revision.files, set()
    for path in (changed & old.keys()) - new.keys():
        other = join(head.target.folder, posixpath.relpath(path, base.target.folder))
        if other not in old and new.get(other) == old[path]:
            moved |= {path, other}
    return moved
