"""Which files a target reads, and which of those decide its dependencies. When unsure, more."""

from dataclasses import dataclass

from drift_bot.core.config.model import Target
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

    def covers(self, path: str) -> bool:
        return path in self.dependency_files or touches(path, self.folders)

    def __or__(self, other: "Inputs") -> "Inputs":
        return Inputs(
            self.folders | other.folders,
            self.dependency_files | other.dependency_files,
            self.reads_anything or other.reads_anything,
        )


def inputs_of(revision: Revision, target: Target, recipe: Recipe) -> Inputs:
    walk = InputWalk.of(revision, target, recipe)
    read = frozenset(walk.files & revision.files.keys())
    return Inputs(frozenset(walk.folders), read, walk.reads_anything)
