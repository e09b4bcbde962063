"""From revisions and the command line to the targets that there are to measure."""

import contextlib
from dataclasses import dataclass, replace

import msgspec

from drift_bot.core.config.keys import RENDER_FIELDS, field_name
from drift_bot.core.config.load import CONFIG_FILE, config_in, folder_reader, suggest
from drift_bot.core.config.model import Config, Target
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import InputError, Undetermined
from drift_bot.core.mcp_config import ServerEntry, read_servers
from drift_bot.ecosystems import paths
from drift_bot.ecosystems.launchers.commands import runs_fetched_program
from drift_bot.ecosystems.python import interpreter
from drift_bot.git.repository import Repository
from drift_bot.git.revision import Revision, join
from drift_bot.measure import versions
from drift_bot.measure.versions import is_code
from drift_bot.measure.workbench import Plan


def require_targets(selection: Selection, *configs: Config | None) -> None:
    known = set[str]().union(*(config.targets for config in configs if config))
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


@dataclass(frozen=True)
class Pair:
    """Both sides of one target."""

    base: Plan | None
    """None where base's source plainly lacks the program."""
    head: Plan
    is_new: bool = False
    """Base's config lacks the target."""
    is_reviewed: bool = False
    """Base runs under its own config, and not under head's."""
    unplanned: str | None = None
    """Why base cannot be installed at all. `base` then only stands in for it."""


@dataclass(frozen=True)
class Plans:
    """Both sides of a change, by target. Each side's plans are by its own config."""

    base_revision: Revision
    head_revision: Revision
    base: dict[str, Plan]
    head: dict[str, Plan]
    every_plan: list[Plan]
    """Those of the targets that the command line leaves out, too."""
    policy: Config
    """Base's config, which the gate follows."""
    pricing: Config | None
    """Head's, so that a change that adds prices can use them. None where prices decide the gate."""
    unwatched: tuple[str, ...]
    config_files: frozenset[str]
    notes: dict[str, tuple[str, ...]]

    def pair(self, name: str) -> tuple[Plan, Plan]:
        """Where one side lacks the target, the other's stands in for it."""
        base = self.base.get(name) or replace(self.head[name], revision=self.base_revision)
        head = self.head.get(name) or replace(base, revision=self.head_revision)
        return base, head

    def to_observe(self, name: str) -> Pair:
        """For a target that head has."""
        head, own = self.head[name], self.policy.targets.get(name)
        if name in self.base:
            return Pair(self.base[name], head, is_reviewed=True)
        target = head.target
        is_fetched = target.source[0] != "mcp-config" and runs_fetched_program(target)
        if target.remote_url or is_fetched:
            return Pair(None, head, is_new=True)
        if not paths.exists(self.base_revision, target.folder):
            if moved := self._moved_into(target.folder):
                why = (
                    f"{moved} moves to {target.folder}, so base cannot be run under this config. "
                    "Merge the config and the move apart, or accept this change."
                )
                return Pair(self.pair(name)[0], head, is_new=True, unplanned=why)
            return Pair(None, head, is_new=True)
        try:
            base = under_heads_config(self.base_revision, own, head.target)
        except InputError as error:
            return Pair(self.pair(name)[0], head, is_new=own is None, unplanned=error.message)
        return Pair(base, head, is_new=own is None)

    def _moved_into(self, folder: str) -> str | None:
        """A file of code that base has elsewhere, where no target watches it."""
        base, head = self.base_revision, self.head_revision
        arrived = {head.files[path].oid for path in head.below(folder) if is_code(path)}
        for path in sorted(base.files.keys() - head.files.keys()):
            is_watched = any(plan.inputs.covers(path) for plan in self.base.values())
            if base.files[path].oid in arrived and not is_watched and base.text(path).strip():
                return path
        return None


def plan_change(
    repository: Repository, base: Revision, head: Revision, selection: Selection
) -> Plans:
    """A mistake that only base has must not fail the change that corrects it."""
    file = _committed_name(repository, selection)
    notes: dict[str, tuple[str, ...]] = {}
    new = _config_of(head, selection, file)
    try:
        old = _config_of(base, selection, file)
    except InputError as error:
        note = f"Base's config cannot be read: {error.message}"
        old, notes = None, dict.fromkeys(new.targets if new else (), (note,))
    if old is None and new is None:  # two commits from before the config was written
        old = new = selection.resolve(folder_reader(repository.root))
    require_targets(selection, old, new)
    policy = old or Config()
    head_plans, base_plans = plan_all(head, new or Config()), {}
    for name, target in policy.targets.items():
        try:
            base_plans[name] = _plan_base(base, target)
        except InputError as error:
            notes[name] = (f"On base, {error.message}",)
    return Plans(
        base_revision=base,
        head_revision=head,
        base=base_plans,
        head=head_plans,
        every_plan=[*base_plans.values(), *head_plans.values(), *_left_out(head, selection, file)],
        policy=policy,
        pricing=new if policy.tolerate_usd is None else None,
        unwatched=(old or new or policy).unwatched,
        config_files=frozenset([file] if file and not file.endswith("pyproject.toml") else []),
        notes=notes,
    )


