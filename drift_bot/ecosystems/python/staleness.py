"""What a manifest asks for and its lock does not give. Such a lock would read as `clean`.

The installers are asked. Each complaint is worded so that it stays the same for as long as its
cause does: comparing two sides' complaints then tells a new one from one that base already had.
"""

import re
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

from packaging.utils import canonicalize_name

from drift_bot.core.cache import key
from drift_bot.core.errors import DriftBotError
from drift_bot.core.process import Finished
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import document, table
from drift_bot.ecosystems.python import lock_sources, manifest, packages, pip, sections
from drift_bot.ecosystems.python.requirements_file import lines
from drift_bot.ecosystems.python.venv import Distribution, venv_of
from drift_bot.git.revision import join

_WOULD_INSTALL = re.compile(r"(?m)^ \+ ([\w.-]+)(.*)")
_FILE_URL = re.compile(r"file://(\S+?)\)?$")
_INCOMPATIBLE = re.compile(r"The package `([\w.-]+)` requires `([^`]+)`")


def from_dry_run(context: InstallContext, dry_run: Callable[[], Finished]) -> list[str]:
    """What one of uv's commands would install on top of the lock's versions."""
    try:
        said = dry_run().stderr.decode(errors="replace")
    except DriftBotError:
        return _unexplained(context)
    installed = venv_of(context).distributions()
    unmet = []
    for name, version in _WOULD_INSTALL.findall(said):
        if name not in installed:
            unmet.append(name)  # its version is only the newest of the day
        elif not _is_same_folder(installed[name], version):
            unmet.append(name + version.replace(f"{context.checkout.as_uri()}/", ""))
    return unmet


def _is_same_folder(installed: Distribution, wanted: str) -> bool:
    """A local project is built again for any new version of its own."""
    url = _FILE_URL.search(wanted)
    return bool(url and installed.folder == Path(unquote(url[1])))


def confirmed_by(context: InstallContext, check: Callable[[], object]) -> list[str]:
    """For an installer whose own check is slow, and says only that something has changed.

    uv finds the particulars. The installer then has its say, since uv does not know its overrides.
    """
    unmet = of_manifest(context)
    try:
        if unmet:
            check()
    except DriftBotError:
        return unmet
    return of_local_packages(context)  # which its check does not look into


def of_project(context: InstallContext) -> list[str]:
    """For a list of pins. What setup.py or Poetry's table asks for is known only once built."""
    declared = document(context.revision, join(context.recipe.project, "pyproject.toml"))
    return of_manifest(context) + ([] if "project" in declared else of_local_packages(context))


def of_local_packages(context: InstallContext) -> list[str]:
    """What the repository's own packages need, and were not given."""
    installed = venv_of(context).distributions()
    local = {name for name, found in installed.items() if found.folder}
    try:
        if local:
            pip.uv_pip(context, "check")
    except DriftBotError as error:
        complaints = _INCOMPATIBLE.findall(error.output)
        return [need for name, need in complaints if canonicalize_name(name) in local]
    return []


def further_bounds(context: InstallContext) -> dict[str, bool]:
    """What files that the installer does not read ask of installed packages, and if it is met."""
    revision, recipe, venv = context.revision, context.recipe, venv_of(context)
    names = lock_sources.selection(revision, recipe, context.target)
    files = lock_sources.further_sources(revision, recipe)
    declared = chain.from_iterable(sections.selected(revision, file, names) for file in files)
    asked = [one.requirement for one in declared]
    installed = venv.distributions() if asked else {}
    return {
        f"{one.name}{one.specifier}": packages.accepts(str(one.specifier), found.version)
        for one in asked
        if (found := installed.get(canonicalize_name(one.name)))
        and packages.applies(one, venv.version)
    }


def of_manifest(context: InstallContext) -> list[str]:
    """What uv would add to the tree, if it were asked to install the manifest."""
    revision, recipe = context.revision, context.recipe
    command = lock_sources.command_of(revision, recipe)
    rows = pip.index_options(context, beyond=command.lists)
    arguments = [f"--requirements={context.checkout / file}" for file in command.lists]
    if manifest.uses_pipfile(recipe):
        rows += map(str, lock_sources.direct_requirements(revision, recipe, context.target))
    elif not (arguments := arguments or _pyproject_arguments(context)):
        return []
    arguments += [f"{option}={context.checkout / file}" for option, file in command.limits]
    if rows:
        (context.folder / "manifest.txt").write_text("\n".join([*rows, ""]))
        arguments.append(f"--requirements={context.folder / 'manifest.txt'}")
    return from_dry_run(context, lambda: pip.uv_pip(context, "install", "--dry-run", *arguments))


def _pyproject_arguments(context: InstallContext) -> list[str]:
    declared = document(context.revision, join(context.recipe.project, "pyproject.toml"))
    if "project" not in declared:
        return []
    file = context.project / "pyproject.toml"
    names = lock_sources.selection(context.revision, context.recipe, context.target)
    chosen = set(map(canonicalize_name, names))
    extras = map(canonicalize_name, table(declared, "project", "optional-dependencies"))
    groups = map(canonicalize_name, table(declared, "dependency-groups"))
    return [
        f"--requirements={file}",
        *(f"--extra={name}" for name in extras if name in chosen),
        *(f"--group={file}:{name}" for name in groups if name in chosen),
    ]


def _unexplained(context: InstallContext) -> list[str]:
    """A complaint with no particulars. It is a new one whenever the declarations change."""
    revision = context.revision
    declared = [
        manifest.declarations(revision, file) or lines(revision.text(file))
        for file in lock_sources.sources(revision, context.recipe)
    ]
    return [f"a changed set of dependencies ({key(declared)[:8]})"]
