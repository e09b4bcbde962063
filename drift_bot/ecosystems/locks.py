"""Which lock file a target is installed from. Guessing wrong would give a false `clean`."""

import posixpath
import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase, translate
from typing import NamedTuple

from drift_bot.core import shell
from drift_bot.core.config.model import Target
from drift_bot.core.errors import InputError
from drift_bot.ecosystems import custom, paths
from drift_bot.ecosystems.documents import dig, document
from drift_bot.ecosystems.protocol import Ecosystem, Installer, Recipe, file_names
from drift_bot.ecosystems.python import script_header
from drift_bot.ecosystems.python.ecosystem import PYTHON
from drift_bot.ecosystems.python.installers import SCRIPT
from drift_bot.ecosystems.python.requirements_file import is_pin_list
from drift_bot.ecosystems.registry import ECOSYSTEMS
from drift_bot.ecosystems.walk import named_inputs
from drift_bot.git.revision import Revision, ancestors, is_within, join, parent


class _Candidate(NamedTuple):
    ecosystem: Ecosystem
    lock: str


def choose(revision: Revision, target: Target) -> Recipe:
    folder = paths.resolve(revision, target.folder).path
    if not paths.exists(revision, folder):
        raise InputError(f"the folder {folder} has no files in commit {revision.commit[:12]}.")
    for entry in target.inputs:
        if not named_inputs(revision, target, entry):
            raise InputError(
                f"inputs: {entry} matches nothing in commit {revision.commit[:12]}. "
                "It is relative to the target's `path`."
            )
    without_installer = custom.recipe_in(folder)
    if target.install or target.remote_url:
        return without_installer
    if target.lock and paths.submodule_around(revision, folder):
        return without_installer  # it is chosen again, once the submodule has been checked out
    if target.lock:
        return _named(revision, target.lock, folder)
    own_script = script_header.script_of(revision, target)
    if own_script and script_header.is_obeyed(target, own_script):
        return _script_recipe(revision, own_script)
    if found := _nearest(revision, target, folder):
        return found
    if own_script:
        return _script_recipe(revision, own_script)
    return without_installer


def locks_of(ecosystem: str, files: Collection[str], folder: str) -> list[str]:
    """An ecosystem's locks in `folder`, or else in the nearest folder above that has any."""
    chosen = ECOSYSTEMS[ecosystem]
    for place in ancestors(folder):
        if locks := _usual_locks(chosen, files, place) or _variant_locks(chosen, files, place):
            return locks
    return []


def _nearest(revision: Revision, target: Target, folder: str) -> Recipe | None:
    """From the nearest folder that has a lock or a manifest in the target's language."""
    started = _started_by(target)
    languages = started or _written_in(revision, folder)
    found: list[tuple[str, str]] = []
    for project in ancestors(folder):
        candidates = _preferred(_candidates(revision, project, started), started)
        own = [lock for ecosystem, lock in candidates if not languages or ecosystem in languages]
        # A lock of another language counts only in the target's own folder, and does not end
        # the search: it may be for a front end, or for what the target's command goes on to start.
        usable = [lock for _, lock in candidates if project == folder or lock in own]
        found += [(lock, project) for lock in usable]
        if own or (found and not started):
            break
    if len(found) > 1:
        names = [posixpath.relpath(f"/{lock}", f"/{folder}") for lock, _ in found]
        raise InputError(
            f"{folder} could be installed from {' or '.join(names)}. Say which one your "
            f'deploys use: `lock = "{names[0]}"` in the target, or --lock.'
        )
    return _recipe(revision, *found[0]) if found else None


def _preferred(candidates: list[_Candidate], started: list[Ecosystem]) -> list[_Candidate]:
    """Go and Rust often stand beside Python or Node, as an extension or as a second program."""
    primary = [one for one in candidates if not one.ecosystem.files.secondary]
    secondary = [one for one in candidates if one.ecosystem.files.secondary]
    if not started:
        return primary or secondary
    if all(one.files.secondary for one in started):
        return [one for one in secondary if one.ecosystem in started] or primary
    return primary


def _started_by(target: Target) -> list[Ecosystem]:
    """The ecosystems that the target's commands show its program to be of."""
    if found := _named_in(target.start_commands):
        return found
    if target.source[0] == "import":
        return [PYTHON]
    return [one for one in _named_in([target.build or ""]) if one.files.secondary]


