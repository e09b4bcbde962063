"""What a manifest asks for and its lock does not give. Such a lock would read as `clean`.

The installers are asked. Each complaint is worded so that it stays the same for as long as its
cause does: comparing two sides' complaints then tells a new one from one that base already had.
"""

import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

from drift_bot.core.cache import key
from drift_bot.core.errors import DriftBotError
from drift_bot.core.process import Finished
from drift_bot.ecosystems.documents import table
from drift_bot.ecosystems.protocol import InstallContext, each
from drift_bot.ecosystems.python import manifest, pip, requirements
from drift_bot.ecosystems.python.requirements import canonicalize_name
from drift_bot.ecosystems.python.venv import venv_of


def from_dry_run(context: InstallContext, dry_run: Callable[[], Finished]) -> list[str]:
    """List what one of uv's commands would install on top of the lock's versions."""
    try:
        said = dry_run().stderr.decode(errors="replace")
    except DriftBotError:
        # There are no particulars, so the complaint is a new one whenever the declarations change.
        declared = []
        for file in manifest.sources(context):
            known = manifest.declarations(context.revision, file)
            declared.append(known or requirements.lines(context.revision.text(file)))
        return [f"a changed set of dependencies ({key(declared)[:8]})"]
    installed = venv_of(context).distributions()
    unmet = []
    for name, version in re.findall(r"(?m)^ \+ ([\w.-]+)(.*)", said):
        url = re.search(r"file://(\S+?)\)?$", version)
        if name not in installed:
            unmet.append(name)  # its version is only the newest of the day
        # A local project is built again for any new version of its own, which is no complaint.
        elif not (url and installed[name].folder == Path(unquote(url[1]))):
            unmet.append(name + version.replace(f"{context.checkout.as_uri()}/", ""))
    return unmet


def confirmed_by(context: InstallContext, check: Callable[[], object]) -> list[str]:
    """List what is unmet, for an installer whose own check is slow and gives no particulars.

    uv finds the particulars. The installer then has its say, since uv does not know its overrides.
    """
    if unmet := _of_manifest(context):
        try:
            check()
        except DriftBotError:
            return unmet
    return of_local_packages(context)  # which its check does not look into


def of_pin_list(context: InstallContext) -> list[str]:
    """List what is unmet by a requirements file or a pylock.toml."""
    if "project" in context.in_project("pyproject.toml"):
        return _of_manifest(context)
    # What a setup.py or Poetry's own table asks for is known only once the project is built.
    return _of_manifest(context) + of_local_packages(context)


def of_local_packages(context: InstallContext) -> list[str]:
    """List what the repository's own packages need, and were not given."""
    local = {name for name, found in venv_of(context).distributions().items() if found.folder}
    try:
        if local:  # most trees have none, and are spared the call
            pip.uv_pip(context, "check")
    except DriftBotError as error:
        complaints = re.findall(r"The package `([\w.-]+)` requires `([^`]+)`", error.output)
        return [need for name, need in complaints if canonicalize_name(name) in local]
    return []


def _of_manifest(context: InstallContext) -> list[str]:
    """List what uv would add to the tree, if it were asked to install the manifest."""
    command = requirements.compiled_by(context)
    declared = context.in_project("pyproject.toml")
    rows = pip.index_options(context, *command.lists)
    files = [context.checkout / file for file in command.lists]
    options = command.limit_options(context.checkout)
    if context.uses("pipenv"):
        rows += map(str, manifest.direct_requirements(context))  # uv cannot read a Pipfile
    elif not files:
        if "project" not in declared:
            return []
        files = [context.project / "pyproject.toml"]
        chosen = manifest.chosen_sections(context)
        extras = map(canonicalize_name, table(declared, "project", "optional-dependencies"))
        groups = map(canonicalize_name, table(declared, "dependency-groups"))
        options += each("--extra", chosen.intersection(extras))
        options += [f"--group={files[0]}:{name}" for name in chosen.intersection(groups)]
    options += each("--requirements", [*files, pip.scratch_list(context, "manifest.txt", rows)])
    return from_dry_run(context, lambda: pip.uv_pip(context, "install", "--dry-run", *options))


def further_bounds(context: InstallContext) -> dict[str, bool]:
    """Say which bounds are met, of those in files that the installer does not read."""
    asked = list(manifest.asked_in(context, manifest.further_sources(context)))
    if not asked or not context.recipe.has_lock:
        return {}
    venv = venv_of(context)
    installed = venv.distributions()
    bounds = {}
    for need in asked:
        if need.name in installed and requirements.applies(need, venv.version):
            is_met = requirements.accepts(need.specifier, installed[need.name].version)
            bounds[f"{need.name}{need.specifier}"] = is_met
    return bounds
