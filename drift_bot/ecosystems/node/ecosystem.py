"""Node, as an Ecosystem."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from drift_bot.blame.inventory import Inventory
from drift_bot.core.config.model import Target
from drift_bot.core.tree import Tree
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.environment import local_programs, with_path
from drift_bot.ecosystems.node import editing, graft, manifest, packages, tools
from drift_bot.ecosystems.node.installers import npm, pnpm, yarn
from drift_bot.ecosystems.protocol import Hold, Installation, Manifests, Recipe
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import Revision, join

INSTALLERS: tuple[editing.NodeInstaller, ...] = (npm, pnpm, yarn)
UNSUPPORTED_LOCKS = ("bun.lock", "bun.lockb", "deno.lock")
DEPENDENCY_FILES = (
    *("package.json", "*-lock.json", "*-lock.y*ml", "*.lockb", "npm-shrinkwrap.json"),
    *("pnpm-workspace.yaml", "deno.json*", ".nvmrc", ".node-version"),
)
SOURCE_SUFFIXES = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
PROGRAMS = ("node", "npm", "npx", "pnpm", "yarn", "bun", "bunx", "deno", "tsx", "ts-node", "tsc")
MANIFESTS: Manifests = manifest
_SETTINGS = (".npmrc", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml", ".pnpmfile.cjs")
_PATCH_FOLDERS = (".yarn", "patches")

declarations = manifest.declarations
releases = editing.releases
rewrite = editing.rewrite


def add_inputs(walk: InputWalk, target: Target) -> None:
    walk.add_lock()
    walk.add_settings(target.folder, _SETTINGS)
    for name in _PATCH_FOLDERS:
        walk.files.update(walk.revision.below(join(walk.recipe.root, name)))


def runtime(revision: Revision, target: Target, recipe: Recipe) -> Path:
    return tools.find_node()[0]


def prepare(context: InstallContext) -> InstallContext:
    tools.node_on_path()  # its message says more than that `npm` is missing
    return context


def installations(context: InstallContext) -> list[Installation]:
    return [NodeInstallation(context, *tools.find_node())]


def exact_version(spec: str) -> str | None:
    # To npm, `4` and `4.x` are ranges.
    match = re.fullmatch(r"={0,3}\s*v?(\d+\.\d+\.\d+[\w.+-]*)", spec)
    return match[1] if match else None


@dataclass(frozen=True)
class NodeInstallation:
    context: InstallContext
    node: Path
    version: str
    accepts = staticmethod(packages.accepts)

    @property
    def nests(self) -> bool:
        return (self.context.root / "node_modules").exists()

    @property
    def _projects(self) -> list[Path]:
        return list(dict.fromkeys((self.context.project, self.context.root)))

    def activate(self, tree: Tree) -> Tree:
        own = local_programs(tree.checkout, self.context.target.folder)
        return replace(tree, env=with_path(tree.env, [*own, self.context.bin, self.node.parent]))

    def inventory(self) -> Inventory:
        found, direct = packages.read_packages(self._projects)
        recipe = self.context.recipe
        locked = recipe.has_lock or recipe.lock is None
        return Inventory(found, frozenset(direct), f"node {self.version}", locked)

    def require_current_lock(self, base: Revision) -> None:
        """Each installer refuses a stale lock by itself."""

    def graft(self, donor: Installation, names: Collection[str]) -> None:
        assert isinstance(donor, NodeInstallation)
        graft.graft(self._projects, donor._projects, names)

    def load_bytecode(self) -> None:
        """Node keeps none."""

    keep_bytecode = load_bytecode

    def providers_of(self, modules: Collection[str]) -> set[str]:
        return set(modules)

    def hold(self, packages: Sequence[Hold]) -> str:
        leading = [one for one in packages if not one.follows]
        return self.context.recipe.installer.hold(self.context, leading) if leading else ""
