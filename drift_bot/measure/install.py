"""From a plan to a tree that can be run."""

import contextlib
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from drift_bot.blame.inventory import Inventory, merged
from drift_bot.core import process
from drift_bot.core.config.keys import INSTALL_FIELDS
from drift_bot.core.config.model import Target
from drift_bot.core.errors import DriftBotError
from drift_bot.core.removal import remove_tree
from drift_bot.core.tree import Tree
from drift_bot.ecosystems import custom, environment
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.failures import classify
from drift_bot.ecosystems.launchers import installation as launchers
from drift_bot.ecosystems.launchers.commands import launches_of
from drift_bot.ecosystems.protocol import Installation
from drift_bot.git.checkout import check_out
from drift_bot.git.revision import SUBMODULE, Revision
from drift_bot.measure.workbench import Plan, Workbench


def prepare(bench: Workbench, plan: Plan, *, reviewed: bool = False) -> InstallContext:
    """A checkout and an empty environment. Only a `reviewed` side leaves anything for others."""
    caches = [cache for cache in (bench.cache, bench.run_cache) if cache]
    context = InstallContext(
        folder=bench.new_folder(),
        revision=plan.revision,
        target=plan.target,
        recipe=plan.recipe,
        tools=bench.tools,
        moment=f"{plan.as_of or bench.began:%Y-%m-%dT%H:%M:%SZ}",
        caches=caches if reviewed else caches[::-1],
        reviewed=reviewed,
        compiled=bench.compiled,
    )
    check_out(bench.repository, plan.revision.commit, context.checkout, plan.inputs.covers)
    environment.link_own_programs(context.bin)
    return plan.recipe.ecosystem.prepare(context)


def install(bench: Workbench, plan: Plan, *, reviewed: bool = False) -> "Installed":
    context = prepare(bench, plan, reviewed=reviewed)
    plan.recipe.installer.install(context)
    parts = plan.recipe.ecosystem.installations(context)
    return Installed(context, [*parts, *launchers.installations(context, parts)])


def sharing_key(plan: Plan) -> Hashable:
    """Equal for the sides that one installed and built tree can serve."""
    target, inputs = plan.target, plan.inputs
    runtime: Path | str | None = target.folder
    with contextlib.suppress(DriftBotError):  # installing will report it
        runtime = runtime_of(plan)
    return (
        plan.revision.commit,
        plan.recipe,
        plan.as_of,
        runtime,
        tuple(getattr(target, name) for name in INSTALL_FIELDS),
        target.build and (target.build, target.folder, tuple(sorted(target.env.items()))),
        launches_of(plan.revision, target),
        # Submodules and large files are fetched only for a target that reads them.
        frozenset(path for path in _fetched_on_demand(plan.revision) if inputs.covers(path)),
    )


def _fetched_on_demand(revision: Revision) -> list[str]:
    attributes = (path for path in revision.files if path.endswith(".gitattributes"))
    if any("filter=lfs" in revision.text(path) for path in attributes):
        return list(revision.files)
    return [path for path, entry in revision.files.items() if entry.mode == SUBMODULE]


def runtime_of(plan: Plan) -> Path | None:
    """The program that would run this side, found without installing anything."""
    return plan.recipe.ecosystem.runtime(plan.revision, plan.target, plan.recipe)


@dataclass(frozen=True)
class Installed:
    context: InstallContext
    parts: Sequence[Installation]
    """One for each ecosystem in the tree. The first has the last word."""

    @cached_property
    def tree(self) -> Tree:
        context = self.context
        programs = [
            *environment.local_programs(context.checkout, context.target.folder),
            context.bin,
        ]
        env = environment.with_path(environment.program_environment(context.folder), programs)
        tree = Tree(context.folder, context.checkout, context.checkout / context.target.folder, env)
        # The last to be activated is first on PATH, where launchers' scripts must be.
        by_precedence = sorted(self.parts, key=launchers.is_launched, reverse=True)
        for part in reversed(by_precedence):
            tree = part.activate(tree)
        return replace(tree, env={**tree.env, **context.target.env})

    def for_target(self, target: Target) -> "Installed":
        """The same files, for another target with the same `sharing_key`."""
        return replace(self, context=replace(self.context, target=target))

    def inventory(self) -> Inventory:
        """Of the tree as it is now, since a build may install packages too."""
        found = merged([part.inventory() for part in self.parts])
        return custom.with_unplanned(self.context, self.parts, found)

    def graft(self, donor: "Installed", names: Collection[str]) -> None:
        """Take these packages, or their absence, from another tree."""
        given = {type(part): part for part in donor.parts}
        for part in self.parts:
            if type(part) in given:
                part.graft(given[type(part)], names)

    def build(self) -> None:
        """Make the tree ready to run."""
        if command := self.context.target.build:
            timeout = self.context.target.install_timeout
            done = process.run(command, cwd=self.tree.project, env=self.tree.env, timeout=timeout)
            if done.code:
                raise classify(f"`{command}`", done)
        # Last, since an interpreter would not notice a patch that keeps a file's size and second.
        for part in self.parts:
            part.load_bytecode()

    def keep_bytecode(self) -> None:
        for part in self.parts:
            part.keep_bytecode()

    def providers_of(self, modules: Collection[str]) -> set[str]:
        return {package for part in self.parts for package in part.providers_of(modules)}

    def remove(self) -> None:
        remove_tree(self.context.folder)
