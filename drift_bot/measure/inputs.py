"""Which files a target reads, and which of those decide its dependencies. When unsure, more."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import translate

from drift_bot.core.config.model import Target
from drift_bot.ecosystems import workspaces
from drift_bot.ecosystems.locks import Recipe
from drift_bot.ecosystems.node import manifest as node_manifest
from drift_bot.ecosystems.python import manifest as python_manifest
from drift_bot.ecosystems.python.requirements_file import read_requirements
from drift_bot.git.revision import (
    SUBMODULE,
    SYMLINK,
    Revision,
    ancestors,
    is_within,
    join,
    parent,
)

_DEPENDENCY_NAMES = (
    *("*.lock", "*.lockb", "*-lock.json", "*-lock.y*ml", "npm-shrinkwrap.json", "pylock*.toml"),
    *("*requirements*.txt", "*requirements*.in", "*constraints*.txt", "environment*.y*ml"),
    *python_manifest.FILES,
    *("package.json", "pnpm-workspace.yaml", "deno.json*", "pixi.toml", "Cargo.toml", "Gemfile"),
    *("go.mod", "go.sum", "pom.xml", "*.gradle*", "*.csproj", "composer.json", "*.whl"),
    *("Dockerfile*", "*.Dockerfile", "Containerfile*", "*compose.y*ml", "runtime.txt"),
    *(".python-version", ".nvmrc", ".node-version", ".tool-versions", "*mise.toml"),
)
_DEPENDENCY_NAME = re.compile("|".join(map(translate, _DEPENDENCY_NAMES)))
_WORD = re.compile(r"""[^\s'"=;&|<>()]+""")


@dataclass(frozen=True)
class Inputs:
    folders: frozenset[str]
    """Everything below these is read: the target's own folder, and local packages."""
    dependency_files: frozenset[str]

    def covers(self, path: str) -> bool:
        return path in self.dependency_files or _touches(path, self.folders)

    def __or__(self, other: "Inputs") -> "Inputs":
        return Inputs(self.folders | other.folders, self.dependency_files | other.dependency_files)


def _touches(path: str, folders: Iterable[str]) -> bool:
    """A submodule or a link counts when one of the folders lies inside it, too."""
    return any(is_within(path, folder) or is_within(folder, path) for folder in folders)


def names_dependencies(path: str) -> bool:
    """Whether a file looks as if some tool takes dependencies or a runtime from it."""
    in_requirements = posixpath.basename(parent(path)) == "requirements"
    return bool(_DEPENDENCY_NAME.match(posixpath.basename(path))) or in_requirements


def inputs_of(revision: Revision, target: Target, recipe: Recipe) -> Inputs:
    walk = _Walk(revision, recipe)
    walk.folders |= {target.folder, *(join(target.folder, path) for path in target.inputs)}
    walk.add_project(recipe.project)
    if recipe.installer == "custom":
        walk.add_guesses(target)
    else:
        walk.add_lock()
    walk.add_settings(target.folder)
    walk.add_links()
    return Inputs(frozenset(walk.folders), frozenset(walk.files & revision.files.keys()))


class _Walk:
    def __init__(self, revision: Revision, recipe: Recipe) -> None:
        self.folders: set[str] = set()
        self.files: set[str] = set()
        self._revision = revision
        self._recipe = recipe
        self._manifest = node_manifest if recipe.ecosystem == "node" else python_manifest
        self._members = workspaces.members(revision, recipe.root, self._manifest.FILES[0])
        self._projects: set[str] = set()

    def add_project(self, folder: str) -> None:
        if folder in self._projects:
            return
        self._projects.add(folder)
        self.folders.add(folder)
        for name in self._manifest.FILES:
            self._add_manifest(join(folder, name))
        needs = self._manifest.mentioned_names(self._revision, folder)
        for member in (*self._members, self._recipe.root) if self._members else ():
            if self._manifest.name(self._revision, member) in needs:
                self.add_project(member)

    def add_lock(self) -> None:
        recipe = self._recipe
        assert recipe.lock
        self.files.add(recipe.lock)
        # The lock is checked against every member's manifest, used or not.
        self.files |= {join(f, self._manifest.FILES[0]) for f in (recipe.root, *self._members)}
        self._add_manifest(join(recipe.root, self._manifest.FILES[0]))
        if recipe.installer == "pylock":
            self._add_manifest(recipe.lock)
        elif recipe.installer == "requirements":
            self._add_requirements(recipe.lock)
            if source := python_manifest.source_of(self._revision, recipe):
                self.files.update(read_requirements(self._revision, source, recipe.root).files)

    def add_guesses(self, target: Target) -> None:
        """A command of the user's own may read any file that it names, or that looks the part."""
        above = set(ancestors(target.folder))
        self.files |= {
            path
            for path in self._revision.files
            if (parent(path) in above or self._is_read(path)) and names_dependencies(path)
        }
        for word in _WORD.findall(target.install or ""):
            path = join(target.folder, word)
            if path.endswith(".txt"):
                self._add_requirements(path)
            else:
                self._add_paths([path])

    def add_settings(self, folder: str) -> None:
        for place in {*ancestors(folder), self._recipe.root}:
            self.files.update(join(place, name) for name in self._manifest.SETTINGS)
        if self._recipe.ecosystem == "python":
            self._add_manifest(join(self._recipe.root, "uv.toml"))
            return
        for name in node_manifest.PATCH_FOLDERS:
            self.files.update(self._revision.below(join(self._recipe.root, name)))

    def add_links(self) -> None:
        """Submodules are dependencies, and a symbolic link brings in what it points at."""
        special = {
            p for p, entry in self._revision.files.items() if entry.mode in (SYMLINK, SUBMODULE)
        }
        while reached := {path for path in special if self._is_read(path)}:
            special -= reached
            for path in reached:
                if self._revision.files[path].mode == SUBMODULE:
                    self.files.add(path)
                else:
                    into = self.files if path in self.files else self.folders
                    into.add(self._revision.link_target(path))

    def _is_read(self, path: str) -> bool:
        return path in self.files or _touches(path, self.folders)

    def _add_manifest(self, file: str) -> None:
        if file in self._revision.files:
            self.files.add(file)
            if file.endswith(("setup.py", "setup.cfg")):
                for word in _WORD.findall(self._revision.text(file)):
                    if word.endswith(".txt") and "require" in word:
                        self._add_requirements(join(parent(file), word))
            else:
                self._add_paths(self._manifest.local_paths(self._revision, file, parent(file)))

    def _add_requirements(self, file: str) -> None:
        found = read_requirements(self._revision, file, self._recipe.root)
        self.files.update(found.files)
        self._add_paths(found.paths)

    def _add_paths(self, paths: Iterable[str]) -> None:
        for path in paths:
            if any(join(path, name) in self._revision.files for name in self._manifest.FILES):
                self.add_project(path)
            elif path not in ancestors(self._recipe.project):
                # An archive, a folder of them, or a place inside a submodule.
                self.files.update(self._revision.below(path))
                self.folders.add(path)
