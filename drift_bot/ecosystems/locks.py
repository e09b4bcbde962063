"""Which lock file a target is installed from. Guessing wrong would give a false `clean`."""

import posixpath
import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from itertools import product

from msgspec.structs import replace

from drift_bot.core import shell
from drift_bot.core.config.model import Target
from drift_bot.core.errors import InputError
from drift_bot.ecosystems import custom, paths
from drift_bot.ecosystems.documents import dig, document
from drift_bot.ecosystems.protocol import Ecosystem, Installer, InstallPlan, Recipe
from drift_bot.ecosystems.python.ecosystem import PYTHON
from drift_bot.ecosystems.python.installers import SCRIPT
from drift_bot.ecosystems.python.manifest import script_header
from drift_bot.ecosystems.python.requirements import is_pin_list
from drift_bot.ecosystems.registry import ECOSYSTEMS
from drift_bot.ecosystems.walk import named_inputs
from drift_bot.git.revision import Revision, ancestors, is_within, join, parent

_ALL = list(ECOSYSTEMS.values())


def choose(revision: Revision, target: Target) -> Recipe:
    """Decide how to install the target in this commit. Where that is ambiguous, raise."""
    folder = paths.real(revision, target.folder)
    commit = revision.commit[:12]
    if not paths.exists(revision, folder):
        raise InputError(f"the folder {folder} has no files in commit {commit}.")
    for entry in target.inputs:
        if not named_inputs(revision, target, entry):
            hint = "It is relative to the target's `path`."
            raise InputError(f"inputs: {entry} matches nothing in commit {commit}. {hint}")

    # A lock inside a submodule is chosen again, once the submodule has been checked out.
    is_out_of_sight = target.lock and paths.submodule_around(revision, folder)
    if target.install or target.remote_url or is_out_of_sight:
        return custom.recipe_in(folder)
    if target.lock:
        return _named(revision, target.lock, folder)
    script = _script_of(revision, target)
    if script and target.source[0] != "import" and _obeys_header(target, script):
        return _script_recipe(revision, script)
    if nearest := _nearest(revision, target, folder):
        return nearest
    if script:
        return _script_recipe(revision, script)
    return custom.recipe_in(folder)


def _named(revision: Revision, name: str, folder: str) -> Recipe:
    """Find the lock that the target's `lock` names, in its folder or above it."""
    for place in ancestors(folder):
        # A link to the file itself keeps its name, which says what kind of lock it is.
        written = join(place, name)
        lock = join(paths.real(revision, parent(written)), posixpath.basename(written))
        if lock in revision.files:
            break
    else:
        raise InputError(f"lock: {join(folder, name)} is not in commit {revision.commit[:12]}.")
    if script_header(revision, script := lock.removesuffix(".lock")):
        return _script_recipe(revision, script)
    ecosystem, _ = _installer_of(revision, lock)
    if manifest := paths.nearest(revision, folder, ecosystem.manifests[0]):
        folder = parent(manifest)
    return _recipe(revision, lock, folder)


def _recipe(revision: Revision, lock: str, project: str) -> Recipe:
    """Work out which installer takes a lock, and where it runs."""
    ecosystem, installer = _installer_of(revision, lock)
    root = parent(lock)
    if not installer.runs_beside_lock:
        # Relative paths start where the user runs it, as in `pip install -r requirements/prod.txt`.
        root = next(place for place in ancestors(project) if is_within(lock, place))
    if not is_within(project, root):
        project = root
    has_lock = posixpath.basename(lock) not in installer.unlocked
    return Recipe(ecosystem, installer, lock, project, root, has_lock)


def _installer_of(revision: Revision, lock: str) -> tuple[Ecosystem, Installer]:
    """Find the installer that takes a file, by its name."""
    name = posixpath.basename(lock)
    on_request = None
    for ecosystem in _ALL:
        for installer in ecosystem.installers:
            if _matches(name, installer.locks + installer.variants):
                return ecosystem, installer
            is_manifest = name in installer.unlocked
            if is_manifest and dig(document(revision, lock), *installer.required_table) is not None:
                return ecosystem, installer
            if _matches(name, installer.on_request):
                on_request = ecosystem, installer
    if on_request and not _is_unsupported(lock):
        return on_request
    raise InputError(f"drift-bot has no installer for {lock}. Set `install` in the target.")


def _is_unsupported(lock: str) -> bool:
    name = posixpath.basename(lock)
    return any(name in ecosystem.unsupported_locks for ecosystem in _ALL)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    """Match a name against patterns in which `*` does not cross a slash."""
    same_depth = (pattern for pattern in patterns if pattern.count("/") == name.count("/"))
    return any(fnmatchcase(name, pattern) for pattern in same_depth)


