"""pylock.toml, the standard lock file."""

from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.protocol import InstallerFiles
from drift_bot.ecosystems.python import missing_wheels, staleness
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
