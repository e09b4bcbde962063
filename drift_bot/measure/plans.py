"""From revisions and the command line to the targets that there are to measure."""

import contextlib
import operator
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from posixpath import basename

from msgspec import Struct, structs

from drift_bot.core.config.keys import RENDER_FIELDS, field_name
from drift_bot.core.config.load import CONFIG_FILE, config_in, folder_reader, suggest
from drift_bot.core.config.model import Config, Target
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import InputError, Undetermined
from drift_bot.core.mcp_config import ServerEntry, read_servers
from drift_bot.ecosystems import paths
from drift_bot.ecosystems.launchers.commands import runs_fetched_program
from drift_bot.ecosystems.python import interpreter
from drift_bot.git.repository import OWN_AUTHOR, Repository
from drift_bot.git.revision import Revision, is_within, join
from drift_bot.measure import versions
from drift_bot.measure.change import Change, change_between
from drift_bot.measure.workbench import Plan
from drift_bot.report.pins import PIN_FILE

# Not every `[bot]`, since some of them write features. A batch's own commits combine updates.
_UPDATE_BOT = re.compile(rf"(?i)dependabot|renovate|pyup|depfu|snyk-bot|^{OWN_AUTHOR} ")


class PlannedSides(Struct, frozen=True):
    """Both sides of one target, before either is installed."""

    base: Plan
    head: Plan
    change: Change
    is_new: bool
    """Base's config lacks the target."""
    reviewed: bool
    """Base runs under its own config, so all of it has been merged, and it may fill the caches."""
    lacks_program: bool = False
    """Base's source plainly has no such program, so base is not run."""
    error: Undetermined | None = None
    """Why base cannot even be installed, though it may have the program."""


