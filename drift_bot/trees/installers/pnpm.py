"""pnpm-lock.yaml."""

import re
from collections.abc import Sequence

from drift_bot.trees.installers import npm
from drift_bot.trees.installers.protocol import Hold
from drift_bot.trees.installers.site import Site
from drift_bot.trees.node import tools

# The pnpm that reads each lock format, and still runs on Node 18.
_READERS = {"5": "7", "6": "8", "9": "10"}


def install(site: Site) -> None:
    # A hard link would let a tree write to pnpm's store.
    _pnpm(site, "--frozen-lockfile", "--prod=false", "--package-import-method=clone-or-copy")


def relock(site: Site) -> None:
    _pnpm(site, "--lockfile-only", "--no-frozen-lockfile")


def hold(packages: Sequence[Hold]) -> str:
    return npm.hold_with(packages, "pnpm add --save-exact", "pnpm.overrides", "pnpm install")


def _pnpm(site: Site, *arguments: str) -> None:
    written = re.search(r"lockfileVersion: '?(\d+)", site.revision.text(site.recipe.lock or ""))
    version = tools.declared_version(site, "pnpm") or _READERS.get(written[1] if written else "9")
    program = tools.package_manager(site, "pnpm", "pnpm", version or "latest")
    site.run([program, "install", "--ignore-scripts", *arguments])
