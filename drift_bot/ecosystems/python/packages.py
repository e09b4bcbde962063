"""The inventory of a virtual environment."""

from collections.abc import Iterator, Mapping

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from drift_bot.blame.inventory import INTERPRETER, Need, Package
from drift_bot.core.cache import key
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.python import manifest
from drift_bot.ecosystems.python.requirements_file import is_pin, parse
from drift_bot.ecosystems.python.venv import Distribution, Venv
from drift_bot.git.revision import ancestors


def accepts(spec: str, version: str) -> bool:
    try:
        return SpecifierSet(spec).contains(version, prereleases=True)
    except (InvalidSpecifier, InvalidVersion):  # another ecosystem's, in the same tree
        return True


def applies(requirement: Requirement, python: str, extra: str = "") -> bool:
    """Whether its marker holds on this machine, under that version of Python."""
    minor = ".".join(python.split(".")[:2])
    values = {"python_version": minor, "python_full_version": python, "extra": extra}
    try:
        return not requirement.marker or requirement.marker.evaluate(values)
    except (UndefinedComparison, UndefinedEnvironmentName):
        return True


def read_packages(venv: Venv, context: InstallContext) -> tuple[dict[str, Package], set[str]]:
    """What others published, and the names that the repository's own projects ask for."""
    installed = venv.distributions()
    versions = {name: found.version for name, found in installed.items()}
    packages = {INTERPRETER: Package((venv.version,))}
    asked_for = set()
    for name, found in installed.items():
        needs = tuple(dict.fromkeys(_needs(found, versions, venv.version)))
        is_local = found.folder is not None and found.folder.is_relative_to(context.checkout)
        if is_local:
            asked_for |= {need.name for need in needs}
        if not is_local or _is_vendored(found, context):
            packages[name] = _package(found, needs)
    return packages, asked_for


def _is_vendored(found: Distribution, context: InstallContext) -> bool:
    """A package with releases of its own, kept in the repository and not part of the project."""
    assert found.folder
    revision, recipe = context.revision, context.recipe
    folder = found.folder.relative_to(context.checkout).as_posix()
    own = (*ancestors(recipe.project), *manifest.members(revision, recipe.root))
    return folder not in own and manifest.has_own_version(revision, folder)


def _needs(found: Distribution, versions: Mapping[str, str], python: str) -> Iterator[Need]:
    def is_met(requirement: Requirement) -> bool:
        version = versions.get(canonicalize_name(requirement.name))
        return version is not None and requirement.specifier.contains(version, prereleases=True)

    met: list[Requirement] = []
    unmet: list[Requirement] = []
    for requirement in filter(None, map(parse, found.values("Requires-Dist"))):
        if is_met(requirement):
            met.append(requirement)
        else:
            unmet.append(requirement)
    for extra in ("", *found.values("Provides-Extra")):
        # Nothing records which extras were asked for. One whose needs are all met may have been.
        if extra and any(applies(requirement, python, extra) for requirement in unmet):
            continue
        for requirement in met:
            if applies(requirement, python, extra):
                yield Need(
                    canonicalize_name(requirement.name),
                    str(requirement.specifier),
                    is_pin(requirement),
                )


def _package(found: Distribution, needs: tuple[Need, ...]) -> Package:
    # The other files name the installer and the tree.
    own = [row for row in found.record.items() if ".dist-info/" not in row[0]]
    files = sorted(row for row in own if not row[0].startswith("..") and row[1])
    is_editable = bool(found.direct_url.get("dir_info", {}).get("editable"))
    contents = "" if is_editable else key(files)[:16]
    origin = str(found.direct_url.get("vcs_info", {}).get("commit_id", ""))[:12]
    if "archive_info" in found.direct_url:  # it can change without a new version
        origin = f"contents {contents[:8]}"
    tops = {file.partition("/")[0].partition(".")[0] for file, _ in own}
    return Package(
        (found.version,),
        needs,
        origin,
        swappable=not is_editable,
        contents=contents,
        modules=tuple(sorted(tops)),
    )
