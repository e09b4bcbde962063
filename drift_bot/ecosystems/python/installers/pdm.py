"""pdm.lock."""

from collections.abc import Sequence

from drift_bot.ecosystems.context import InstallContext, each
from drift_bot.ecosystems.protocol import Hold
from drift_bot.ecosystems.python.installers import pip


def install(context: InstallContext) -> None:
    # --prod refuses a dev group even when it is named, and naming any group leaves out the rest.
    chosen = [*each("--group", (*context.target.extras, *context.target.groups))]
    _pdm(context, "sync", *chosen, *(() if context.target.groups else ("--prod",)))


def relock(context: InstallContext) -> None:
    _pdm(context, "lock", "--update-reuse", *each("--group", context.target.extras))


def hold(packages: Sequence[Hold]) -> str:
    return f"pdm add {pip.pins(packages)}"


def _pdm(context: InstallContext, *arguments: str) -> None:
    # `locked`: PDM's own bounds admit releases of its dependencies that it cannot start with.
    program = context.python_tool("pdm", "pdm[locked]>=2.20,<3")
    context.run(
        [program, *arguments, "--lockfile", context.lock],
        PDM_PYTHON=str(context.venv.python),
        PDM_NON_INTERACTIVE="1",
        PDM_INSTALL_CACHE="false",  # it would link every tree to one copy
    )
