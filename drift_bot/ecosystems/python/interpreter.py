"""Finding the Python that a side deploys on: the one it names, else the one on PATH, else ours."""

import os
import re
import shutil
import sys
import threading
from functools import cache
from pathlib import Path

from drift_bot.blame.inventory import numbers
from drift_bot.core import process, shell
from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems import runtimes
from drift_bot.ecosystems.documents import dig, texts
from drift_bot.ecosystems.environment import UV, run_outside_trees
from drift_bot.ecosystems.protocol import InstallContext, InstallPlan
from drift_bot.ecosystems.python import manifest, requirements
from drift_bot.ecosystems.python.venv import venv_of

_VERSION_FILE = ".python-version"
_OLDEST = ">=3.8"
_DESCRIBE = "import sys; print('%d.%d.%d' % sys.version_info[:3], sys._base_executable)"
_searching = threading.Lock()  # both sides ask at once, and one answer serves both


def find(plan: InstallPlan) -> Path:
    """Find the interpreter for a side, and have uv fetch it if this machine lacks it."""
    with _searching:
        if asked := _asked_for(plan):
            return _require([asked])
        if named := declared(plan):
            requests = [named.version]
            if not named.file.endswith(_VERSION_FILE):
                # An image's or asdf's patch release may not be obtainable. Its series will do.
                requests.append(requirements.series(named.version))
            return _require(requests, f", which {named.file} names,")
        bounds = python_requirement(plan)
        on_path = _first_on_path(os.environ.get("PATH", os.defpath))
        if on_path and _allows(_OLDEST, on_path[0]) and _allows(bounds, on_path[0]):
            return on_path[1]
        return _require([bounds or _OLDEST])


def declared(plan: InstallPlan) -> runtimes.DeclaredRuntime | None:
    """Find the file that decides the version of Python, if one does."""
    if _asked_for(plan):
        return None
    for found in runtimes.declarations(plan.revision, plan.target.folder, "python"):
        # `3` says nothing, and an image that the project cannot run on is for something else.
        is_usable = "." in found.version and _allows(python_requirement(plan), found.version)
        if is_usable or found.file.endswith(_VERSION_FILE):
            return found
    return None


def is_our_choice(plan: InstallPlan) -> bool:
    """Tell whether neither the target nor the project names a version."""
    return not (_asked_for(plan) or declared(plan))


def version_to_record(context: InstallContext) -> str | None:
    """Return the `python` that gives every machine this tree's series, unless one is named."""
    venv = venv_of(context)
    if venv.python.exists() and is_our_choice(context):
        return venv.series
    return None


def _asked_for(plan: InstallPlan) -> str | None:
    """Read the target's `python`, or else the `uv run --python` that starts its script."""
    if plan.target.python or not plan.uses("script"):
        return plan.target.python
    for command in shell.commands("\n".join(plan.target.start_commands)):
        for value in command.values_of("--python", "-p"):
            if command.program == "uv" and re.fullmatch(r"3[\d.]+", value):
                return value
    return None


def python_requirement(plan: InstallPlan) -> str:
    """Return a specifier for the versions that the project allows. It is empty for any."""
    if plan.uses("script"):
        bounds = [manifest.own_header(plan).get("requires-python")]
    elif plan.uses("pipenv"):
        bounds = [texts(plan.in_root("Pipfile").get("requires"))[:1]]
    else:
        own, root = plan.in_project("pyproject.toml"), plan.in_root("pyproject.toml")
        bounds = [dig(declared, "project", "requires-python") for declared in (own, root)]
        bounds += map(_from_poetry, texts(dig(own, "tool", "poetry", "dependencies", "python"), ""))
    # Given no bound, uv locks for the Python at hand, and refuses to install on an older one.
    if plan.uses("pylock") or (plan.uses("uv", "script") and not texts(bounds)):
        top_table = plan.lock_text.partition("\n[")[0]  # the rest takes long to parse
        bounds += re.findall(r"""(?m)^requires-python *= *["'](.+?)["']""", top_table)
    return ",".join(dict.fromkeys(filter(None, texts(bounds))))


def _from_poetry(constraint: str) -> str:
    """Turn Poetry's constraint on Python into a specifier. Of alternatives, take the last."""
    text = constraint.rpartition("|")[2].strip()
    if match := re.fullmatch(r"([~^]?)((\d+)(?:\.\d+)*)(?:\.\*)?", text):
        operator, version, major = match.groups()
        if operator == "^":
            return f">={version},=={major}.*"
        return f">={version},=={requirements.series(version)}.*"
    # Poetry also allows a space between two bounds.
    return re.sub(r"(?<=[\d*])\s+(?=[<>!=])", ",", text).removeprefix("*")


def _allows(bounds: str, version: str) -> bool:
    """Test a version. A series, such as 3.12, is allowed if its first or a late release is."""
    if bounds[:1].isdigit():  # as a Pipfile has it
        bounds = f"=={bounds}.*"
    releases = [version]
    if version.count(".") < 2:
        releases = [f"{version}.0", f"{version}.99"]
    return any(requirements.accepts(bounds, release, if_invalid=False) for release in releases)


@cache
def _first_on_path(path: str) -> tuple[str, Path] | None:
    """Ask `python3` for its version, and for the program behind any shim or environment."""
    if not (program := shutil.which("python3", path=path)):
        return None
    done = run_outside_trees([program, "-I", "-S", "-c", _DESCRIBE])
    version, _, real = done.text.rpartition("\n")[2].partition(" ")
    return None if done.code else (version, Path(real).resolve())


def _require(requests: list[str], origin: str = "") -> Path:
    """Return the interpreter for the first of these versions or specifiers that can be had."""
    for request in requests:
        if not (found := _search(request, search_path())).code:
            return Path(found.text).resolve()
    problem = f"Python {requests[0]}{origin} is not installed, and uv could not fetch it."
    raise Undetermined(f"{problem} Install it, or set `python` in the target.", found.output)


@cache
def _search(request: str, path: str) -> process.Finished:
    find = [UV, "python", "find", "--system", "--no-project", "--no-config", "--", request]
    if not (found := run_outside_trees(find, PATH=path)).code:
        return found
    fetch = [UV, "python", "install", "--no-bin", "--no-config", "--", request]
    fetched = run_outside_trees(fetch, PATH=path)
    return fetched if fetched.code else run_outside_trees(find, PATH=path)


def search_path() -> str:
    """List PATH, then our own Python, then the interpreters behind a version manager's shims.

    An inactive shim stops uv's search, and an active one answers by the working folder.
    """
    on_path = [Path(folder) for folder in os.get_exec_path() if folder]
    folders = [folder for folder in on_path if folder.name != "shims"]
    folders.append(Path(sys.base_prefix, "bin"))
    managers = [folder.parent for folder in on_path if folder.name == "shims"]
    managers.append(Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv"))
    for manager in dict.fromkeys(managers):
        # pyenv has the first layout, and asdf and mise have the second.
        found = [*manager.glob("versions/3.*/bin"), *manager.glob("installs/python/3.*/bin")]
        folders += sorted(found, key=lambda folder: numbers(folder.parent.name), reverse=True)
    return os.pathsep.join(map(str, folders))
