"""A package manager of the version that a project needs: the user's own, or one from npm."""

import re
import shutil
import threading
from dataclasses import dataclass
from pathlib import Path

from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import dig, document, table
from drift_bot.ecosystems.node import runtime
from drift_bot.ecosystems.node.packages import PackageCopy, accepts
from drift_bot.git.revision import join

_SCRIPTS = (".js", ".cjs", ".mjs")
_finding = threading.Lock()


@dataclass(frozen=True)
class PackageManager:
    name: str
    package: str
    """What its makers publish it as on npm."""
    binary: str | None = None
    """A pattern for its compiled program under node_modules. The package's install script would
    put that in place, but npm may refuse to run scripts."""


@dataclass(frozen=True)
class Program:
    path: Path
    version: str


def declared_version(context: InstallContext, tool: str) -> str | None:
    """A version or a range, from `packageManager` or else from `devEngines`."""
    declared = document(context.revision, join(context.recipe.root, "package.json"))
    if match := re.match(rf"{tool}@([^+]+)", str(declared.get("packageManager"))):
        return match[1]
    wanted = dig(declared, "devEngines", "packageManager")
    choices = map(table, wanted if isinstance(wanted, list) else [wanted])
    return next((one.get("version") for one in choices if one.get("name") == tool), None)


def provide(
    context: InstallContext, tool: PackageManager, version: str, usable: str = ""
) -> Program:
    """Put `tool` on the tree's PATH. The user's own serves if it is in the range `usable`.

    By default, that is the same major version.
    """
    major = re.fullmatch(r"(\d+)\.\d+\.\d+", version)
    with _finding:
        program = _own(context, tool)
        if not (program and accepts(usable or (major[1] if major else version), program.version)):
            program = _fetched(context, tool, version)
    link(context, tool.name, program.path)
    return program


def link(context: InstallContext, name: str, program: Path) -> None:
    (context.bin / name).unlink(missing_ok=True)
    (context.bin / name).symlink_to(program)


def _own(context: InstallContext, tool: PackageManager) -> Program | None:
    found = shutil.which(tool.name)
    # Corepack's stand-in and a version manager's shim need HOME, which the build does not share.
    if not found or {"corepack", "shims"} & {*Path(found).parts, *Path(found).resolve().parts}:
        return None
    return _program_at(context, tool, Path(found))


def _fetched(context: InstallContext, tool: PackageManager, version: str) -> Program:
    folder = context.tools / re.sub(r"[^\w.-]", "_", f"{tool.name}-{version}")
    modules = folder / "node_modules"
    if not modules.exists():
        if not shutil.which("npm", path=context.env.get("PATH")):
            raise Undetermined(f"{tool.name} {version} is not on PATH, nor is npm, to fetch it.")
        folder.mkdir(exist_ok=True)
        install = ("npm", "install", "--ignore-scripts", "--prefix", folder)
        try:
            context.run([*install, f"{tool.package}@{version}"], cwd=folder)
        except Broken as error:
            raise Undetermined(f"could not fetch {tool.name} {version}", error.output) from error
    # There may be a build for each kind of processor and C library.
    compiled = sorted(modules.glob(tool.binary)) if tool.binary else []
    for path in (*compiled, modules / ".bin" / tool.name):
        if program := _program_at(context, tool, path):
            return program
    raise Undetermined(
        f"{tool.name} {version} does not start. If it needs a newer Node, install that, and name "
        "it in .nvmrc or in `engines`."
    )


def _program_at(context: InstallContext, tool: PackageManager, path: Path) -> Program | None:
    """None if it cannot run here. Starting Yarn or pnpm to ask would take up to a second."""
    script = path.resolve()
    manifest = PackageCopy(tool.package, script.parent.parent).manifest
    needs_node = dig(manifest, "engines", "node")
    if script.suffix in _SCRIPTS and manifest.get("name") == tool.package and needs_node:
        node = runtime.find(context.revision, context.target.folder)
        if accepts(str(needs_node), node.version):
            return Program(path, str(manifest.get("version")))
    return _started(context, path)


_versions: dict[tuple[Path, Path, str | None], Program | None] = {}


def _started(context: InstallContext, path: Path) -> Program | None:
    """Each program is asked once in a run, for each Node that may run it."""
    key = (context.tools, path, context.env.get("PATH"))
    if key not in _versions:
        try:
            _versions[key] = Program(path, context.run([path, "--version"], cwd=context.tools).text)
        except DriftBotError:
            _versions[key] = None
    return _versions[key]
