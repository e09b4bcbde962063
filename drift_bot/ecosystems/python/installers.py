"""Each way to install a Python project."""

import contextlib
import re
import shutil
import sys
import threading
from functools import partial
from itertools import takewhile
from pathlib import Path

from drift_bot.core.cache import key
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.process import Finished
from drift_bot.ecosystems.documents import table
from drift_bot.ecosystems.environment import UV
from drift_bot.ecosystems.protocol import InstallContext, Installer, each
from drift_bot.ecosystems.python import interpreter, manifest, pip, requirements, staleness
from drift_bot.ecosystems.python.venv import venv_of

# What is fetched on a machine that lacks the tool. PDM needs `locked`, since its own bounds admit
# releases of its dependencies that it cannot start with.
TOOLS = {"poetry": "poetry>=2,<3", "pdm": "pdm[locked]>=2.20,<3", "pipenv": "pipenv>=2024"}
_PRINT_PATH = "import shutil, sys; print(shutil.which(sys.argv[1]))"
_fetching = threading.Lock()


def _run_tool(context: InstallContext, *arguments: str | Path, **env: str) -> None:
    """Run the user's own Poetry, PDM or Pipenv, and otherwise one from uv's cache."""
    name = context.recipe.installer.name
    own = shutil.which(name, path=interpreter.search_path())
    context.run([own or fetch_tool(context, name, TOOLS[name]), *arguments], None, **env)


def fetch_tool(context: InstallContext, name: str, requirement: str) -> Path:
    """Fetch a program with uv. That happens once in a run, however many trees need it."""
    link = context.tools / f"{name}-{key(requirement)[:12]}"
    run = (UV, "tool", "run", "--python", sys.executable, "--from", requirement, "python")
    with _fetching:
        try:
            if not link.is_symlink():
                link.symlink_to(context.run([*run, "-c", _PRINT_PATH, name], context.tools).text)
        except Broken as error:
            raise Undetermined(f"could not fetch {name}", error.output) from error
    return link.readlink()


# uv.lock, workspaces included


def _uv(context: InstallContext, *arguments: str) -> Finished:
    """Run our uv, unless the project's `required-version` would make it refuse."""
    settings = context.in_root("uv.toml") or table(context.in_root("pyproject.toml"), "tool", "uv")
    program = Path(UV)
    if required := str(settings.get("required-version", "")):
        spec = re.sub(r"^(?=\d)", "==", required)  # a bare version is an exact one
        if not requirements.accepts(spec, context.run([UV, "--version"]).text.split()[1]):
            program = fetch_tool(context, "uv", f"uv{spec}")
    return context.run([program, *arguments, "--python", venv_of(context).python], context.project)


def _uv_sync(context: InstallContext, *options: str) -> Finished:
    """Run `uv sync` as a deploy does: with the project's `default-groups`, but for `dev`."""
    if context.uses("script"):
        return _uv(context, "sync", *options, "--active")
    if "dev" not in context.target.groups:
        options += ("--no-dev",)
    return _uv(context, "sync", *options, *pip.selection(context))


def _uv_unmet(context: InstallContext, *options: str) -> list[str]:
    """Ask uv quickly whether the lock is up to date, and only if not, what is missing."""
    try:
        _uv(context, "lock", "--locked", "--offline", *options)
    except DriftBotError:
        # That also fails for the project's own new version, or for a tool that is not installed.
        dry_run = partial(_uv_sync, context, "--dry-run", "--inexact", *options)
        return staleness.from_dry_run(context, dry_run)
    return []


_UV = Installer(
    "uv",
    install=lambda context: _uv_sync(context, "--frozen"),
    relock=lambda context: _uv(context, "lock"),
    unmet=_uv_unmet,
    locks=("uv.lock",),
    serves_workspace=True,
    package_ecosystem="uv",
)


# A script that lists its dependencies in its own header, with uv's lock or without


def _script(context: InstallContext) -> Path:
    return context.checkout / manifest.main_file(context)


def _script_install(context: InstallContext) -> None:
    script = _script(context)
    if context.recipe.has_lock:
        _uv_sync(context, f"--script={script}", "--frozen")
    else:
        pip.as_of_moment(context, partial(_uv_sync, context, f"--script={script}"))
    # With the header switched off, `uv run` takes the tree and makes no environment of its own.
    script.write_bytes(script.read_bytes().replace(b"# /// script", b"# --- script"))


def _script_unmet(context: InstallContext) -> list[str]:
    # uv is asked about a copy, since the header of the tree's own script is switched off.
    copy = _script(context).with_name(f".unmet-{_script(context).name}")
    copy.write_bytes(context.revision.read(manifest.main_file(context)) or b"")
    lock = shutil.copy(context.lock, f"{copy}.lock")
    try:
        return _uv_unmet(context, f"--script={copy}")
    finally:
        copy.unlink()
        Path(lock).unlink()


def _script_relock(context: InstallContext) -> None:
    _uv(context, "lock", f"--script={_script(context)}")


# It is found through the target's command, and not by a file's name.
SCRIPT = Installer("script", _script_install, _script_relock, _script_unmet)


# poetry.lock, or a Poetry project without one


def _poetry(context: InstallContext, *arguments: str) -> None:
    _run_tool(context, *arguments, "--no-interaction", "--no-ansi")


def _poetry_install(context: InstallContext) -> None:
    groups = ",".join(("main", *context.target.groups))
    try:
        _poetry(context, "install", f"--only={groups}", *each("--extras", context.target.extras))
    except Broken as error:
        # Poetry says this, once the dependencies are in, of an application that needs --no-root.
        if "The current project could not be installed" not in error.output:
            raise


