"""go.mod and go.sum."""

import shlex
from collections.abc import Sequence

from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems import compiled
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.go import manifest
from drift_bot.ecosystems.holds import in_folder
from drift_bot.ecosystems.protocol import Hold, InstallerFiles
from drift_bot.git.revision import join

# A project whose modules are all local has no go.sum.
FILES = InstallerFiles(
    locks=("go.sum",), unlocked=("go.mod",), secondary=True, package_ecosystem="gomod"
)
REPLACED_BY = " => "


def install(context: InstallContext) -> None:
    if compiled.find("go", context.target) and not is_vendored(context):
        context.run(["go", "mod", "download"])


def relock(context: InstallContext) -> None:
    if is_vendored(context):
        raise Undetermined("a project with a vendor folder cannot be upgraded")
    context.run(["go", "mod", "tidy"])


def hold(context: InstallContext, packages: Sequence[Hold]) -> str:
    present = manifest.modules(context.revision, context.recipe.root)
    edits, wanted = [], []
    for package in packages:
        version, _, replacement = package.version.partition(REPLACED_BY)
        now = present.get(package.name, manifest.Module("", False))
        if now.is_local and now.replacement == replacement:
            return ""  # the folder itself was changed
        if replacement:
            edits.append(f"-replace={package.name}={replacement}")
        elif now.replacement:
            edits.append(f"-dropreplace={package.name}")
        wanted.append(f"{package.name}@{version}")
    steps = [["go", "mod", "edit", *edits]] if edits else []
    steps.append(["go", "get", *wanted])
    if is_vendored(context):
        steps.append(["go", "mod", "vendor"])
    return in_folder(context.recipe.root, " && ".join(map(shlex.join, steps)))


def is_vendored(context: InstallContext) -> bool:
    return join(context.recipe.root, "vendor/modules.txt") in context.revision.files
