"""Each way to install a Python project."""

import contextlib
import shutil
import sys
import threading
from pathlib import Path

from packaging.requirements import Requirement

from drift_bot.core.cache import key
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.process import Finished
from drift_bot.ecosystems.context import InstallContext, each
from drift_bot.ecosystems.documents import dig, document
from drift_bot.ecosystems.environment import UV
from drift_bot.ecosystems.protocol import Installer, InstallerFiles
from drift_bot.ecosystems.python import manifest, pip, script_header, staleness
from drift_bot.ecosystems.python.interpreter import search_path
from drift_bot.ecosystems.python.pip import explaining_missing_wheels
from drift_bot.ecosystems.python.requirements_file import parse, read_requirements
from drift_bot.ecosystems.python.venv import venv_of
from drift_bot.git.revision import join

# What is fetched on a machine that lacks the tool.
TOOLS = {
    "poetry": "poetry>=2,<3",
    # `locked`: PDM's own bounds admit releases of its dependencies that it cannot start with.
    "pdm": "pdm[locked]>=2.20,<3",
    "pipenv": "pipenv>=2024",
}
_PRINT_PATH = "import shutil, sys; print(shutil.which(sys.argv[1]))"
_fetching = threading.Lock()


def _tool(context: InstallContext, name: str) -> Path:
    """The user's own Poetry, PDM or Pipenv, and otherwise one from uv's cache."""
    found = shutil.which(name, path=search_path())
    return Path(found) if found else fetch_tool(context, TOOLS[name])


def fetch_tool(context: InstallContext, requirement: str) -> Path:
    """Once in a run, however many trees and steps need it."""
    name = Requirement(requirement).name
    link = context.tools / f"{name}-{key(requirement)[:12]}"
    run = (UV, "tool", "run", "--python", sys.executable, "--from", requirement)
    with _fetching:
        if not link.is_symlink():
            try:
                done = context.run([*run, "python", "-c", _PRINT_PATH, name], cwd=context.tools)
            except Broken as error:
                raise Undetermined(f"could not fetch {name}", error.output) from error
            link.symlink_to(done.text)
    return link.readlink()


# uv.lock, workspaces included


@explaining_missing_wheels
def _uv_install(context: InstallContext) -> None:
    _uv_sync(context, "--frozen")


def _uv_unmet(context: InstallContext) -> list[str]:
    try:
        _uv(context, "lock", "--locked", "--offline")
    except DriftBotError:
        # That also fails for the project's own new version, or for a tool that is not installed.
        return staleness.from_dry_run(context, lambda: _uv_sync(context, "--dry-run", "--inexact"))
    return []


def _uv_sync(context: InstallContext, *options: str) -> Finished:
    """As a deploy does: with the project's `default-groups`, but for `dev`."""
    without_dev = [] if "dev" in context.target.groups else ["--no-dev"]
    return _uv(context, "sync", *options, *without_dev, *pip.selection(context))


def _uv(context: InstallContext, *arguments: str) -> Finished:
    python = venv_of(context).python
    return context.run([_uv_program(context), *arguments, "--python", python], cwd=context.project)


def _uv_program(context: InstallContext) -> Path:
    """Ours, unless the project's `required-version` would make it refuse to run."""
    revision, root = context.revision, context.recipe.root
    in_project = dig(document(revision, join(root, "pyproject.toml")), "tool", "uv")
    required = dig(document(revision, join(root, "uv.toml")) or in_project, "required-version")
    if not isinstance(required, str):
        return Path(UV)
    wanted = parse(f"uv=={required}" if required[:1].isdigit() else f"uv{required}")
    if wanted is None or context.run([UV, "--version"]).text.split()[1] in wanted.specifier:
        return Path(UV)
    return fetch_tool(context, str(wanted))


UV_LOCK = Installer(
    InstallerFiles(locks=("uv.lock",), serves_workspace=True, package_ecosystem="uv"),
    _uv_install,
    _uv_unmet,
    relock=lambda context: _uv(context, "lock"),
)


# poetry.lock, or a Poetry project without one


@explaining_missing_wheels
def _poetry_install(context: InstallContext) -> None:
    groups = ",".join(("main", *context.target.groups))
    try:
        _poetry(context, "install", f"--only={groups}", *each("--extras", context.target.extras))
    except Broken as error:
        # Said after the dependencies are in, of applications that are installed with --no-root.
        if "The current project could not be installed" not in error.output:
            raise


def _poetry(context: InstallContext, *arguments: str) -> None:
    context.run([_tool(context, "poetry"), *arguments, "--no-interaction", "--no-ansi"])


POETRY = Installer(
    InstallerFiles(
        locks=("poetry.lock",),
        unlocked=("pyproject.toml",),
        required_table=("tool", "poetry"),
        package_ecosystem="pip",
    ),
    _poetry_install,
    staleness.of_local_packages,  # `poetry install` itself refuses a stale lock
    relock=lambda context: _poetry(context, "lock"),
)


# pdm.lock


@explaining_missing_wheels
def _pdm_install(context: InstallContext) -> None:
    # --prod refuses a dev group even when it is named, and naming any group leaves out the rest.
    chosen = each("--group", (*context.target.extras, *context.target.groups))
    if not context.target.groups:
        chosen.append("--prod")
    _pdm(context, "sync", *chosen)


def _pdm_relock(context: InstallContext) -> None:
    _pdm(context, "lock", "--update-reuse", *each("--group", context.target.extras))


def _pdm(context: InstallContext, *arguments: str) -> None:
    context.run(
        [_tool(context, "pdm"), *arguments, "--lockfile", context.lock],
        PDM_PYTHON=str(venv_of(context).python),
        PDM_NON_INTERACTIVE="1",
        PDM_INSTALL_CACHE="false",  # it would link every tree to one copy
    )


