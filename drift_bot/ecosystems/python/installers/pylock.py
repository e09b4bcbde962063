"""pylock.toml, the standard lock file."""

from collections.abc import Sequence

from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.protocol import Hold
from drift_bot.ecosystems.python.installers import pip


def install(context: InstallContext) -> None:
    # A lock that was exported for one selection has no extras or groups to choose from.
    text = context.revision.text(context.recipe.lock or "")
    chosen = (
        pip.selection(context) if " in extras" in text or " in dependency_groups" in text else []
    )
    pip.uv_pip(context, "install", "--requirements", context.lock, *chosen)
    pip.add_project(context)


def relock(context: InstallContext) -> None:
    output = ("--output-file", context.lock)
    pip.uv_pip(
        context, "compile", "pyproject.toml", *output, *pip.selection(context), cwd=context.project
    )


def hold(packages: Sequence[Hold]) -> str:
    return pip.pins(packages, "\n")
