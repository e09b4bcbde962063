"""uv.lock, workspaces included."""

from collections.abc import Sequence

from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import dig, document
from drift_bot.ecosystems.protocol import Hold
from drift_bot.ecosystems.python.installers import pip
from drift_bot.git.revision import join


def install(context: InstallContext) -> None:
    _uv(context, "sync", "--frozen", "--no-default-groups", *pip.selection(context))


def relock(context: InstallContext) -> None:
    _uv(context, "lock")


def hold(packages: Sequence[Hold]) -> str:
    return f"uv add {pip.pins(packages)}"


def _uv(context: InstallContext, *arguments: str) -> None:
    command = (*arguments, "--python", str(context.venv.python))
    settings = document(context.revision, join(context.recipe.root, "uv.toml")) or dig(
        document(context.revision, join(context.recipe.root, "pyproject.toml")), "tool", "uv"
    )
    if isinstance(required := dig(settings, "required-version"), str):
        program = context.fetch_python_tool(
            "uv", f"uv{'==' if required[:1].isdigit() else ''}{required}"
        )
        context.run([program, *command], cwd=context.project)
    else:
        context.uv(*command, cwd=context.project)
