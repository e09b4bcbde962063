"""The Python packages of one tree."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from packaging.utils import canonicalize_name

from drift_bot.blame.inventory import INTERPRETER, Inventory, Package
from drift_bot.core.tree import Tree
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.protocol import Hold, Installation
from drift_bot.ecosystems.python import bytecode, manifest, packages, staleness, tools
from drift_bot.ecosystems.python.requirements_file import read_requirements
from drift_bot.ecosystems.python.venv import Venv
from drift_bot.git.revision import Revision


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
        found, direct = packages.read_packages(self.venv, context.checkout)
        declared = manifest.requirements(context.revision, context.recipe, context.target)
        direct |= {canonicalize_name(requirement.name) for requirement in declared}
        # A bare list of pins does not say which are direct: take those that nothing needs.
        direct |= found.keys() - {need.name for package in found.values() for need in package.needs}
        runtime = f"python {self.venv.version}"
        return Inventory(found, frozenset(direct), runtime, self._is_locked(found))

    def _is_locked(self, installed: dict[str, Package]) -> bool:
        recipe = self.context.recipe
        if not (lock := manifest.requirements_file(recipe)):
            return recipe.has_lock or recipe.lock is None
        pins = read_requirements(self.context.revision, lock, recipe.root).pins
        return all(installed[name].origin for name in installed.keys() - pins - {INTERPRETER})

    def require_current_lock(self, base: Revision) -> None:
        if self.context.recipe.has_lock:
            staleness.require_current_lock(self.context, self.venv, base)

    def graft(self, donor: Installation, names: Collection[str]) -> None:
        assert isinstance(donor, PythonInstallation)
        self.venv.graft(donor.venv, names)

    def load_bytecode(self) -> None:
        bytecode.seed(self.venv, self.context.caches)

    def keep_bytecode(self) -> None:
        bytecode.harvest(self.venv, self.context.caches[0])

    def providers_of(self, modules: Collection[str]) -> set[str]:
        providers = packages.import_names(self.venv)
        return {package for module in modules for package in providers.get(module, ())}

    def hold(self, packages: Sequence[Hold]) -> str:
        recipe = self.context.recipe
        # A requirements file pins every package itself, those that follow another included.
        if not manifest.requirements_file(recipe):
            packages = [one for one in packages if not one.follows]
        libraries = [one for one in packages if one.name != INTERPRETER]
        steps = [recipe.installer.hold(self.context, libraries)] if libraries else []
        for one in packages:
            if one.name == INTERPRETER:
                steps.append(f"uv python pin {one.version.rpartition('.')[0]}")
        return "\n".join(steps)
