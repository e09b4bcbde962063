"""Other people's code that is kept in the repository. A change to it is a dependency update."""

import csv
import posixpath
import re
from itertools import chain, product

from drift_bot.ecosystems.walk import named_inputs
from drift_bot.git.revision import (
    EXECUTABLE,
    SUBMODULE,
    SYMLINK,
    Revision,
    ancestors,
    is_within,
    join,
    parent,
)
from drift_bot.measure import versions
from drift_bot.measure.workbench import Plan

# An application may have a package of its own with one of these names.
_PLAIN_WORDS = ("vendor", "third_party", "third-party", "thirdparty", "3rdparty")
_FOLDERS = (*_PLAIN_WORDS, "vendored", "_vendor", "site-packages", "node_modules")
# These say less, and count only where a package inside moves its version too.
_LIKELY_FOLDERS = ("extern", "external", "externals", "deps", "bundled")
_VERSIONED_FOLDER = re.compile(r"[A-Za-z][-@]v?\d+(\.\d+)+$")
_LICENCES = ("LICENSE", "LICENSE.txt", "LICENSE.md", "LICENSE.rst", "LICENCE", "COPYING")
_PACKAGED = (
    *(".whl", ".egg", ".pyz", ".jar", ".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst"),
    *(".so", ".dylib", ".node", ".wasm", ".min.js"),
    *(".patch", ".diff"),  # which a build applies to an installed package
)


def vendored_files(base: Plan, head: Plan, changed: frozenset[str]) -> set[str]:
    found = {path for path in changed if _is_vendored(path, base) or _is_vendored(path, head)}
    found |= changed & (_recorded(base.revision, changed) | _recorded(head.revision, changed))
    edited = (changed - found) & base.revision.files.keys() & head.revision.files.keys()
    for path in edited:
        if base.revision.files[path].mode == SYMLINK:
            found.add(path)  # as when `current` is pointed at the next release
        elif path not in found and _moves_own_version(path, base, head):
            package = _foreign_package(path, head)
            found.update(other for other in changed if package and is_within(other, package))
    return found


def _is_vendored(path: str, plan: Plan) -> bool:
    entry = plan.revision.files.get(path)
    if entry is None:
        return False
    if entry.mode == SUBMODULE or path.endswith(_PACKAGED):
        return True
    if entry.mode == EXECUTABLE and _is_compiled(plan.revision, path):
        return True
    above = ancestors(plan.target.folder)
    folders = set(ancestors(parent(path))) - set(above)
    if parent(parent(path)) not in above and posixpath.basename(parent(path)) in _PLAIN_WORDS:
        folders.discard(parent(path))  # as in a shop's own app/vendor/orders.py
    names = [posixpath.basename(folder) for folder in folders]
    # Only code, since prompts are often kept in a folder for each model, such as gpt-4.1.
    if versions.is_code(path) and any(map(_VERSIONED_FOLDER.search, names)):
        return True
    return any(name in _FOLDERS for name in names)


def _recorded(revision: Revision, changed: frozenset[str]) -> set[str]:
    """The files of the changed packages that were installed into the repository itself.

    https://packaging.python.org/en/latest/specifications/recording-installed-packages/
    """
    files: set[str] = set()
    for record in changed:
        if record.endswith(".dist-info/RECORD"):
            rows = csv.reader(revision.text(record).splitlines())
            files.update(join(parent(parent(record)), row[0]) for row in rows if row)
    return files


def _is_compiled(revision: Revision, path: str) -> bool:
    text = versions.searchable(revision, path)
    return text is None or "\0" in text


def _moves_own_version(path: str, base: Plan, head: Plan) -> bool:
    if versions.is_for_people(path):
        return False
    texts = (versions.searchable(side.revision, path) or "" for side in (base, head))
    old, new = (versions.declared_version(path, text) for text in texts)
    return bool(old and new and old != new)


def _foreign_package(path: str, plan: Plan) -> str | None:
    """The folder of the package that holds `path`; None if that is the project's own code."""
    revision, recipe, target = plan.revision, plan.recipe, plan.target
    own = {target.folder, recipe.project, *recipe.ecosystem.project(revision, recipe.root).members}
    above = ancestors(target.folder)
    # What `inputs` lists is as much the project's as its `path`, unless it is installed.
    places = chain.from_iterable(named_inputs(revision, target, entry) for entry in target.inputs)
    listed = any(is_within(path, place) for place in places)
    for folder in ancestors(parent(path)):
        if folder in own:
            return None
        if folder in above:
            continue
        if posixpath.basename(folder) in _LIKELY_FOLDERS or _has_other_licence(folder, plan):
            return folder
        counted = plan.inputs.dependency_files if listed else revision.files
        if any(join(folder, name) in counted for name in recipe.ecosystem.files.manifests):
            return folder
    return None if listed or parent(path) in above else parent(path)


def _has_other_licence(folder: str, plan: Plan) -> bool:
    def licences(folders: list[str]) -> set[str]:
        paths = (join(place, name) for place, name in product(folders, _LICENCES))
        return {plan.revision.text(path) for path in paths if path in plan.revision.files}

    return bool(licences([folder]) - licences(ancestors(plan.target.folder)))