def under_heads_config(base: Revision, own: Target | None, head: Target) -> Plan:
    """Base's files with head's settings. Any version stays as base's `own` config names it."""
    values: dict[str, object] = {"python": own.python if own else None}
    if own:
        values |= {"path": own.path, "partial": own.partial}
        for field in (field_name(head.source[0]), "install", "build", "serve"):
            old, new = getattr(own, field), getattr(head, field)
            values[field] = versions.with_versions_of(field, new, old) if old and new else new
        env = dict(head.env)
        for name in own.env.keys() & env.keys():
            if versions.moves("env", f"{name}={own.env[name]}", f"{name}={env[name]}"):
                env[name] = own.env[name]
        values["env"] = env
    plan = _plan_base(base, msgspec.structs.replace(head, **values))
    if head.python and not plan.target.python and not _has_own_python(plan):
        return plan.on_python(head.python)
    return plan


def _has_own_python(plan: Plan) -> bool:
    """Whether its files name one that can be had."""
    try:
        return bool(
            interpreter.declared(plan.revision, plan.target, plan.recipe) and plan.runtime()
        )
    except Undetermined:
        return False


def without_remote_servers(pair: Pair) -> tuple[list[str], Pair | None]:
    """Both sides would ask the same remote server, so `check` does not ask at all.

    This gives the labels of such servers, and the pair for the rest, if any.
    """
    base, head = pair.base, pair.head
    if base is None or any(
        getattr(base.target, one) != getattr(head.target, one) for one in RENDER_FIELDS
    ):
        return [], pair
    if head.target.remote_url:
        return [""], None
    old, new = _servers(base), _servers(head)
    shared = [
        name for name, one in new.items() if one.url and not one.command and old.get(name) == one
    ]
    old_rest = tuple(name for name in old if name not in shared)
    new_rest = tuple(name for name in new if name not in shared)
    if not shared or bool(old_rest) != bool(new_rest):
        return [], pair  # an empty `servers` would mean all of them
    if not new_rest:
        return shared, None
    return shared, replace(pair, base=_only(base, old_rest), head=_only(head, new_rest))


def _servers(plan: Plan) -> dict[str, ServerEntry]:
    key, file = plan.target.source
    if key != "mcp-config":
        return {}
    try:
        servers = read_servers(plan.revision.read(join(plan.target.folder, file)) or b"", file)
    except InputError:  # the render reports it, as that side's failure
        return {}
    chosen = plan.target.servers or servers
    if not servers.keys() >= set(chosen):
        return {}
    return {name: servers[name] for name in chosen}


def _only(plan: Plan, servers: tuple[str, ...]) -> Plan:
    return replace(plan, target=msgspec.structs.replace(plan.target, servers=servers))


def _plan_base(revision: Revision, target: Target) -> Plan:
    """Flags and a config from elsewhere apply to both sides, and may name files that head adds."""
    try:
        return Plan.of(revision, target)
    except InputError:
        for fewer in ({"inputs": ()}, {"lock": None}, {"inputs": (), "lock": None}):
            with contextlib.suppress(InputError):
                return Plan.of(revision, msgspec.structs.replace(target, **fewer))
        raise


def _committed_name(repository: Repository, selection: Selection) -> str | None:
    """The file that --config names, as git spells it."""
    if selection.config_file is None:
        return None
    path = selection.config_file.absolute().parent.resolve() / selection.config_file.name
    inside = path.is_relative_to(repository.root)
    return path.relative_to(repository.root).as_posix() if inside else None


def _config_of(revision: Revision, selection: Selection, file: str | None) -> Config | None:
    """A side's own copy of a named file counts, or a change could write the rules for itself."""
    if file and (data := revision.read(file)) and (own := config_in(data, file)):
        selection = replace(selection, config_file=None, config=own)
    return selection.resolve(revision.read)


def _left_out(revision: Revision, selection: Selection, file: str | None) -> list[Plan]:
    """With --target, another project's lock is still known to be that project's."""
    plans = []
    config = _config_of(revision, replace(selection, names=(), keys={}), file)
    for name, target in config.targets.items() if config and selection.names else ():
        if name not in selection.names:
            with contextlib.suppress(InputError):
                plans.append(Plan.of(revision, target))
    return plans
