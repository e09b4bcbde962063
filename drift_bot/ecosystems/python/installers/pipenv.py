"""Pipfile.lock, or a Pipfile without one."""

from collections.abc import Sequence

from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.protocol import Hold, InstallerFiles
from drift_bot.ecosystems.python import holding, missing_wheels, staleness, tools
from drift_bot.ecosystems.python.sections import Section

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


def hold(context: InstallContext, packages: Sequence[Hold]) -> str:
    def words(verb: str, section: Section) -> list[str]:
        category = ["--categories", section.name] if section.name else []
        return ["pipenv", "install" if verb == "add" else "uninstall", *category]

    return holding.resolving_command(holding.additions(context, packages), words)


def _pipenv(context: InstallContext, *arguments: str) -> None:
    context.run(
        [tools.find(context, REQUIREMENT), *arguments],
        PIPENV_IGNORE_VIRTUALENVS="0",
        PIPENV_DONT_LOAD_ENV="1",
        PIPENV_NOSPIN="1",
    )
