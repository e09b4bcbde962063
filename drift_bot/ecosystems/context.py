"""Everything that an installer has to work with."""

import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from drift_bot.core import process
from drift_bot.core.cache import Cache
from drift_bot.core.config.model import Target
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.ecosystems.environment import UV, installer_environment
from drift_bot.ecosystems.failures import classify
from drift_bot.ecosystems.locks import Recipe
from drift_bot.ecosystems.python.interpreter import search_path
from drift_bot.ecosystems.python.venv import Venv
from drift_bot.git.revision import Revision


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
    caches: Sequence[Cache] = ()
    """Any may be read. The first, if there is one, may be written."""
    reviewed: bool = False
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

    @property
    def venv(self) -> Venv:
        return Venv(self.folder / "venv")

    def run(
        self, command: process.Command, cwd: Path | None = None, **env: str
    ) -> process.Finished:
        """Run a step of the install, with the user's index settings and credentials."""
        done = process.run(
            command,
            cwd=cwd or self.root,
            env={**installer_environment(), **self.env, **env},
            timeout=self.target.install_timeout,
        )
        if done.code:
            words = (
                [command] if isinstance(command, str) else [Path(command[0]).name, *command[1:2]]
            )
            raise classify(f"`{' '.join(map(str, words))}`", done)
        return done

    def uv(self, *arguments: str | Path, cwd: Path | None = None, **env: str) -> process.Finished:
        return self.run([UV, *arguments], cwd, **env)

    def python_tool(self, name: str, requirement: str) -> Path:
        """The user's own Poetry, PDM or Pipenv, and otherwise one from uv's cache."""
        found = shutil.which(name, path=search_path())
        return Path(found) if found else self.fetch_python_tool(name, requirement)

    def fetch_python_tool(self, name: str, requirement: str) -> Path:
        where = "import shutil, sys; print(shutil.which(sys.argv[1]))"
        run = ("tool", "run", "--python", sys.executable, "--from", requirement)
        try:
            return Path(self.uv(*run, "python", "-c", where, name, cwd=self.tools).text)
        except Broken as error:
            raise Undetermined(f"could not fetch {name}", error.output) from error


def each(flag: str, values: Sequence[str]) -> list[str]:
    return [f"{flag}={value}" for value in values]
