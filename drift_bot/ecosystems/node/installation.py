"""The Node packages of one tree, and what runs them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from drift_bot.blame.inventory import Inventory, Package
from drift_bot.core.tree import Tree
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.environment import local_programs, with_path
from drift_bot.ecosystems.node import graft, packages, settings, tools
from drift_bot.ecosystems.node.runtime import Runtime
from drift_bot.ecosystems.protocol import Installation
from drift_bot.ecosystems.runtimes import DeclaredRuntime


@dataclass(frozen=True)
class NodeInstallation:
    context: InstallContext
    runtimes: list[Runtime]
    """Node, Bun, or both. The first is the one that is reported."""
    unmet: tuple[str, ...] = ()
    accepts = staticmethod(packages.accepts)

    @property
    def nests(self) -> bool:
        return (self.context.root / "node_modules").exists()

    @property
    def _projects(self) -> list[Path]:
        return list(dict.fromkeys((self.context.project, self.context.root)))

    @property
    def _declared(self) -> dict[str, DeclaredRuntime]:
        """A runtime whose version the project names is a dependency like any other."""
        is_ours = self.context.recipe.lock is not None or self.nests
        return {one.name: one.declared for one in self.runtimes if one.declared and is_ours}

    def activate(self, tree: Tree) -> Tree:
        own = local_programs(tree.checkout, self.context.target.folder)
        node = [one.program.parent for one in self.runtimes if one.name == "node"]
        env = settings.with_unset_variables(self.context, {**tree.env, **settings.AS_INSTALLED})
        return replace(tree, env=with_path(env, [*own, self.context.bin, *node]))

    def inventory(self) -> Inventory:
        found, direct = packages.read_packages(self._projects)
        declared = [one for one in self.runtimes if one.name in self._declared]
        first, recipe = self.runtimes[0], self.context.recipe
        return Inventory(
            packages=found | {one.name: Package((one.version,)) for one in declared},
            direct=frozenset({*direct, *self._declared}),
            runtime=f"{first.name} {first.version}",
            locked=(recipe.has_lock or recipe.lock is None) and not self.unmet,
            unmet=self.unmet,
            runtime_gap=first.gap if recipe.lock or self.nests else None,
        )

    def graft(self, donor: Installation, names: Collection[str]) -> None:
        assert isinstance(donor, NodeInstallation)
        graft.graft(self._projects, donor._projects, names)
        given = {one.name: one for one in donor.runtimes if one.name in names}
        self.runtimes[:] = [given.get(one.name, one) for one in self.runtimes]
        for one in given.values():
            tools.link(self.context, one.name, one.program)

    def load_bytecode(self) -> None:
        """Node keeps none."""

    keep_bytecode = load_bytecode

    def providers_of(self, modules: Collection[str]) -> set[str]:
        return {*modules, *self._declared}
