"""uv.lock, workspaces included."""

from collections.abc import Sequence

from drift_bot.trees.documents import dig, document
from drift_bot.trees.installers import pip
from drift_bot.trees.installers.protocol import Hold
from drift_bot.trees.installers.site import Site
from drift_bot.trees.revision import join


def install(site: Site) -> None:
    _uv(site, "sync", "--frozen", "--no-default-groups", *pip.selection(site))


def relock(site: Site) -> None:
    _uv(site, "lock")


def hold(packages: Sequence[Hold]) -> str:
    return f"uv add {pip.pins(packages)}"


def _uv(site: Site, *arguments: str) -> None:
    command = (*arguments, "--python", str(site.venv.python))
    settings = document(site.revision, join(site.recipe.root, "uv.toml")) or dig(
        document(site.revision, join(site.recipe.root, "pyproject.toml")), "tool", "uv"
    )
    if isinstance(required := dig(settings, "required-version"), str):
        program = site.fetch_python_tool(
            "uv", f"uv{'==' if required[:1].isdigit() else ''}{required}"
        )
        site.run([program, *command], cwd=site.project)
    else:
        site.uv(*command, cwd=site.project)