class Plans:
    """Both sides of a change, by target. Each side is planned by its own config."""

    def __init__(
        self,
        repository: Repository,
        base: Revision,
        head: Revision,
        selection: Selection,
        authors: Sequence[str] = (),
    ) -> None:
        self.base_revision, self.head_revision = base, head
        self.notes: dict[str, list[str]] = {}
        """By target. A mistake that only base has is a note, so that a change can correct it."""

        file = _committed_config(repository, selection)
        old, new = None, _config_of(head, selection, file)
        try:
            old = _config_of(base, selection, file)
        except InputError as error:
            for name in new.targets if new else ():
                self.notes[name] = [f"Base's config cannot be read: {error.message}"]
        if old is None and new is None:  # two commits from before the config was written
            old = new = selection.resolve(folder_reader(repository.root))
        require_targets(selection, old, new)
        self.policy = old or Config()
        """Base's config, which the gate follows."""
        self.pricing = new if self.policy.tolerate_usd is None else None
        """Head's, so that a change can use prices that it adds. None if prices decide the gate."""
        self._unwatched = (old or new or self.policy).unwatched

        self.head = plan_all(head, new or Config())
        self.base: dict[str, Plan] = {}
        for name, target in self.policy.targets.items():
            try:
                self.base[name] = _plan_base(base, target)
            except InputError as error:
                self.notes[name] = [f"On base, {error.message}"]
        self.every_plan = [*self.base.values(), *self.head.values()]
        if selection.names:
            # With --target, another project's lock must still be known as that project's.
            whole = _config_of(head, replace(selection, names=(), keys={}), file) or Config()
            for name in whole.targets.keys() - set(selection.names):
                with contextlib.suppress(InputError):
                    self.every_plan.append(Plan.of(head, whole.targets[name]))

        self.changed = head.changed_from(base)
        self._own_files = {CONFIG_FILE, PIN_FILE}  # drift-bot's, which no program reads
        if file and not file.endswith("pyproject.toml"):
            self._own_files.add(file)
        self._by_update_bot = bool(authors) and all(map(_UPDATE_BOT.search, authors))
        self.changes = {name: self.change(name) for name in self.head | self.base}
        self.read_by_commands: set[str] = set()
        """Filled in as targets are measured: what those with an `install` or a `build` opened."""

    def pair(self, name: str) -> tuple[Plan, Plan]:
        """Return base and head. Where one side lacks the target, the other's settings stand in."""
        base = self.base.get(name) or structs.replace(self.head[name], revision=self.base_revision)
        head = self.head.get(name) or structs.replace(base, revision=self.head_revision)
        return base, head

    def change(self, name: str, read: Collection[str] = ()) -> Change:
        """Sort what the change touches of a target. `read` are files that it was seen to open."""
        base, head = self.pair(name)
        changed = self.changed - self._own_files
        inputs, elsewhere = set(), set()
        if base.inputs.reads_anything or head.inputs.reads_anything:
            read = changed
        for path in changed:
            if path in read or base.inputs.covers(path) or head.inputs.covers(path):
                inputs.add(path)
            elif not (self.is_unwatched(path) or self._belongs_to_others(path, head.target)):
                elsewhere.add(path)
        installed = [plan.inputs.dependency_files for plan in (base, head)]
        installed += [plan.inputs.dependency_files for plan in self.every_plan if plan.recipe.lock]
        change = change_between(base, head, inputs, elsewhere, self._by_update_bot)
        return structs.replace(change, uninstalled=changed.difference(*installed))

    def is_unwatched(self, path: str) -> bool:
        return any(is_within(path, join(place.replace("\\", "/"))) for place in self._unwatched)

    def _belongs_to_others(self, path: str, target: Target) -> bool:
        """Whether a file is another target's, and so no reason to measure this one."""
        for plan in self.every_plan:
            # With no lock, what a target's install reads is only a guess.
            if plan.recipe.lock and path in plan.inputs.dependency_files:
                return True
            folder = plan.target.folder
            if is_within(path, folder) and not is_within(target.folder, folder):
                return True
        # Only GitHub reads these, and update bots change them every week.
        return is_within(path, ".github/workflows")

    def to_observe(self, name: str) -> PlannedSides:
        """Choose the base to compare head with. One without the target borrows head's config."""
        base, head = self.pair(name)
        target, own = head.target, self.policy.targets.get(name)
        planned = PlannedSides(base, head, self.changes[name], own is None, name in self.base)
        if planned.reviewed:
            return planned
        if target.remote_url or (target.source[0] != "mcp-config" and runs_fetched_program(target)):
            return structs.replace(planned, lacks_program=True)  # the config alone brings it
        if paths.exists(base.revision, target.folder):
            try:
                return structs.replace(planned, base=under_heads_config(base.revision, own, target))
            except InputError as error:
                return structs.replace(planned, error=Undetermined(error.message))
        # The folder is new, but the program in it may only have moved there.
        if moved := self._moved_into(target.folder):
            why = (
                f"{moved} moves to {target.folder}, so base cannot be run under this config. "
                "Merge the config and the move apart, or accept this change."
            )
            return structs.replace(planned, error=Undetermined(why))
        return structs.replace(planned, lacks_program=True)

    def _moved_into(self, folder: str) -> str | None:
        """Find a file of code in `folder` that base has elsewhere, where no target watches it."""
        base, head = self.base_revision, self.head_revision
        arrived = list(filter(versions.is_code, head.below(folder)))
        # A file that moves may be renamed or edited on the way. If it is both, we cannot tell.
        contents, names = {head.files[path].oid for path in arrived}, set(map(basename, arrived))
        for path in sorted(base.files.keys() - head.files.keys()):
            is_watched = any(plan.inputs.covers(path) for plan in self.base.values())
            has_moved = base.files[path].oid in contents or basename(path) in names
            if has_moved and not is_watched and base.text(path).strip():
                return path
        return None


def entry_name(target: str, label: str) -> str:
    """Name a report's entry. A target's further agents or servers each have a label."""
    return f"{target}/{label}" if label else target


# Configs


def require_targets(selection: Selection, *configs: Config | None) -> None:
    """Raise an error if the configs have no target, or lack one that the command line names."""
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
    """Read the config at `ref`, or else in the working tree.

    A commit that is older than the config borrows today's.
    """
    revision = repository.revision(repository.resolve(ref) if ref else repository.working_tree())
    config = selection.resolve(revision.read) or selection.resolve(folder_reader(repository.root))
    require_targets(selection, config)
    assert config
    return revision, config


