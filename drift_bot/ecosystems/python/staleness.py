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
from drift_bot.ecosystems.context import InstallContext, each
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


def from_check(context: InstallContext, check: Callable[[], object]) -> list[str]:
    """For an installer that only says yes or no, and does not look into local packages."""
    try:
        check()
    except DriftBotError:
        return _unexplained(context)
    return of_local_packages(context)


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


def of_list(context: InstallContext) -> list[str]:
    """For a lock that is a plain list, against the manifest that it was compiled from."""
    revision, recipe = context.revision, context.recipe
    project = join(recipe.project, "pyproject.toml")
    declared = document(revision, project)
    if source := manifest.source_of(revision, recipe):
        arguments = ["--requirements", str(context.checkout / source)]
    elif "project" in declared:
        extras = table(declared, "project", "optional-dependencies")
        groups = table(declared, "dependency-groups")
        arguments = ["--requirements", str(context.checkout / project)]
        arguments += each("--extra", [name for name in context.target.extras if name in extras])
        arguments += [
            f"--group={context.checkout / project}:{name}"
            for name in context.target.groups
            if name in groups
        ]
    else:
        return []
    if options := pip.index_options(context, beyond=source):
        settings = context.folder / "indexes.txt"
        settings.write_text("\n".join([*options, ""]))
        arguments += ["--requirements", str(settings)]
    return from_dry_run(context, lambda: pip.uv_pip(context, "install", "--dry-run", *arguments))


def _unexplained(context: InstallContext) -> list[str]:
    """A complaint with no particulars. It is a new one whenever the declarations change."""
    revision, recipe = context.revision, context.recipe
    files = manifest.declaring_files(revision, recipe)
    declared = [manifest.declarations(revision, file) for file in files]
    return [f"a changed set of dependencies ({key(declared)[:8]})"]
