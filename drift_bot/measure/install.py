"""From a plan to a tree that can be run."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from drift_bot.blame.inventory import Inventory
from drift_bot.core import process
from drift_bot.core.removal import remove_tree
from drift_bot.core.tree import Tree
from drift_bot.ecosystems import environment
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.failures import classify
from drift_bot.ecosystems.protocol import Hold, Installation
from drift_bot.git.checkout import check_out, check_out_submodules
from drift_bot.git.revision import Revision
from drift_bot.measure.inputs import inputs_of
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
    )
    check_out(bench.repository, plan.revision.commit, context.checkout)
    needed = inputs_of(plan.revision, plan.target, plan.recipe).covers
    check_out_submodules(context.checkout, bench.repository.root, needed)
    environment.link_own_programs(context.bin)
    return plan.recipe.ecosystem.prepare(context)


def install(bench: Workbench, plan: Plan, *, reviewed: bool = False) -> "Installed":
    context = prepare(bench, plan, reviewed=reviewed)
    plan.recipe.installer.install(context)
    return Installed(context, plan.recipe.ecosystem.installations(context))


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
        for part in reversed(self.parts):
            tree = part.activate(tree)
        return replace(tree, env={**tree.env, **context.target.env})

    def inventory(self) -> Inventory:
        found = [part.inventory() for part in self.parts]
        return Inventory(
            packages={
                name: package for one in found[::-1] for name, package in one.packages.items()
            },
            direct=frozenset(name for one in found for name in one.direct),
            runtime=found[0].runtime,
            locked=all(one.locked for one in found),
        )

    def require_current_lock(self, base: Revision) -> None:
        for part in self.parts:
            part.require_current_lock(base)

    def graft(self, donor: "Installed", names: Collection[str]) -> None:
        """Take these packages, or their absence, from another tree."""
        for part, given in zip(self.parts, donor.parts, strict=False):
            if type(part) is type(given):
                part.graft(given, names)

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

    def hold(self, packages: Sequence[Hold]) -> str | None:
        return self.parts[0].hold(packages) or None

    def remove(self) -> None:
        remove_tree(self.context.folder)
