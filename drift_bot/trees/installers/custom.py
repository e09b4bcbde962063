"""The target's own `install` command; or nothing, where a project has no dependencies."""

from collections.abc import Sequence

from drift_bot.core.errors import InputError
from drift_bot.trees.installers import pip
from drift_bot.trees.installers.protocol import Hold
from drift_bot.trees.installers.site import Site


def install(site: Site) -> None:
    if site.target.install:
        # Without one of its own, `pip install` would find the machine's pip and install there.
        site.run([site.venv.python, "-m", "ensurepip", "--default-pip"])
        site.run(site.target.install)


def relock(site: Site) -> None:
    raise InputError("a target with no lock file or manifest of its own cannot be upgraded.")


def hold(packages: Sequence[Hold]) -> str:
    return pip.pins(packages)
