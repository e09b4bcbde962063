"""Node itself, and a package manager of the version that a project needs."""

import json
import re
import shutil
import threading
from functools import cache
from pathlib import Path

from drift_bot.core import limits, process
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.trees.documents import document
from drift_bot.trees.environment import installer_environment
from drift_bot.trees.installers.site import Site
from drift_bot.trees.revision import join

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


def declared_version(site: Site, tool: str) -> str | None:
    declared = document(site.revision, join(site.recipe.root, "package.json"))
    match = re.match(rf"{tool}@(\d+\.\d+\.\d+(?:-[\w.]+)?)", str(declared.get("packageManager")))
    return match[1] if match else None


def package_manager(site: Site, tool: str, package: str, version: str) -> Path:
    """The user's own `tool` if it has that major version, and otherwise a fetched one."""
    program = _own(site, tool, version.partition(".")[0]) or _fetch(site, tool, package, version)
    # For `build = "pnpm build"`.
    site.bin.mkdir(exist_ok=True)
    (site.bin / tool).unlink(missing_ok=True)
    (site.bin / tool).symlink_to(program)
    return program


def _own(site: Site, tool: str, major: str) -> Path | None:
    found = shutil.which(tool)
    # Corepack's stand-in downloads into HOME, which the build does not share.
    if not found or "corepack" in Path(found).resolve().parts:
        return None
    try:
        version = site.run([found, "--version"], cwd=site.tools).text
    except DriftBotError:
        return None
    return Path(found) if version.partition(".")[0] == major else None


def _fetch(site: Site, tool: str, package: str, version: str) -> Path:
    folder = site.tools / f"{tool}-{version}"
    program = folder / "node_modules" / ".bin" / tool
    with _fetching:
        if not program.exists():
            folder.mkdir(exist_ok=True)
            try:
                site.run(["npm", "install", "--prefix", folder, f"{package}@{version}"], cwd=folder)
            except Broken as error:
                raise Undetermined(f"could not fetch {tool} {version}", error.output) from error
    return program
