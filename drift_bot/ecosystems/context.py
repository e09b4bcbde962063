"""Everything that an installer has to work with."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from drift_bot.core import process
from drift_bot.core.cache import Cache
from drift_bot.core.config.model import Target
from drift_bot.core.process import Finished
from drift_bot.ecosystems.documents import document
from drift_bot.ecosystems.environment import installer_environment
from drift_bot.ecosystems.failures import classify
from drift_bot.ecosystems.protocol import Recipe
from drift_bot.git.revision import Revision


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
    cache: Cache | None = None
    """It outlives the check, so nothing that unreviewed code could have changed may go in."""
    run_cache: Cache | None = None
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
