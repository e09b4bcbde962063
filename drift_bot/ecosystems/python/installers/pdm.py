"""pdm.lock."""

from collections.abc import Sequence

from drift_bot.ecosystems.context import InstallContext, each
from drift_bot.ecosystems.protocol import Hold, InstallerFiles
from drift_bot.ecosystems.python import tools
from drift_bot.ecosystems.python.installers import pip

FILES = InstallerFiles(locks=("pdm.lock",), variants=("pdm.*.lock",))


def install(context: InstallContext) -> None:
    # --prod refuses a dev group even when it is named, and naming any group leaves out the rest.
    chosen = each("--group", (*context.target.extras, *context.target.groups))
    if not context.target.groups:
        chosen.append("--prod")
    _pdm(context, "sync", *chosen)


def relock(context: InstallContext) -> None:
    _pdm(context, "lock", "--update-reuse", *each("--group", context.target.extras))


def hold(context: InstallContext, packages: Sequence[Hold]) -> str:
    return f"pdm add {pip.pins(packages)}"


def _pdm(context: InstallContext, *arguments: str) -> None:
    # `locked`: PDM's own bounds admit releases of its dependencies that it cannot start with.
    program = tools.find(context, "pdm", "pdm[locked]>=2.20,<3")
    context.run(
        [program, *arguments, "--lockfile", context.lock],
        PDM_PYTHON=str(tools.venv_of(context).python),
        PDM_NON_INTERACTIVE="1",
        PDM_INSTALL_CACHE="false",  # it would link every tree to one copy
    )
