"""Pipfile.lock, or a Pipfile without one."""

from collections.abc import Sequence

from drift_bot.trees.installers import pip
from drift_bot.trees.installers.protocol import Hold
from drift_bot.trees.installers.site import Site


def install(site: Site) -> None:
    if not site.recipe.has_lock:
        _pipenv(site, "lock")
    _pipenv(site, "sync", "--categories", " ".join(("packages", *site.target.groups)))


def relock(site: Site) -> None:
    # With no package named, `upgrade` moves those whose line in the Pipfile changed.
    _pipenv(site, "upgrade" if (site.root / "Pipfile.lock").exists() else "lock")


def hold(packages: Sequence[Hold]) -> str:
    return f"pipenv install {pip.pins(packages)}"


def _pipenv(site: Site, *arguments: str) -> None:
    site.run(
        [site.python_tool("pipenv", "pipenv>=2024"), *arguments],
        PIPENV_IGNORE_VIRTUALENVS="0",
        PIPENV_DONT_LOAD_ENV="1",
        PIPENV_NOSPIN="1",
    )
