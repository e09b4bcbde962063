"""go.mod and go.sum."""

from drift_bot.ecosystems import compiled
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.protocol import InstallerFiles
from drift_bot.git.revision import join

# A project whose modules are all local has no go.sum.
FILES = InstallerFiles(
    locks=("go.sum",), unlocked=("go.mod",), secondary=True, package_ecosystem="gomod"
)
REPLACED_BY = " => "


def install(context: InstallContext) -> None:
    if compiled.find("go", context.target) and not is_vendored(context):
        context.run(["go", "mod", "download"])


def is_vendored(context: InstallContext) -> bool:
    return join(context.recipe.root, "vendor/modules.txt") in context.revision.files
