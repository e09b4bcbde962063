"""pdm.lock."""

from drift_bot.ecosystems.context import InstallContext, each
from drift_bot.ecosystems.protocol import InstallerFiles
from drift_bot.ecosystems.python import missing_wheels, staleness, tools

FILES = InstallerFiles(locks=("pdm.lock",), variants=("pdm.*.lock",), package_ecosystem="pip")
# `locked`: PDM's own bounds admit releases of its dependencies that it cannot start with.
REQUIREMENT = "pdm[locked]>=2.20,<3"


def install(context: InstallContext) -> None:
    # --prod refuses a dev group even when it is named, and naming any group leaves out the rest.
    chosen = each("--group", (*context.target.extras, *context.target.groups))
    if not context.target.groups:
        chosen.append("--prod")
    with missing_wheels.explained(context):
        _pdm(context, "sync", *chosen)


def unmet(context: InstallContext) -> list[str]:
    return staleness.confirmed_by(context, lambda: _pdm(context, "lock", "--check"))


def relock(context: InstallContext) -> None:
    _pdm(context, "lock", "--update-reuse", *each("--group", context.target.extras))


def _pdm(context: InstallContext, *arguments: str) -> None:
    program = tools.find(context, REQUIREMENT)
    context.run(
        [program, *arguments, "--lockfile", context.lock],
        PDM_PYTHON=str(tools.venv_of(context).python),
        PDM_NON_INTERACTIVE="1",
        PDM_INSTALL_CACHE="false",  # it would link every tree to one copy
    )
