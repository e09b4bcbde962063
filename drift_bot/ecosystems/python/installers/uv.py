"""uv.lock, workspaces included."""

from pathlib import Path

from drift_bot.core.errors import DriftBotError
from drift_bot.core.process import Finished
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import dig, document
from drift_bot.ecosystems.environment import UV
from drift_bot.ecosystems.protocol import InstallerFiles
from drift_bot.ecosystems.python import missing_wheels, staleness, tools
from drift_bot.ecosystems.python.installers import pip
from drift_bot.ecosystems.python.requirements_file import parse
from drift_bot.git.revision import join

FILES = InstallerFiles(locks=("uv.lock",), serves_workspace=True, package_ecosystem="uv")


def install(context: InstallContext) -> None:
    with missing_wheels.explained(context):
        _sync(context, "--frozen")


def unmet(context: InstallContext) -> list[str]:
    try:
        _uv(context, "lock", "--locked", "--offline")
    except DriftBotError:
        # That also fails for the project's own new version, or for a tool that is not installed.
        return staleness.from_dry_run(context, lambda: _sync(context, "--dry-run", "--inexact"))
    return []


def relock(context: InstallContext) -> None:
    _uv(context, "lock")


def _sync(context: InstallContext, *options: str) -> Finished:
    return _uv(context, "sync", *options, "--no-default-groups", *pip.selection(context))


def _uv(context: InstallContext, *arguments: str) -> Finished:
    python = tools.venv_of(context).python
    return context.run([_program(context), *arguments, "--python", python], cwd=context.project)


def _program(context: InstallContext) -> Path:
    """Ours, unless the project's `required-version` would make it refuse to run."""
    revision, root = context.revision, context.recipe.root
    in_project = dig(document(revision, join(root, "pyproject.toml")), "tool", "uv")
    settings = document(revision, join(root, "uv.toml")) or in_project
    required = dig(settings, "required-version")
    if not isinstance(required, str):
        return Path(UV)
    wanted = parse(f"uv=={required}" if required[:1].isdigit() else f"uv{required}")
    if wanted is None or context.run([UV, "--version"]).text.split()[1] in wanted.specifier:
        return Path(UV)
    return tools.fetch(context, str(wanted))
