"""Which files a target reads, and which of those decide its dependencies. When unsure, more."""

from dataclasses import dataclass

from drift_bot.core.config.model import Target
from drift_bot.ecosystems.other_locks import other_locks
from drift_bot.ecosystems.protocol import Recipe
from drift_bot.ecosystems.walk import InputWalk, touches
from drift_bot.git.revision import Revision


@dataclass(frozen=True)
class Inputs:
    folders: frozenset[str]
    """Everything below these is read: the target's own folder, and local packages."""
    dependency_files: frozenset[str]
    reads_anything: bool = False
    """Then the rest is only the part that is known."""
    other_locks: frozenset[str] = frozenset()
    """Files that a deploy could be installed from, and that our install does not read."""

    def covers(self, path: str) -> bool:
        return path in self.dependency_files or touches(path, self.folders)

    def __or__(self, other: "Inputs") -> "Inputs":
        read = self.dependency_files | other.dependency_files
        return Inputs(
            self.folders | other.folders,
            read,
            self.reads_anything or other.reads_anything,
            (self.other_locks | other.other_locks) - read,
        )


def inputs_of(revision: Revision, target: Target, recipe: Recipe) -> Inputs:
    walk = InputWalk.of(revision, target, recipe)
    read = frozenset(walk.files & revision.files.keys())
    others = other_locks(revision, target, recipe, revision.files.keys() - read)
    return Inputs(frozenset(walk.folders), read, walk.reads_anything, others)
