"""pnpm-lock.yaml."""

import re

from drift_bot.blame.inventory import numbers
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import dig, document
from drift_bot.ecosystems.node import manifest, staleness, tools
from drift_bot.ecosystems.protocol import InstallerFiles
from drift_bot.git.revision import join

FILES = InstallerFiles(locks=("pnpm-lock.yaml",), serves_workspace=True, package_ecosystem="npm")

_TOOL = tools.Tool("pnpm", "pnpm", binary="@pnpm/exe.*/pnpm")
# The pnpm that reads each older lock format.
_READERS = {"5": "7", "6": "8"}
# Since pnpm 11, a lock may hold two documents, and gives a patch's hash alone.
_WRITTEN_BY_11 = re.compile(r"\A---|^patchedDependencies:\n +\S+: \w+$", re.MULTILINE)


def install(context: InstallContext) -> None:
    # A hard link would let a tree write to pnpm's store.
    options = ("--frozen-lockfile", "--prod=false", "--package-import-method=copy")
    staleness.install_or_repair(context, lambda: _install(context, *options))


def relock(context: InstallContext) -> None:
    _install(context, "--lockfile-only", "--no-frozen-lockfile")


def overrides_in_manifest(context: InstallContext) -> bool:
    """pnpm 11 reads them from pnpm-workspace.yaml alone, which pnpm has read since 10.5.

    https://pnpm.io/settings#overrides
    """
    version = numbers(_program(context).version)
    if version >= [11]:
        return False
    # Without that file, the project has shown no sign of needing it.
    has_file = join(context.recipe.root, manifest.PNPM_SETTINGS) in context.revision.files
    return version < [10, 20] or _has_old_settings(context) or not has_file


def _has_old_settings(context: InstallContext) -> bool:
    declared = document(context.revision, join(context.recipe.root, "package.json"))
    in_lock = ("overrides", "patchedDependencies", "packageExtensions")
    return "resolutions" in declared or any(dig(declared, "pnpm", key) for key in in_lock)


def _program(context: InstallContext) -> tools.Program:
    if declared := tools.declared_version(context, "pnpm"):
        return tools.provide(context, _TOOL, declared)
    lock = context.revision.text(context.recipe.lock or "")
    written = re.search(r"lockfileVersion: '?(\d+)", lock)
    if written and written[1] in _READERS:
        return tools.provide(context, _TOOL, _READERS[written[1]])
    if _WRITTEN_BY_11.search(lock):
        return tools.provide(context, _TOOL, "12", usable=">=11")  # 12 needs no recent Node
    return tools.provide(context, _TOOL, "10", "10" if _has_old_settings(context) else ">=10")


def _install(context: InstallContext, *options: str) -> None:
    context.run([_program(context).path, "install", "--ignore-scripts", *options])
