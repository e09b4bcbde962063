"""uv.lock, workspaces included."""

from collections.abc import Sequence
from pathlib import Path

from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import dig, document
from drift_bot.ecosystems.environment import UV
from drift_bot.ecosystems.protocol import Hold, InstallerFiles
from drift_bot.ecosystems.python import tools
from drift_bot.ecosystems.python.installers import pip
from drift_bot.git.revision import join

FILES = InstallerFiles(locks=("uv.lock",), serves_workspace=True)


def install(context: InstallContext) -> None:
    _uv(context, "sync", "--frozen", "--no-default-groups", *pip.selection(context))


def relock(context: InstallContext) -> None:
    _uv(context, "lock")


def hold(context: InstallContext, packages: Sequence[Hold]) -> str:
    return f"uv add {pip.pins(packages)}"


def _uv(context: InstallContext, *arguments: str) -> None:
    command = (*arguments, "--python", str(tools.venv_of(context).python))
    settings = document(context.revision, join(context.recipe.root, "uv.toml")) or dig(
        document(context.revision, join(context.recipe.root, "pyproject.toml")), "tool", "uv"
    )
    program = Path(UV)
    if isinstance(required := dig(settings, "required-version"), str):
        operator = "==" if required[:1].isdigit() else ""
        program = tools.fetch(context, "uv", f"uv{operator}{required}")
    context.run([program, *command], cwd=context.project)
