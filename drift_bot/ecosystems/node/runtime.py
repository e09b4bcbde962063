"""The Node that a project runs on: the one that it names, or else the first on PATH."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from drift_bot.blame.inventory import numbers
from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems import runtimes
from drift_bot.ecosystems.documents import dig, document, facts
from drift_bot.ecosystems.environment import run_outside_trees, with_path
from drift_bot.ecosystems.node.packages import accepts
from drift_bot.ecosystems.runtimes import DeclaredRuntime
from drift_bot.git.revision import Revision, ancestors, join

# https://github.com/nodejs/Release/blob/main/CODENAMES.md
_CODENAMES = {"gallium": 16, "hydrogen": 18, "iron": 20, "jod": 22, "krypton": 24, "lithium": 26}
MANAGERS = facts("runtimes.toml")["node_managers"]


class Executable(Struct, frozen=True):
    """Node, Bun, or a package manager."""

    name: str
    path: Path
    """The real one. A version manager's shim would not work without HOME."""
    version: str
    is_declared: bool = False
    """The project names a version, and not merely a range."""
    gap: str | None = None
    """A message, if it is not what the project asks for."""


def is_installed() -> bool:
    return any(_installed())


def find(revision: Revision, folder: str) -> Executable:
    """Pick the installed Node that suits the project best. A poor match has a `gap`."""
    if not (first := next(_installed(), None)):
        raise Undetermined("`node` is not on PATH. Install Node (in Actions: actions/setup-node).")
    declared = declared_version(revision, folder)
    if not (wanted := declared or _engines(revision, folder)):
        return first
    suited = _accepted_by(wanted.version)
    if declared:
        # Another release of the same major version is the next best, and no reason to stop. As nvm
        # and actions/setup-node do, take the newest release of a series.
        suited = _newest_first(suited or _accepted_by(wanted.version.partition(".")[0]))
    if suited:
        return replace(suited[0], is_declared=bool(declared))
    gap = (
        f"{wanted.file} asks for Node {wanted.version}, which is not installed, so Node "
        f"{first.version} was used. Install it (in Actions: actions/setup-node)."
    )
    return replace(first, is_declared=bool(declared), gap=gap)


def on_path(env: Mapping[str, str], node: Path) -> dict[str, str]:
    """Make `node` mean this program. Its folder is not moved up PATH without need."""
    first = shutil.which("node", path=env.get("PATH"))
    if first and Path(first).resolve() == node.resolve():
        return dict(env)
    return with_path(env, [node.parent])


def node_version(revision: Revision, folder: str) -> str | None:
    """Return the version to give actions/setup-node, if the project says anything."""
    if declared := declared_version(revision, folder):
        return declared.version
    if not (engines := _engines(revision, folder)):
        return None
    # A range would let CI take another major version than this machine does.
    if suited := _accepted_by(engines.version):
        return suited[0].version.partition(".")[0]
    return engines.version


def declared_version(revision: Revision, folder: str) -> DeclaredRuntime | None:
    """Find the Node that the project names. An alias that moves, such as `lts/*`, names none."""
    in_files = runtimes.declarations(revision, folder, "node")
    for written, file in (*in_files, *_in_manifests(revision, folder, "volta")):
        version = str(_CODENAMES.get(written.lower().removeprefix("lts/"), written))
        if match := re.fullmatch(r"v?(\d+(?:\.\d+){0,2})(?:\.x)*", version):
            return DeclaredRuntime(match[1], file)
    return None


def _engines(revision: Revision, folder: str) -> DeclaredRuntime | None:
    """Find the range in the nearest `engines.node`."""
    return next(_in_manifests(revision, folder, "engines"), None)


def _in_manifests(revision: Revision, folder: str, key: str) -> Iterator[DeclaredRuntime]:
    for place in ancestors(folder):
        file = join(place, "package.json")
        if isinstance(version := dig(document(revision, file), key, "node"), str):
            yield DeclaredRuntime(version, file)


def _accepted_by(spec: str) -> list[Executable]:
    return [node for node in _installed() if accepts(spec, node.version)]


def _installed() -> Iterator[Executable]:
    """Yield each Node on PATH, in its order, and then version managers', newest first."""
    for folder in os.get_exec_path():
        path = shutil.which("node", path=folder)
        if path and (node := _describe(path)):
            yield node
    yield from _newest_first(_managed())


def _newest_first(programs: list[Executable]) -> list[Executable]:
    return sorted(programs, key=lambda program: numbers(program.version), reverse=True)


def _managed() -> list[Executable]:
    """List what version managers have installed. Each one's path gives its version."""
    found = []
    for variable, (usual, pattern) in MANAGERS.items():
        folder = Path(os.environ.get(variable) or usual).expanduser()
        for path in folder.glob(pattern):
            if version := re.search(r"\d+\.\d+\.\d+", str(path.relative_to(folder))):
                found.append(Executable("node", path, version[0]))
    return found


@cache
def _describe(path: str) -> Executable | None:
    """Ask a Node for its version. The shim of a manager with none chosen gives None."""
    command = [path, "--print", "process.versions.node + ' ' + process.execPath"]
    # Reading extra certificates is most of Node's start-up.
    done = run_outside_trees(command, NODE_EXTRA_CA_CERTS="")
    version, _, real = done.text.rpartition("\n")[2].partition(" ")
    return None if done.code else Executable("node", Path(real), version)
