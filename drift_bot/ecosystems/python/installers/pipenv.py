"""Pipfile.lock, or a Pipfile without one."""

from collections.abc import Sequence

from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.protocol import Hold, InstallerFiles
from drift_bot.ecosystems.python import tools
from drift_bot.ecosystems.python.installers import pip

FILES = InstallerFiles(locks=("Pipfile.lock",), unlocked=("Pipfile",))


def install(context: InstallContext) -> None:
    if not context.recipe.has_lock:
        _pipenv(context, "lock")
    _pipenv(context, "sync", "--categories", " ".join(("packages", *context.target.groups)))


def relock(context: InstallContext) -> None:
    # With no package named, `upgrade` moves those whose line in the Pipfile changed.
    _pipenv(context, "upgrade" if (context.root / "Pipfile.lock").exists() else "lock")


def hold(context: InstallContext, packages: Sequence[Hold]) -> str:
    return f"pipenv install {pip.pins(packages)}"


def _pipenv(context: InstallContext, *arguments: str) -> None:
    context.run(
        [tools.find(context, "pipenv", "pipenv>=2024"), *arguments],
        PIPENV_IGNORE_VIRTUALENVS="0",
        PIPENV_DONT_LOAD_ENV="1",
        PIPENV_NOSPIN="1",
    )
