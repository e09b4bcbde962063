"""What an ecosystem and an installer provide. docs/architecture.md says how to add one."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from drift_bot.blame.inventory import Inventory
from drift_bot.core.tree import Tree
from drift_bot.git.revision import Revision

if TYPE_CHECKING:
    from drift_bot.ecosystems.context import InstallContext, InstallPlan
    from drift_bot.ecosystems.walk import InputWalk


class Installer(Struct, frozen=True, eq=False):
    """One tool, such as Poetry or pnpm, and the files that select it."""

    name: str
    install: Callable[[InstallContext], object] = lambda _: None
    """Install exactly what the lock says. No package's own install script may run."""
    relock: Callable[[InstallContext], object] = lambda _: None
    """Make the lock satisfy the manifest, moving no more than it must. Write it if missing."""
    unmet: Callable[[InstallContext], Sequence[str]] = lambda _: ()
    """What the manifest asks for, and the lock that was just installed does not give."""

    locks: tuple[str, ...] = ()
    """The usual names of its lock."""
    variants: tuple[str, ...] = ()
    """Patterns for less usual names, tried in a folder that has no lock with a usual one."""
    on_request: tuple[str, ...] = ()
    """Patterns that are tried only for a file that the target's `lock` names."""
    unlocked: tuple[str, ...] = ()
    """The manifests that it installs from where there is no lock."""
    required_table: tuple[str, ...] = ()
    """The table that such a manifest must have, where other installers take the same name."""
    serves_workspace: bool = False
    runs_beside_lock: bool = True
    package_ecosystem: str | None = None
    """Dependabot's name for it."""


class Project(Struct, frozen=True):
    """What the manifests in one folder declare."""

    is_project: bool
    """Whether the folder has the ecosystem's main manifest. One that only configures a linter
    does not count."""
    name: str
    needs: Collection[str]
    """Every package that it names."""
    needs_packages: bool
    """Whether it names more than tools for development."""
    members: Sequence[str] = ()
    """The folders of its workspace, if it is the root of one."""


class Packages(Protocol):
    """The installed packages of one ecosystem, in one tree."""

    def activate(self, tree: Tree) -> Tree:
        """Set up a tree so that its programs find these packages."""

    def inventory(self) -> Inventory: ...

    def graft(self, donor: Packages, names: Collection[str]) -> None:
        """Take these packages, or their absence, from the same ecosystem's part of another tree."""


class Ecosystem(Struct, frozen=True, eq=False, kw_only=True):
    """One language's packages, whichever of its installers a project uses."""

    name: str
    installers: tuple[Installer, ...]
    manifests: tuple[str, ...]
    """Those that a project's folder may hold. The first is the main one, which workspaces use."""
    dependency_files: tuple[str, ...]
    """Patterns for any other name from which some tool takes its packages or its runtime."""
    unsupported_locks: tuple[str, ...] = ()
    source_suffixes: tuple[str, ...]
    programs: str
    """A regular expression for the programs that show a command to run on this ecosystem."""
    secondary: bool = False
    """It often stands beside another, and is taken only where a command shows it to be meant."""

    project: Callable[[Revision, str], Project]
    """Read the manifests in a folder."""
    declarations: Callable[[Revision, str], object] = lambda _revision, _file: None
    """All that a file says about versions, for comparison. With None, any change to it counts."""
    follow: Callable[[InputWalk, str], None]
    """Add to the walk the files and local packages that a manifest refers to."""
    add_inputs: Callable[[InputWalk], None]
    """Add to the walk what an install reads, beyond the project's own manifests."""
    runtime: Callable[[InstallPlan], Path | None]
    """Find the program that runs the project, without installing anything."""
    prepare: Callable[[InstallContext], InstallContext]
    """Make a fresh checkout ready for its installer."""
    install: Callable[[InstallContext], Sequence[Packages]]
    """Run the installer, and say what is then in the tree. The first item gives the runtime."""

    def runs(self, name: str) -> bool:
        """Tell whether a word in a command is one of its programs or source files."""
        return name.endswith(self.source_suffixes) or bool(re.fullmatch(self.programs, name))

    def file_names(self, *fields: str) -> list[str]:
        """Collect the names that its installers list in these fields, such as "locks"."""
        names = []
        for installer in self.installers:
            for field in fields:
                names += getattr(installer, field)
        return names


class Recipe(Struct, frozen=True):
    """How one side of a target is installed."""

    ecosystem: Ecosystem
    installer: Installer
    lock: str | None
    """The lock file. For an unlocked project, its manifest."""
    project: str
    """The folder of the manifest that the target belongs to."""
    root: str
    """Where the installer runs: a workspace's root, and otherwise `project`."""
    has_lock: bool = False
