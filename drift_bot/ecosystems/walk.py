"""Following a target's manifests and commands to the files that it reads.

Where the text leaves a doubt, the file is counted: one too few could let an update pass unmeasured.
"""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import product

from drift_bot.blame.inventory import reachable_from
from drift_bot.core import shell
from drift_bot.core.config.model import Target
from drift_bot.ecosystems import paths
from drift_bot.ecosystems.documents import document, table
from drift_bot.ecosystems.launchers.commands import server_commands, server_files
from drift_bot.ecosystems.protocol import InstallPlan
from drift_bot.git.revision import SUBMODULE, SYMLINK, Revision, ancestors, is_within, join, parent

_TASK_FILES = {"make": "Makefile", "just": "justfile"}
_SCRIPT_SUFFIXES = ("", ".sh", ".bash", ".zsh", ".mk")
# As in `$ROOT/app` and `"$(dirname "$0")"/app`. Such a folder is mostly the script's, or the root.
_COMPUTED_FOLDER = re.compile(r"""(?:\$\w+|[})])["']?/""")


class InputWalk:
    """The inputs of one side of a target. Its ecosystem adds to them through the `add_` methods."""

    def __init__(self, plan: InstallPlan) -> None:
        revision, target, recipe = plan.revision, plan.target, plan.recipe
        self.plan = plan
        self.revision = revision
        self.folders = {target.folder}
        """Everything below these is read: the target's own folder, and local packages."""
        self.files = set(server_files(revision, target))
        """Those that decide what is installed. Not all of them need exist."""
        self.projects: list[str] = []
        """The target's own, and then the local ones that it needs."""
        self.reads_anything = bool(target.install or target.build)
        """The install runs code, or reads a file that we cannot follow."""
        self._ecosystem = recipe.ecosystem
        self._members = recipe.ecosystem.project(revision, recipe.root).members

        for entry in target.inputs:
            self.folders.update(named_inputs(revision, target, entry))
        self._add_project(recipe.project)
        recipe.ecosystem.add_inputs(self)
        # These count as source: they are what the program is, and not what is installed for it.
        texts = [*target.start_commands, target.build or "", *target.env.values()]
        texts += server_commands(revision, target)
        self.folders.update(named_through_scripts(revision, texts, target.folder))
        self._add_links()
        self.dependency_files = frozenset(self.files & revision.files.keys())

    def covers(self, path: str) -> bool:
        """Tell whether a change to this path may change what the target sends."""
        # A submodule or a link counts when one of the folders lies inside it, too.
        if any(is_within(path, folder) or is_within(folder, path) for folder in self.folders):
            return True
        return path in self.files and path in self.revision.files

    def add_lock(self) -> None:
        """Add the lock, and the manifests that it was made from."""
        manifest = self._ecosystem.manifests[0]
        self.files.add(self.plan.lock_name)
        # The lock is checked against every member's manifest, used or not.
        self.files.update(join(member, manifest) for member in self._members)
        self.add_manifest(join(self.plan.recipe.root, manifest))

    def add_settings(self, *names: str) -> None:
        """Add these files in every folder on the way up, where an installer would look for them."""
        for place in (*ancestors(self.plan.target.folder), self.plan.recipe.root):
            self.files.update(join(place, name) for name in names)

    def add_manifest(self, file: str) -> None:
        """Add a manifest, if it exists, and all that it refers to."""
        if file in self.revision.files:
            self.files.add(file)
            self._ecosystem.follow(self, file)

    def add_included(self, file: str) -> None:
        """Add a file that a dependency file includes."""
        self.files.add(file)
        if submodule := paths.submodule_around(self.revision, file):
            self.files.add(submodule)
            self.reads_anything = True

    def add_paths(self, written: Iterable[str]) -> None:
        """Add places in the repository that packages are installed from."""
        for path, links in (paths.resolve(self.revision, path) for path in written):
            self.folders.update(links)
            if paths.present(self.revision, path, self._ecosystem.manifests):
                self._add_project(path)
            elif path not in ancestors(self.plan.recipe.project):
                # This is an archive, a folder of them, or a place inside a submodule.
                self.files.update(self.revision.below(path))
                self.folders.add(path)

    def _add_project(self, folder: str) -> None:
        """Add a local project, and the members of the workspace that it needs."""
        if folder in self.projects:
            return
        self.projects.append(folder)
        self.folders.add(folder)
        for name in self._ecosystem.manifests:
            self.add_manifest(join(folder, name))
        if self._members:
            needs = self._ecosystem.project(self.revision, folder).needs
            for member in (*self._members, self.plan.recipe.root):
                if self._ecosystem.project(self.revision, member).name in needs:
                    self._add_project(member)

    def _add_links(self) -> None:
        """Add the submodules that were reached, and whatever a symbolic link points at."""
        entries = self.revision.files
        pending = {path for path, entry in entries.items() if entry.mode in (SYMLINK, SUBMODULE)}
        while reached := set(filter(self.covers, pending)):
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


