"""Finding the Python that a side deploys on: the one it names, else the one on PATH, else ours."""

import os
import re
import shutil
import sys
import threading
from collections.abc import Iterator
from functools import cache
from itertools import chain
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from drift_bot.core import limits, process, shell
from drift_bot.core.config.model import Target
from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems import runtimes
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.environment import UV, installer_environment
from drift_bot.ecosystems.protocol import Recipe
from drift_bot.ecosystems.python import manifest
from drift_bot.ecosystems.python.venv import venv_of
from drift_bot.ecosystems.runtimes import DeclaredRuntime
from drift_bot.git.revision import Revision

VERSION_FILE = ".python-version"
_OLDEST = SpecifierSet(">=3.8")
_DESCRIBE = "import sys; print('%d.%d.%d' % sys.version_info[:3], sys._base_executable)"
_searching = threading.Lock()  # both sides ask at once, and one answer serves both


def find(revision: Revision, target: Target, recipe: Recipe) -> Path:
    with _searching:
        if asked := _asked_for(target, recipe):
            return _require(asked, "")
        if named := declared(revision, target, recipe):
            # An image's or asdf's patch release may not be obtainable here. Its series will do.
            series = ".".join(named.version.split(".")[:2])
            fallback = None if named.file.endswith(VERSION_FILE) else series
            return _require(named.version, f", which {named.file} names,", fallback)
        bounds = manifest.python_requirement(revision, recipe)
        on_path = _first_on_path(os.environ.get("PATH", os.defpath))
        if on_path and on_path[0] in _OLDEST and _allows(bounds, on_path[0]):
            return on_path[1]
        return _require(bounds or str(_OLDEST), "")


def declared(revision: Revision, target: Target, recipe: Recipe) -> DeclaredRuntime | None:
    """The file that decides the version, if one does."""
    if _asked_for(target, recipe):
        return None
    bounds = manifest.python_requirement(revision, recipe)
    for found in runtimes.declarations(revision, target.folder, "python"):
        if found.file.endswith(VERSION_FILE):
            return found
        # `3` says nothing, and an image that the project cannot run on is for something else.
        if "." in found.version and _allows(bounds, found.version):
            return found
    return None


def is_our_choice(revision: Revision, target: Target, recipe: Recipe) -> bool:
    return not (_asked_for(target, recipe) or declared(revision, target, recipe))


def version_to_record(context: InstallContext) -> str | None:
    """The `python` that gives every machine this tree's series; None if the project names one."""
    venv = venv_of(context)
    if venv.python.exists() and is_our_choice(context.revision, context.target, context.recipe):
        return venv.series
    return None


def _asked_for(target: Target, recipe: Recipe) -> str | None:
    """By the target's `python`, or else by the `uv run --python` that starts a script."""
    if target.python or not manifest.script_file(recipe):
        return target.python
    for command in shell.commands("\n".join(target.start_commands)):
        for value in command.values_of("--python", "-p"):
            if command.program == "uv" and re.fullmatch(r"3[\d.]+", value):
                return value
    return None


def _allows(bounds: str | None, version: str) -> bool:
    """A series, such as 3.12, is allowed if its first release is, or a late one."""
    specifier = f"=={bounds}.*" if bounds and bounds[0].isdigit() else bounds  # from a Pipfile
    releases = [version] if version.count(".") > 1 else [f"{version}.0", f"{version}.99"]
    try:
        return any(release in SpecifierSet(specifier or "") for release in releases)
    except InvalidSpecifier:
        return False


@cache
def _first_on_path(path: str) -> tuple[str, Path] | None:
    """The version of `python3`, and the program behind any shim or virtual environment."""
    if not (program := shutil.which("python3", path=path)):
        return None
    done = _run([program, "-I", "-S", "-c", _DESCRIBE], path)
    version, _, real = done.text.rpartition("\n")[2].partition(" ")
    return None if done.code else (version, Path(real).resolve())


def _require(request: str, origin: str, fallback: str | None = None) -> Path:
    found = _search(request, search_path())
    if found.code and fallback:
        found = _search(fallback, search_path())
    if found.code:
        raise Undetermined(
            f"Python {request}{origin} is not installed, and uv could not fetch it. "
            "Install it, or set `python` in the target.",
            found.output,
        )
    return Path(found.text).resolve()


@cache
def _search(request: str, path: str) -> process.Finished:
    def uv_python(*arguments: str) -> process.Finished:
        return _run([UV, "python", *arguments, "--no-config", "--", request], path)

    found = uv_python("find", "--system", "--no-project")
    if not found.code:
        return found
    fetched = uv_python("install", "--no-bin")
    return fetched if fetched.code else uv_python("find", "--system", "--no-project")


def _run(command: list[str], path: str) -> process.Finished:
    return process.run(
        command,
        cwd=Path(os.sep),  # where no .python-version of the user's applies
        env={**installer_environment(), "PATH": path},
        timeout=limits.INSTALL_SECONDS,
    )


def search_path() -> str:
    """PATH, then our own Python, then the interpreters behind a version manager's shims.

    An inactive shim stops uv's search, and an active one answers by the working folder.
    """
    folders = [Path(folder) for folder in os.get_exec_path() if folder]
    managers = [folder.parent for folder in folders if folder.name == "shims"]
    managers.append(Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv"))
    managed = chain.from_iterable(map(_installed, dict.fromkeys(managers)))
    plain = [folder for folder in folders if folder.name != "shims"]
    return os.pathsep.join(map(str, [*plain, Path(sys.base_prefix, "bin"), *managed]))


def _installed(manager: Path) -> Iterator[Path]:
    for pattern in ("versions/3.*/bin", "installs/python/3.*/bin"):  # pyenv; asdf and mise
        yield from sorted(manager.glob(pattern), key=_release, reverse=True)


def _release(bin_folder: Path) -> list[int]:
    return [int(part) for part in bin_folder.parent.name.split(".") if part.isdigit()]
