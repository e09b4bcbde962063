"""What a change touches of one target, from the files alone.

This decides only what is measured, and what a mix must put back. Whether any of it had an effect
is then found out by experiment, in `cause`.
"""

import csv
import posixpath
import re
from collections.abc import Set
from itertools import chain, product

from msgspec import Struct

from drift_bot.block.encoding import compact, sha256
from drift_bot.core.config.keys import INSTALL_FIELDS, RENDER_FIELDS
from drift_bot.ecosystems.launchers.commands import launches
from drift_bot.ecosystems.registry import may_change_versions, names_dependencies
from drift_bot.ecosystems.walk import named_inputs
from drift_bot.git import revision as git
from drift_bot.git.revision import ancestors, is_within, join, parent
from drift_bot.measure import versions
from drift_bot.measure.workbench import Plan

_DIGESTED_FIELDS = ("python", "lock", "extras", "groups", "install")

# An application may have a package of its own with one of these names.
_PLAIN_WORDS = ("vendor", "third_party", "third-party", "thirdparty", "3rdparty")
_VENDOR_FOLDERS = (*_PLAIN_WORDS, "vendored", "_vendor", "site-packages", "node_modules")
# These say less, and count only where a package inside moves its version too.
_LIKELY_VENDOR_FOLDERS = ("extern", "external", "externals", "deps", "bundled")
_VERSIONED_FOLDER = r"[A-Za-z][-@]v?\d+(\.\d+)+$"
_LICENCES = ("LICENSE", "LICENSE.txt", "LICENSE.md", "LICENSE.rst", "LICENCE", "COPYING")
_PACKAGED = (
    *(".whl", ".egg", ".pyz", ".jar", ".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst"),
    *(".so", ".dylib", ".node", ".wasm", ".min.js"),
    *(".patch", ".diff"),  # which a build applies to an installed package
)


class Change(Struct, frozen=True):
    """The changed files and settings of one target, sorted into dependencies and source."""

    package_lists: Set[str] = frozenset()
    """Locks, manifests and installers' settings, changed where it can bear on versions."""
    vendored: Set[str] = frozenset()
    """Other people's code in the repository: submodules, archives, patches and copies."""
    with_versions: Set[str] = frozenset()
    """Any other files in which a version moved, as in `kit==2` in a shell script."""
    source: frozenset[str] = frozenset()
    """Files in which something other than a dependency changed."""
    dependency_fields: tuple[str, ...] = ()
    source_fields: tuple[str, ...] = ()
    """The target's own keys that changed, of each kind."""
    only_updates: bool = False
    """An update bot or a forecast made it, so none of it is the project's own edit."""
    uninstalled: Set[str] = frozenset()
    """Changed files that no target of the repository installs from."""

    @property
    def dependency_files(self) -> set[str]:
        return {*self.package_lists, *self.vendored, *self.with_versions}

    @property
    def touches_dependencies(self) -> bool:
        return bool(self.dependency_files or self.dependency_fields or self.only_updates)

    @property
    def is_empty(self) -> bool:
        fields = self.dependency_fields + self.source_fields
        return not (self.dependency_files or self.source or fields)


UPGRADE = Change(only_updates=True)


def change_between(
    base: Plan, head: Plan, inputs: set[str], elsewhere: set[str], by_update_bot: bool = False
) -> Change:
    """Sort the changed files: the target's `inputs`, and those `elsewhere` that nobody owns."""
    files = inputs | elsewhere
    files -= _moved_with_the_target(base, head, files)
    vendored = _vendored_files(base, head, files)
    package_lists = {path for path in files - vendored if _is_package_list(path, base, head)}
    # A script's header and a setup.py list dependencies in the midst of the project's own code.
    source = set(filter(versions.is_code, package_lists))
    with_versions = set()
    for path in files - vendored - package_lists:
        old, new = (versions.searchable(side.revision, path) for side in (base, head))
        if old and new and versions.moves(path, old, new):
            with_versions.add(path)
            if versions.with_versions_of(path, new, old) != old:
                source.add(path)
        elif path in inputs or by_update_bot:
            source.add(path)
        elif versions.changes_number(path, old, new):
            source.add(path)  # a script may take that number for a version
    fields = _changed_fields(base, head)
    return Change(package_lists, vendored, with_versions, frozenset(source), *fields, by_update_bot)


def _is_package_list(path: str, base: Plan, head: Plan) -> bool:
    """Whether a file lists dependencies, and changed where that can bear on versions."""
    if names_dependencies(path) or versions.is_code(path):
        # Of these, the ecosystems can tell which parts matter.
        return may_change_versions(base.revision, head.revision, path)
    return path in base.inputs.dependency_files or path in head.inputs.dependency_files


def _moved_with_the_target(base: Plan, head: Plan, changed: set[str]) -> set[str]:
    """Find the files that moved unedited with the target's folder, under both their names."""
    old, new = base.revision.files, head.revision.files
    moved = set()
    for path in (changed & old.keys()) - new.keys():
        other = join(head.target.folder, posixpath.relpath(path, base.target.folder))
        if other not in old and new.get(other) == old[path]:
            moved |= {path, other}
    return moved


