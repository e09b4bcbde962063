"""A pyproject.toml or setup.py with no lock."""

from drift_bot.ecosystems.context import InstallContext, each
from drift_bot.ecosystems.protocol import InstallerFiles
from drift_bot.ecosystems.python.installers import pip

FILES = InstallerFiles(unlocked=("pyproject.toml", "setup.py"))


def install(context: InstallContext) -> None:
    if not pip.is_package(context):
        pip.install_as_of_moment(context, "--requirements", context.lock, *pip.selection(context))
        return
    extras = f"[{','.join(context.target.extras)}]" if context.target.extras else ""
    pip.install_as_of_moment(
        context, "--editable", f".{extras}", *each("--group", context.target.groups)
    )


def relock(context: InstallContext) -> None:
    """There is no lock: the manifest is all that an install reads."""


hold = pip.constraints
