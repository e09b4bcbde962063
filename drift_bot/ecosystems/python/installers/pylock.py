"""pylock.toml, the standard lock file."""

import posixpath
import shlex
from collections.abc import Sequence

from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.holds import argument, in_folder
from drift_bot.ecosystems.protocol import Hold, InstallerFiles
from drift_bot.ecosystems.python import holding, manifest, missing_wheels, staleness
from drift_bot.ecosystems.python.installers import pip

FILES = InstallerFiles(
    locks=("pylock.toml",),
    variants=("pylock.*.toml",),
    runs_beside_lock=False,
    package_ecosystem="pip",
)


def install(context: InstallContext) -> None:
    # A lock that was exported for one selection has no extras or groups to choose from.
    text = context.revision.text(context.recipe.lock or "")
    has_choices = " in extras" in text or " in dependency_groups" in text
    chosen = pip.selection(context) if has_choices else []
    with missing_wheels.explained(context):
        pip.uv_pip(context, "install", "--requirements", context.lock, *chosen)
    pip.add_project(context)


unmet = staleness.of_project


def relock(context: InstallContext) -> None:
    output = ("--output-file", context.lock)
    pip.uv_pip(
        context, "compile", "pyproject.toml", *output, *pip.selection(context), cwd=context.project
    )


def hold(context: InstallContext, packages: Sequence[Hold]) -> str:
    recipe = context.recipe
    if not manifest.sections(context.revision, recipe, recipe.project):
        return ""  # we do not know what it was made from
    lock = posixpath.relpath(f"/{recipe.lock}", f"/{recipe.project}")
    words = [
        "uv",
        "pip",
        "compile",
        "pyproject.toml",
        *pip.selection(context),
        "-o",
        argument(lock),
    ]
    edits = holding.command(holding.additions(context, packages, []), holding.uv_add("--frozen"))
    return f"{edits} && {in_folder(recipe.project, shlex.join(words))}"
