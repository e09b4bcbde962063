"""The Python packages of one tree."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, cast

from packaging.utils import canonicalize_name

from drift_bot.blame.inventory import INTERPRETER, Inventory, Package
from drift_bot.core.tree import Tree
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.protocol import Installation, Installer
from drift_bot.ecosystems.python import (
    bytecode,
    lock_sources,
    manifest,
    packages,
    staleness,
    tools,
)
from drift_bot.ecosystems.python.requirements_file import read_requirements
from drift_bot.ecosystems.python.venv import Venv


class PythonInstaller(Installer, Protocol):
    def unmet(self, context: InstallContext) -> list[str]:
        """What the manifest asks for, and the lock that was just installed does not give."""


@dataclass(frozen=True)
class PythonInstallation:
    context: InstallContext
    venv: Venv
    nests = False
    accepts = staticmethod(packages.accepts)

    def activate(self, tree: Tree) -> Tree:
        env = tools.activated(tree.env, self.context, self.venv)
        return replace(tree, env=env, python=self.venv.python)

    def inventory(self) -> Inventory:
        context = self.context
        found, direct = packages.read_packages(self.venv, context)
        declared = lock_sources.direct_requirements(
            context.revision, context.recipe, context.target
        )
        direct |= {canonicalize_name(requirement.name) for requirement in declared}
        # A bare list of pins does not say which are direct: take those that nothing needs.
        direct |= found.keys() - {need.name for package in found.values() for need in package.needs}
        bounds = staleness.further_bounds(context) if context.recipe.has_lock else {}
        unmet = {*self._unmet, *(bound for bound, is_met in bounds.items() if not is_met)}
        return Inventory(
            packages=found,
            direct=frozenset(direct),
            runtime=f"python {self.venv.version}",
            locked=self._is_locked(found),
            unmet=tuple(sorted(unmet)),
            bounds=frozenset(bounds),
        )

    @cached_property
    def _unmet(self) -> list[str]:
        recipe = self.context.recipe
        installer = cast(PythonInstaller, recipe.installer)
        return installer.unmet(self.context) if recipe.has_lock else []

    def _is_locked(self, installed: dict[str, Package]) -> bool:
        recipe = self.context.recipe
        if lock := manifest.requirements_file(recipe):
            pins = read_requirements(self.context.revision, lock, recipe.root).pins
            unpinned = installed.keys() - pins - {INTERPRETER}
            return all(self.venv.distributions()[name].direct_url for name in unpinned)
        return recipe.has_lock or not (recipe.lock or self.context.target.install)

    def graft(self, donor: Installation, names: Collection[str]) -> None:
        assert isinstance(donor, PythonInstallation)
        self.venv.graft(donor.venv, names)

    def load_bytecode(self) -> None:
        bytecode.load(self.venv, self.context)

    def keep_bytecode(self) -> None:
        bytecode.keep(self.venv, self.context)

    def providers_of(self, modules: Collection[str]) -> set[str]:
        providers = packages.import_names(self.venv)
        return {package for module in modules for package in providers.get(module, ())}
