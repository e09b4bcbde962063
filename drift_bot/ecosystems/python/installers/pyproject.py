"""A pyproject.toml or setup.py with no lock."""

from drift_bot.ecosystems.context import InstallContext, each
from drift_bot.ecosystems.protocol import InstallerFiles
from drift_bot.ecosystems.python import missing_wheels
from drift_bot.ecosystems.python.installers import pip

FILES = InstallerFiles(unlocked=("pyproject.toml", "setup.py"), package_ecosystem="pip")


def install(context: InstallContext) -> None:
    target = context.target
    if pip.is_package(context):
        extras = f"[{','.join(target.extras)}]" if target.extras else ""
        arguments = ["--editable", f".{extras}", *each("--group", target.groups)]
    else:
        arguments = ["--requirements", str(context.lock), *pip.selection(context)]
    with missing_wheels.explained(context):
        pip.install_as_of_moment(context, *arguments)


def unmet(context: InstallContext) -> list[str]:
    return []