def _named_in(texts: list[str]) -> list[Ecosystem]:
    words = shell.mentioned(texts)
    found = []
    for ecosystem in ECOSYSTEMS.values():
        names_source = any(word.endswith(ecosystem.files.source_suffixes) for word in words)
        programs = ecosystem.files.programs
        if names_source or any(_matches(posixpath.basename(word), programs) for word in words):
            found.append(ecosystem)
    return found


def _written_in(revision: Revision, folder: str) -> list[Ecosystem]:
    suffixes = {posixpath.splitext(path)[1] for path in revision.below(folder)}
    return [one for one in ECOSYSTEMS.values() if suffixes.intersection(one.files.source_suffixes)]


def _named(revision: Revision, name: str, folder: str) -> Recipe:
    places = [join(place, name) for place in ancestors(folder)]
    # A link to the file itself keeps its name, which says what kind of lock it is.
    real = [join(paths.resolve(revision, parent(at)).path, posixpath.basename(at)) for at in places]
    lock = next((path for path in real if path in revision.files), None)
    if lock is None:
        raise InputError(f"lock: {places[0]} is not in commit {revision.commit[:12]}.")
    if script_header.read(revision, file := lock.removesuffix(".lock")):
        return _script_recipe(revision, file)
    manifest = _installer_of(revision, lock)[0].files.manifests[0]
    owners = (place for place in ancestors(folder) if join(place, manifest) in revision.files)
    return _recipe(revision, lock, next(owners, folder))


def _script_recipe(revision: Revision, file: str) -> Recipe:
    has_lock = f"{file}.lock" in revision.files
    lock = f"{file}.lock" if has_lock else file
    return Recipe(PYTHON, SCRIPT, lock, parent(file), parent(file), has_lock)


def _recipe(revision: Revision, lock: str, project: str) -> Recipe:
    ecosystem, installer = _installer_of(revision, lock)
    if installer.files.runs_beside_lock:
        root = parent(lock)
    else:
        # Relative paths start where the user runs it, as in `pip install -r requirements/prod.txt`.
        root = next(place for place in ancestors(project) if is_within(lock, place))
    has_lock = posixpath.basename(lock) not in installer.files.unlocked
    project = project if is_within(project, root) else root
    return Recipe(ecosystem, installer, lock, project, root, has_lock)


def _installer_of(revision: Revision, lock: str) -> tuple[Ecosystem, Installer]:
    name = posixpath.basename(lock)
    known: list[tuple[Ecosystem, Installer]] = []
    for ecosystem in ECOSYSTEMS.values():
        known += [(ecosystem, installer) for installer in ecosystem.installers]
    for ecosystem, installer in known:
        files = installer.files
        if _matches(name, files.locks + files.variants):
            return ecosystem, installer
        if name in files.unlocked and _has_table(revision, lock, files.required_table):
            return ecosystem, installer
    for ecosystem, installer in known:
        if _matches(name, installer.files.on_request) and not _is_unsupported(lock):
            return ecosystem, installer
    raise InputError(f"drift-bot has no installer for {lock}. Set `install` in the target.")


def _has_table(revision: Revision, file: str, keys: tuple[str, ...]) -> bool:
    return not keys or dig(document(revision, file), *keys) is not None


def _is_unsupported(lock: str) -> bool:
    return any(
        posixpath.basename(lock) in each.files.unsupported_locks for each in ECOSYSTEMS.values()
    )


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, one) and name.count("/") == one.count("/") for one in patterns)


def _candidates(revision: Revision, folder: str, started: list[Ecosystem]) -> list[_Candidate]:
    """What a project in `folder` could be installed from."""
    locks = {one: _usual_locks(one, revision.files, folder) for one in ECOSYSTEMS.values()}
    has_usual = any(found for one, found in locks.items() if not one.files.secondary)
    # Beside a usual lock, the less usual ones count only in the language that the command runs.
    for ecosystem in started if has_usual else ECOSYSTEMS.values():
        locks[ecosystem] = (
            locks[ecosystem]
            or _variant_locks(ecosystem, revision.files, folder)
            or _workspace_locks(revision, ecosystem, folder)
        )
    candidates: list[_Candidate] = []
    for ecosystem, own_locks in locks.items():
        candidates += [_Candidate(ecosystem, lock) for lock in own_locks]
    for ecosystem, own_locks in locks.items():
        manifest = _unlocked_manifest(revision, ecosystem, folder)
        if own_locks or not manifest:
            continue
        # An unlocked project of another language may well be the one that makes the tools.
        competes = ecosystem in started or ecosystem.project(revision, folder).needs_packages
        rivals = [lock for one, lock in candidates if not one.files.secondary]
        if not rivals or (competes and not _is_unsupported(rivals[0])):
            candidates.append(_Candidate(ecosystem, manifest))
    return candidates


