"""From a plan to a tree that can be run."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from drift_bot.blame.inventory import INTERPRETER, Inventory, Package
from drift_bot.core import process
from drift_bot.core.errors import Undetermined
from drift_bot.core.removal import remove_tree
from drift_bot.core.tree import Tree
from drift_bot.ecosystems import environment
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.failures import classify
from drift_bot.ecosystems.node import graft as node_graft
from drift_bot.ecosystems.node import packages as node_packages
from drift_bot.ecosystems.node.tools import find_node, node_on_path
from drift_bot.ecosystems.python import bytecode, interpreter, manifest
from drift_bot.ecosystems.python import packages as python_packages
from drift_bot.ecosystems.python.requirements_file import read_requirements
from drift_bot.ecosystems.python.staleness import unmet_changes
from drift_bot.ecosystems.python.venv import Venv
from drift_bot.ecosystems.registry import INSTALLERS
from drift_bot.git.checkout import check_out, check_out_submodules
from drift_bot.git.revision import Revision, ancestors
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
    context.bin.mkdir()
    (context.bin / "uv").symlink_to(environment.UV)
    if plan.recipe.ecosystem == "node":
        return context
    python = interpreter.of(plan)
    context.uv(
        "venv",
        "--no-project",
        "--no-config",
        "--python",
        python,
        context.venv.path,
        cwd=context.folder,
    )
    return replace(
        context, env=_activated(environment.installer_environment(), context, context.venv)
    )


def install(bench: Workbench, plan: Plan, *, reviewed: bool = False) -> "Installed":
    context = prepare(bench, plan, reviewed=reviewed)
    # A command of the user's own may use either language.
    may_use_node = plan.recipe.installer == "custom" and shutil.which("node")
    uses_node = plan.recipe.ecosystem == "node" or may_use_node
    if uses_node:
        node_on_path()  # its message says more than that `npm` is missing
    INSTALLERS[plan.recipe.installer].install(context)
    return Installed(context, find_node() if uses_node else None)


def runtime_of(plan: Plan) -> Path | None:
    """The program that would run this side, without installing anything."""
    return find_node()[0] if plan.recipe.ecosystem == "node" else interpreter.of(plan)


def _activated(env: dict[str, str], context: InstallContext, venv: Venv) -> dict[str, str]:
    active = {"VIRTUAL_ENV": str(venv.path), "UV_PROJECT_ENVIRONMENT": str(venv.path)}
    return {**environment.with_path(env, [venv.python.parent, context.bin]), **active}


@dataclass(frozen=True)
class Installed:
    context: InstallContext
    node: tuple[Path, str] | None

    @cached_property
    def venv(self) -> Venv | None:
        if self.context.recipe.ecosystem == "node":
            return None
        # An `install` command may have made one of its own.
        own = (self.context.project / name for name in (".venv", "venv"))
        made = next((path for path in own if (path / "bin" / "python").exists()), None)
        return Venv(made) if made and self.context.target.install else self.context.venv

    @cached_property
    def tree(self) -> Tree:
        context = self.context
        first = [
            context.checkout / folder / "node_modules/.bin"
            for folder in ancestors(context.target.folder)
        ]
        first += [context.bin, *([self.node[0].parent] if self.node else [])]
        env = environment.with_path(environment.program_environment(context.folder), first)
        if self.venv:
            env = _activated(env, context, self.venv)
        return Tree(
            root=context.folder,
            checkout=context.checkout,
            project=context.checkout / context.target.folder,
            env={**env, **context.target.env},
            python=self.venv.python if self.venv else None,
        )

    @property
    def _node_projects(self) -> list[Path]:
        return list(dict.fromkeys((self.context.project, self.context.root)))

    @property
    def has_node_packages(self) -> bool:
        return self.node is not None and (self.context.root / "node_modules").exists()

    def inventory(self) -> Inventory:
        context = self.context
        packages: dict[str, Package] = {}
        direct: set[str] = set()
        if self.node:
            packages, direct = node_packages.read_packages(self._node_projects)
        if not self.venv:
            assert self.node
            return Inventory(
                packages, frozenset(direct), f"node {self.node[1]}", context.recipe.has_lock
            )
        found, asked_for = python_packages.read_packages(self.venv, context.checkout)
        declared = manifest.requirements(context.revision, context.recipe, context.target)
        asked_for |= {canonicalize_name(requirement.name) for requirement in declared}
        # A bare list of pins does not say which are direct: take those that nothing needs.
        needed = {need.name for package in found.values() for need in package.needs}
        direct |= asked_for | (found.keys() - needed)
        runtime = f"python {self.venv.version}"
        return Inventory({**packages, **found}, frozenset(direct), runtime, self._is_locked(found))

    def _is_locked(self, installed: dict[str, Package]) -> bool:
        recipe = self.context.recipe
        if recipe.installer != "requirements" or not recipe.lock:
            return recipe.has_lock or recipe.installer == "custom"
        pins = read_requirements(self.context.revision, recipe.lock, recipe.root).pins
        return all(name in pins or p.origin for name, p in installed.items() if name != INTERPRETER)

    def require_current_lock(self, base: Revision) -> None:
        context = self.context
        if not (self.venv and context.recipe.has_lock):
            return
        if unmet := unmet_changes(
            base, context.revision, context.target, context.recipe, self.venv
        ):
            raise Undetermined(
                f"the manifest now asks for {', '.join(unmet)}, which {context.recipe.lock} does "
                "not provide. Lock again, or the change cannot be measured."
            )

    def graft(self, donor: "Installed", names: Collection[str]) -> None:
        """Take these packages, or their absence, from another tree."""
        if self.venv and donor.venv:
            self.venv.graft(donor.venv, names)
        if self.node:
            node_graft.graft(self._node_projects, donor._node_projects, names)

    def build(self) -> None:
        """Make the tree ready to run."""
        if command := self.context.target.build:
            timeout = self.context.target.install_timeout
            done = process.run(command, cwd=self.tree.project, env=self.tree.env, timeout=timeout)
            if done.code:
                raise classify(f"`{command}`", done)
        # Last, since Python would not notice a patch that keeps a file's size and second.
        if self.venv:
            bytecode.seed(self.venv, self.context.caches)

    def keep_bytecode(self) -> None:
        if self.venv:
            bytecode.harvest(self.venv, self.context.caches[0])

    def providers_of(self, modules: Collection[str]) -> set[str]:
        """The packages behind the modules that a render loaded."""
        names = python_packages.import_names(self.venv) if self.venv else {}
        return {package for module in modules for package in names.get(module, {module})}

    def remove(self) -> None:
        remove_tree(self.context.folder)
