"""Node itself, and a package manager of the version that a project needs."""

import json
import re
import shutil
import threading
from functools import cache
from pathlib import Path

from drift_bot.core import limits, process
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import document
from drift_bot.ecosystems.environment import installer_environment
from drift_bot.git.revision import join

_fetching = threading.Lock()


def node_on_path() -> str:
    if not (found := shutil.which("node")):
        raise Undetermined("`node` is not on PATH. Install Node (in Actions: actions/setup-node).")
    return found


def find_node() -> tuple[Path, str]:
    """The real program and its version. A version manager's shim would not work without HOME."""
    return _ask_node(node_on_path())


@cache
def _ask_node(program: str) -> tuple[Path, str]:
    command = [program, "--print", "JSON.stringify([process.execPath, process.versions.node])"]
    env = installer_environment()
    env.pop("NODE_EXTRA_CA_CERTS", None)  # reading them is most of Node's start-up
    done = process.run(command, cwd=Path.cwd(), env=env, timeout=limits.RENDER_SECONDS)
    if done.code:
        raise Undetermined("`node` does not start", done.output)
    path, version = json.loads(done.stdout.splitlines()[-1])
    return Path(path), version


def declared_version(context: InstallContext, tool: str) -> str | None:
    declared = document(context.revision, join(context.recipe.root, "package.json"))
    match = re.match(rf"{tool}@(\d+\.\d+\.\d+(?:-[\w.]+)?)", str(declared.get("packageManager")))
    return match[1] if match else None


def package_manager(context: InstallContext, tool: str, package: str, version: str) -> Path:
    """The user's own `tool` if it has that major version, and otherwise a fetched one."""
    program = _own(context, tool, version.partition(".")[0]) or _fetch(
        context, tool, package, version
    )
    # For `build = "pnpm build"`.
    context.bin.mkdir(exist_ok=True)
    (context.bin / tool).unlink(missing_ok=True)
    (context.bin / tool).symlink_to(program)
    return program


def _own(context: InstallContext, tool: str, major: str) -> Path | None:
    found = shutil.which(tool)
    # Corepack's stand-in downloads into HOME, which the build does not share.
    if not found or "corepack" in Path(found).resolve().parts:
        return None
    try:
        version = context.run([found, "--version"], cwd=context.tools).text
    except DriftBotError:
        return None
    return Path(found) if version.partition(".")[0] == major else None


def _fetch(context: InstallContext, tool: str, package: str, version: str) -> Path:
    folder = context.tools / f"{tool}-{version}"
    program = folder / "node_modules" / ".bin" / tool
    with _fetching:
        if not program.exists():
            folder.mkdir(exist_ok=True)
            try:
                context.run(
                    ["npm", "install", "--prefix", folder, f"{package}@{version}"], cwd=folder
                )
            except Broken as error:
                raise Undetermined(f"could not fetch {tool} {version}", error.output) from error
    return program