def _usual_locks(ecosystem: Ecosystem, files: Collection[str], folder: str) -> list[str]:
    names = file_names(ecosystem.installers, "locks")
    places = [join(folder, name) for name in (*names, *ecosystem.files.unsupported_locks)]
    return [path for path in places if path in files]


def _variant_locks(ecosystem: Ecosystem, files: Collection[str], folder: str) -> list[str]:
    patterns = file_names(ecosystem.installers, "variants")
    suffixes = tuple(posixpath.splitext(pattern)[1] for pattern in patterns)
    nearby = (path for path in files if path.endswith(suffixes) and is_within(path, folder))
    names = sorted(path.removeprefix(f"{folder}/") for path in nearby)
    return [
        join(folder, name)
        for name in names
        if _matches(name, patterns) and not paths.is_for_development(name)
    ]


def _unlocked_manifest(revision: Revision, ecosystem: Ecosystem, folder: str) -> str | None:
    names = file_names(ecosystem.installers, "unlocked")
    for name in names:
        is_list = name not in ecosystem.files.manifests and join(folder, name) in revision.files
        if is_list or name in ecosystem.project(revision, folder).manifests:
            return join(folder, name)
    return None


def _workspace_locks(revision: Revision, ecosystem: Ecosystem, folder: str) -> list[str]:
    if ecosystem.files.manifests[0] not in ecosystem.project(revision, folder).manifests:
        return []
    sharing = [one for one in ecosystem.installers if one.files.serves_workspace]
    locks = [*file_names(sharing, "locks"), *ecosystem.files.unsupported_locks]
    for root in ancestors(folder)[1:]:
        if folder in ecosystem.project(revision, root).members:
            found = [join(root, name) for name in locks if join(root, name) in revision.files]
            return found or [join(root, name) for name in file_names(sharing, "unlocked")]
    return []


def other_locks(
    revision: Revision, target: Target, recipe: Recipe, among: Iterable[str]
) -> frozenset[str]:
    """Those of `among`, which the install does not read, that the target may be deployed from."""
    if target.lock or target.install or target.remote_url:
        return frozenset()  # the user has said what to install
    # With nothing to install from, the tree is still given a Python.
    ecosystem = PYTHON if recipe.ecosystem is custom.CUSTOM else recipe.ecosystem
    usual = file_names(ecosystem.installers, "locks", "variants")
    named = _shape([name for name in usual if "/" not in name])
    maybe = _shape(file_names(ecosystem.installers, "on_request"))
    possible = [
        path
        for path in revision.files.keys() & among
        if named.match(name := posixpath.basename(path)) or maybe.match(name)
    ]
    if not possible:
        return frozenset()
    return frozenset(
        path
        for path in _within_reach(revision, ecosystem, recipe, possible)
        if named.match(posixpath.basename(path)) or is_pin_list(revision, path)
    )


def _shape(patterns: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)) or "(?!)")


def _within_reach(
    revision: Revision, ecosystem: Ecosystem, recipe: Recipe, files: list[str]
) -> list[str]:
    """Those beside the project, or in a folder of it that is no project itself, such as deploy/."""
    # A project with no lock of its own may be installed from one further up.
    homes = [recipe.project, recipe.root] if recipe.has_lock else ancestors(recipe.project)
    endings = (*ecosystem.files.source_suffixes, *ecosystem.files.manifests)
    code = {parent(path) for path in revision.files if path.endswith(endings)}
    with_code = set[str]().union(*map(ancestors, code))
    found = []
    for path in files:
        home = next((folder for folder in homes if is_within(path, folder)), None)
        if home is None or paths.is_for_development(path.removeprefix(f"{home}/")):
            continue
        if parent(path) == home or parent(path) not in with_code:
            found.append(path)
    return found
