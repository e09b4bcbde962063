"""poetry.lock, or a Poetry project without one."""

from collections.abc import Sequence

from drift_bot.core.errors import Broken
from drift_bot.trees.installers import pip
from drift_bot.trees.installers.protocol import Hold
from drift_bot.trees.installers.site import Site, each


def install(site: Site) -> None:
    groups = ",".join(("main", *site.target.groups))
    try:
        _poetry(site, "install", f"--only={groups}", *each("--extras", site.target.extras))
    except Broken as error:
        # Said after the dependencies are in, of applications that are installed with --no-root.
        if "The current project could not be installed" not in error.output:
            raise


def relock(site: Site) -> None:
    _poetry(site, "lock")


def hold(packages: Sequence[Hold]) -> str:
    return f"poetry add {pip.pins(packages)}"


def _poetry(site: Site, *arguments: str) -> None:
    program = site.python_tool("poetry", "poetry>=2,<3")
    site.run([program, *arguments, "--no-interaction", "--no-ansi"])
