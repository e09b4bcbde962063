"""What an installer and a rendered program may see of our environment."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import unquote

from uv import find_uv_bin

from drift_bot.git.repository import HOOK_VARIABLES
from drift_bot.git.revision import ancestors

# Found before any thread starts: the `sysconfig` behind it is not thread-safe on Python 3.11.
UV = find_uv_bin()

_HIDDEN_FROM_INSTALLERS = re.compile(
    r"GITHUB_(TOKEN|OUTPUT|ENV|PATH|STATE|STEP_SUMMARY)|GH_(ENTERPRISE_)?TOKEN|ACTIONS_.*|INPUT_.*"
    r"|DRIFT_BOT_.*|VIRTUAL_ENV|CONDA_PREFIX|PYTHON(PATH|HOME|OPTIMIZE)|NODE_(ENV|PATH)"
    r"|UV_(PYTHON|SYSTEM_PYTHON|PROJECT.*|WORKING_DIR.*|LOCKED|FROZEN|NO_SYNC|LINK_MODE|DEV)"
    r"|" + "|".join(HOOK_VARIABLES)
)
_PASSED_TO_PROGRAMS = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "LD_LIBRARY_PATH",
    "DYLD_LIBRARY_PATH",
)
_INSTALLER_SETTING = re.compile(
    r"(UV|PIP|POETRY|PDM|PIPENV|NPM_CONFIG|PNPM|YARN|BUN|CARGO)_.*|RUSTFLAGS|GO(FLAGS|PROXY|TOOLCHAIN)",
    re.IGNORECASE,
)
_SECRET_NAME = re.compile("TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|_KEY", re.IGNORECASE)
_USERINFO = re.compile(r"(?<=://)[^/\s]+(?=@)")
_SHORTEST_SECRET = 6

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


def installer_environment() -> dict[str, str]:
    """Ours, with its index settings and credentials, but not GitHub's token or command files."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not _HIDDEN_FROM_INSTALLERS.fullmatch(name)
    }
    # A hard link would let a tree write to uv's cache, and through it to every other tree.
    return {**kept, **_QUIET_TOOLS, "UV_LINK_MODE": "copy"}


def program_environment(root: Path) -> dict[str, str]:
    """The same on both sides and on every machine, but for where things are."""
    home, temporary = root / "home", root / "tmp"
    home.mkdir(exist_ok=True)
    temporary.mkdir(exist_ok=True)
    return {
        **_passed(),
        **_QUIET_TOOLS,
        "HOME": str(home),
        "TMPDIR": str(temporary),
        "TZ": "UTC",
        "LANG": "C.UTF-8",
        "PYTHONUTF8": "1",
        # `uv run server.py` must use the tree as we installed it.
        "UV_NO_SYNC": "1",
    }


def link_own_programs(folder: Path) -> None:
    """For commands such as `uv run server.py`, on a machine that has no uv."""
    folder.mkdir()
    (folder / "uv").symlink_to(UV)
    (folder / "uvx").symlink_to(Path(UV).with_name("uvx"))


def local_programs(checkout: Path, folder: str) -> list[Path]:
    """Any project's `build` may install Node packages, so every tree has these on its PATH."""
    return [checkout / place / "node_modules/.bin" for place in ancestors(folder)]


def with_path(env: Mapping[str, str], first: Iterable[Path]) -> dict[str, str]:
    return {**env, "PATH": os.pathsep.join([*map(str, first), env.get("PATH", os.defpath)])}


def settings() -> list[tuple[str, str]]:
    """The part of our environment that can change what is installed or rendered."""
    installers = {
        name: _USERINFO.sub("", value)
        for name, value in installer_environment().items()
        if _INSTALLER_SETTING.fullmatch(name) and not _SECRET_NAME.search(name)
    }
    return sorted({**installers, **_passed()}.items())


def _passed() -> dict[str, str]:
    return {name: os.environ[name] for name in ("PATH", *_PASSED_TO_PROGRAMS) if name in os.environ}


def redact(text: str) -> str:
    """Hide the credentials that an installer may have echoed."""
    secrets = set()
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name):
            secrets.add(value)
        for userinfo in _USERINFO.findall(value):
            password = userinfo.rpartition(":")[2]
            secrets |= {password, unquote(password)}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return _USERINFO.sub("***", text)
