"""pdm.lock."""

from collections.abc import Sequence

from drift_bot.ecosystems.context import InstallContext, each
from drift_bot.ecosystems.protocol import Hold, InstallerFiles
from drift_bot.ecosystems.python import holding, missing_wheels, staleness, tools
from drift_bot.ecosystems.python.sections import Section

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


def hold(context: InstallContext, packages: Sequence[Hold]) -> str:
    lock = [] if context.lock.name == "pdm.lock" else ["--lockfile", context.lock.name]

    def words(verb: str, section: Section) -> list[str]:
        dev = ["--dev"] if section.kind == "group" else []
        group = ["--group", section.name] if section.name else []
        return ["pdm", verb, *lock, *dev, *group]

    return holding.resolving_command(holding.additions(context, packages), words)


def _pdm(context: InstallContext, *arguments: str) -> None:
    program = tools.find(context, REQUIREMENT)
    context.run(
        [program, *arguments, "--lockfile", context.lock],
        PDM_PYTHON=str(tools.venv_of(context).python),
        PDM_NON_INTERACTIVE="1",
        PDM_INSTALL_CACHE="false",  # it would link every tree to one copy
    )
