"""From a plan to a tree that can be run: check out, install, and then build."""

import contextlib
import os
import shutil
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from msgspec import Struct, structs

from drift_bot import sandbox
from drift_bot.blame.inventory import INTERPRETER, Inventory, merged
from drift_bot.core import process
from drift_bot.core.config.keys import INSTALL_FIELDS
from drift_bot.core.config.model import Target
from drift_bot.core.errors import DriftBotError
from drift_bot.core.tree import Tree
from drift_bot.ecosystems import custom, environment
from drift_bot.ecosystems.failures import classify
from drift_bot.ecosystems.launchers.commands import launches_of
from drift_bot.ecosystems.launchers.installation import Launchers
from drift_bot.ecosystems.locks import choose
from drift_bot.ecosystems.node.ecosystem import NodePackages, install_scripts
from drift_bot.ecosystems.paths import submodule_around
from drift_bot.ecosystems.protocol import InstallContext, Packages
from drift_bot.ecosystems.python.bytecode import Bytecode
from drift_bot.ecosystems.python.ecosystem import SEEDS, PythonPackages
from drift_bot.ecosystems.registry import ecosystem_installed_from
from drift_bot.ecosystems.walk import runs_pip
from drift_bot.git.checkout import check_out
from drift_bot.git.revision import PLAIN_FILE, SUBMODULE, Revision, TreeEntry, ancestors
from drift_bot.measure.workbench import Plan, Workbench
from drift_bot.sandbox.reads import watch_reads

_Result = TypeVar("_Result")
# A launched server may start another, but a program that makes up its launches must not go on.
_MOST_ROUNDS_OF_FETCHING = 5


def prepare(bench: Workbench, plan: Plan, *, reviewed: bool = False) -> InstallContext:
    """Make a checkout and an empty environment. Only a `reviewed` side may fill the caches."""
    context = InstallContext(
        folder=bench.new_folder(),
        revision=plan.revision,
        target=plan.target,
        recipe=plan.recipe,
        tools=bench.tools,
        moment=plan.resolved_at(bench.began),
        cache=bench.cache or bench.run_cache,
        run_cache=bench.run_cache,
        reviewed=reviewed,
    )
    check_out(bench.repository, plan.revision.commit, context.checkout, plan.inputs.covers)
    environment.link_own_programs(context.bin)
    if submodule := submodule_around(plan.revision, plan.target.folder):
        # The project is the submodule's, and so is its lock.
        files = {**plan.revision.files, **_files_in_submodules(plan, context.checkout)}
        del files[submodule]

        def read(oid: str) -> bytes:
            return Path(oid).read_bytes() if oid.startswith("/") else plan.revision.blob(oid)

        revision = Revision(plan.revision.commit, files, read)
        context = structs.replace(context, revision=revision, recipe=choose(revision, plan.target))
    return context.recipe.ecosystem.prepare(context)


def install(
    bench: Workbench, plan: Plan, *, reviewed: bool = False, only_runs: bool = False
) -> "Installed":
    """Check a plan out and install its packages.

    With `only_runs`, the caller promises to do nothing to the tree but what the plan says. Files
    can then be linked from the cache in place of copied, since a contained run cannot alter them.
    """
    context = prepare(bench, plan, reviewed=reviewed)
    if only_runs and not (plan.target.build or plan.target.install or sandbox.obstacle()):
        context = structs.replace(context, links_files=True)
    with watch_reads(context.checkout) as opened:
        parts = context.recipe.ecosystem.install(context)
        venv = next((part.venv for part in parts if isinstance(part, PythonPackages)), None)
        launchers = Launchers(context, venv)
        launches = [*launches_of(plan.revision, plan.target), *plan.launches]
        # Where a shell or a build has yet to do its part, the launch is caught when it is run.
        launchers.fetch(one for one in launches if one.is_complete or one in plan.launches)
        read = [opened()]
    locks = {}
    for path in _files_in_submodules(plan, context.checkout):
        file = context.checkout / path
        if ecosystem_installed_from(path) and file.is_file():
            locks[path] = file.read_text(errors="replace")
    bytecode = Bytecode(venv, context) if venv else None
    return Installed(context, parts, launchers, bytecode, locks, read)


