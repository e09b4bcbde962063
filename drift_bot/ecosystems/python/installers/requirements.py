"""Requirements files, pinned or not."""

import contextlib

from drift_bot.core.errors import DriftBotError
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.protocol import InstallerFiles
from drift_bot.ecosystems.python import missing_wheels, staleness
from drift_bot.ecosystems.python.installers import pip
from drift_bot.ecosystems.python.requirements_file import read_requirements

FILES = InstallerFiles(
    locks=("requirements.txt", "requirements.lock"),
    variants=("*requirements*.txt", "requirements/*.txt"),
    on_request=("*.txt", "*.in", "*.lock", "*.pip"),
    unlocked=("requirements.in",),
    runs_beside_lock=False,
    package_ecosystem="pip",
)


def install(context: InstallContext) -> None:
    assert context.recipe.lock
    listed = read_requirements(context.revision, context.recipe.lock, context.recipe.root)
    if listed.all_pinned and not listed.references:
        # Asking the index about each pin takes longer than installing it from uv's cache. The
        # real install below then checks the result, and adds whatever is missing.
        with contextlib.suppress(DriftBotError):
            pip.uv_pip(context, "install", "--offline", "--no-deps", "--requirements", context.lock)
    with missing_wheels.explained(context):
        pip.install_as_of_moment(context, "--requirements", context.lock)
    pip.add_project(context)


unmet = staleness.of_project
