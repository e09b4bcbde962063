"""Following a project's manifests to every file and folder that its install reads."""

from collections.abc import Iterable, Sequence

from drift_bot.core.config.model import Target
from drift_bot.ecosystems.protocol import Recipe
from drift_bot.git.revision import SUBMODULE, SYMLINK, Revision, ancestors, is_within, join


def touches(path: str, folders: Iterable[str]) -> bool:
    """A submodule or a link counts when one of the folders lies inside it, too."""
    return any(is_within(path, folder) or is_within(folder, path) for folder in folders)


class InputWalk:
    def __init__(self, revision: Revision, recipe: Recipe) -> None:
        self.revision = revision
        self.recipe = recipe
        self.folders: set[str] = set()
        self.files: set[str] = set()
        self._manifests = recipe.ecosystem.MANIFESTS
        self._members = self._manifests.members(revision, recipe.root)
        self._projects: set[str] = set()

    @classmethod
    def of(cls, revision: Revision, target: Target, recipe: Recipe) -> "InputWalk":
        walk = cls(revision, recipe)
        walk.folders |= {target.folder, *(join(target.folder, path) for path in target.inputs)}
        walk.add_project(recipe.project)
        recipe.ecosystem.add_inputs(walk, target)
        walk.add_links()
        return walk

    def is_read(self, path: str) -> bool:
        return path in self.files or touches(path, self.folders)

    def add_project(self, folder: str) -> None:
        if folder in self._projects:
            return
        self._projects.add(folder)
        self.folders.add(folder)
        for name in self._manifests.FILES:
            self.add_manifest(join(folder, name))
        if self._members:
            needs = self._manifests.mentioned_names(self.revision, folder)
            for member in (*self._members, self.recipe.root):
                if self._manifests.name(self.revision, member) in needs:
                    self.add_project(member)

    def add_lock(self) -> None:
        assert self.recipe.lock
        manifest = self._manifests.FILES[0]
        # The lock is checked against every member's manifest, used or not.
        self.files.update([self.recipe.lock], (join(member, manifest) for member in self._members))
        self.add_manifest(join(self.recipe.root, manifest))

    def add_settings(self, folder: str, names: Sequence[str]) -> None:
        for place in (*ancestors(folder), self.recipe.root):
            self.files.update(join(place, name) for name in names)

    def add_manifest(self, file: str) -> None:
        if file in self.revision.files:
            self.files.add(file)
            self._manifests.follow(self, file)

    def add_paths(self, paths: Iterable[str]) -> None:
        for path in paths:
            if any(join(path, name) in self.revision.files for name in self._manifests.FILES):
                self.add_project(path)
            elif path not in ancestors(self.recipe.project):
                # An archive, a folder of them, or a place inside a submodule.
                self.files.update(self.revision.below(path))
                self.folders.add(path)

    def add_links(self) -> None:
        """Submodules are dependencies, and a symbolic link brings in what it points at."""
        entries = self.revision.files
        pending = {path for path in entries if entries[path].mode in (SYMLINK, SUBMODULE)}
        while reached := set(filter(self.is_read, pending)):
            pending -= reached
            for path in reached:
                if entries[path].mode == SUBMODULE:
                    self.files.add(path)
                elif path in self.files:
                    self.files.add(self.revision.link_target(path))
                else:
                    self.folders.add(self.revision.link_target(path))
