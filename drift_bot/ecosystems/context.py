"""Everything that an installer has to work with."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from drift_bot.core import process
from drift_bot.core.cache import Cache
from drift_bot.core.config.model import Target
from drift_bot.ecosystems.environment import installer_environment
from drift_bot.ecosystems.failures import classify
from drift_bot.ecosystems.protocol import Recipe
from drift_bot.git.revision import Revision


@dataclass(frozen=True)
class CompiledFiles:
    """Bytecode that the trees of one run share. It stays in memory, out of any tree's reach."""

    by_source: dict[tuple[str, str], bytes] = field(default_factory=dict)
    """By the runtime's version and the source's hash."""
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(frozen=True)
class InstallContext:
    folder: Path
    """Holds the checkout, the virtual environment, and the program's HOME."""
    revision: Revision
    target: Target
    recipe: Recipe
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
    compiled: CompiledFiles = field(default_factory=CompiledFiles)
    env: Mapping[str, str] = field(default_factory=dict)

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
        assert self.recipe.lock
        return self.checkout / self.recipe.lock

    @property
    def bin(self) -> Path:
        return self.folder / "bin"

    def environment(self) -> dict[str, str]:
        """What each step of the install gets."""
        linking = {"UV_LINK_MODE": "hardlink"} if self.links_files else {}
        return {**installer_environment(self.revision, self.target), **self.env, **linking}

    def run(
        self, command: process.Command, cwd: Path | None = None, **env: str
    ) -> process.Finished:
        """Run a step of the install, with the user's index settings and credentials."""
        done = process.run(
            command,
            cwd=cwd or self.root,
            env={**self.environment(), **env},
            timeout=self.target.install_timeout,
        )
        if done.code:
            raise classify(f"`{_shortened(command)}`", done)
        return done


def _shortened(command: process.Command) -> str:
    if isinstance(command, str):
        return command
    return " ".join([Path(command[0]).name, *map(str, command[1:2])])


def each(flag: str, values: Sequence[str]) -> list[str]:
    return [f"{flag}={value}" for value in values]
