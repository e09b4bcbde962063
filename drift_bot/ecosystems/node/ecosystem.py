"""Node, as an Ecosystem."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from drift_bot.blame.inventory import Inventory, Package
from drift_bot.core import shell
from drift_bot.core.config.model import Target
from drift_bot.core.tree import Tree
from drift_bot.ecosystems import runtimes
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import document, table
from drift_bot.ecosystems.environment import local_programs, with_path
from drift_bot.ecosystems.node import installers, manifest, packages, runtime, tools
from drift_bot.ecosystems.node.graft import graft
from drift_bot.ecosystems.node.runtime import Runtime
from drift_bot.ecosystems.protocol import Ecosystem, EcosystemFiles, Packages, Recipe
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import Revision, ancestors, join

_SETTINGS_WITH_VARIABLES = (".npmrc", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml")
_SETTINGS = (*_SETTINGS_WITH_VARIABLES, ".pnpmfile.cjs", ".pnpmfile.mjs", "bunfig.toml")
_PATCH_FOLDERS = (".yarn", "patches")
# Before it runs a script, pnpm may fetch another pnpm, or install again and so undo a mix.
# https://pnpm.io/settings#verifydepsbeforerun
_AS_INSTALLED = {"pnpm_config_verify_deps_before_run": "false", "pnpm_config_pm_on_fail": "ignore"}
# In npm's order. https://docs.npmjs.com/cli/using-npm/scripts#npm-ci
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "preprepare", "prepare", "postprepare")
_SCRIPTS_OFF = re.compile(r"(?im)^[ -]*(install\.)?ignore-?scripts\W+true")
# These only set up a developer's clone, and some fail outside of one.
_FOR_DEVELOPERS = re.compile(
    r"\s*(npx (-y )?)?(only-allow|husky|lefthook|simple-git-hooks)\b[^&;|]*"
)


@dataclass(frozen=True)
class NodePackages:
    context: InstallContext
    runtimes: list[Runtime]
    """Node, Bun, or both. The first is the one that is reported."""
    unmet: Sequence[str] = ()

    @property
    def _projects(self) -> list[Path]:
        return list(dict.fromkeys((self.context.project, self.context.root)))

    def activate(self, tree: Tree) -> Tree:
        own = local_programs(tree.checkout, self.context.target.folder)
        node = [one.program.parent for one in self.runtimes if one.name == "node"]
        env = _with_unset_variables(self.context, {**tree.env, **_AS_INSTALLED})
        return replace(tree, env=with_path(env, [*own, self.context.bin, *node]))

    def inventory(self) -> Inventory:
        found, direct = packages.read_packages(self._projects)
        first, recipe = self.runtimes[0], self.context.recipe
        nests = (self.context.root / "node_modules").exists()
        is_node_project = recipe.lock is not None or nests
        # A runtime whose version the project names is a dependency like any other.
        for one in self.runtimes:
            if one.declared and is_node_project:
                found[one.name] = Package((one.version,))
                direct.add(one.name)
        return Inventory(
            packages=found,
            direct=frozenset(direct),
            runtime=f"{first.name} {first.version}",
            nests=nests,
            locked=(recipe.has_lock or recipe.lock is None) and not self.unmet,
            unmet=tuple(self.unmet),
            runtime_gap=first.gap if is_node_project else None,
        )

    def graft(self, donor: Packages, names: Collection[str]) -> None:
        assert isinstance(donor, NodePackages)
        graft(self._projects, donor._projects, names)
        given = {one.name: one for one in donor.runtimes if one.name in names}
        self.runtimes[:] = [given.get(one.name, one) for one in self.runtimes]
        for one in given.values():
            tools.link(self.context, one.name, one.program)


def install_scripts(context: InstallContext) -> Iterator[tuple[str, str, str]]:
    """The folder, name and command of each script that the project's own install would run."""
    revision, recipe = context.revision, context.recipe
    settings = (revision.text(join(recipe.root, name)) for name in _SETTINGS_WITH_VARIABLES)
    if recipe.ecosystem is not NODE or any(map(_SCRIPTS_OFF.search, settings)):
        return
    used = []
    if members := manifest.members(revision, recipe.root):
        # A member may build on those that it needs, and the root on them all.
        needed = InputWalk.of(revision, context.target, recipe).projects
        used = [folder for folder in reversed(needed) if folder in members]
    for folder in dict.fromkeys([*used, recipe.project, recipe.root]):
        scripts = table(document(revision, join(folder, "package.json")), "scripts")
        for name in _INSTALL_SCRIPTS:
            command = str(scripts.get(name, ""))
            is_the_build = command == context.target.build and folder == context.target.folder
            if command and not is_the_build and not _FOR_DEVELOPERS.fullmatch(command):
                yield folder, name, command


