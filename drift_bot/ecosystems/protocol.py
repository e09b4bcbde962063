"""What an ecosystem and an installer provide, and what they are given to work with.

docs/architecture.md says how to add one.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

from drift_bot.blame.inventory import Inventory
from drift_bot.core import process
from drift_bot.core.cache import Cache
from drift_bot.core.config.model import Target
from drift_bot.core.process import Finished
from drift_bot.core.tree import Tree
from drift_bot.ecosystems.documents import document
from drift_bot.ecosystems.environment import installer_environment
from drift_bot.ecosystems.failures import classify
from drift_bot.git.revision import Revision

if TYPE_CHECKING:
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


class InstallPlan(Struct, frozen=True):
    """One side of one target, as far as it is known without a checkout."""

    revision: Revision
    target: Target
    recipe: Recipe

    def uses(self, *installers: str) -> bool:
        return self.recipe.installer.name in installers

    @property
    def lock_name(self) -> str:
        """The lock's path in the repository. It is empty where there is nothing to install."""
        return self.recipe.lock or ""

    @property
    def lock_text(self) -> str:
        return self.revision.text(self.lock_name)

    def in_project(self, name: str) -> dict[str, Any]:
        """Parse a manifest or a settings file in the project's folder."""
        return document(self.revision, self.recipe.project, name)

    def in_root(self, name: str) -> dict[str, Any]:
        """Parse a manifest or a settings file in the folder where the installer runs."""
        return document(self.revision, self.recipe.root, name)


class InstallContext(InstallPlan, frozen=True):
    """A plan, and the scratch folder in which it is carried out."""

    folder: Path
    """Holds the checkout, the virtual environment, and the program's HOME."""
    tools: Path
    """For programs that we fetch. All the trees of a run share it."""
    moment: str
    """Whatever is not locked is resolved as of this time."""
    cache: Cache
    """It may outlive the check, so nothing that unreviewed code could have changed may go in."""
    run_cache: Cache
    """It is thrown away when the check ends."""
    reviewed: bool = False
    """It is base, whose code has been merged."""
    links_files: bool = False
    """Nothing can write to the tree's packages, so they may share their files with uv's cache."""
    env: Mapping[str, str] = {}

    @property
    def checkout(self) -> Path:
        return self.folder / "checkout"

    @property
    def project(self) -> Path:
        return self.checkout / self.recipe.project

    @property
    def root(self) -> Path:
        return self.checkout / self.recipe.root

    @property
    def lock(self) -> Path:
        return self.checkout / self.lock_name

    @property
    def bin(self) -> Path:
        return self.folder / "bin"

    def unmet(self) -> Sequence[str]:
        """Ask the installer what the manifest wants and the installed lock does not give."""
        if not self.recipe.has_lock:
            return ()
        return self.recipe.installer.unmet(self)

    def environment(self) -> dict[str, str]:
        """Return the variables that each step of the install gets."""
        env = {**installer_environment(self.revision, self.target), **self.env}
        if self.links_files:
            env["UV_LINK_MODE"] = "hardlink"
        return env

    def run(self, command: process.Command, cwd: Path | None = None, **env: str) -> Finished:
        """Run a step of the install, with the user's index settings and credentials."""
        env = self.environment() | env
        timeout = self.target.install_timeout
        done = process.run(command, cwd=cwd or self.root, env=env, timeout=timeout)
        if not done.code:
            return done
        if not isinstance(command, str):
            command = f"{Path(command[0]).name} {command[1]}"
        raise classify(f"`{command}`", done)


def each(flag: str, values: Iterable[object]) -> list[str]:
    """Repeat an option, once for each value."""
    return [f"{flag}={value}" for value in values]
