"""What an ecosystem and an installer provide. docs/architecture.md says how to add one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, product
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from drift_bot.blame.inventory import Inventory
    from drift_bot.core.config.model import Target
    from drift_bot.core.tree import Tree
    from drift_bot.ecosystems.context import InstallContext
    from drift_bot.ecosystems.walk import InputWalk
    from drift_bot.git.revision import Revision


@dataclass(frozen=True)
class Recipe:
    """How one side of a target is installed."""

    ecosystem: Ecosystem
    installer: Installer
    lock: str | None
    """The lock file; for an unlocked project, its manifest."""
    project: str
    """The folder of the manifest that the target belongs to."""
    root: str
    """Where the installer runs: a workspace's root, and otherwise `project`."""
    has_lock: bool = False


@dataclass(frozen=True)
class InstallerFiles:
    """The files that an installer installs from."""

    locks: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    """Patterns, tried in a folder where no installer finds one of its `locks`."""
    on_request: tuple[str, ...] = ()
    """Patterns, tried for a file that the target's `lock` names."""
    unlocked: tuple[str, ...] = ()
    """Manifests that it takes where there is no lock."""
    required_table: tuple[str, ...] = ()
    """What such a manifest must hold, where other installers take the same name."""
    serves_workspace: bool = False
    runs_beside_lock: bool = True
    is_script: bool = False
    """The manifest is the header of a script that the target runs, whatever its name."""
    package_ecosystem: str | None = None
    """Dependabot's name for them."""


@dataclass(frozen=True, eq=False)
class Installer:
    files: InstallerFiles
    install: Callable[[InstallContext], object]
    """Install exactly what the lock says. No package's own install script may run."""
    unmet: Callable[[InstallContext], Sequence[str]] = lambda _: ()
    """What the manifest asks for, and the lock that was just installed does not give."""
    relock: Callable[[InstallContext], object] = lambda _: None
    """Make the lock satisfy the manifest, moving no more than it must; write it if missing."""


def file_names(installers: Iterable[Installer], *kinds: str) -> list[str]:
    """All that these installers have in these fields of their `files`."""
    return list(
        chain.from_iterable(getattr(one.files, kind) for one, kind in product(installers, kinds))
    )


@dataclass(frozen=True)
class EcosystemFiles:
    """The names by which an ecosystem is recognised."""

    manifests: tuple[str, ...]
    """Those that a project's folder may hold. Workspaces use the first."""
    dependency_files: tuple[str, ...] = ()
    """Patterns for any name from which some tool takes its packages or its runtime."""
    unsupported_locks: tuple[str, ...] = ()
    source_suffixes: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    """Patterns for the programs by which a command shows that it runs on this ecosystem."""
    secondary: bool = False
    """It often stands beside another, and is taken only where a command shows it to be meant."""


@dataclass(frozen=True)
class Project:
    """What the manifests in one folder declare."""

    manifests: tuple[str, ...] = ()
    """The names of those that make it a project. One that only configures a linter does not."""
    name: str = ""
    needs: Collection[str] = ()
    """Every package that they name."""
    needs_packages: bool = False
    """Whether they name more than tools for development."""
    members: tuple[str, ...] = ()
    """The folders of its workspace, if it is the root of one."""


class Packages(Protocol):
    """Those of one ecosystem, in one tree."""

    def activate(self, tree: Tree) -> Tree:
        """`tree`, set up so that its programs find them."""

    def inventory(self) -> Inventory: ...

    def graft(self, donor: Packages, names: Collection[str]) -> None:
        """Take these packages, or their absence, from the same ecosystem's part of another tree."""


@dataclass(frozen=True, eq=False)
class Ecosystem:
    files: EcosystemFiles
    installers: tuple[Installer, ...]
    project: Callable[[Revision, str], Project]
    """Read the manifests in a folder."""
    follow: Callable[[InputWalk, str], None]
    """Add the files and local packages that a manifest refers to."""
    add_inputs: Callable[[InputWalk, Target], None]
    """Add what an install reads, beyond the project's own manifests."""
    runtime: Callable[[Revision, Target, Recipe], Path | None]
    """Find the program that runs the project, without installing anything."""
    prepare: Callable[[InstallContext], InstallContext]
    """Make a fresh checkout ready for its installer."""
    installed: Callable[[InstallContext], Sequence[Packages]]
    """What is in the tree once the installer has run. The first gives the runtime."""
    declarations: Callable[[Revision, str], object] = lambda _revision, _file: None
    """All that a file says about versions, for comparison. With None, any change to it counts."""
