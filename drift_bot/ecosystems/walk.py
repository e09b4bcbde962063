"""Following a project's manifests to every file and folder that its install reads."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from drift_bot.core.config.model import Target
from drift_bot.ecosystems import commands, mentions, paths
from drift_bot.ecosystems.launchers.commands import server_commands, server_files
from drift_bot.ecosystems.protocol import Recipe
from drift_bot.git.revision import SUBMODULE, SYMLINK, Revision, ancestors, is_within, join


def touches(path: str, folders: Iterable[str]) -> bool:
    """A submodule or a link counts when one of the folders lies inside it, too."""
    return any(is_within(path, folder) or is_within(folder, path) for folder in folders)


def named_inputs(revision: Revision, target: Target, entry: str) -> list[str]:
    """What one entry of a target's `inputs` stands for, links included; nothing if no match."""
    path, links = paths.resolve(revision, target.folder + "/" + entry.replace("\\", "/"))
    # As it stands first: `app/[slug]` is a usual name for a folder.
    found = [path] if paths.exists(revision, path) else paths.glob(revision, path)
    return [*found, *links] if found else []


@lru_cache(maxsize=16)
def _links_and_submodules(revision: Revision) -> list[str]:
    return [path for path, entry in revision.files.items() if entry.mode in (SYMLINK, SUBMODULE)]


class InputWalk:
    def __init__(self, revision: Revision, recipe: Recipe) -> None:
        self.revision = revision
        self.recipe = recipe
        self.folders: set[str] = set()
        self.files: set[str] = set()
        self.reads_anything = False
        """The install runs code, or reads a file that we cannot follow."""
        self._manifests = recipe.ecosystem.MANIFESTS
        self._members = self._manifests.members(revision, recipe.root)
        self._projects: set[str] = set()

    @classmethod
    def of(cls, revision: Revision, target: Target, recipe: Recipe) -> "InputWalk":
        walk = cls(revision, recipe)
        walk.reads_anything = bool(target.install or target.build)
        walk.folders.add(target.folder)
        for entry in target.inputs:
            walk.folders.update(named_inputs(revision, target, entry))
        walk.add_project(recipe.project)
        recipe.ecosystem.add_inputs(walk, target)
        walk.files.update(server_files(revision, target))
        # As source: these are what the program is, and not what is installed for it.
        texts = [*commands.of_program(target), target.build or "", *target.env.values()]
        texts += server_commands(revision, target)
        walk.folders.update(mentions.named_through_scripts(revision, texts, target.folder))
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

    def add_included(self, file: str) -> None:
        """A file that a dependency file includes, and that may include others in turn."""
        self.files.add(file)
        if submodule := paths.submodule_around(self.revision, file):
            self.files.add(submodule)
            self.reads_anything = True

    def add_paths(self, written: Iterable[str]) -> None:
        for path, links in (paths.resolve(self.revision, one) for one in written):
            self.folders.update(links)
            if any(join(path, name) in self.revision.files for name in self._manifests.FILES):
                self.add_project(path)
            elif path not in ancestors(self.recipe.project):
                # An archive, a folder of them, or a place inside a submodule.
                self.files.update(self.revision.below(path))
                self.folders.add(path)

    def add_links(self) -> None:
        """Submodules are dependencies, and a symbolic link brings in what it points at."""
        entries = self.revision.files
        pending = set(_links_and_submodules(self.revision))
        while reached := set(filter(self.is_read, pending)):
            pending -= reached
            for path in reached:
                real, links = paths.resolve(self.revision, path)
                if entries[path].mode == SUBMODULE:
                    self.files.add(path)
                elif path in self.files:
                    self.files.update(links)
                    self.add_included(real)
                else:
                    self.folders.update([real], links)