PDM = Installer(
    # Dependabot passes over a project that has this lock.
    InstallerFiles(locks=("pdm.lock",), variants=("pdm.*.lock",)),
    _pdm_install,
    lambda context: staleness.confirmed_by(context, lambda: _pdm(context, "lock", "--check")),
    _pdm_relock,
)


# Pipfile.lock, or a Pipfile without one


@explaining_missing_wheels
def _pipenv_install(context: InstallContext) -> None:
    if not context.recipe.has_lock:
        _pipenv(context, "lock")
    _pipenv(context, "sync", "--categories", " ".join(("packages", *context.target.groups)))


def _pipenv_relock(context: InstallContext) -> None:
    # With no package named, `upgrade` moves those whose line in the Pipfile changed.
    _pipenv(context, "upgrade" if (context.root / "Pipfile.lock").exists() else "lock")


def _pipenv(context: InstallContext, *arguments: str) -> None:
    context.run(
        [_tool(context, "pipenv"), *arguments],
        PIPENV_IGNORE_VIRTUALENVS="0",
        PIPENV_DONT_LOAD_ENV="1",
        PIPENV_NOSPIN="1",
    )


PIPENV = Installer(
    InstallerFiles(locks=("Pipfile.lock",), unlocked=("Pipfile",), package_ecosystem="pip"),
    _pipenv_install,
    lambda context: staleness.confirmed_by(context, lambda: _pipenv(context, "verify")),
    _pipenv_relock,
)


# A pyproject.toml or setup.py with no lock


@explaining_missing_wheels
def _unlocked_install(context: InstallContext) -> None:
    target = context.target
    if pip.is_package(context):
        extras = f"[{','.join(target.extras)}]" if target.extras else ""
        arguments = ["--editable", f".{extras}", *each("--group", target.groups)]
    else:
        arguments = ["--requirements", str(context.lock), *pip.selection(context)]
    pip.install_as_of_moment(context, *arguments)


UNLOCKED = Installer(
    InstallerFiles(unlocked=("pyproject.toml", "setup.py"), package_ecosystem="pip"),
    _unlocked_install,
)


# pylock.toml, the standard lock file


@explaining_missing_wheels
def _pylock_install(context: InstallContext) -> None:
    # A lock that was exported for one selection has no extras or groups to choose from.
    text = context.revision.text(context.recipe.lock or "")
    has_choices = " in extras" in text or " in dependency_groups" in text
    chosen = pip.selection(context) if has_choices else []
    pip.uv_pip(context, "install", "--requirements", context.lock, *chosen)
    pip.add_project(context)


PYLOCK = Installer(
    InstallerFiles(locks=("pylock.toml",), variants=("pylock.*.toml",), runs_beside_lock=False),
    _pylock_install,
    staleness.of_project,
)


# Requirements files, pinned or not


@explaining_missing_wheels
def _requirements_install(context: InstallContext) -> None:
    assert context.recipe.lock
    listed = read_requirements(context.revision, context.recipe.lock, context.recipe.root)
    if listed.all_pinned and not listed.references:
        # Asking the index about each pin takes longer than installing it from uv's cache. The
        # real install below then checks the result, and adds whatever is missing.
        with contextlib.suppress(DriftBotError):
            pip.uv_pip(context, "install", "--offline", "--no-deps", "--requirements", context.lock)
    pip.install_as_of_moment(context, "--requirements", context.lock)
    pip.add_project(context)


REQUIREMENTS = Installer(
    InstallerFiles(
        locks=("requirements.txt", "requirements.lock"),
        variants=("*requirements*.txt", "requirements/*.txt"),
        on_request=("*.txt", "*.in", "*.lock", "*.pip"),
        unlocked=("requirements.in",),
        runs_beside_lock=False,
        package_ecosystem="pip",
    ),
    _requirements_install,
    staleness.of_project,
)


# A script that lists its dependencies in its own header, with uv's lock or without


@explaining_missing_wheels
def _script_install(context: InstallContext) -> None:
    script = _script(context)
    if context.recipe.has_lock:
        _uv_script(context, script, "sync", "--active", "--frozen")
    else:
        pip.as_of_moment(
            context, lambda *cut: _uv_script(context, script, "sync", "--active", *cut)
        )
    script_header.disable(script)


def _script_unmet(context: InstallContext) -> list[str]:
    # A copy, since the tree's own no longer has its header.
    script = _script(context).with_name(f".unmet-{_script(context).name}")
    lock = script.with_name(f"{script.name}.lock")
    script.write_bytes(context.revision.read(manifest.script_file(context.recipe) or "") or b"")
    shutil.copy(context.lock, lock)
    try:
        _uv_script(context, script, "lock", "--locked", "--offline")
    except DriftBotError:
        dry_run = ("sync", "--active", "--dry-run", "--inexact")
        return staleness.from_dry_run(context, lambda: _uv_script(context, script, *dry_run))
    finally:
        script.unlink()
        lock.unlink()
    return []


def _script(context: InstallContext) -> Path:
    return context.checkout / (manifest.script_file(context.recipe) or "")


def _uv_script(context: InstallContext, script: Path, *arguments: str) -> Finished:
    python = venv_of(context).python
    return context.run([UV, *arguments, "--script", script, "--python", python])


SCRIPT = Installer(
    InstallerFiles(is_script=True),
    _script_install,
    _script_unmet,
    relock=lambda context: _uv_script(context, _script(context), "lock"),
)

# Of several manifests in a folder with no lock, the earliest installer's is taken. A script is
# found through the target's command, and not by its name.
INSTALLERS = (UV_LOCK, POETRY, UNLOCKED, PDM, PIPENV, PYLOCK, REQUIREMENTS)
