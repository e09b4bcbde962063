"""What a change touches of one target, from the files alone.

This decides only what is measured. A file counts as a dependency unless it is known not to be
one, and `attribution` then finds out, by measuring, whether it did anything.
"""

import json
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec

from drift_bot.block.encoding import compact, sha256
from drift_bot.core.config.keys import INSTALL_FIELDS, RENDER_FIELDS, SOURCES, field_name
from drift_bot.core.config.load import CONFIG_FILE
from drift_bot.core.config.model import Target
from drift_bot.core.pins import PIN_FILE
from drift_bot.ecosystems.dependency_files import names_dependencies
from drift_bot.ecosystems.launchers.commands import launches
from drift_bot.ecosystems.other_locks import other_locks
from drift_bot.git.revision import ancestors, is_within, join, parent
from drift_bot.measure import versions
from drift_bot.measure.changed_files import sort_files
from drift_bot.measure.workbench import Plan, Workbench

_DIGESTED_FIELDS = ("python", "lock", "extras", "groups", "install")
_SOURCE_FIELDS = tuple(map(field_name, SOURCES))
_COMMAND_FIELDS = ("source", "serve")
# Only GitHub reads these, and update bots change them every week.
_WORKFLOWS = ".github/workflows"


@dataclass(frozen=True)
class Scope:
    dependencies_changed: bool
    source_changed: bool
    dependency_files: frozenset[str] = frozenset()
    """Changed files that count whole as dependencies."""
    version_files: frozenset[str] = frozenset()
    """Changed files in which only the versions that they name count."""
    possible_files: frozenset[str] = frozenset()
    """Changed files that name a new version, or that are too large to search for one."""
    data_files: frozenset[str] = frozenset()
    """Changed scripts and settings, from which a launcher may take its packages."""
    dependency_fields: tuple[str, ...] = ()
    """The changed fields of the target that count as dependencies."""
    by_update_bot: bool = False
    beyond_inputs: bool = False
    """The target may read a changed file that the cache's key does not cover."""
    other_locks: frozenset[str] = frozenset()
    """Changed files that could be the target's lock, and are not installed."""
    unread: frozenset[str] = frozenset()
    """Changed files near the target that look like dependency files, and that nothing installs."""

    @property
    def untouched(self) -> bool:
        return not (self.dependencies_changed or self.source_changed)

    def counting(self, files: frozenset[str]) -> "Scope":
        """With these files taken for dependencies too."""
        if not files:
            return self
        files |= self.dependency_files
        return replace(self, dependencies_changed=True, dependency_files=files)


DEPENDENCIES_ONLY = Scope(dependencies_changed=True, source_changed=False)


class Project(NamedTuple):
    """What some target of the repository is known to own."""

    folder: str
    dependency_files: frozenset[str]

    @classmethod
    def of(cls, plan: Plan) -> "Project":
        # With no lock, what its install reads is only a guess.
        files = plan.inputs.dependency_files if plan.recipe.lock else frozenset()
        return cls(plan.target.folder, files)

    def keeps_from(self, path: str, folder: str) -> bool:
        """Whether `path` is this project's, and so none of the target's in `folder`."""
        beside = not is_within(folder, self.folder)
        return path in self.dependency_files or (beside and is_within(path, self.folder))


def scope_of(
    base: Plan,
    head: Plan,
    changed: frozenset[str],
    projects: Sequence[Project] = (),
    *,
    by_update_bot: bool = False,
) -> Scope:
    inputs, folder = base.inputs | head.inputs, head.target.folder
    changed -= {CONFIG_FILE, PIN_FILE}
    read = frozenset(filter(inputs.covers, changed))
    unknown = changed - read
    if not inputs.reads_anything:
        unknown = frozenset(
            path
            for path in unknown
            if not is_within(path, _WORKFLOWS)
            and not any(project.keeps_from(path, folder) for project in projects)
        )
    files = sort_files(base, head, read | unknown)
    if not (inputs.reads_anything or by_update_bot):
        unknown &= files.suspect
    fields = _changed_fields(base.target, head.target)
    dependency_fields = [field for field in fields if _is_dependency_field(field, base, head)]
    dependencies_changed = bool(files.whole or files.with_versions or dependency_fields)
    source_changed = (
        bool((read | unknown) - files.whole - files.only_versions) or fields != dependency_fields
    )
    if by_update_bot:
        dependencies_changed, source_changed = dependencies_changed or source_changed, False
    uninstalled = changed.difference(
        inputs.dependency_files, *(project.dependency_files for project in projects)
    )
    return Scope(
        dependencies_changed=dependencies_changed,
        source_changed=source_changed,
        dependency_files=frozenset(files.whole),
        version_files=frozenset(files.with_versions),
        possible_files=frozenset(files.possible),
        data_files=frozenset(files.data - files.with_versions),
        dependency_fields=tuple(dependency_fields),
        by_update_bot=by_update_bot,
        beyond_inputs=bool(unknown),
        other_locks=other_locks(
            head.revision, head.target, head.recipe, head.revision.files.keys() & uninstalled
        ),
        unread=frozenset(
            path
            for path in filter(names_dependencies, uninstalled)
            if path in read or parent(path) in ancestors(folder)
        ),
    )


