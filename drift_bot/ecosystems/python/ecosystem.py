"""Python, as an Ecosystem."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from packaging.utils import canonicalize_name

from drift_bot.blame.inventory import INTERPRETER, Inventory, Package
from drift_bot.core.config.model import Target
from drift_bot.core.tree import Tree
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.environment import UV
from drift_bot.ecosystems.protocol import Ecosystem, EcosystemFiles, Packages
from drift_bot.ecosystems.python import (
    installers,
    interpreter,
    lock_sources,
    manifest,
    packages,
    staleness,
)
from drift_bot.ecosystems.python.requirements_file import read_requirements
from drift_bot.ecosystems.python.venv import Venv, activated, venv_of
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import join

SEEDS = {"pip", "setuptools"}
"""What `ensurepip` brings."""
_SETTINGS = ("pyproject.toml", "uv.toml", "poetry.toml", "pdm.toml", ".python-version")


@dataclass(frozen=True)
class PythonPackages:
    context: InstallContext
    venv: Venv

    def activate(self, tree: Tree) -> Tree:
        env = activated(tree.env, self.context, self.venv)
        return replace(tree, env=env, python=self.venv.python)

    def inventory(self) -> Inventory:
        context = self.context
        found, direct = packages.read_packages(self.venv, context)
        asked = lock_sources.direct_requirements(context.revision, context.recipe, context.target)
        direct |= {canonicalize_name(requirement.name) for requirement in asked}
        # A bare list of pins does not say which are direct: take those that nothing needs.
        needs = chain.from_iterable(package.needs for package in found.values())
        direct |= found.keys() - {need.name for need in needs}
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

    def graft(self, donor: Packages, names: Collection[str]) -> None:
        assert isinstance(donor, PythonPackages)
        self.venv.graft(donor.venv, names)

    @cached_property
    def _unmet(self) -> Sequence[str]:
        recipe = self.context.recipe
        return recipe.installer.unmet(self.context) if recipe.has_lock else ()

    def _is_locked(self, installed: dict[str, Package]) -> bool:
        recipe = self.context.recipe
        if lock := manifest.requirements_file(recipe):
            pins = read_requirements(self.context.revision, lock, recipe.root).pins
            unpinned = installed.keys() - pins - {INTERPRETER, *SEEDS}
            return all(self.venv.distributions()[name].direct_url for name in unpinned)
        return recipe.has_lock or not (recipe.lock or self.context.target.install)


def _add_inputs(walk: InputWalk, target: Target) -> None:
    recipe = walk.recipe
    if script := manifest.script_file(recipe):
        walk.files.add(f"{script}.lock")
        walk.add_manifest(script)
    else:
        walk.add_lock()
    if lock := manifest.pylock_file(recipe):
        walk.add_manifest(lock)
    elif lock := manifest.requirements_file(recipe):
        manifest.follow_requirements(walk, lock)
    for file in lock_sources.command_of(walk.revision, recipe).lists:
        manifest.add_requirements(walk, file)
    walk.files.update(lock_sources.all_sources(walk.revision, recipe))
    add_settings(walk, target)


def add_settings(walk: InputWalk, target: Target) -> None:
    walk.add_settings(target.folder, _SETTINGS)
    walk.add_manifest(join(walk.recipe.root, "uv.toml"))
    named = interpreter.declared(walk.revision, target, walk.recipe)
    if named and named.file.endswith("runtime.txt"):
        # Acceptances are bound to a digest of `walk.files`, which does not cover this one.
        walk.folders.add(named.file)
    elif named:
        walk.files.add(named.file)


def _prepare(context: InstallContext) -> InstallContext:
    python = interpreter.find(context.revision, context.target, context.recipe)
    venv = venv_of(context)
    options = ("--no-project", "--no-config", "--python", python)
    context.run([UV, "venv", *options, venv.path], cwd=context.folder)
    return replace(context, env=activated(context.environment(), context, venv))


PYTHON = Ecosystem(
    files=EcosystemFiles(
        manifests=manifest.FILES,
        dependency_files=(
            *manifest.FILES,
            *("pylock*.toml", "*requirements*.txt", "*requirements*.in", "*constraints*.txt"),
            *("*.whl", "environment*.y*ml", "pixi.toml", "runtime.txt", ".python-version"),
            *("pip.conf", "pip.ini", ".condarc"),
        ),
        unsupported_locks=("pixi.lock",),
        source_suffixes=(".py",),
        programs=(
            *("python", "python3*", "uv", "uvx", "poetry", "pdm", "pipenv"),
            *("uvicorn", "gunicorn", "fastmcp"),
        ),
    ),
    installers=installers.INSTALLERS,
    project=manifest.project,
    follow=manifest.follow,
    add_inputs=_add_inputs,
    runtime=interpreter.find,
    prepare=_prepare,
    installed=lambda context: [PythonPackages(context, venv_of(context))],
    declarations=manifest.declarations,
)
