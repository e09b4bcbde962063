"""What a change touches of one target, from the files alone."""

from dataclasses import dataclass

import msgspec

from drift_bot.block.encoding import compact, sha256
from drift_bot.core.config.keys import INSTALL_FIELDS, RENDER_FIELDS
from drift_bot.core.config.load import CONFIG_FILE
from drift_bot.core.config.model import Target
from drift_bot.core.pins import PIN_FILE
from drift_bot.git.revision import ancestors, parent
from drift_bot.measure.inputs import inputs_of, names_dependencies
from drift_bot.measure.workbench import Plan, Workbench

_DIGESTED_FIELDS = ("python", "lock", "extras", "groups", "install")


@dataclass(frozen=True)
class Scope:
    dependencies_changed: bool
    source_changed: bool
    dependency_files: frozenset[str]
    """Of either side."""
    unread: frozenset[str]
    """Changed files near the target that look like dependency files, and that it does not read."""

    @property
    def untouched(self) -> bool:
        return not (self.dependencies_changed or self.source_changed)


DEPENDENCIES_ONLY = Scope(True, False, frozenset(), frozenset())


def scope_of(base: Plan, head: Plan, changed: frozenset[str]) -> Scope:
    inputs = inputs_of(base.revision, base.target, base.recipe)
    inputs |= inputs_of(head.revision, head.target, head.recipe)
    others = changed - inputs.dependency_files - {CONFIG_FILE, PIN_FILE}
    above = ancestors(head.target.folder)
    return Scope(
        dependencies_changed=bool(changed & inputs.dependency_files)
        or _differ(base.target, head.target, ("folder", *INSTALL_FIELDS)),
        source_changed=any(map(inputs.covers, others))
        or _differ(base.target, head.target, ("folder", *RENDER_FIELDS)),
        dependency_files=inputs.dependency_files,
        unread=frozenset(
            path
            for path in others
            if names_dependencies(path) and (inputs.covers(path) or parent(path) in above)
        ),
    )


def _differ(one: Target, other: Target, keys: tuple[str, ...]) -> bool:
    return any(getattr(one, key) != getattr(other, key) for key in keys)


def dependency_digest(plan: Plan) -> str:
    """Acceptances in comments are bound to it, so its form must never change."""
    files = sorted(inputs_of(plan.revision, plan.target, plan.recipe).dependency_files)
    contents = [[path, plan.revision.files[path].oid] for path in files]
    return sha256(compact([contents, [getattr(plan.target, key) for key in _DIGESTED_FIELDS]]))


def on_base_dependencies(bench: Workbench, base: Plan, head: Plan, scope: Scope) -> Plan | None:
    """Head's source with base's dependency files. There is no such thing if the target moved."""
    if base.target.folder != head.target.folder:
        return None
    files = {path: base.revision.files.get(path) for path in scope.dependency_files}
    revision = bench.repository.revision(bench.repository.amended(head.revision.commit, files))
    keys = {key: getattr(base.target, key) for key in INSTALL_FIELDS}
    return Plan(revision, msgspec.structs.replace(head.target, **keys), base.recipe, base.as_of)
