"""The Node that a project runs on: the one that it names, or else the first on PATH."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from drift_bot.blame.inventory import numbers
from drift_bot.core import limits, process
from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems import runtimes
from drift_bot.ecosystems.documents import dig, document
from drift_bot.ecosystems.environment import installer_environment, with_path
from drift_bot.ecosystems.node.packages import accepts
from drift_bot.ecosystems.runtimes import DeclaredRuntime
from drift_bot.git.revision import Revision, ancestors, join

# https://github.com/nodejs/Release/blob/main/CODENAMES.md
_CODENAMES = {
    "gallium": "16",
    "hydrogen": "18",
    "iron": "20",
    "jod": "22",
    "krypton": "24",
    "lithium": "26",
}
_NUMBER = re.compile(r"v?(\d+(?:\.\d+){0,2})(?:\.x)*")
# For each version manager: the variable that moves it, its usual folder, and its programs there.
MANAGERS = (
    ("NVM_DIR", "~/.nvm", "versions/node/*/bin/node"),
    ("FNM_DIR", "~/.local/share/fnm", "node-versions/*/installation/bin/node"),
    ("ASDF_DATA_DIR", "~/.asdf", "installs/nodejs/*/bin/node"),
    ("MISE_DATA_DIR", "~/.local/share/mise", "installs/node/*/bin/node"),
    ("VOLTA_HOME", "~/.volta", "tools/image/node/*/bin/node"),
    ("NODENV_ROOT", "~/.nodenv", "versions/*/bin/node"),
    ("RUNNER_TOOL_CACHE", "/opt/hostedtoolcache", "node/*/*/bin/node"),
)


@dataclass(frozen=True)
class Runtime:
    name: str
    program: Path
    """The real one. A version manager's shim would not work without HOME."""
    version: str
    declared: DeclaredRuntime | None = None
    """Where the project names a version, and not merely a range."""
    gap: str | None = None
    """Set if it is not what the project asks for."""


def is_installed() -> bool:
    return bool(shutil.which("node")) or any(_managed())


def find(revision: Revision, folder: str) -> Runtime:
    declared = declared_version(revision, folder)
    wanted = declared or _engines(revision, folder)
    first = next(_installed(), None)
    if first is None:
        raise Undetermined("`node` is not on PATH. Install Node (in Actions: actions/setup-node).")
    if wanted is None:
        return Runtime("node", *first)
    # Another release of the same major version is the next best, and no reason to stop.
    specs = [wanted.version, wanted.version.partition(".")[0]] if declared else [wanted.version]
    for spec in specs:
        suited = [found for found in _installed() if accepts(spec, found[1])]
        if declared:
            # As nvm and actions/setup-node do, take the newest release of a series.
            suited.sort(key=lambda found: numbers(found[1]), reverse=True)
        if suited:
            return Runtime("node", *suited[0], declared)
    gap = (
        f"{wanted.file} asks for Node {wanted.version}, which is not installed, so Node "
        f"{first[1]} was used. Install it (in Actions: actions/setup-node)."
    )
    return Runtime("node", *first, declared, gap)


def on_path(env: Mapping[str, str], program: Path) -> dict[str, str]:
    """`env`, in which `node` is that program. Its folder is not moved up without need."""
    first = shutil.which("node", path=env.get("PATH"))
    if first and Path(first).resolve() == program.resolve():
        return dict(env)
    return with_path(env, [program.parent])


def node_version(revision: Revision, folder: str) -> str | None:
    """What to give actions/setup-node, if the project says anything."""
    if declared := declared_version(revision, folder):
        return declared.version
    if not (engines := _engines(revision, folder)):
        return None
    # A range would let CI take another major version than this machine does.
    suited = (version for _, version in _installed() if accepts(engines.version, version))
    return next((version.partition(".")[0] for version in suited), engines.version)


def declared_version(revision: Revision, folder: str) -> DeclaredRuntime | None:
    """Its version is digits and dots. An alias that moves, such as `lts/*`, declares none."""
    for written, file in (
        *runtimes.declarations(revision, folder, "node"),
        *_in_manifests(revision, folder, "volta", "node"),
    ):
        version = _CODENAMES.get(written.lower().removeprefix("lts/"), written)
        if match := _NUMBER.fullmatch(version):
            return DeclaredRuntime(match[1], file)
    return None


def _engines(revision: Revision, folder: str) -> DeclaredRuntime | None:
    return next(_in_manifests(revision, folder, "engines", "node"), None)


def _in_manifests(revision: Revision, folder: str, *keys: str) -> Iterator[DeclaredRuntime]:
    for file in (join(place, "package.json") for place in ancestors(folder)):
        if isinstance(version := dig(document(revision, file), *keys), str):
            yield DeclaredRuntime(version, file)


def _installed() -> Iterator[tuple[Path, str]]:
    """Those on PATH, in its order, and then version managers', newest first."""
    on_path = (shutil.which("node", path=folder) for folder in os.get_exec_path() if folder)
    yield from filter(None, map(_describe, filter(None, on_path)))
    yield from sorted(_managed(), key=lambda found: numbers(found[1]), reverse=True)


def _managed() -> Iterator[tuple[Path, str]]:
    for variable, usual, pattern in MANAGERS:
        folder = Path(os.environ.get(variable) or usual).expanduser()
        for program in folder.glob(pattern):
            if version := re.search(r"\d+\.\d+\.\d+", str(program.relative_to(folder))):
                yield program, version[0]


@cache
def _describe(program: str) -> tuple[Path, str] | None:
    """None for one that does not start, such as the shim of a manager with no version chosen."""
    command = [program, "--print", "JSON.stringify([process.execPath, process.versions.node])"]
    env = installer_environment()
    env.pop("NODE_EXTRA_CA_CERTS", None)  # reading them is most of Node's start-up
    done = process.run(command, cwd=Path.cwd(), env=env, timeout=limits.RENDER_SECONDS)
    if done.code:
        return None
    path, version = json.loads(done.stdout.splitlines()[-1])
    return Path(path), version
