"""What an ecosystem and an installer provide. Each is a module that fits its Protocol."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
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
    secondary: bool = False
    """Taken only where a command shows that it is meant, or where there is nothing else."""
    package_ecosystem: str | None = None
    """Dependabot's name for them."""


class Installer(Protocol):
    @property
    def FILES(self) -> InstallerFiles: ...

    def install(self, context: InstallContext) -> None:
        """Install exactly what the lock says, without dev groups for Python or scripts for Node."""


class Locker(Installer, Protocol):
    """An installer that writes its own lock."""

    def relock(self, context: InstallContext) -> None:
        """Make the lock satisfy the manifest, moving no more than it must; write it if missing."""


class Manifests(Protocol):
    """Reads what an ecosystem's projects declare, from a commit."""

    @property
    def FILES(self) -> Sequence[str]:
        """The manifests that a project's folder may hold. Workspaces use the first."""

    def is_project(self, revision: Revision, file: str) -> bool: ...

    def needs_packages(self, revision: Revision, file: str) -> bool:
        """Whether it declares more than development tools."""

    def members(self, revision: Revision, root: str) -> Sequence[str]:
        """The member folders of the workspace at `root`; none if it is not one."""

    def name(self, revision: Revision, folder: str) -> str: ...

    def mentioned_names(self, revision: Revision, folder: str) -> set[str]: ...

    def follow(self, walk: InputWalk, file: str) -> None:
        """Add the files and local packages that a manifest refers to."""


class Installation(Protocol):
    """The packages of one ecosystem in one tree."""

    @property
    def nests(self) -> bool:
        """Whether each package can have a private copy of what it needs."""

    def accepts(self, spec: str, version: str) -> bool: ...

    def activate(self, tree: Tree) -> Tree:
        """`tree`, set up so that its programs find these packages."""

    def inventory(self) -> Inventory: ...

    def graft(self, donor: Installation, names: Collection[str]) -> None:
        """Take these packages, or their absence, from the same ecosystem's part of another tree."""

    def load_bytecode(self) -> None: ...

    def keep_bytecode(self) -> None: ...

    def providers_of(self, modules: Collection[str]) -> set[str]:
        """The packages behind the modules that a render loaded."""


class Ecosystem(Protocol):
    @property
    def INSTALLERS(self) -> Sequence[Installer]: ...

    @property
    def UNSUPPORTED_LOCKS(self) -> Sequence[str]: ...

    @property
    def DEPENDENCY_FILES(self) -> Sequence[str]:
        """Patterns for any name from which some tool takes its packages or its runtime."""

    @property
    def MANIFESTS(self) -> Manifests: ...

    @property
    def SOURCE_SUFFIXES(self) -> Sequence[str]: ...

    @property
    def PROGRAMS(self) -> Sequence[str]:
        """Patterns for the programs by which a command shows that it runs on this ecosystem."""

    def declarations(self, revision: Revision, file: str) -> object | None:
        """All that a file says about versions, for comparison; None if it is not ours to read."""

    def add_inputs(self, walk: InputWalk, target: Target) -> None:
        """Add what an install reads, beyond the project's own manifests."""

    def runtime(self, revision: Revision, target: Target, recipe: Recipe) -> Path | None:
        """The program that runs the project, if there is one."""

    def prepare(self, context: InstallContext) -> InstallContext:
        """Make a fresh checkout ready for its installer."""

    def installations(self, context: InstallContext) -> Sequence[Installation]:
        """What is in the tree once the installer has run. The first gives the runtime."""
