"""poetry.lock, or a Poetry project without one."""

from drift_bot.core.errors import Broken
from drift_bot.ecosystems.context import InstallContext, each
from drift_bot.ecosystems.protocol import InstallerFiles
from drift_bot.ecosystems.python import missing_wheels, staleness, tools

FILES = InstallerFiles(
    locks=("poetry.lock",),
    unlocked=("pyproject.toml",),
    required_table=("tool", "poetry"),
    package_ecosystem="pip",
)
REQUIREMENT = "poetry>=2,<3"


def install(context: InstallContext) -> None:
    groups = ",".join(("main", *context.target.groups))
    try:
        with missing_wheels.explained(context):
            _poetry(
                context, "install", f"--only={groups}", *each("--extras", context.target.extras)
            )
    except Broken as error:
        # Said after the dependencies are in, of applications that are installed with --no-root.
        if "The current project could not be installed" not in error.output:
            raise


unmet = staleness.of_local_packages  # `poetry install` itself refuses a stale lock


def relock(context: InstallContext) -> None:
    _poetry(context, "lock")


def _poetry(context: InstallContext, *arguments: str) -> None:
    program = tools.find(context, REQUIREMENT)
    context.run([program, *arguments, "--no-interaction", "--no-ansi"])