def _add_inputs(walk: InputWalk, target: Target) -> None:
    walk.add_lock()
    walk.add_settings(target.folder, _SETTINGS)
    for name in _PATCH_FOLDERS:
        walk.files.update(walk.revision.below(join(walk.recipe.root, name)))
    declared = [runtime.declared_version(walk.revision, target.folder)]
    if _uses_bun(target, walk.recipe):
        declared.append(next(runtimes.declarations(walk.revision, target.folder, "bun"), None))
    walk.files.update(one.file for one in declared if one)


def _program(revision: Revision, target: Target, recipe: Recipe) -> Path | None:
    found = _node(revision, target, recipe)
    return found.program if found else None


def _prepare(context: InstallContext) -> InstallContext:
    env = _with_unset_variables(context, context.environment())
    if found := _node(context.revision, context.target, context.recipe):
        env = runtime.on_path(env, found.program)
    return replace(context, env=env)


def _installed(context: InstallContext) -> list[Packages]:
    found = [_node(context.revision, context.target, context.recipe)]
    if _uses_bun(context.target, context.recipe):
        found.insert(0, installers.provide_bun(context))
    unmet = context.recipe.installer.unmet(context) if context.recipe.has_lock else ()
    return [NodePackages(context, list(filter(None, found)), unmet)]


def _node(revision: Revision, target: Target, recipe: Recipe) -> Runtime | None:
    if _uses_bun(target, recipe) and not runtime.is_installed():
        return None
    return runtime.find(revision, target.folder)


def _uses_bun(target: Target, recipe: Recipe) -> bool:
    """Besides installing, Bun runs programs, also in projects that another tool installs."""
    words = shell.mentioned([*target.start_commands, target.build or ""])
    return recipe.installer is installers.BUN or "bun" in words or "bunx" in words


def _with_unset_variables(context: InstallContext, env: Mapping[str, str]) -> dict[str, str]:
    """Yarn will not start, and pnpm drops the whole file, if a `${NPM_TOKEN}` in it is unset."""
    unset: dict[str, str] = {}
    for folder in {*ancestors(context.target.folder), context.recipe.root}:
        for name in _SETTINGS_WITH_VARIABLES:
            text = context.revision.text(join(folder, name))
            unset |= dict.fromkeys(re.findall(r"\$\{([A-Za-z_]\w*)\}", text), "")
    return {**unset, **env}


NODE = Ecosystem(
    files=EcosystemFiles(
        manifests=("package.json",),
        dependency_files=(
            *("package.json", "*-lock.json", "*-lock.y*ml", "*.lockb", "npm-shrinkwrap.json"),
            *("pnpm-workspace.yaml", "deno.json*", ".nvmrc", ".node-version", ".bun-version"),
        ),
        unsupported_locks=("deno.lock",),
        source_suffixes=(".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"),
        programs=(
            *("node", "npm", "npx", "pnpm", "yarn", "bun", "bunx", "deno"),
            *("tsx", "ts-node", "tsc"),
        ),
    ),
    installers=installers.INSTALLERS,
    project=manifest.project,
    follow=manifest.follow,
    add_inputs=_add_inputs,
    runtime=_program,
    prepare=_prepare,
    installed=_installed,
    declarations=manifest.declarations,
)
