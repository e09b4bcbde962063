"""What an installer and a rendered program may see of our environment.

variables.toml has the names.
"""

import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from uv import find_uv_bin

from drift_bot.core import limits, process
from drift_bot.core.config.model import Target
from drift_bot.core.secrets import SECRET_NAME, USERINFO
from drift_bot.ecosystems.documents import facts
from drift_bot.git.repository import HOOK_VARIABLES
from drift_bot.git.revision import Revision, ancestors, decode

# Found before any thread starts: the `sysconfig` behind it is not thread-safe on Python 3.11.
UV = find_uv_bin()

_VARIABLES = facts("variables.toml")
# An installer expands variables in these files.
_SETTINGS_FILE = re.compile(
    r"\.npmrc|\.yarnrc(\.yml)?|\.?bunfig\.toml|pnpm-workspace\.yaml|Pipfile(\.lock)?|pdm\.(lock|toml)"
    r"|.*(requirements|constraints).*\.(txt|in)"
)
# The rest of a pyproject.toml may set up tasks, whose variables are no installer's business.
_INDEX_LINE = re.compile(
    r"""(?m)^\s*(?:url|username|password)\s*=.*|(?:@ *|["'])git\+.*|@ *http.*"""
)


def installer_environment(
    revision: Revision | None = None, target: Target | None = None
) -> dict[str, str]:
    """Give an installer only its own variables, those that its settings name, and `env`.

    An install script of the project's could otherwise find the address of a real database.
    """
    usual = _any_of(*_VARIABLES["installer_settings"], *_VARIABLES["used_by_installers"])
    env = _inherited(name for name in os.environ if usual.fullmatch(name.upper()))
    if target:
        env |= {name: value for name, value in target.env.items() if name != "PATH"}
    # Settings may name a variable, as in `//host/:_authToken=${NPM_TOKEN}` in an .npmrc. A real
    # token then wins over a dummy that `env` holds for the program.
    files = [Path.home() / name for name in (".npmrc", ".yarnrc.yml", ".bunfig.toml")]
    # actions/setup-node keeps its .npmrc elsewhere.
    files += map(Path, _inherited(["NPM_CONFIG_USERCONFIG", "npm_config_userconfig"]).values())
    settings = [decode(file.read_bytes()) for file in files if file.is_file()]
    if revision:
        settings += _projects_settings(revision)
    env |= _inherited(re.findall(r"\$\{?([A-Za-z_]\w*)", "\n".join(settings)))
    withheld = _any_of(*_VARIABLES["never_given_to_installers"], *HOOK_VARIABLES)
    given = {name: value for name, value in env.items() if not withheld.fullmatch(name)}
    # A hard link would let a tree write to uv's cache, and through it to every other tree.
    return {**given, **_VARIABLES["set_for_all"], "UV_LINK_MODE": "copy"}


def _any_of(*names: str) -> re.Pattern[str]:
    return re.compile("|".join(names).replace("*", ".*"))


@lru_cache(maxsize=8)
def _projects_settings(revision: Revision) -> list[str]:
    """Return the text of the repository's files in which an installer expands variables."""
    texts = []
    for path in revision.files:
        folder, _, name = path.rpartition("/")
        if _SETTINGS_FILE.fullmatch(name) or folder.endswith("requirements"):
            texts.append(revision.text(path))
        elif name == "pyproject.toml":
            texts += _INDEX_LINE.findall(revision.text(path))
    return texts


def _inherited(names: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def run_outside_trees(command: list[str], **env: str) -> process.Finished:
    """Ask something of a runtime or of uv, in a folder where no project's version file applies.

    A version manager's shim answers by the working folder. In the user's, head's .nvmrc or
    .python-version would choose base's runtime too, and hide the change.
    """
    env = installer_environment() | env
    return process.run(command, cwd=Path(os.sep), env=env, timeout=limits.INSTALL_SECONDS)


def program_environment(root: Path) -> dict[str, str]:
    """Return a program's variables, which differ between trees only in where things are."""
    env = _inherited(_VARIABLES["passed_to_programs"])
    for name, folder in (("HOME", root / "home"), ("TMPDIR", root / "tmp")):
        folder.mkdir(exist_ok=True)
        env[name] = str(folder)
    return {**env, **_VARIABLES["set_for_all"], **_VARIABLES["set_for_programs"]}


def link_own_programs(folder: Path) -> None:
    """Offer our uv to commands such as `uv run server.py`, for a machine that has none."""
    folder.mkdir()
    (folder / "uv").symlink_to(UV)
    (folder / "uvx").symlink_to(Path(UV).with_name("uvx"))


def local_programs(checkout: Path, folder: str) -> list[Path]:
    """List the folders of Node's programs. Every tree has them, since any `build` may fill them."""
    return [checkout / place / "node_modules/.bin" for place in ancestors(folder)]


def with_path(env: Mapping[str, str], first: Iterable[Path]) -> dict[str, str]:
    return {**env, "PATH": os.pathsep.join([*map(str, first), env.get("PATH", os.defpath)])}


def settings() -> list[tuple[str, str]]:
    """Return the part of our environment that can change what is installed or rendered."""
    found = _inherited(_VARIABLES["passed_to_programs"])
    relevant = _any_of(*_VARIABLES["installer_settings"])
    for name, value in installer_environment().items():
        if relevant.fullmatch(name.upper()) and not SECRET_NAME.search(name):
            found[name] = USERINFO.sub("", value)
    return sorted(found.items())
