"""pnpm-lock.yaml."""

import re
from collections.abc import Sequence

from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.node import tools
from drift_bot.ecosystems.node.installers import npm
from drift_bot.ecosystems.protocol import Hold, InstallerFiles

FILES = InstallerFiles(locks=("pnpm-lock.yaml",), serves_workspace=True, package_ecosystem="npm")
OVERRIDES = ("pnpm", "overrides")

# The pnpm that reads each lock format, and still runs on Node 18.
_READERS = {"5": "7", "6": "8", "9": "10"}


def install(context: InstallContext) -> None:
    # A hard link would let a tree write to pnpm's store.
    _pnpm(context, "--frozen-lockfile", "--prod=false", "--package-import-method=clone-or-copy")


def relock(context: InstallContext) -> None:
    _pnpm(context, "--lockfile-only", "--no-frozen-lockfile")


def hold(context: InstallContext, packages: Sequence[Hold]) -> str:
    return npm.hold_with(packages, "pnpm add --save-exact", "pnpm.overrides", "pnpm install")


def _pnpm(context: InstallContext, *arguments: str) -> None:
    written = re.search(
        r"lockfileVersion: '?(\d+)", context.revision.text(context.recipe.lock or "")
    )
    version = tools.declared_version(context, "pnpm") or _READERS.get(
        written[1] if written else "9"
    )
    program = tools.package_manager(context, "pnpm", "pnpm", version or "latest")
    context.run([program, "install", "--ignore-scripts", *arguments])
