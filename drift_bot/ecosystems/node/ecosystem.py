"""Node, as an Ecosystem: what its install reads, and what that leaves in a tree."""

import dataclasses
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from drift_bot.blame.inventory import Inventory, Package
from drift_bot.core import shell
from drift_bot.core.tree import Tree
from drift_bot.ecosystems.documents import document, table
from drift_bot.ecosystems.environment import local_programs, with_path
from drift_bot.ecosystems.node import installers, manifest, packages, runtime
from drift_bot.ecosystems.protocol import Ecosystem, InstallContext, InstallPlan, Packages
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import ancestors, join

_SETTINGS = (".npmrc", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml")
# Before it runs a script, pnpm may fetch another pnpm, or install again and so undo a mix.
# https://pnpm.io/settings#verifydepsbeforerun
_AS_INSTALLED = {"pnpm_config_verify_deps_before_run": "false", "pnpm_config_pm_on_fail": "ignore"}
# In npm's order. https://docs.npmjs.com/cli/using-npm/scripts#npm-ci
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "preprepare", "prepare", "postprepare")
_SCRIPTS_OFF = re.compile(r"(?im)^[ -]*(install\.)?ignore-?scripts\W+true")
# These only set up a developer's clone, and some fail outside of one.
_DEV_SETUP = re.compile(r"\s*(npx (-y )?)?(only-allow|husky|lefthook|simple-git-hooks)\b[^&;|]*")


class NodePackages(Struct, frozen=True):
    context: InstallContext
    runtimes: list[runtime.Executable]
    """Node, Bun, or both. The first is the one that is reported."""
    unmet: Sequence[str]

    @classmethod
    def of(cls, context: InstallContext) -> "NodePackages":
        found = []
        if _uses_bun(context):
            found.append(installers.provide_bun(context))
        if node := _node(context):
            found.append(node)
        return cls(context, found, context.unmet())

    @property
    def _projects(self) -> list[Path]:
        return list(dict.fromkeys((self.context.project, self.context.root)))

    def activate(self, tree: Tree) -> Tree:
        own = local_programs(tree.checkout, self.context.target.folder)
        node = [program.path.parent for program in self.runtimes if program.name == "node"]
        env = _with_unset_variables(self.context, {**tree.env, **_AS_INSTALLED})
        return dataclasses.replace(tree, env=with_path(env, [*own, self.context.bin, *node]))

    def inventory(self) -> Inventory:
        found, direct = packages.read_packages(self._projects)
        first = self.runtimes[0]
        recipe = self.context.recipe
        nests = (self.context.root / "node_modules").exists()
        is_node_project = recipe.lock is not None or nests
        # A runtime whose version the project names is a dependency like any other.
        for program in self.runtimes:
            if program.is_declared and is_node_project:
                found[program.name] = Package((program.version,))
                direct.add(program.name)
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
        packages.graft(self._projects, donor._projects, names)
        given = {program.name: program for program in donor.runtimes if program.name in names}
        self.runtimes[:] = [given.get(program.name, program) for program in self.runtimes]
        for program in given.values():
            installers.link(self.context, program.name, program.path)


def install_scripts(plan: InstallPlan) -> Iterator[tuple[str, str, str]]:
    """Yield the folder, name and command of each script that the project's own install runs."""
    revision, target, recipe = plan.revision, plan.target, plan.recipe
    settings = (revision.text(join(recipe.root, name)) for name in _SETTINGS)
    if recipe.ecosystem is not NODE or any(map(_SCRIPTS_OFF.search, settings)):
        return
    used = []
    if members := manifest.members(revision, recipe.root):
        # A member may build on those that it needs, and the root on them all.
        used = [folder for folder in reversed(InputWalk(plan).projects) if folder in members]
    for folder in dict.fromkeys([*used, recipe.project, recipe.root]):
        scripts = table(document(revision, folder, "package.json"), "scripts")
        for name in _INSTALL_SCRIPTS:
            command = str(scripts.get(name, ""))
            is_the_build = command == target.build and folder == target.folder
            if command and not is_the_build and not _DEV_SETUP.fullmatch(command):
                yield folder, name, command


def _add_inputs(walk: InputWalk) -> None:
    walk.add_lock()
    walk.add_settings(*_SETTINGS, ".pnpmfile.cjs", ".pnpmfile.mjs", "bunfig.toml")
    for name in (".yarn", "patches"):
        walk.files.update(walk.revision.below(join(walk.plan.recipe.root, name)))
    if node := runtime.declared_version(walk.revision, walk.plan.target.folder):
        walk.files.add(node.file)
    bun = installers.bun_declaration(walk.plan)
    if bun and _uses_bun(walk.plan):
        walk.files.add(bun.file)


def _prepare(context: InstallContext) -> InstallContext:
    env = _with_unset_variables(context, context.environment())
    if node := _node(context):
        env = runtime.on_path(env, node.path)
    return replace(context, env=env)


def _install(context: InstallContext) -> list[Packages]:
    context.recipe.installer.install(context)
    return [NodePackages.of(context)]


def _node(plan: InstallPlan) -> runtime.Executable | None:
    """Find the project's Node. One that uses Bun can do without."""
    if _uses_bun(plan) and not runtime.is_installed():
        return None
    return runtime.find(plan.revision, plan.target.folder)


def _node_path(plan: InstallPlan) -> Path | None:
    node = _node(plan)
    return node.path if node else None


def _uses_bun(plan: InstallPlan) -> bool:
    """Tell whether Bun installs the project, or runs one that another tool installs."""
    words = shell.mentioned([*plan.target.start_commands, plan.target.build or ""])
    return plan.uses("bun") or "bun" in words or "bunx" in words


def _with_unset_variables(plan: InstallPlan, env: Mapping[str, str]) -> dict[str, str]:
    """Set to "" each variable that the package managers' settings name and `env` lacks.

    Yarn will not start, and pnpm drops the whole file, if a `${NPM_TOKEN}` in it is unset.
    """
    files = product({*ancestors(plan.target.folder), plan.recipe.root}, _SETTINGS)
    settings = "\n".join(plan.revision.text(join(*file)) for file in files)
    return dict.fromkeys(re.findall(r"\$\{([A-Za-z_]\w*)\}", settings), "") | dict(env)


NODE = Ecosystem(
    name="node",
    installers=installers.INSTALLERS,
    manifests=("package.json",),
    unsupported_locks=("deno.lock",),
    source_suffixes=(".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"),
    programs="node|npm|npx|pnpm|yarn|bunx?|deno|tsx|ts-node|tsc",
    project=manifest.project,
    declarations=manifest.declarations,
    follow=manifest.follow,
    add_inputs=_add_inputs,
    runtime=_node_path,
    prepare=_prepare,
    install=_install,
)
