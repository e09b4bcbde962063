"""pdm.lock."""

from collections.abc import Sequence

from drift_bot.trees.installers import pip
from drift_bot.trees.installers.protocol import Hold
from drift_bot.trees.installers.site import Site, each


def install(site: Site) -> None:
    # --prod refuses a dev group even when it is named, and naming any group leaves out the rest.
    chosen = [*each("--group", (*site.target.extras, *site.target.groups))]
    _pdm(site, "sync", *chosen, *(() if site.target.groups else ("--prod",)))


def relock(site: Site) -> None:
    _pdm(site, "lock", "--update-reuse", *each("--group", site.target.extras))


def hold(packages: Sequence[Hold]) -> str:
    return f"pdm add {pip.pins(packages)}"


def _pdm(site: Site, *arguments: str) -> None:
    # `locked`: PDM's own bounds admit releases of its dependencies that it cannot start with.
    program = site.python_tool("pdm", "pdm[locked]>=2.20,<3")
    site.run(
        [program, *arguments, "--lockfile", site.lock],
        PDM_PYTHON=str(site.venv.python),
        PDM_NON_INTERACTIVE="1",
        PDM_INSTALL_CACHE="false",  # it would link every tree to one copy
    )
