"""Node, as an Ecosystem."""

from dataclasses import replace
from pathlib import Path

from drift_bot.core.config.model import Target
from drift_bot.ecosystems import commands, runtimes
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.environment import installer_environment
from drift_bot.ecosystems.node import manifest, settings, staleness
from drift_bot.ecosystems.node import runtime as node
from drift_bot.ecosystems.node.installation import NodeInstallation
from drift_bot.ecosystems.node.installers import bun, npm, pnpm, yarn
from drift_bot.ecosystems.protocol import Installation, Installer, Manifests, Recipe
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import Revision, join

INSTALLERS: tuple[Installer, ...] = (npm, pnpm, yarn, bun)
UNSUPPORTED_LOCKS = ("deno.lock",)
DEPENDENCY_FILES = (
    *("package.json", "*-lock.json", "*-lock.y*ml", "*.lockb", "npm-shrinkwrap.json"),
    *("pnpm-workspace.yaml", "deno.json*", ".nvmrc", ".node-version", ".bun-version"),
)
SOURCE_SUFFIXES = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
PROGRAMS = ("node", "npm", "npx", "pnpm", "yarn", "bun", "bunx", "deno", "tsx", "ts-node", "tsc")
MANIFESTS: Manifests = manifest
_PATCH_FOLDERS = (".yarn", "patches")

declarations = manifest.declarations


def add_inputs(walk: InputWalk, target: Target) -> None:
    walk.add_lock()
    walk.add_settings(target.folder, settings.FILES)
    for name in _PATCH_FOLDERS:
        walk.files.update(walk.revision.below(join(walk.recipe.root, name)))
    declared = [node.declared_version(walk.revision, target.folder)]
    if _uses_bun(target, walk.recipe):
        declared.append(runtimes.declared(walk.revision, target.folder, bun.NAMES))
    walk.files.update(one.file for one in declared if one)


def runtime(revision: Revision, target: Target, recipe: Recipe) -> Path | None:
    found = _node(revision, target, recipe)
    return found.program if found else None


def prepare(context: InstallContext) -> InstallContext:
    env = settings.with_unset_variables(context, installer_environment())
    if found := _node(context.revision, context.target, context.recipe):
        env = node.on_path(env, found.program)
    return replace(context, env=env)


def installations(context: InstallContext) -> list[Installation]:
    found = [_node(context.revision, context.target, context.recipe)]
    if _uses_bun(context.target, context.recipe):
        found.insert(0, bun.provide(context))
    return [NodeInstallation(context, list(filter(None, found)), staleness.unmet(context))]


def _node(revision: Revision, target: Target, recipe: Recipe) -> node.Runtime | None:
    if _uses_bun(target, recipe) and not node.is_installed():
        return None
    return node.find(revision, target.folder)


def _uses_bun(target: Target, recipe: Recipe) -> bool:
    """Besides installing, Bun runs programs, also in projects that another tool installs."""
    words = commands.words([*commands.of_program(target), target.build or ""])
    return recipe.installer is bun or "bun" in words or "bunx" in words
