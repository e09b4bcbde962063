"""Which lock file a target is installed from. Guessing wrong would give a false `clean`."""

import posixpath
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from drift_bot.core.config.model import Target
from drift_bot.core.errors import InputError
from drift_bot.ecosystems import custom
from drift_bot.ecosystems.documents import dig, document
from drift_bot.ecosystems.protocol import Ecosystem, Installer, Recipe
from drift_bot.ecosystems.registry import ECOSYSTEMS
from drift_bot.git.revision import Revision, ancestors, is_within, join, parent

_DEVELOPMENT_WORDS = ("dev", "test", "doc", "lint", "ci.")


def choose(revision: Revision, target: Target) -> Recipe:
    folder = target.folder
    if not any(is_within(path, folder) or is_within(folder, path) for path in revision.files):
        raise InputError(f"the folder {folder} has no files in commit {revision.commit[:12]}.")
    if target.install:
        return Recipe(custom, custom, None, folder, folder)
    if target.lock:
        return _named(revision, target.lock, folder)
    for project in ancestors(folder):
        candidates = _candidates(revision, project)
        if len(candidates) > 1:
            names = [posixpath.relpath(candidate, folder) for candidate in candidates]
            raise InputError(
                f"{folder} could be installed from {' or '.join(names)}. Say which one your "
                f'deploys use: `lock = "{names[0]}"` in the target, or --lock.'
            )
        if candidates:
            return _recipe(revision, candidates[0], project)
    return Recipe(custom, custom, None, folder, folder)


def locks_of(ecosystem: str, files: Collection[str], folder: str) -> list[str]:
    """An ecosystem's locks in `folder`, or else in the nearest folder above that has any lock."""
    for place in ancestors(folder):
        if locks := _locks_in(files, place):
            return locks.get(ECOSYSTEMS[ecosystem], [])
    return []


def _named(revision: Revision, name: str, folder: str) -> Recipe:
    places = [join(place, name) for place in ancestors(folder)]
    lock = next((path for path in places if path in revision.files), None)
    if lock is None:
        raise InputError(f"lock: {places[0]} is not in commit {revision.commit[:12]}.")
    manifest = _installer_of(revision, lock)[0].MANIFESTS.FILES[0]
    owners = (place for place in ancestors(folder) if join(place, manifest) in revision.files)
    return _recipe(revision, lock, next(owners, folder))


def _recipe(revision: Revision, lock: str, project: str) -> Recipe:
    ecosystem, installer = _installer_of(revision, lock)
    if installer.FILES.runs_beside_lock:
        root = parent(lock)
    else:
        # Relative paths start where the user runs it, as in `pip install -r requirements/prod.txt`.
        root = next(place for place in ancestors(project) if is_within(lock, place))
    return Recipe(ecosystem, installer, lock, project if is_within(project, root) else root, root)


def _installer_of(revision: Revision, lock: str) -> tuple[Ecosystem, Installer]:
    name = posixpath.basename(lock)
    known = [(each, installer) for each in ECOSYSTEMS.values() for installer in each.INSTALLERS]
    for ecosystem, installer in known:
        files = installer.FILES
        if _matches(name, files.locks + files.variants):
            return ecosystem, installer
        if name in files.unlocked and _has_table(revision, lock, files.required_table):
            return ecosystem, installer
    for ecosystem, installer in known:
        if _matches(name, installer.FILES.on_request) and not _is_unsupported(lock):
            return ecosystem, installer
    raise InputError(f"drift-bot has no installer for {lock}. Set `install` in the target.")


def _has_table(revision: Revision, file: str, keys: tuple[str, ...]) -> bool:
    return not keys or dig(document(revision, file), *keys) is not None


def _is_unsupported(lock: str) -> bool:
    return any(posixpath.basename(lock) in each.UNSUPPORTED_LOCKS for each in ECOSYSTEMS.values())


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, one) and name.count("/") == one.count("/") for one in patterns)


def _locks_in(files: Collection[str], folder: str) -> dict[Ecosystem, list[str]]:
    for find in (_usual_locks, _variant_locks):
        found = {ecosystem: find(ecosystem, files, folder) for ecosystem in ECOSYSTEMS.values()}
        if any(found.values()):
            return found
    return {}


def _usual_locks(ecosystem: Ecosystem, files: Collection[str], folder: str) -> list[str]:
    names = [name for installer in ecosystem.INSTALLERS for name in installer.FILES.locks]
    paths = [join(folder, name) for name in (*names, *ecosystem.UNSUPPORTED_LOCKS)]
    return [path for path in paths if path in files]


def _variant_locks(ecosystem: Ecosystem, files: Collection[str], folder: str) -> list[str]:
    patterns = [one for installer in ecosystem.INSTALLERS for one in installer.FILES.variants]
    suffixes = tuple(posixpath.splitext(pattern)[1] for pattern in patterns)
    nearby = (path for path in files if path.endswith(suffixes) and is_within(path, folder))
    names = sorted(path.removeprefix(f"{folder}/") for path in nearby)
    return [
        join(folder, name)
        for name in names
        if _matches(name, patterns) and not any(word in name for word in _DEVELOPMENT_WORDS)
    ]


def _candidates(revision: Revision, folder: str) -> list[str]:
    locks = _locks_in(revision.files, folder) or {
        ecosystem: _workspace_locks(revision, ecosystem, folder)
        for ecosystem in ECOSYSTEMS.values()
    }
    candidates = [lock for found in locks.values() for lock in found]
    for ecosystem, own_locks in locks.items():
        manifest = _unlocked_manifest(revision, ecosystem, folder)
        if own_locks or not manifest:
            continue
        # An unlocked project of another language may well be the one that makes the tools.
        competes = ecosystem.MANIFESTS.needs_packages(revision, manifest)
        if not candidates or (competes and not _is_unsupported(candidates[0])):
            candidates.append(manifest)
    return candidates


def _unlocked_manifest(revision: Revision, ecosystem: Ecosystem, folder: str) -> str | None:
    names = [name for installer in ecosystem.INSTALLERS for name in installer.FILES.unlocked]
    paths = (join(folder, name) for name in names)
    return next((path for path in paths if ecosystem.MANIFESTS.is_project(revision, path)), None)


def _workspace_locks(revision: Revision, ecosystem: Ecosystem, folder: str) -> list[str]:
    manifests = ecosystem.MANIFESTS
    if not manifests.is_project(revision, join(folder, manifests.FILES[0])):
        return []
    sharing = [one.FILES for one in ecosystem.INSTALLERS if one.FILES.serves_workspace]
    locks = [*(name for files in sharing for name in files.locks), *ecosystem.UNSUPPORTED_LOCKS]
    for root in ancestors(folder)[1:]:
        if folder in manifests.members(revision, root):
            found = [join(root, name) for name in locks if join(root, name) in revision.files]
            return found or [join(root, name) for files in sharing for name in files.unlocked]
    return []
