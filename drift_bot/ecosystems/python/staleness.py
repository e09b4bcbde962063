"""What a manifest asks for and its lock does not give. Such a lock would read as `clean`.

The installers are asked. Each complaint is worded so that it stays the same for as long as its
cause does: comparing two sides' complaints then tells a new one from one that base already had.
"""

import re
from collections.abc import Callable

from packaging.utils import canonicalize_name

from drift_bot.core.cache import key
from drift_bot.core.errors import DriftBotError
from drift_bot.core.process import Finished
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import document, table
from drift_bot.ecosystems.python import manifest, tools
from drift_bot.ecosystems.python.installers import pip
from drift_bot.git.revision import join

_WOULD_INSTALL = re.compile(r"(?m)^ \+ ([\w.-]+)(.*)")
_INCOMPATIBLE = re.compile(r"The package `([\w.-]+)` requires `([^`]+)`")


def from_dry_run(context: InstallContext, dry_run: Callable[[], Finished]) -> list[str]:
    """What one of uv's commands would install on top of the lock's versions."""
    try:
        said = dry_run().stderr.decode(errors="replace")
    except DriftBotError:
        return _unexplained(context)
    installed = tools.venv_of(context).distributions()
    return [
        # The version of a package that the lock lacks is only the newest of the day.
        name + version if name in installed else name
        for name, version in _WOULD_INSTALL.findall(said)
        if "file://" not in version
    ]


def confirmed_by(context: InstallContext, check: Callable[[], object]) -> list[str]:
    """For an installer whose own check is slow, and says only that something has changed.

    uv finds the particulars. The installer then has its say, since uv does not know its overrides.
    """
    if not (unmet := of_manifest(context)):
        return []
    try:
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
    installed = tools.venv_of(context).distributions()
    local = {name for name, found in installed.items() if found.folder}
    try:
        if local:
            pip.uv_pip(context, "check")
    except DriftBotError as error:
        complaints = _INCOMPATIBLE.findall(error.output)
        return [need for name, need in complaints if canonicalize_name(name) in local]
    return []


def of_manifest(context: InstallContext) -> list[str]:
    """What uv would add to the tree, if it were asked to install the manifest."""
    source = manifest.source_of(context.revision, context.recipe)
    lines = pip.index_options(context, beyond=source)
    arguments = []
    if source:
        arguments = [f"--requirements={context.checkout / source}"]
    elif manifest.uses_pipfile(context.recipe):
        lines += map(str, manifest.requirements(context.revision, context.recipe, context.target))
    elif not (arguments := _pyproject_arguments(context)):
        return []
    if lines:
        (context.folder / "manifest.txt").write_text("\n".join([*lines, ""]))
        arguments.append(f"--requirements={context.folder / 'manifest.txt'}")
    return from_dry_run(context, lambda: pip.uv_pip(context, "install", "--dry-run", *arguments))


def _pyproject_arguments(context: InstallContext) -> list[str]:
    declared = document(context.revision, join(context.recipe.project, "pyproject.toml"))
    if "project" not in declared:
        return []
    file, target = context.project / "pyproject.toml", context.target
    extras = table(declared, "project", "optional-dependencies")
    groups = table(declared, "dependency-groups")
    return [
        f"--requirements={file}",
        *(f"--extra={name}" for name in target.extras if name in extras),
        *(f"--group={file}:{name}" for name in target.groups if name in groups),
    ]


def _unexplained(context: InstallContext) -> list[str]:
    """A complaint with no particulars. It is a new one whenever the declarations change."""
    revision, recipe = context.revision, context.recipe
    files = manifest.declaring_files(revision, recipe)
    declared = [manifest.declarations(revision, file) for file in files]
    return [f"a changed set of dependencies ({key(declared)[:8]})"]