def named_inputs(revision: Revision, target: Target, entry: str) -> list[str]:
    """List what one entry of a target's `inputs` matches, with the links that lead there."""
    path, links = paths.resolve(revision, target.folder + "/" + entry.replace("\\", "/"))
    # It is tried as it stands first, since `app/[slug]` is a usual name for a folder.
    if paths.exists(revision, path):
        return [path, *links]
    if matches := paths.matching(revision, path):
        return matches + links
    return []


def named_in(revision: Revision, texts: Sequence[str], start: str) -> set[str]:
    """Find the paths that commands name, if they run in `start`, but not where they only `cd`."""
    places = paths.folders_entered(texts, start)
    skipped = {*ancestors(start), *map(join, places)}
    found: set[str] = set()
    for word, place in product(shell.mentioned(texts), places):
        path, links = paths.resolve(revision, f"{place}/{word}")
        if not word.startswith("/") and path not in skipped and paths.exists(revision, path):
            found.update([path], links)
    return found


def named_through_scripts(
    revision: Revision, texts: list[str], start: str, counts: Callable[[str], object] = bool
) -> list[str]:
    """Find the paths that commands name, and follow their scripts' lines that `counts` accepts."""

    def named_by(script: str) -> set[str]:
        lines = list(filter(counts, _script_lines(revision, script)))
        found = set()
        for folder in {start, parent(script), "."}:
            found |= named_in(revision, _with_tasks(revision, lines, folder), folder)
        return found.difference(ancestors(start))

    return reachable_from(named_in(revision, _with_tasks(revision, texts, start), start), named_by)


def runs_pip(revision: Revision, command: str, start: str) -> bool:
    """Tell whether a command, or a script that it runs, calls pip itself, and not `uv pip`."""
    lines = [command]
    for script in named_through_scripts(revision, [command], start):
        lines += _script_lines(revision, script)
    return any(re.search(r"(?<!uv )\bpip3?\b", line) for line in lines)


def _with_tasks(revision: Revision, lines: list[str], start: str) -> list[str]:
    """Add the file that `make` reads, and the commands behind `npm run start` and its like."""
    words = set(shell.mentioned(lines))
    if words & {"npm", "pnpm", "yarn", "bun"}:
        tasks = table(document(revision, start, "package.json"), "scripts")
        names = [prefix + word for word, prefix in product(sorted(words), ("", "pre", "post"))]
        commands = [str(tasks[name]) for name in names if name in tasks]
        if new := [command for command in commands if command not in lines]:
            return _with_tasks(revision, lines + new, start)
    return lines + [file for program, file in _TASK_FILES.items() if program in words]


def _script_lines(revision: Revision, path: str) -> list[str]:
    if posixpath.splitext(path)[1] not in _SCRIPT_SUFFIXES:
        return []
    text = revision.text(path)
    if "\0" in text:  # a compiled program
        return []
    # In a Makefile, an `@` only keeps a command from being echoed.
    lines = [re.sub(r"(^|\s)#.*", "", line).strip().removeprefix("@") for line in text.splitlines()]
    return [_COMPUTED_FOLDER.sub(" ./", line) for line in lines]
