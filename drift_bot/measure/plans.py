"""From a revision and the command line to the targets that there are to measure."""

from drift_bot.core.config.load import CONFIG_FILE, suggest
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import InputError
from drift_bot.trees.revision import Revision
from drift_bot.trees.workbench import Plan


def require_targets(selection: Selection, *configs: Config | None) -> None:
    known = {name for config in configs if config for name in config.targets}
    if missing := [name for name in selection.names if name not in known]:
        hint = f" {suggest(missing[0], known)}" if known else ""
        raise InputError(f"there is no target named {missing[0]}.{hint}")
    if not known:
        raise InputError(
            f"no targets: found none in {CONFIG_FILE} or in pyproject.toml's [tool.drift-bot]. "
            "Run `drift-bot init`, or name a source with --import, --mcp, --command or --capture."
        )


def plan_all(revision: Revision, config: Config) -> dict[str, Plan]:
    plans = {}
    for name, target in config.targets.items():
        try:
            plans[name] = Plan.of(revision, target)
        except InputError as error:
            raise InputError(f"target {name}: {error.message}") from error
    return plans