# Scripts that list their own dependencies in a header


def _script_recipe(revision: Revision, script: str) -> Recipe:
    has_lock = f"{script}.lock" in revision.files
    lock = f"{script}.lock" if has_lock else script
    return Recipe(PYTHON, SCRIPT, lock, parent(script), parent(script), has_lock)


def _script_of(revision: Revision, target: Target) -> str | None:
    """Find the first file with a header that the target runs or imports."""
    names = shell.mentioned(target.start_commands)
    if target.source[0] == "import":
        names.append(names[0].replace(".", "/") + ".py")
    places = paths.folders_entered(target.start_commands, target.folder)
    files = (paths.real(revision, f"{place}/{name}") for name, place in product(names, places))
    return next((file for file in files if script_header(revision, file) is not None), None)


def _obeys_header(target: Target, script: str) -> bool:
    """Tell whether a command is the script itself, or hands it straight to a runner such as uv.

    The header then decides, even inside a project. `python script.py` ignores it.
    """
    for command in shell.commands("\n".join(target.start_commands)):
        words = command.words
        if command.program in ("uv", "pipx", "hatch", "pdm") and "run" in words:
            words = words[words.index("run") + 1 :]
        # Pass over the runner's options, until the word that it runs.
        may_be_a_value = False
        for word in words:
            if posixpath.basename(word) == posixpath.basename(script):
                return True
            is_program = not (word.startswith("-") or may_be_a_value)
            if is_program or re.fullmatch(r"(.*/)?python[\d.]*", word):
                break
            may_be_a_value = word.startswith("-") and "=" not in word
    return False


# Finding the lock of a target that names none


def _nearest(revision: Revision, target: Target, folder: str) -> Recipe | None:
    """Search upwards for a lock or a manifest in the target's language."""
    started = _started_by(target)
    # Where the commands do not show the language, the source files in the target's folder may.
    languages = started or _written_in(revision, folder) or _ALL
    found: list[tuple[str, str]] = []
    for project in ancestors(folder):
        candidates = _candidates(revision, project, started)
        locks = _preferred(candidates, started)
        own = [lock for lock in locks if candidates[lock] in languages]
        # A lock of another language counts only in the target's own folder, and does not end
        # the search: it may be for a front end, or for what the target's command goes on to start.
        found += [(lock, project) for lock in locks if project == folder or lock in own]
        if own or (found and not started):
            break
    if len(found) > 1:
        names = [posixpath.relpath(f"/{lock}", f"/{folder}") for lock, _ in found]
        raise InputError(
            f"{folder} could be installed from {' or '.join(names)}. Say which one your "
            f'deploys use: `lock = "{names[0]}"` in the target, or --lock.'
        )
    return _recipe(revision, *found[0]) if found else None


def _started_by(target: Target) -> list[Ecosystem]:
    """List the ecosystems that the target's commands show its program to be of."""
    if found := _named_in(target.start_commands):
        return found
    if target.source[0] == "import":
        return [PYTHON]
    # A compiled program's name shows nothing, but the command that builds it does.
    return [ecosystem for ecosystem in _named_in([target.build or ""]) if ecosystem.secondary]


def _named_in(commands: list[str]) -> list[Ecosystem]:
    names = [posixpath.basename(word) for word in shell.mentioned(commands)]
    return [ecosystem for ecosystem in _ALL if any(map(ecosystem.runs, names))]


def _written_in(revision: Revision, folder: str) -> list[Ecosystem]:
    suffixes = {posixpath.splitext(path)[1] for path in revision.below(folder)}
    return [ecosystem for ecosystem in _ALL if suffixes.intersection(ecosystem.source_suffixes)]


def _preferred(candidates: dict[str, Ecosystem], started: list[Ecosystem]) -> list[str]:
    """Drop Go's and Rust's locks unless they are meant, and the others if they are.

    They often stand beside Python or Node, for an extension or for a second program.
    """
    if not started:
        return _primary(candidates) or list(candidates)
    meant = [lock for lock in candidates if candidates[lock] in started]
    if meant and all(ecosystem.secondary for ecosystem in started):
        return meant
    return _primary(candidates)


def _primary(candidates: dict[str, Ecosystem]) -> list[str]:
    return [lock for lock in candidates if not candidates[lock].secondary]


