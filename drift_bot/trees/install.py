"""From a plan to a tree that can be run."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from drift_bot.blame.inventory import INTERPRETER, Inventory, Package
from drift_bot.core import process
from drift_bot.core.tree import Tree
from drift_bot.trees import environment
from drift_bot.trees.checkout import check_out, check_out_submodules
from drift_bot.trees.inputs import inputs_of
from drift_bot.trees.installers.failures import classify
from drift_bot.trees.installers.registry import INSTALLERS
from drift_bot.trees.installers.site import Site
from drift_bot.trees.node import graft as node_graft
from drift_bot.trees.node import packages as node_packages
from drift_bot.trees.node.tools import find_node, node_on_path
from drift_bot.trees.python import bytecode, interpreter, manifest
from drift_bot.trees.python import packages as python_packages
from drift_bot.trees.python.requirements_file import read_requirements
from drift_bot.trees.python.venv import Venv
from drift_bot.trees.removal import remove_tree
from drift_bot.trees.revision import ancestors
from drift_bot.trees.workbench import Plan, Workbench


def prepare(bench: Workbench, plan: Plan, *, reviewed: bool = False) -> Site:
    """A checkout and an empty environment. Only a `reviewed` side leaves anything for others."""
    caches = [cache for cache in (bench.cache, bench.run_cache) if cache]
    site = Site(
        folder=bench.new_folder(),
        revision=plan.revision,
        target=plan.target,
        recipe=plan.recipe,
        tools=bench.tools,
        moment=f"{plan.as_of or bench.began:%Y-%m-%dT%H:%M:%SZ}",
        caches=caches if reviewed else caches[::-1],
        reviewed=reviewed,
    )
    check_out(bench.repository, plan.revision.commit, site.checkout)
    needed = inputs_of(plan.revision, plan.target, plan.recipe).covers
    check_out_submodules(site.checkout, bench.repository.root, needed)
    site.bin.mkdir()
    (site.bin / "uv").symlink_to(environment.UV)
    if plan.recipe.ecosystem == "node":
        return site
    python = interpreter.of(plan)
    site.uv(
        "venv", "--no-project", "--no-config", "--python", python, site.venv.path, cwd=site.folder
    )
    return replace(site, env=_activated(environment.installer_environment(), site, site.venv))


def install(bench: Workbench, plan: Plan, *, reviewed: bool = False) -> "Installed":
    site = prepare(bench, plan, reviewed=reviewed)
    # A command of the user's own may use either language.
    may_use_node = plan.recipe.installer == "custom" and shutil.which("node")
    uses_node = plan.recipe.ecosystem == "node" or may_use_node
    if uses_node:
        node_on_path()  # its message says more than that `npm` is missing
    INSTALLERS[plan.recipe.installer].install(site)
    return Installed(site, find_node() if uses_node else None)


def _activated(env: dict[str, str], site: Site, venv: Venv) -> dict[str, str]:
    active = {"VIRTUAL_ENV": str(venv.path), "UV_PROJECT_ENVIRONMENT": str(venv.path)}
    return {**environment.with_path(env, [venv.python.parent, site.bin]), **active}


@dataclass(frozen=True)
class Installed:
    site: Site
    node: tuple[Path, str] | None

    @cached_property
    def venv(self) -> Venv | None:
        if self.site.recipe.ecosystem == "node":
            return None
        # An `install` command may have made one of its own.
        own = (self.site.project / name for name in (".venv", "venv"))
        made = next((path for path in own if (path / "bin" / "python").exists()), None)
        return Venv(made) if made and self.site.target.install else self.site.venv

    @cached_property
    def tree(self) -> Tree:
        site = self.site
        first = [
            site.checkout / folder / "node_modules/.bin" for folder in ancestors(site.target.folder)
        ]
        first += [site.bin, *([self.node[0].parent] if self.node else [])]
        env = environment.with_path(environment.program_environment(site.folder), first)
        if self.venv:
            env = _activated(env, site, self.venv)
        return Tree(
            root=site.folder,
            checkout=site.checkout,
            project=site.checkout / site.target.folder,
            env={**env, **site.target.env},
            python=self.venv.python if self.venv else None,
        )

    @property
    def _node_projects(self) -> list[Path]:
        return list(dict.fromkeys((self.site.project, self.site.root)))

    @property
    def has_node_packages(self) -> bool:
        return self.node is not None and (self.site.root / "node_modules").exists()

    def inventory(self) -> Inventory:
        site = self.site
        packages: dict[str, Package] = {}
        direct: set[str] = set()
        if self.node:
            packages, direct = node_packages.read_packages(self._node_projects)
        if not self.venv:
            assert self.node
            return Inventory(
                packages, frozenset(direct), f"node {self.node[1]}", site.recipe.has_lock
            )
        found, asked_for = python_packages.read_packages(self.venv, site.checkout)
        declared = manifest.requirements(site.revision, site.recipe, site.target)
        asked_for |= {canonicalize_name(requirement.name) for requirement in declared}
        # A bare list of pins does not say which are direct: take those that nothing needs.
        needed = {need.name for package in found.values() for need in package.needs}
        direct |= asked_for | (found.keys() - needed)
        runtime = f"python {self.venv.version}"
        return Inventory({**packages, **found}, frozenset(direct), runtime, self._is_locked(found))

    def _is_locked(self, installed: dict[str, Package]) -> bool:
        recipe = self.site.recipe
        if recipe.installer != "requirements" or not recipe.lock:
            return recipe.has_lock or recipe.installer == "custom"
        pins = read_requirements(self.site.revision, recipe.lock, recipe.root).pins
        return all(name in pins or p.origin for name, p in installed.items() if name != INTERPRETER)

    def graft(self, donor: "Installed", names: Collection[str]) -> None:
        """Take these packages, or their absence, from another tree."""
        if self.venv and donor.venv:
            self.venv.graft(donor.venv, names)
        if self.node:
            node_graft.graft(self._node_projects, donor._node_projects, names)

    def build(self) -> None:
        """Make the tree ready to run."""
        if command := self.site.target.build:
            timeout = self.site.target.install_timeout
            done = process.run(command, cwd=self.tree.project, env=self.tree.env, timeout=timeout)
            if done.code:
                raise classify(f"`{command}`", done)
        # Last, since Python would not notice a patch that keeps a file's size and second.
        if self.venv:
            bytecode.seed(self.venv, self.site.caches)

    def keep_bytecode(self) -> None:
        if self.venv:
            bytecode.harvest(self.venv, self.site.caches[0])

    def providers_of(self, modules: Collection[str]) -> set[str]:
        """The packages behind the modules that a render loaded."""
        names = python_packages.import_names(self.venv) if self.venv else {}
        return {package for module in modules for package in names.get(module, {module})}

    def remove(self) -> None:
        remove_tree(self.site.folder)
