"""What an installer and a rendered program may see of our environment."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from uv import find_uv_bin

from drift_bot.core import limits, process
from drift_bot.core.config.model import Target
from drift_bot.core.secrets import SECRET_NAME, USERINFO
from drift_bot.git.repository import HOOK_VARIABLES
from drift_bot.git.revision import Revision, ancestors, decode

# Found before any thread starts: the `sysconfig` behind it is not thread-safe on Python 3.11.
UV = find_uv_bin()

_USED_BY_INSTALLERS = re.compile(
    r"PATH|HOME|USER|LOGNAME|TMPDIR|TZ|LANG|LC_.*|CI|XDG_.*|(DY)?LD_LIBRARY_PATH"
    # Reaching a registry or a git server.
    r"|(HTTPS?|ALL|NO)_PROXY|(NIX_)?SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NETRC"
    r"|NODE_(EXTRA_CA_CERTS|OPTIONS)|GIT_(CONFIG|SSH|SSL|ASKPASS).*|SSH_AUTH_SOCK"
    # The installers' own settings, and those of the version managers that may start them.
    r"|(UV|PIP|POETRY|PDM|PIPENV|NPM_CONFIG|PNPM|YARN|BUN|COREPACK|CARGO|RUSTUP|CGO)_.*"
    r"|(PYENV|NVM|NODENV|FNM|VOLTA|ASDF|MISE)_.*|RUSTFLAGS|RUNNER_TOOL_CACHE"
    r"|GO(AUTH|CACHE|ENV|FLAGS|INSECURE|MODCACHE|NOPROXY|NOSUMDB|PATH|PRIVATE|PROXY|ROOT|SUMDB)"
    r"|GOTOOLCHAIN|GOVCS"
    # Compiling a package that has no binary release.
    r"|CC|CXX|(C|CPP|CXX|LD)FLAGS|CPATH|LIBRARY_PATH|PKG_CONFIG_PATH|SDKROOT|DEVELOPER_DIR",
    re.IGNORECASE,
)
# A pull request can edit the settings files, so they cannot ask for the job's own credentials. The
# others would send an install somewhere else than into its tree.
_NEVER_GIVEN = re.compile(
    r"GITHUB_(TOKEN|OUTPUT|ENV|PATH|STATE|STEP_SUMMARY)|GH_(ENTERPRISE_)?TOKEN|ACTIONS_.*|INPUT_.*"
    r"|DRIFT_BOT_.*|VIRTUAL_ENV|CONDA_PREFIX|PYTHON(PATH|HOME|OPTIMIZE)|NODE_(ENV|PATH)"
    r"|UV_(PYTHON|SYSTEM_PYTHON|PROJECT.*|WORKING_DIR.*|LOCKED|FROZEN|NO_SYNC|LINK_MODE|DEV)"
    r"|" + "|".join(HOOK_VARIABLES)
)
_PASSED_TO_PROGRAMS = (
    *("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)
# With UV_NO_SYNC, `uv run server.py` uses the tree as we installed it.
_FIXED_FOR_PROGRAMS = {"TZ": "UTC", "LANG": "C.UTF-8", "PYTHONUTF8": "1", "UV_NO_SYNC": "1"}
_INSTALLER_SETTING = re.compile(
    r"(UV|PIP|POETRY|PDM|PIPENV|NPM_CONFIG|PNPM|YARN|BUN|CARGO)_.*|RUSTFLAGS|GO(FLAGS|PROXY|TOOLCHAIN)",
    re.IGNORECASE,
)
_SETTINGS_FILE = re.compile(
    r"\.npmrc|\.yarnrc(\.yml)?|\.?bunfig\.toml|pnpm-workspace\.yaml|Pipfile(\.lock)?|pdm\.(lock|toml)"
    r"|.*(requirements|constraints).*\.(txt|in)"
)
# The rest of a pyproject.toml may set up tasks, whose variables are no installer's business.
_INDEX_LINE = re.compile(
    r"""(?m)^\s*(?:url|username|password)\s*=.*|(?:@ *|["'])git\+.*|@ *http.*"""
)

_QUIET_TOOLS = {
    "NO_COLOR": "1",
    "UV_NO_PROGRESS": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PDM_CHECK_UPDATE": "false",
    "npm_config_update_notifier": "false",
    "npm_config_audit": "false",
    "npm_config_fund": "false",
    "YARN_ENABLE_TELEMETRY": "0",
    "NEXT_TELEMETRY_DISABLED": "1",
    "CHECKPOINT_DISABLE": "1",  # Prisma's telemetry
    # Plug'n'Play trees cannot be run by plain `node`, nor listed.
    "YARN_NODE_LINKER": "node-modules",
}


def installer_environment(
    revision: Revision | None = None, target: Target | None = None
) -> dict[str, str]:
    """Give an installer only its own variables, those that its settings name, and `env`.

    An install script of the project's could otherwise find the address of a real database.
    """
    env = {name: value for name, value in os.environ.items() if _USED_BY_INSTALLERS.fullmatch(name)}
    if target:
        env |= {name: value for name, value in target.env.items() if name != "PATH"}
    # Settings may name a variable, as in `//host/:_authToken=${NPM_TOKEN}` in an .npmrc. A real
    # token then wins over a dummy that `env` holds for the program.
    settings = _users_settings()
    if revision:
        settings += _projects_settings(revision)
    env |= _inherited(re.findall(r"\$\{?([A-Za-z_]\w*)", "\n".join(settings)))
    given = {name: value for name, value in env.items() if not _NEVER_GIVEN.fullmatch(name)}
    # A hard link would let a tree write to uv's cache, and through it to every other tree.
    return {**given, **_QUIET_TOOLS, "UV_LINK_MODE": "copy"}


def _users_settings() -> list[str]:
    files = [Path.home() / name for name in (".npmrc", ".yarnrc.yml", ".bunfig.toml")]
    # actions/setup-node keeps its .npmrc elsewhere.
    files += map(Path, _inherited(["NPM_CONFIG_USERCONFIG", "npm_config_userconfig"]).values())
    return [decode(file.read_bytes()) for file in files if file.is_file()]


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
    """Ask something of a runtime or of uv, in a folder where no project's version file applies."""
    env = installer_environment() | env
    return process.run(command, cwd=Path(os.sep), env=env, timeout=limits.INSTALL_SECONDS)


def program_environment(root: Path) -> dict[str, str]:
    """Return a program's variables, which differ between trees only in where things are."""
    folders = {"HOME": str(root / "home"), "TMPDIR": str(root / "tmp")}
    for folder in folders.values():
        Path(folder).mkdir(exist_ok=True)
    return _inherited(_PASSED_TO_PROGRAMS) | _QUIET_TOOLS | _FIXED_FOR_PROGRAMS | folders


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
    found = _inherited(_PASSED_TO_PROGRAMS)
    for name, value in installer_environment().items():
        if _INSTALLER_SETTING.fullmatch(name) and not SECRET_NAME.search(name):
            found[name] = USERINFO.sub("", value)
    return sorted(found.items())
