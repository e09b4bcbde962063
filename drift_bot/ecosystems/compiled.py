"""What Go and Cargo share: the target's `build` compiles their packages into its program."""

import dataclasses
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from drift_bot.blame.inventory import Inventory
from drift_bot.core.errors import Undetermined
from drift_bot.core.tree import Tree
from drift_bot.ecosystems.environment import with_path
from drift_bot.ecosystems.protocol import InstallContext, InstallPlan, Packages


def toolchain(plan: InstallPlan, program: str = "") -> Path | None:
    """Find `go` or `cargo`, or another of their programs, on the target's PATH.

    Finding none is no error: the `build` may bring its own, and says so if it has none.
    """
    found = shutil.which(program or plan.recipe.installer.name, path=plan.target.env.get("PATH"))
    return Path(found) if found else None


def prepare(context: InstallContext) -> InstallContext:
    """Have packages fetched with the toolchain that the build will find."""
    if path := context.target.env.get("PATH"):
        return replace(context, env={"PATH": path})
    return context


class CompiledPackages(Struct, frozen=True):
    """A tree's Go modules or Rust crates, and the toolchain that builds with them."""

    listed: Inventory
    programs: list[Path] = []
    """The folder of the real toolchain. A version manager's shims would not work without HOME."""
    env: Mapping[str, str] = {}
    """What lets a build find the fetched packages, without the user's credentials."""

    def activate(self, tree: Tree) -> Tree:
        return dataclasses.replace(tree, env=with_path({**tree.env, **self.env}, self.programs))

    def inventory(self) -> Inventory:
        # A manifest also sets features and language versions, which no list of packages shows.
        return replace(self.listed, complete=False)

    def graft(self, donor: Packages, names: Collection[str]) -> None:
        if self.listed.packages.keys() & names:
            raise Undetermined("a compiled-in package cannot be swapped")
