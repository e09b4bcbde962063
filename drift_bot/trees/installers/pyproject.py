"""A pyproject.toml or setup.py with no lock."""

from collections.abc import Sequence

from drift_bot.trees.installers import pip
from drift_bot.trees.installers.protocol import Hold
from drift_bot.trees.installers.site import Site, each


def install(site: Site) -> None:
    if not pip.is_package(site):
        pip.install_as_of_moment(site, "--requirements", site.lock, *pip.selection(site))
        return
    extras = f"[{','.join(site.target.extras)}]" if site.target.extras else ""
    pip.install_as_of_moment(site, "--editable", f".{extras}", *each("--group", site.target.groups))


def relock(site: Site) -> None:
    """There is no lock: the manifest is all that an install reads."""


def hold(packages: Sequence[Hold]) -> str:
    return pip.pins(packages, "\n")
