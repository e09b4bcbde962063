"""The target's own `install` command; or nothing, where a project has no dependencies."""

from collections.abc import Sequence

from drift_bot.core.errors import Undetermined
from drift_bot.trees.installers import pip
from drift_bot.trees.installers.protocol import Hold
from drift_bot.trees.installers.site import Site


def install(site: Site) -> None:
    if site.target.install:
        # Without one of its own, `pip install` would find the machine's pip and install there.
        # `ensurepip` itself takes seconds, and Debian's Python comes without it.
        prefix = site.venv.python.resolve().parents[1]
        bundled = prefix.glob(f"lib/{site.venv.site_packages.parent.name}/ensurepip/_bundled/*.whl")
        pip.uv_pip(site, "install", *([*map(str, bundled)] or ["pip"]))
        site.run(site.target.install)


def relock(site: Site) -> None:
    raise Undetermined("a target with its own `install` cannot be upgraded")


def hold(packages: Sequence[Hold]) -> str:
    return pip.pins(packages, "\n")
