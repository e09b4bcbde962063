"""Which lock file a target is installed from. Guessing wrong would give a false `clean`."""

import posixpath
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from drift_bot.core.config.model import Target
from drift_bot.core.errors import InputError
from drift_bot.ecosystems import workspaces
from drift_bot.ecosystems.documents import dig, document
from drift_bot.git.revision import Revision, ancestors, is_within, join, parent

Ecosystem = Literal["python", "node"]

_NODE_INSTALLERS = ("npm", "pnpm", "yarn")
_UNSUPPORTED = "unsupported"
_LOCKS = {
    "uv.lock": "uv",
    "poetry.lock": "poetry",
    "pdm.lock": "pdm",
    "Pipfile.lock": "pipenv",
    "pylock.toml": "pylock",
    "requirements.txt": "requirements",
    "requirements.lock": "requirements",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    **dict.fromkeys(("bun.lock", "bun.lockb", "deno.lock", "pixi.lock"), _UNSUPPORTED),
}
# Taken only in a folder that has none of the above.
_VARIANTS = {
    "pylock.*.toml": "pylock",
    "pdm.*.lock": "pdm",
    "*requirements*.txt": "requirements",
    "requirements/*.txt": "requirements",
}
_DEVELOPMENT_WORDS = ("dev", "test", "doc", "lint", "ci.")
_MANIFESTS = {
    "pyproject.toml": "pyproject",
    "setup.py": "pyproject",
    "Pipfile": "pipenv",
    "requirements.in": "requirements",
    "package.json": "npm",
}


@dataclass(frozen=True)
class Recipe:
    """How one side of a target is installed."""

    installer: str
    lock: str | None
    """The lock file; for an unlocked project, its manifest."""
    project: str
    """The folder of the manifest that the target belongs to."""
    root: str
    """Where the installer runs: a workspace's root, and otherwise `project`."""

    @property
    def ecosystem(self) -> Ecosystem:
        return "node" if self.installer in _NODE_INSTALLERS else "python"

    @property
    def has_lock(self) -> bool:
        return self.lock is not None and posixpath.basename(self.lock) not in _MANIFESTS


def find_locks(files: Collection[str], folder: str) -> list[str]:
    """The lock files in `folder`, or else in the nearest folder above it that has any."""
    return next(filter(None, (_locks_in(files, place) for place in ancestors(folder))), [])


def locks_of(ecosystem: str, files: Collection[str], folder: str) -> list[str]:
    """Those of the nearest lock files that belong to this ecosystem."""
    node = (*_NODE_INSTALLERS, _UNSUPPORTED)
    found = find_locks(files, folder)
    return [lock for lock in found if (_installer_of(lock) in node) == (ecosystem == "node")]


def choose(revision: Revision, target: Target) -> Recipe:
    folder = target.folder
    if not any(is_within(path, folder) or is_within(folder, path) for path in revision.files):
        raise InputError(f"the folder {folder} has no files in commit {revision.commit[:12]}.")
    if target.install:
        return Recipe("custom", None, folder, folder)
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
    return Recipe("custom", None, folder, folder)


def _named(revision: Revision, name: str, folder: str) -> Recipe:
    places = [join(place, name) for place in ancestors(folder)]
    lock = next((path for path in places if path in revision.files), None)
    if lock is None:
        raise InputError(f"lock: {places[0]} is not in commit {revision.commit[:12]}.")
    manifest = "package.json" if _installer_of(lock) in _NODE_INSTALLERS else "pyproject.toml"
    owners = (place for place in ancestors(folder) if join(place, manifest) in revision.files)
    return _recipe(revision, lock, next(owners, folder))


def _recipe(revision: Revision, lock: str, project: str) -> Recipe:
    installer = _installer_of(lock)
    if installer == _UNSUPPORTED:
        raise InputError(f"drift-bot has no installer for {lock}. Set `install` in the target.")
    if installer == "pyproject" and dig(document(revision, lock), "tool", "poetry") is not None:
        installer = "poetry"
    if installer in ("requirements", "pylock"):
        # Relative paths in these start where the user runs pip, as in `-r requirements/prod.txt`.
        root = next(place for place in ancestors(project) if is_within(lock, place))
        return Recipe(installer, lock, project, root)
    root = parent(lock)
    return Recipe(installer, lock, project if is_within(project, root) else root, root)


def _installer_of(lock: str) -> str:
    name = posixpath.basename(lock)
    known = {**_LOCKS, **_MANIFESTS, **_VARIANTS}
    if installer := next((kind for shape, kind in known.items() if fnmatchcase(name, shape)), None):
        return installer
    if name.endswith((".txt", ".in", ".lock", ".pip")):
        return "requirements"
    return _UNSUPPORTED


def _locks_in(files: Collection[str], folder: str) -> list[str]:
    if locks := [path for name in _LOCKS if (path := join(folder, name)) in files]:
        return locks
    prefix = "" if folder == "." else folder + "/"
    names = (path.removeprefix(prefix) for path in files if path.startswith(prefix))
    return [
        prefix + name
        for name in sorted(name for name in names if name.endswith((".txt", ".toml", ".lock")))
        if any(fnmatchcase(name, s) and name.count("/") == s.count("/") for s in _VARIANTS)
        and not any(word in name for word in _DEVELOPMENT_WORDS)
    ]


def _candidates(revision: Revision, folder: str) -> list[str]:
    manifests = [path for name in _MANIFESTS if _is_manifest(revision, path := join(folder, name))]
    locks = _locks_in(revision.files, folder) or [
        lock for manifest in manifests for lock in _workspace_locks(revision, manifest)
    ]
    # An unlocked project of the other language may well be the one that makes the tools.
    for is_node in (False, True):
        own = [path for path in manifests if (_installer_of(path) == "npm") == is_node]
        if own and not any((_installer_of(lock) in _NODE_INSTALLERS) == is_node for lock in locks):
            declared = document(revision, own[0])
            needs = declared.get("dependencies") or dig(declared, "project", "dependencies")
            if not locks or (needs and _installer_of(locks[0]) != _UNSUPPORTED):
                locks.append(own[0])
    return locks


def _is_manifest(revision: Revision, path: str) -> bool:
    if not path.endswith("pyproject.toml"):
        return path in revision.files
    declared = document(revision, path)
    tools = (dig(declared, "tool", "poetry"), dig(declared, "tool", "uv", "workspace"))
    # One that only configures linters is not; one that cannot be parsed is, and will fail.
    unreadable = not declared and "=" in revision.text(path)
    return "project" in declared or "build-system" in declared or any(tools) or unreadable


def _workspace_locks(revision: Revision, manifest: str) -> list[str]:
    folder, name = parent(manifest), posixpath.basename(manifest)
    if name not in ("package.json", "pyproject.toml"):
        return []
    for root in ancestors(folder)[1:]:
        if folder in workspaces.members(revision, root, name):
            kinds = (*_NODE_INSTALLERS, _UNSUPPORTED) if name == "package.json" else ("uv",)
            locks = [
                path for path in _locks_in(revision.files, root) if _installer_of(path) in kinds
            ]
            return locks or ([join(root, name)] if name == "package.json" else [])
    return []
