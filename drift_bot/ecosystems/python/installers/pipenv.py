"""Pipfile.lock, or a Pipfile without one."""

from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.protocol import InstallerFiles
from drift_bot.ecosystems.python import missing_wheels, staleness, tools

FILES = InstallerFiles(locks=("Pipfile.lock",), unlocked=("Pipfile",), package_ecosystem="pip")
REQUIREMENT = "pipenv>=2024"


def install(context: InstallContext) -> None:
    if not context.recipe.has_lock:
        _pipenv(context, "lock")
    with missing_wheels.explained(context):
        _pipenv(context, "sync", "--categories", " ".join(("packages", *context.target.groups)))


def unmet(context: InstallContext) -> list[str]:
    return staleness.confirmed_by(context, lambda: _pipenv(context, "verify"))


def relock(context: InstallContext) -> None:
    # With no package named, `upgrade` moves those whose line in the Pipfile changed.
    _pipenv(context, "upgrade" if (context.root / "Pipfile.lock").exists() else "lock")


def _pipenv(context: InstallContext, *arguments: str) -> None:
    context.run(
        [tools.find(context, REQUIREMENT), *arguments],
        PIPENV_IGNORE_VIRTUALENVS="0",
        PIPENV_DONT_LOAD_ENV="1",
        PIPENV_NOSPIN="1",
    )
