"""From a revision and the command line to the targets that there are to measure."""

from drift_bot.core.config.load import CONFIG_FILE, folder_reader, suggest
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import InputError
from drift_bot.git.repository import Repository
from drift_bot.git.revision import Revision
from drift_bot.measure.workbench import Plan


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


def config_at(
    repository: Repository, ref: str | None, selection: Selection
) -> tuple[Revision, Config]:
    """Of `ref`, or else of the working tree. A commit older than the config borrows today's."""
    revision = repository.revision(repository.resolve(ref) if ref else repository.working_tree())
    config = selection.resolve(revision.read) or selection.resolve(folder_reader(repository.root))
    require_targets(selection, config)
    assert config
    return revision, config


def plan_all(revision: Revision, config: Config) -> dict[str, Plan]:
    plans = {}
    for name, target in config.targets.items():
        try:
            plans[name] = Plan.of(revision, target)
        except InputError as error:
            raise InputError(f"target {name}: {error.message}") from error
    return plans