_POETRY = Installer(
    "poetry",
    install=_poetry_install,
    relock=lambda context: _poetry(context, "lock"),
    unmet=staleness.of_local_packages,  # `poetry install` itself refuses a stale lock
    locks=("poetry.lock",),
    unlocked=("pyproject.toml",),
    required_table=("tool", "poetry"),
    package_ecosystem="pip",
)


# pdm.lock


def _pdm(context: InstallContext, *arguments: str) -> None:
    # PDM's install cache would link every tree to one copy of a package.
    env = {"PDM_NON_INTERACTIVE": "1", "PDM_INSTALL_CACHE": "false"}
    python = str(venv_of(context).python)
    _run_tool(context, *arguments, "--lockfile", context.lock, PDM_PYTHON=python, **env)


def _pdm_install(context: InstallContext) -> None:
    # --prod refuses a dev group even when it is named, and naming any group leaves out the rest.
    groups = each("--group", context.target.groups) or ["--prod"]
    _pdm(context, "sync", *each("--group", context.target.extras), *groups)


def _pdm_relock(context: InstallContext) -> None:
    _pdm(context, "lock", "--update-reuse", *each("--group", context.target.extras))


# It has no `package_ecosystem`, since Dependabot passes over a project with this lock.
_PDM = Installer(
    "pdm",
    install=_pdm_install,
    relock=_pdm_relock,
    unmet=lambda context: staleness.confirmed_by(context, lambda: _pdm(context, "lock", "--check")),
    locks=("pdm.lock",),
    variants=("pdm.*.lock",),
)


# Pipfile.lock, or a Pipfile without one


def _pipenv(context: InstallContext, *arguments: str) -> None:
    env = {"PIPENV_IGNORE_VIRTUALENVS": "0", "PIPENV_DONT_LOAD_ENV": "1", "PIPENV_NOSPIN": "1"}
    _run_tool(context, *arguments, **env)


def _pipenv_install(context: InstallContext) -> None:
    if not context.recipe.has_lock:
        _pipenv(context, "lock")
    _pipenv(context, "sync", "--categories", " ".join(("packages", *context.target.groups)))


_PIPENV = Installer(
    "pipenv",
    install=_pipenv_install,
    # With no package named, `upgrade` moves those whose line in the Pipfile changed.
    relock=lambda context: _pipenv(context, "upgrade" if context.lock.exists() else "lock"),
    unmet=lambda context: staleness.confirmed_by(context, lambda: _pipenv(context, "verify")),
    locks=("Pipfile.lock",),
    unlocked=("Pipfile",),
    package_ecosystem="pip",
)


# A pyproject.toml or setup.py with no lock


def _unlocked_install(context: InstallContext) -> None:
    target = context.target
    if pip.is_package(context):
        extras = f"[{','.join(target.extras)}]" if target.extras else ""
        arguments = ["--editable", f".{extras}", *each("--group", target.groups)]
    else:
        arguments = [f"--requirements={context.lock}", *pip.selection(context)]
    pip.install_as_of_moment(context, *arguments)


_UNLOCKED = Installer(
    "unlocked", _unlocked_install, unlocked=("pyproject.toml", "setup.py"), package_ecosystem="pip"
)


# pylock.toml, the standard lock file


def _pylock_install(context: InstallContext) -> None:
    # A lock that was exported for one selection has no extras or groups to choose from.
    has_choices = " in extras" in context.lock_text or " in dependency_groups" in context.lock_text
    chosen = pip.selection(context) if has_choices else []
    pip.uv_pip(context, "install", "--requirements", context.lock, *chosen)
    pip.add_project(context)


def _pylock_relock(context: InstallContext) -> None:
    """Compile it again from the files that its header names, or else from pyproject.toml."""
    command = requirements.compiled_by(context)
    inputs = [context.checkout / file for file in command.inputs or [manifest.main_file(context)]]
    options = command.limit_options(context.checkout)
    if command.program == "uv pip compile":
        options += command.options
    elif not command.lists:
        options += ["--universal", *pip.selection(context)]
    pip.uv_pip(context, "compile", *inputs, *options, "--no-header", "--output-file", context.lock)
    header = takewhile(lambda line: line[0] == "#", context.lock_text.splitlines(keepends=True))
    context.lock.write_text("".join(header) + context.lock.read_text())


_PYLOCK = Installer(
    "pylock",
    install=_pylock_install,
    relock=_pylock_relock,
    unmet=staleness.of_pin_list,
    locks=("pylock.toml",),
    variants=("pylock.*.toml",),
    runs_beside_lock=False,
)


# Requirements files, pinned or not. editors/requirements.py locks them again.


def _requirements_install(context: InstallContext) -> None:
    listed = requirements.in_lock(context)
    if listed.all_pinned and not listed.references:
        # Asking the index about each pin takes longer than installing it from uv's cache. The
        # real install below then checks the result, and adds whatever is missing.
        with contextlib.suppress(DriftBotError):
            pip.uv_pip(context, "install", "--offline", "--no-deps", "--requirements", context.lock)
    pip.install_as_of_moment(context, "--requirements", context.lock)
    pip.add_project(context)


_REQUIREMENTS = Installer(
    "requirements",
    install=_requirements_install,
    unmet=staleness.of_pin_list,
    locks=("requirements.txt", "requirements.lock"),
    variants=("*requirements*.txt", "requirements/*.txt"),
    on_request=("*.txt", "*.in", "*.lock", "*.pip"),
    unlocked=("requirements.in",),
    runs_beside_lock=False,
    package_ecosystem="pip",
)

# Of several manifests in a folder with no lock, the earliest installer's is taken.
INSTALLERS = (_UV, _POETRY, _UNLOCKED, _PDM, _PIPENV, _PYLOCK, _REQUIREMENTS)