def _changed_fields(base: Plan, head: Plan) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Split the target's changed keys into those that choose dependencies, and the others."""
    choosing = INSTALL_FIELDS
    if any(launches(plan.target) or plan.target.remote_url for plan in (base, head)):
        choosing += ("source", "serve")  # the command itself says what to fetch
    dependency_fields, source_fields = [], []
    for field in ("folder", *INSTALL_FIELDS, *RENDER_FIELDS):
        if getattr(base.target, field) == getattr(head.target, field):
            continue
        if field in choosing or versions.moves_in_field(base.target, head.target, field):
            dependency_fields.append(field)
        else:
            source_fields.append(field)
    return tuple(dependency_fields), tuple(source_fields)


def same_dependencies(one: Plan, other: Plan) -> bool:
    """Whether two targets install from the same files, and name the same versions."""
    dependency_fields, _ = _changed_fields(one, other)
    return not dependency_fields and one.inputs.dependency_files == other.inputs.dependency_files


def dependency_digest(plan: Plan, change: Change) -> str:
    """Digest head's dependencies. Acceptances are bound to this, so it must never change."""
    files = plan.inputs.dependency_files
    fields = [*_DIGESTED_FIELDS]
    if change.dependency_files.isdisjoint(files):
        # The versions are somewhere else. Accepting one of them must not accept the next.
        files |= change.dependency_files & plan.revision.files.keys()
        fields += [field for field in change.dependency_fields if field in RENDER_FIELDS]
    contents = [[path, plan.revision.files[path].oid] for path in sorted(files)]
    return sha256(compact([contents, [getattr(plan.target, field) for field in fields]]))


# Other people's code that is kept in the repository. A change to it is a dependency update.


def _vendored_files(base: Plan, head: Plan, changed: set[str]) -> set[str]:
    """Find the changed files that are other people's code."""
    vendored = set()
    for path, plan in product(changed, (base, head)):
        if _looks_vendored(path, plan):
            vendored.add(path)
        # A package that was installed into the repository itself lists its files here.
        # https://packaging.python.org/en/latest/specifications/recording-installed-packages/
        if path.endswith(".dist-info/RECORD"):
            rows = csv.reader(plan.revision.text(path).splitlines())
            vendored |= changed & {join(parent(parent(path)), row[0]) for row in rows if row}
    for path in (changed - vendored) & base.revision.files.keys() & head.revision.files.keys():
        if base.revision.files[path].mode == git.SYMLINK:
            vendored.add(path)  # as when `current` is pointed at the next release
        elif path not in vendored:
            texts = (versions.searchable(side.revision, path) or "" for side in (base, head))
            old, new = (versions.declared_version(path, text) for text in texts)
            is_new_release = old and new and old != new
            if is_new_release and (package := _foreign_package(path, head)):
                vendored.update(other for other in changed if is_within(other, package))
    return vendored


def _looks_vendored(path: str, plan: Plan) -> bool:
    """Whether a file's kind, or the name of a folder above it, marks it as other people's."""
    entry = plan.revision.files.get(path)
    if entry is None:
        return False
    if entry.mode == git.SUBMODULE or path.endswith(_PACKAGED):
        return True
    if entry.mode == git.EXECUTABLE:
        text = versions.searchable(plan.revision, path)
        if text is None or "\0" in text:  # a compiled program
            return True
    above = ancestors(plan.target.folder)
    folders = set(ancestors(parent(path))) - set(above)
    if parent(parent(path)) not in above and posixpath.basename(parent(path)) in _PLAIN_WORDS:
        folders.discard(parent(path))  # as in a shop's own app/vendor/orders.py
    names = [posixpath.basename(folder) for folder in folders]
    # Only code, since prompts are often kept in a folder for each model, such as gpt-4.1.
    if versions.is_code(path) and any(re.search(_VERSIONED_FOLDER, name) for name in names):
        return True
    return any(name in _VENDOR_FOLDERS for name in names)


def _foreign_package(path: str, plan: Plan) -> str | None:
    """Find the folder of the package that holds `path`, unless that is the project's own code."""
    revision, recipe, target = plan.revision, plan.recipe, plan.target

    def licences(*folders: str) -> set[str]:
        paths = (join(folder, name) for folder, name in product(folders, _LICENCES))
        return {revision.text(path) for path in paths if path in revision.files}

    own = {target.folder, recipe.project, *recipe.ecosystem.project(revision, recipe.root).members}
    above = ancestors(target.folder)
    # What `inputs` lists is as much the project's as its `path`, unless it is installed.
    places = chain.from_iterable(named_inputs(revision, target, entry) for entry in target.inputs)
    is_listed = any(is_within(path, place) for place in places)
    counted = plan.inputs.dependency_files if is_listed else revision.files
    for folder in ancestors(parent(path)):
        if folder in own:
            return None
        if folder not in above and (
            posixpath.basename(folder) in _LIKELY_VENDOR_FOLDERS
            or licences(folder) - licences(*above)
            or any(join(folder, name) in counted for name in recipe.ecosystem.manifests)
        ):
            return folder
    return None if is_listed or parent(path) in above else parent(path)