def _committed_config(repository: Repository, selection: Selection) -> str | None:
    """Spell the file that --config names as git does. None if it is outside the repository."""
    if file := selection.config_file:
        path = file.absolute().parent.resolve() / file.name
        if path.is_relative_to(repository.root):
            return path.relative_to(repository.root).as_posix()
    return None


def _config_of(revision: Revision, selection: Selection, file: str | None) -> Config | None:
    # Each side has its own copy of a named file, or a change could write the rules for itself.
    data = revision.read(file) if file else None
    if file and data and (committed := config_in(data, file)):
        selection = replace(selection, config_file=None, config=committed)
    return selection.resolve(revision.read)


# Plans of one side


def plan_all(revision: Revision, config: Config) -> dict[str, Plan]:
    plans = {}
    for name, target in config.targets.items():
        try:
            plans[name] = Plan.of(revision, target)
        except InputError as error:
            raise InputError(f"target {name}: {error.message}") from error
    return plans


def _plan_base(revision: Revision, target: Target, **settings: object) -> Plan:
    """Plan base, if need be without `inputs` or `lock`.

    Flags and a config from elsewhere apply to both sides, and may name files that head adds.
    """
    try:
        return Plan.of(revision, target, **settings)
    except InputError:
        for fewer in ({"inputs": ()}, {"lock": None}, {"inputs": (), "lock": None}):
            with contextlib.suppress(InputError):
                return Plan.of(revision, target, **settings, **fewer)
        raise


def under_heads_config(base: Revision, own: Target | None, head: Target) -> Plan:
    """Plan base's files with head's settings, but with the versions in base's `own` config.

    With head's versions, the update would be compared with itself.
    """
    settings: dict[str, object] = {"python": own.python if own else None}
    if own:
        env = dict(head.env)
        for name in own.env.keys() & env.keys():
            if versions.moves("env", f"{name}={own.env[name]}", f"{name}={env[name]}"):
                env[name] = own.env[name]
        settings |= {"path": own.path, "partial": own.partial, "env": env}
        for field in (field_name(head.source[0]), "install", "build", "serve"):
            old, new = getattr(own, field), getattr(head, field)
            if old and new:
                settings[field] = versions.with_versions_of(field, new, old)
    plan = _plan_base(base, head, **settings)
    if plan.target.python or not head.python:
        return plan
    # Base takes head's interpreter only if its own files name none that can be had.
    with contextlib.suppress(Undetermined):
        if interpreter.declared(plan) and plan.runtime():
            return plan
    return plan.with_settings(python=head.python)


# Remote servers


def without_remote_servers(planned: PlannedSides) -> tuple[list[str], PlannedSides | None]:
    """Return the labels of the remote servers, and the plans for the other servers, if any.

    Both sides would ask the same remote server, so `check` does not ask at all.
    """
    base, head = planned.base, planned.head
    settings = operator.attrgetter(*RENDER_FIELDS)
    if planned.lacks_program or settings(base.target) != settings(head.target):
        return [], planned
    if head.target.remote_url:
        return [""], None
    old, new = _servers(base), _servers(head)
    alike = [name for name in new if old.get(name) == new[name]]
    remote = [name for name in alike if new[name].url and not new[name].command]
    old_local = tuple(name for name in old if name not in remote)
    new_local = tuple(name for name in new if name not in remote)
    if remote and not (old_local or new_local):
        return remote, None
    # One side alone cannot be left without servers, since an empty `servers` means all of them.
    if not (remote and old_local and new_local):
        return [], planned
    base, head = base.with_settings(servers=old_local), head.with_settings(servers=new_local)
    return remote, structs.replace(planned, base=base, head=head)


def _servers(plan: Plan) -> dict[str, ServerEntry]:
    """Read the servers that an `mcp-config` target starts, by name."""
    key, file = plan.target.source
    if key == "mcp-config":
        # The run reports a bad file or an unknown server, as that side's failure.
        with contextlib.suppress(InputError, KeyError):
            servers = read_servers(plan.revision.read(join(plan.target.folder, file)) or b"", file)
            return {name: servers[name] for name in plan.target.servers or servers}
    return {}
