"""pylock.toml, the standard lock file."""

from collections.abc import Sequence

from drift_bot.trees.installers import pip
from drift_bot.trees.installers.protocol import Hold
from drift_bot.trees.installers.site import Site


def install(site: Site) -> None:
    # A lock that was exported for one selection has no extras or groups to choose from.
    text = site.revision.text(site.recipe.lock or "")
    chosen = pip.selection(site) if " in extras" in text or " in dependency_groups" in text else []
    pip.uv_pip(site, "install", "--requirements", site.lock, *chosen)
    pip.add_project(site)


def relock(site: Site) -> None:
    output = ("--output-file", site.lock)
    pip.uv_pip(site, "compile", "pyproject.toml", *output, *pip.selection(site), cwd=site.project)


def hold(packages: Sequence[Hold]) -> str:
    return pip.pins(packages, "\n")