def _candidates(revision: Revision, folder: str, started: list[Ecosystem]) -> dict[str, Ecosystem]:
    """Find the files that a project in `folder` could be installed from, with their ecosystems."""
    usual = {ecosystem: _usual_locks(ecosystem, revision.files, folder) for ecosystem in _ALL}
    has_usual = any(locks for ecosystem, locks in usual.items() if not ecosystem.secondary)
    found: dict[str, Ecosystem] = {}
    for ecosystem, locks in usual.items():
        # Beside a usual lock, the less usual ones count only in the language that the command runs.
        if ecosystem in started or not has_usual:
            locks = locks or _variant_locks(ecosystem, revision.files, folder)
            locks = locks or _workspace_locks(ecosystem, revision, folder)
        found |= dict.fromkeys(locks, ecosystem)

    # An ecosystem with no lock here may still have a manifest to install from.
    for ecosystem in [ecosystem for ecosystem in _ALL if ecosystem not in found.values()]:
        project = ecosystem.project(revision, folder)
        names = ecosystem.file_names("unlocked")
        if not project.is_project:
            names = [name for name in names if name != ecosystem.manifests[0]]
        # An unlocked project of another language may well be the one that makes the tools.
        competes = ecosystem in started or project.needs_packages
        rivals = _primary(found)
        if not rivals or (competes and not _is_unsupported(rivals[0])):
            found |= dict.fromkeys(paths.present(revision, folder, names)[:1], ecosystem)
    return found


def _usual_locks(ecosystem: Ecosystem, files: Collection[str], folder: str) -> list[str]:
    names = [*ecosystem.file_names("locks"), *ecosystem.unsupported_locks]
    return [join(folder, name) for name in names if join(folder, name) in files]


def _variant_locks(ecosystem: Ecosystem, files: Collection[str], folder: str) -> list[str]:
    """Find locks such as requirements/prod.txt, but not those that are for development."""
    patterns = ecosystem.file_names("variants")
    suffixes = tuple(posixpath.splitext(pattern)[1] for pattern in patterns)
    found = []
    for path in files:
        if path.endswith(suffixes) and is_within(path, folder):
            name = path.removeprefix(f"{folder}/")
            if _matches(name, patterns) and not paths.is_for_development(name):
                found.append(path)
    return sorted(found)


def _workspace_locks(ecosystem: Ecosystem, revision: Revision, folder: str) -> list[str]:
    """Find the locks at the root of the workspace that `folder` is a member of."""
    if not ecosystem.project(revision, folder).is_project:
        return []
    sharing = tuple(installer for installer in ecosystem.installers if installer.serves_workspace)
    shared = replace(ecosystem, installers=sharing)
    for root in ancestors(folder)[1:]:
        if folder in ecosystem.project(revision, root).members:
            unlocked = [join(root, name) for name in shared.file_names("unlocked")]
            return _usual_locks(shared, revision.files, root) or unlocked
    return []


def locks_of(ecosystem: str, files: Collection[str], folder: str) -> list[str]:
    """Find an ecosystem's locks in `folder`, or else in the nearest folder above that has any."""
    chosen = ECOSYSTEMS[ecosystem]
    for place in ancestors(folder):
        if locks := _usual_locks(chosen, files, place) or _variant_locks(chosen, files, place):
            return locks
    return []


def other_locks(plan: InstallPlan, among: Iterable[str]) -> list[str]:
    """Pick, among files that the install does not read, those that a deploy may install from.

    They lie beside the project, or in a folder of it that is no project itself, such as deploy/.
    """
    revision, target, recipe = plan.revision, plan.target, plan.recipe
    if target.lock or target.install or target.remote_url:
        return []  # the user has said what to install
    ecosystem = recipe.ecosystem
    endings = ecosystem.source_suffixes + ecosystem.manifests
    # A project with no lock of its own may be installed from one further up.
    homes = ancestors(recipe.project)
    if recipe.has_lock:
        homes = [recipe.project, recipe.root]
    found = []
    for path in sorted(revision.files.keys() & among):
        name = posixpath.basename(path)
        folder = parent(path)
        home = next((place for place in homes if is_within(path, place)), None)
        if home is None or paths.is_for_development(path.removeprefix(f"{home}/")):
            continue
        is_named = _matches(name, ecosystem.file_names("locks", "variants"))
        may_be_a_list = _matches(name, ecosystem.file_names("on_request"))
        if not is_named and not (may_be_a_list and is_pin_list(revision.text(path))):
            continue
        if folder == home or not any(other.endswith(endings) for other in revision.below(folder)):
            found.append(path)
    return found
