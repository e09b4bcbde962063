"""What a change touches of one target, from the files alone.

This decides only what is measured, and what a mix must put back. Whether any of it did something
is then found out by experiment, in `cause`.
"""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

from drift_bot.block.encoding import compact, sha256
from drift_bot.core.config.keys import INSTALL_FIELDS, RENDER_FIELDS
from drift_bot.core.config.load import CONFIG_FILE
from drift_bot.core.config.model import Target
from drift_bot.core.pins import PIN_FILE
from drift_bot.ecosystems.launchers.commands import launches
from drift_bot.ecosystems.registry import may_change_versions, names_dependencies
from drift_bot.git.revision import is_within, join
from drift_bot.measure import versions
from drift_bot.measure.vendored import vendored_files
from drift_bot.measure.workbench import Plan

_DIGESTED_FIELDS = ("python", "lock", "extras", "groups", "install")
# Only GitHub reads these, and update bots change them every week.
_WORKFLOWS = ".github/workflows"


@dataclass(frozen=True)
class Change:
    listings: frozenset[str] = frozenset()
    """Locks, manifests and installers' settings, changed where it can bear on versions."""
    vendored: frozenset[str] = frozenset()
    """Other people's code in the repository: submodules, archives, patches and copies."""
    with_versions: frozenset[str] = frozenset()
    """Any other files in which a version moved, as in `kit==2` in a shell script."""
    source: frozenset[str] = frozenset()
    """Files in which something other than a dependency changed."""
    dependency_fields: tuple[str, ...] = ()
    source_fields: tuple[str, ...] = ()
    """The target's own keys that changed, of each kind."""
    only_updates: bool = False
    """An update bot or a forecast made it, so none of it is the project's own edit."""
    uninstalled: frozenset[str] = frozenset()
    """Changed files that no target of the repository installs from."""

    @property
    def dependency_files(self) -> frozenset[str]:
        return self.listings | self.vendored | self.with_versions

    @property
    def touches_dependencies(self) -> bool:
        return bool(self.dependency_files or self.dependency_fields or self.only_updates)

    @property
    def is_empty(self) -> bool:
        return not (
            self.dependency_files or self.dependency_fields or self.source or self.source_fields
        )


UPGRADE = Change(only_updates=True)


def change_between(
    base: Plan,
    head: Plan,
    changed: frozenset[str],
    every_plan: Sequence[Plan] = (),
    *,
    unwatched: Sequence[str] = (),
    by_update_bot: bool = False,
) -> Change:
    """`changed` are the changed files, and `every_plan` is for all the repository's targets."""
    changed -= {CONFIG_FILE, PIN_FILE}
    inputs = {path for path in changed if base.inputs.covers(path) or head.inputs.covers(path)}
    reads_anything = base.inputs.reads_anything or head.inputs.reads_anything
    elsewhere = changed - inputs
    if not reads_anything:
        elsewhere -= {path for path in elsewhere if is_unwatched(path, unwatched)}
        elsewhere = frozenset(
            path for path in elsewhere if not _belongs_to_others(path, head.target, every_plan)
        )
    files = (inputs | elsewhere) - _moved_along(base, head, changed)

    vendored = vendored_files(base, head, frozenset(files))
    listings = {path for path in files - vendored if _is_listing(path, base, head)}
    # A script's header and a setup.py list dependencies in the midst of the project's own code.
    source = set(filter(versions.is_code, listings))
    with_versions = set()
    for path in files - vendored - listings:
        old, new = (versions.searchable(side.revision, path) for side in (base, head))
        if old and new and versions.moves(path, old, new):
            with_versions.add(path)
            if versions.with_versions_of(path, new, old) != old:
                source.add(path)
        elif path in inputs or reads_anything or by_update_bot:
            source.add(path)
        elif versions.changes_number(path, old, new):
            source.add(path)  # a script may take that number for a version

    fields = _changed_fields(base.target, head.target)
    dependency_fields = [field for field in fields if _is_dependency_field(field, base, head)]
    installed = [plan.inputs.dependency_files for plan in (base, head)]
    installed += [plan.inputs.dependency_files for plan in every_plan if plan.recipe.lock]
    return Change(
        listings=frozenset(listings),
        vendored=frozenset(vendored),
        with_versions=frozenset(with_versions),
        source=frozenset(source),
        dependency_fields=tuple(dependency_fields),
        source_fields=tuple(field for field in fields if field not in dependency_fields),
        only_updates=by_update_bot,
        uninstalled=changed.difference(*installed),
    )


def is_unwatched(path: str, unwatched: Sequence[str]) -> bool:
    return any(is_within(path, join(place.replace("\\", "/"))) for place in unwatched)


def _belongs_to_others(path: str, target: Target, every_plan: Sequence[Plan]) -> bool:
    for plan in every_plan:
        # With no lock, what a target's install reads is only a guess.
        if plan.recipe.lock and path in plan.inputs.dependency_files:
            return True
        folder = plan.target.folder
        if is_within(path, folder) and not is_within(target.folder, folder):
            return True
    return is_within(path, _WORKFLOWS)


def _is_listing(path: str, base: Plan, head: Plan) -> bool:
    if names_dependencies(path) or versions.is_code(path):
        # Of these, the ecosystems can tell which parts matter.
        return may_change_versions(base.revision, head.revision, path)
    return path in base.inputs.dependency_files or path in head.inputs.dependency_files


def _moved_along(base: Plan, head: Plan, changed: frozenset[str]) -> set[str]:
    """Where the target's folder moved, both names of each file that moved with it, unedited."""
    old, new, moved = base.revision.files, head.revision.files, set()
    for path in (changed & old.keys()) - new.keys():
        other = join(head.target.folder, posixpath.relpath(path, base.target.folder))
        if other not in old and new.get(other) == old[path]:
            moved |= {path, other}
    return moved


def _changed_fields(base: Target, head: Target) -> list[str]:
    fields = ("folder", *INSTALL_FIELDS, *RENDER_FIELDS)
    return [field for field in fields if getattr(base, field) != getattr(head, field)]


def _is_dependency_field(field: str, base: Plan, head: Plan) -> bool:
    if field in INSTALL_FIELDS:
        return True
    fetched = any(launches(plan.target) or plan.target.remote_url for plan in (base, head))
    if fetched and field in ("source", "serve"):
        return True
    return bool(versions.moves_in_field(base.target, head.target, field))


def same_dependencies(one: Plan, other: Plan) -> bool:
    """Whether two targets install from the same files, and name the same versions."""
    fields = _changed_fields(one.target, other.target)
    if any(_is_dependency_field(field, one, other) for field in fields):
        return False
    return one.inputs.dependency_files == other.inputs.dependency_files


def dependency_digest(plan: Plan, change: Change = UPGRADE) -> str:
    """Acceptances in comments are bound to it, so its value must never change."""
    files = plan.inputs.dependency_files
    values = [getattr(plan.target, field) for field in _DIGESTED_FIELDS]
    if change.dependency_files.isdisjoint(files):
        # The versions are somewhere else. Accepting one of them must not accept the next.
        files |= change.dependency_files & plan.revision.files.keys()
        fields = (field for field in change.dependency_fields if field in RENDER_FIELDS)
        values += [getattr(plan.target, field) for field in fields]
    contents = [[path, plan.revision.files[path].oid] for path in sorted(files)]
    return sha256(compact([contents, values]))
