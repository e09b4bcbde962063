"""Finding the Python that a side asks for."""

import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from drift_bot.core import limits, process
from drift_bot.core.config.model import Target
from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems.environment import UV, installer_environment
from drift_bot.ecosystems.protocol import Recipe
from drift_bot.ecosystems.python import manifest
from drift_bot.ecosystems.python.requirements_file import lines
from drift_bot.git.revision import Revision, ancestors, join


def find(revision: Revision, target: Target, recipe: Recipe) -> Path:
    return _find(_requested(revision, target, recipe) or "any", search_path())


def _requested(revision: Revision, target: Target, recipe: Recipe) -> str | None:
    if target.python:
        return target.python
    for folder in ancestors(target.folder):
        versions = lines(revision.text(join(folder, ".python-version")))
        if versions and versions[0] != "system":
            return versions[0]
    return manifest.python_requirement(revision, recipe)


@cache
def _find(request: str, path: str) -> Path:
    def uv_python(*arguments: str) -> process.Finished:
        return process.run(
            [UV, "python", *arguments, "--no-config", "--", request],
            cwd=Path(os.sep),  # where no .python-version of the user's applies
            env={**installer_environment(), "PATH": path},
            timeout=limits.INSTALL_SECONDS,
        )

    found = uv_python("find", "--system", "--no-project")
    if found.code and not (found := uv_python("install", "--no-bin")).code:
        found = uv_python("find", "--system", "--no-project")
    if found.code:
        raise Undetermined(
            f"Python {request} is not installed, and uv could not fetch it. "
            "Install it, or set `python` in the target.",
            found.output,
        )
    return Path(found.text).resolve()


def search_path() -> str:
    """PATH, with a version manager's shims replaced by the interpreters behind them.

    An inactive shim stops uv's search, and an active one answers by the working folder.
    """
    folders = [Path(folder) for folder in os.get_exec_path() if folder]
    managers = [folder.parent for folder in folders if folder.name == "shims"]
    managers.append(Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv"))
    managed = [folder for manager in dict.fromkeys(managers) for folder in _installed(manager)]
    plain = [folder for folder in folders if folder.name != "shims"]
    # Ours comes first, so that a project which names no version gets a predictable one.
    return os.pathsep.join(map(str, [Path(sys.base_prefix, "bin"), *plain, *managed]))


def _installed(manager: Path) -> Iterator[Path]:
    for pattern in ("versions/3.*/bin", "installs/python/3.*/bin"):  # pyenv; asdf and mise
        yield from sorted(manager.glob(pattern), key=_release, reverse=True)


def _release(bin_folder: Path) -> list[int]:
    return [int(part) for part in bin_folder.parent.name.split(".") if part.isdigit()]