def same_dependencies(one: Plan, other: Plan) -> bool:
    """Whether two targets install from the same files, and name the same versions."""
    fields = _changed_fields(one.target, other.target)
    if any(_is_dependency_field(field, one, other) for field in fields):
        return False
    return one.inputs.dependency_files == other.inputs.dependency_files


def _changed_fields(base: Target, head: Target) -> list[str]:
    fields = ("folder", *INSTALL_FIELDS, *RENDER_FIELDS)
    return [field for field in fields if getattr(base, field) != getattr(head, field)]


def _is_dependency_field(field: str, base: Plan, head: Plan) -> bool:
    if field in INSTALL_FIELDS:
        return True
    fetched = any(launches(plan.target) or plan.target.remote_url for plan in (base, head))
    if fetched and field in _COMMAND_FIELDS:
        return True
    return bool(versions.moves(field, _as_text(base.target, field), _as_text(head.target, field)))


def _as_text(target: Target, field: str) -> str:
    value = getattr(target, field)
    if isinstance(value, dict):
        return "\n".join(f"{name}={setting}" for name, setting in value.items())
    return "\n".join(value) if isinstance(value, tuple) else str(value)


def with_dependencies_of(bench: Workbench, source: Plan, other: Plan, scope: Scope) -> Plan | None:
    """One side's source with the other's dependencies. There is none if the target moved."""
    if source.target.folder != other.target.folder:
        return None
    repository = bench.repository
    taken = scope.dependency_files | _local_packages_only_in(other, source, scope)
    files = {path: other.revision.files.get(path) for path in taken}
    for path in scope.version_files:
        data = source.revision.read(path) or b""
        # Every other byte must stay as it is, whatever the file's encoding.
        codec = json.detect_encoding(data), "surrogateescape"
        text = versions.with_versions_of(path, data.decode(*codec), other.revision.text(path))
        files[path] = repository.store_bytes(text.encode(*codec), source.revision.files[path].mode)
    fields = set(scope.dependency_fields)
    if "source" in fields:
        fields = fields.difference(["source"]).union(_SOURCE_FIELDS)
    if join(source.target.folder, source.target.source[1]) in scope.dependency_files:
        fields.add("servers")  # they are names in that file
    values = {field: getattr(other.target, field) for field in fields}
    try:
        target = msgspec.structs.replace(source.target, **values)
    except ValueError:  # half of each target is no valid target
        return None
    revision = repository.revision(repository.amended(source.revision.commit, files))
    return Plan(revision, target, other.recipe, other.as_of)


def _local_packages_only_in(plan: Plan, without: Plan, scope: Scope) -> set[str]:
    """Their files. Such a package cannot be installed from its manifest alone."""
    manifests = plan.recipe.ecosystem.MANIFESTS.FILES
    folders = {
        parent(path)
        for path in scope.dependency_files & plan.inputs.dependency_files
        if posixpath.basename(path) in manifests
    }
    return {
        path
        for folder in folders
        if not without.revision.below(folder)
        for path in plan.revision.below(folder)
    }


def dependency_digest(plan: Plan, scope: Scope = DEPENDENCIES_ONLY) -> str:
    """Acceptances in comments are bound to it, so its form must never change."""
    files = plan.inputs.dependency_files
    values = [getattr(plan.target, field) for field in _DIGESTED_FIELDS]
    changed = scope.dependency_files | scope.version_files
    if changed.isdisjoint(files):
        # The versions are somewhere else. Accepting one of them must not accept the next.
        files |= changed & plan.revision.files.keys()
        fields = (field for field in scope.dependency_fields if field in RENDER_FIELDS)
        values += [getattr(plan.target, field) for field in fields]
    contents = [[path, plan.revision.files[path].oid] for path in sorted(files)]
    return sha256(compact([contents, values]))
