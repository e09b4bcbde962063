"""Whether what was installed honours the manifest: a lock left behind would read as `clean`."""

from collections.abc import Iterator, Mapping

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from drift_bot.core.config.model import Target
from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import array, dig, document, strings
from drift_bot.ecosystems.protocol import Recipe
from drift_bot.ecosystems.python import manifest
from drift_bot.ecosystems.python.packages import accepts, applies
from drift_bot.ecosystems.python.requirements_file import parse
from drift_bot.ecosystems.python.venv import Distribution, Venv
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import Revision, join, parent


def require_current_lock(context: InstallContext, venv: Venv, base: Revision) -> None:
    """Only what head changed counts: a lock that was already stale is no news."""
    head, target, recipe = context.revision, context.target, context.recipe
    assert recipe.lock
    installed = venv.distributions()
    folders = {parent(file) for file in InputWalk.of(head, target, recipe).files}
    local = {folder for folder in folders if manifest.name(head, folder) in installed}
    before, after = (_declared(side, target, recipe, local) for side in (base, head))
    overridden = {r.name for r in _uv_setting(head, recipe, "override-dependencies")}
    limits = _uv_limits(head, recipe) - _uv_limits(base, recipe)
    changed = [r for r in after - before if r.name not in overridden]
    changed += [r for r in limits if canonicalize_name(r.name) in installed]
    unmet = sorted(str(r) for r in changed if not _is_met(r, installed, venv.version))
    if recipe.lock.endswith("uv.lock") and base.read(recipe.lock) == head.read(recipe.lock):
        unmet += _moved_sources(base, head, {*local, recipe.root}, installed)
    if unmet:
        raise Undetermined(
            f"the manifest now asks for {', '.join(unmet)}, which {recipe.lock} does not "
            "provide. Lock again, or the change cannot be measured."
        )


def _declared(
    revision: Revision, target: Target, recipe: Recipe, local: set[str]
) -> set[Requirement]:
    found = set(manifest.requirements(revision, recipe, target))
    for folder in local:
        project = document(revision, join(folder, "pyproject.toml"))
        found |= _parsed(array(project, "project", "dependencies"))
    return found


def _parsed(listed: object) -> set[Requirement]:
    return {found for _, line in strings(listed) if (found := parse(line))}


def _uv_setting(revision: Revision, recipe: Recipe, name: str) -> set[Requirement]:
    project = document(revision, join(recipe.root, "pyproject.toml"))
    return _parsed(array(project, "tool", "uv", name))


def _uv_limits(revision: Revision, recipe: Recipe) -> set[Requirement]:
    names = ("override-dependencies", "constraint-dependencies")
    return {limit for name in names for limit in _uv_setting(revision, recipe, name)}


def _moved_sources(
    base: Revision, head: Revision, folders: set[str], installed: Mapping[str, Distribution]
) -> Iterator[str]:
    for folder in sorted(folders):
        file = join(folder, "pyproject.toml")
        before, after = (
            dig(document(s, file), "tool", "uv", "sources") or {} for s in (base, head)
        )
        for name in sorted(before.keys() | after.keys()):
            if before.get(name) != after.get(name) and canonicalize_name(name) in installed:
                yield f"the source of {name}"


def _is_met(requirement: Requirement, installed: Mapping[str, Distribution], python: str) -> bool:
    if not applies(requirement, python):
        return True
    found = installed.get(canonicalize_name(requirement.name))
    if found is None or not accepts(str(requirement.specifier), found.values("Version")[0]):
        return False
    if requirement.url and not requirement.url.startswith("file:"):
        revision = dig(found.direct_url, "vcs_info", "requested_revision") or ""
        return bool(found.direct_url) and revision in requirement.url
    return all(
        canonicalize_name(need.name) in installed
        for need in _parsed(found.values("Requires-Dist"))
        if any(applies(need, python, extra) for extra in requirement.extras)
    )
