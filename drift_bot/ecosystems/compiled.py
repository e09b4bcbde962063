"""What Go and Cargo share: their packages are compiled in, so blame cannot swap them."""

import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from drift_bot.blame.inventory import Inventory
from drift_bot.core.config.model import Target
from drift_bot.core.errors import Undetermined
from drift_bot.core.tree import Tree
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.environment import with_path
from drift_bot.ecosystems.protocol import Packages


@dataclass(frozen=True)
class Toolchain:
    name: str
    """With its version, such as "go 1.26.3"."""
    programs: Path
    """The real ones. A version manager's would not work without HOME."""
    env: Mapping[str, str] = field(default_factory=dict)
    """What lets a build find the fetched packages, without the user's credentials."""


def find(program: str, target: Target) -> Path | None:
    """None is no error: the target's `build` may bring its own, and says so if it has none."""
    found = shutil.which(program, path=target.env.get("PATH"))
    return Path(found) if found else None


def with_settings(context: InstallContext, *prefixes: str) -> InstallContext:
    """The fetch needs the same settings as the build, such as a proxy in the target's `env`."""
    env = context.target.env
    return replace(
        context, env={key: env[key] for key in env if key.startswith(("PATH", *prefixes))}
    )


@dataclass(frozen=True)
class CompiledPackages:
    toolchain: Toolchain | None
    listed: Inventory

    def activate(self, tree: Tree) -> Tree:
        if self.toolchain is None:
            return tree
        env = {**tree.env, **self.toolchain.env}
        return replace(tree, env=with_path(env, [self.toolchain.programs]))

    def inventory(self) -> Inventory:
        # A manifest also sets features and language versions, which no list of packages shows.
        return msgspec.structs.replace(self.listed, complete=False)

    def graft(self, donor: Packages, names: Collection[str]) -> None:
        if not self.listed.packages.keys().isdisjoint(names):
            raise Undetermined("a compiled-in package cannot be swapped")