class Installed(Struct, frozen=True, dict=True):
    """A checkout with its packages."""

    context: InstallContext
    parts: Sequence[Packages]
    """One for each ecosystem in the tree. The first has the last word."""
    launchers: Launchers
    bytecode: Bytecode | None
    submodule_locks: dict[str, str]
    _reads: list[frozenset[str] | None]
    """The files that each step of the install and the build opened, or None where unknown."""

    @cached_property
    def tree(self) -> Tree:
        context, folder = self.context, self.context.target.folder
        programs = [*environment.local_programs(context.checkout, folder), context.bin]
        env = environment.with_path(environment.program_environment(context.folder), programs)
        project = context.checkout / folder
        tree = Tree(context.folder, context.checkout, project, env, after_run=self._after_run)
        # The last to be activated is first on PATH, where the launchers' scripts must be.
        for part in [*reversed(self.parts), self.launchers]:
            tree = part.activate(tree)
        return replace(tree, env={**tree.env, **context.target.env})

    @property
    def has_build(self) -> bool:
        return bool(self.context.target.build or any(install_scripts(self.context)))

    @property
    def files_read(self) -> frozenset[str] | None:
        """The checkout's files that the install and the build opened. None if not known."""
        known = [files for files in self._reads if files is not None]
        return frozenset().union(*known) if len(known) == len(self._reads) else None

    def for_target(self, target: Target) -> "Installed":
        """Reuse the same files for another target with the same `sharing_key`."""
        return structs.replace(self, context=structs.replace(self.context, target=target))

    def graft(self, donor: "Installed", names: Collection[str]) -> None:
        """Take these packages, or their absence, from another tree."""
        given = {type(part): part for part in donor.parts}
        for part in self.parts:
            if type(part) in given:
                part.graft(given[type(part)], names)
        self.launchers.graft(donor.launchers, names)

    def build(self) -> None:
        """Make the tree ready to run, with the project's own scripts and then the target's."""
        if self.has_build:
            with watch_reads(self.context.checkout) as opened:
                try:
                    for action, command, folder, env in self._build_steps():
                        timeout = self.context.target.install_timeout
                        done = process.run(command, cwd=folder, env=env, timeout=timeout)
                        if done.code:
                            raise classify(action, done)
                finally:
                    self._reads.append(opened())
        # Last, since a build may install packages too.
        if self.bytecode:
            self.bytecode.load()

    def run(self, sample: Callable[[Tree, Target], _Result]) -> _Result:
        """Return what `sample` gives, once all that the program launches has been fetched."""
        # A run cannot download. What it asked for is fetched outside it, and it is run again.
        for _ in range(_MOST_ROUNDS_OF_FETCHING):
            try:
                result = sample(self.tree, self.context.target)
            except DriftBotError:
                if not self.launchers.fetch_asked():
                    raise
            else:
                if not self.launchers.fetch_asked():
                    return result
            self._reads.append(None)  # nobody watched what that fetch read
        return sample(self.tree, self.context.target)

    def inventory(self) -> Inventory:
        """List the packages that the tree has now. A build may have added to them."""
        context = self.context
        found = merged([part.inventory() for part in (*self.parts, self.launchers)])
        packages = found.packages
        if context.target.install or self.has_build:
            packages = custom.packages_elsewhere(context.folder, self._listed_folders()) | packages
        # A tool that we do not know may have put its packages anywhere.
        is_unknown = context.recipe.lock is None and found.packages.keys() <= {INTERPRETER, *SEEDS}
        return structs.replace(
            found,
            packages=packages,
            complete=found.complete and not is_unknown,
            submodule_locks=self.submodule_locks,
        )

    def remove(self) -> None:
        shutil.rmtree(self.context.folder, ignore_errors=True)

    def _build_steps(self) -> Iterator[tuple[str, str, Path, Mapping[str, str]]]:
        """Yield each step's name, command, folder and variables. No step gets credentials."""
        context, tree = self.context, self.tree
        for folder, name, command in install_scripts(context):
            env = environment.with_path(tree.env, environment.local_programs(tree.checkout, folder))
            env |= {"npm_lifecycle_event": name, "INIT_CWD": str(context.root)}
            yield f"the `{name}` script", command, tree.checkout / folder, env
        if build := context.target.build:
            if tree.python and runs_pip(context.revision, build, context.target.folder):
                custom.provide_pip(context)
            yield f"`{build}`", build, tree.project, tree.env

    def _listed_folders(self) -> set[Path]:
        """Name the folders that need no search: a part lists their packages, or they hold none."""
        context = self.context
        folders = {context.checkout / ".git", context.folder / "launched", context.folder / "cargo"}
        folders |= {context.folder / "home/go", context.folder / "home/.cache/uv/archive-v0"}
        for part in self.parts:
            if isinstance(part, PythonPackages):
                folders.add(part.venv.path)
            elif isinstance(part, NodePackages):
                above = ancestors(context.target.folder)
                folders.update(context.checkout / one / "node_modules" for one in above)
        return folders

    def _after_run(self, written: Mapping[Path, Path]) -> None:
        self.launchers.note(written)
        if self.bytecode:
            self.bytecode.note(written)


def sharing_key(plan: Plan) -> Hashable:
    """Make a key that is equal for the sides which one installed and built tree can serve."""
    target, revision = plan.target, plan.revision
    runtime: Path | str | None = target.folder
    with contextlib.suppress(DriftBotError):  # installing will report it
        runtime = plan.runtime()
    # Submodules and large files are fetched only for a target that reads them.
    on_demand = [path for path, entry in revision.files.items() if entry.mode == SUBMODULE]
    attributes = (path for path in revision.files if path.endswith(".gitattributes"))
    if any("filter=lfs" in revision.text(path) for path in attributes):
        on_demand = list(revision.files)
    return (
        revision.commit,
        plan.recipe,
        plan.as_of,
        runtime,
        tuple(getattr(target, name) for name in INSTALL_FIELDS),
        target.build and (target.build, target.folder, tuple(sorted(target.env.items()))),
        submodule_around(revision, target.folder) and target.folder,
        launches_of(revision, target),
        frozenset(filter(plan.inputs.covers, on_demand)),
    )


def _files_in_submodules(plan: Plan, checkout: Path) -> dict[str, TreeEntry]:
    """List the files of the submodules that the target reads. Each id is a path on disk."""
    files = {}
    for path in plan.inputs.dependency_files:
        if plan.revision.files[path].mode == SUBMODULE:
            for folder, below, names in os.walk(checkout / path):
                below[:] = [name for name in below if name not in (".git", "node_modules")]
                for file in (Path(folder, name) for name in names if name != ".git"):
                    files[file.relative_to(checkout).as_posix()] = TreeEntry(PLAIN_FILE, str(file))
    return files
