"""Other people's code that is kept in the repository. A change to it is a dependency update."""

import posixpath

from drift_bot.git.revision import SUBMODULE, SYMLINK, ancestors, is_within, join, parent
from drift_bot.measure import versions
from drift_bot.measure.workbench import Plan

_PLAIN_WORDS = ("vendor", "third_party", "third-party", "thirdparty", "3rdparty")
_FOLDERS = (*_PLAIN_WORDS, "vendored", "_vendor")
_PACKAGED = (
    *(".whl", ".egg", ".pyz", ".jar", ".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst"),
    *(".so", ".dylib", ".node", ".wasm", ".min.js"),
)
_EXECUTABLE = "100755"


def vendored_files(base: Plan, head: Plan, changed: frozenset[str]) -> set[str]:
    found = {path for path in changed if _is_vendored(path, base) or _is_vendored(path, head)}
    edited = (changed - found) & base.revision.files.keys() & head.revision.files.keys()
    for path in edited:
        if base.revision.files[path].mode == SYMLINK:
            found.add(path)  # as when `current` is pointed at the next release
        elif (package := _package_of(path, head)) and _is_released(path, base, head):
            found.update(other for other in changed if is_within(other, package))
    return found


def _is_vendored(path: str, plan: Plan) -> bool:
    entry = plan.revision.files.get(path)
    if entry is None:
        return False
    above = ancestors(plan.target.folder)
    folders = set(ancestors(parent(path))) - set(above)
    if parent(parent(path)) not in above and posixpath.basename(parent(path)) in _PLAIN_WORDS:
        folders.discard(parent(path))  # as in a shop's own app/vendor/orders.py
    return (
        entry.mode == SUBMODULE
        or path.endswith(_PACKAGED)
        or any(posixpath.basename(folder) in _FOLDERS for folder in folders)
        or (entry.mode == _EXECUTABLE and _is_compiled(versions.searchable(plan.revision, path)))
    )


def _is_compiled(text: str | None) -> bool:
    return text is None or "\0" in text


def _package_of(path: str, plan: Plan) -> str | None:
    """The folder of the package that holds `path`; None in the target's own, or its workspace's."""
    revision, recipe = plan.revision, plan.recipe
    manifests = recipe.ecosystem.MANIFESTS
    own = {plan.target.folder, recipe.project, *manifests.members(revision, recipe.root)}
    above = ancestors(plan.target.folder)
    for folder in ancestors(parent(path)):
        if folder in own:
            return None
        has_manifest = any(join(folder, name) in revision.files for name in manifests.FILES)
        if has_manifest and folder not in above:
            return folder
    return None if parent(path) in above else parent(path)


def _is_released(path: str, base: Plan, head: Plan) -> bool:
    if versions.is_for_people(path):
        return False
    texts = (versions.searchable(side.revision, path) or "" for side in (base, head))
    old, new = map(versions.declared_version, texts)
    return bool(old and new and old != new)
