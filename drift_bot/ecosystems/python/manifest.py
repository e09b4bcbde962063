"""What a Python project declares, in a pyproject.toml, a setup.cfg, a Pipfile or a script."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from drift_bot.blame.inventory import reachable_from
from drift_bot.core import parse
from drift_bot.ecosystems import paths
from drift_bot.ecosystems.documents import array, dig, document, facts, table, texts, without
from drift_bot.ecosystems.protocol import InstallPlan, Project
from drift_bot.ecosystems.python import requirements
from drift_bot.ecosystems.python.requirements import MANIFESTS, canonicalize_name, lines
from drift_bot.git.revision import Revision, join, parent

if TYPE_CHECKING:
    from packaging.requirements import Requirement

# https://packaging.python.org/en/latest/specifications/inline-script-metadata/
HEADER = re.compile(r"(?m)^# /// script[ \t]*\r?\n((?:#(?: [^\r\n]*)?\r?\n)+)# ///[ \t]*\r?$")


@lru_cache(maxsize=256)
def project(revision: Revision, folder: str) -> Project:
    file = join(folder, "pyproject.toml")
    declared = document(revision, file)
    own = table(declared, "project")
    workspace = table(declared, "tool", "uv", "workspace")
    has_table = {"project", "build-system"} & declared.keys() or dig(declared, "tool", "poetry")
    # One that cannot be parsed counts as a project, so that its install fails and says why.
    is_malformed = not declared and "=" in revision.text(file)
    return Project(
        is_project=bool(has_table or workspace or is_malformed),
        name=canonicalize_name(str(own.get("name") or "")),
        needs={requirement.name for _, _, requirement in declared_in(revision, file)},
        needs_packages=bool(own.get("dependencies")),
        members=paths.workspace_members(revision, file, workspace),
    )


def declarations(revision: Revision, file: str) -> object | None:
    """Return the part of a file that bears on versions, or None if we cannot tell which that is."""
    name = posixpath.basename(file)
    if name == "pyproject.toml":
        declared = document(revision, file)
        inert = facts("manifests.toml")["inert"]
        tool = without(table(declared, "tool"), inert["tools"])
        tool["poetry"] = without(table(tool, "poetry"), inert["project_fields"])
        project = without(table(declared, "project"), inert["project_fields"])
        unparsed = [] if declared else lines(revision.text(file))  # any change to those counts
        return {**declared, "tool": tool, "project": project}, unparsed
    if name == "Pipfile":
        return without(document(revision, file), ("scripts",)) or revision.text(file)
    if name.endswith((".txt", ".in")) and re.search("requirements|constraints", file):
        return lines(revision.text(file))
    return None if name in MANIFESTS else script_header(revision, file)


def script_header(revision: Revision, file: str) -> dict[str, Any] | None:
    """Parse what a script declares of itself. Return None for a file with no header."""
    if posixpath.splitext(file)[1] not in ("", ".py"):
        return None
    if not (header := HEADER.search(revision.text(file))):
        return None
    try:
        return parse.toml(uncommented(header[1]))
    except parse.Malformed:
        return {"malformed": header[1]}  # it is for uv to refuse


def uncommented(header: str) -> str:
    return "".join(line[2:] + "\n" for line in header.splitlines())


def main_file(plan: InstallPlan) -> str:
    """Name the manifest in which the target's own requirements are written."""
    if plan.uses("script"):
        return plan.lock_name.removesuffix(".lock")
    return join(plan.recipe.project, "Pipfile" if plan.uses("pipenv") else "pyproject.toml")


def own_header(plan: InstallPlan) -> dict[str, Any]:
    """Parse the header of the script that the target is installed from, if it is from one."""
    if plan.uses("script"):
        return script_header(plan.revision, main_file(plan)) or {}
    return {}


# The lists of requirements in a manifest


def declared_in(revision: Revision, file: str) -> Iterator[tuple[str, str, Requirement]]:
    """Yield each requirement in a manifest, after the kind and the name of the list that has it.

    The kinds are "main", "extra" and "group". Any other file than a manifest is one "main" list.
    """
    name = posixpath.basename(file)
    lists: Iterable[tuple[str, str, Any]]
    if name in ("pyproject.toml", "Pipfile"):
        lists = lists_in(document(revision, file), name)
    elif name == "setup.cfg":
        lists = _lists_in_setup_cfg(revision, file)
    elif header := script_header(revision, file):
        lists = [("main", "", array(header, "dependencies"))]
    else:
        lists = [("main", "", lines(revision.text(file)))]
    for kind, section, listed in lists:
        if isinstance(listed, dict):
            listed = [_line(*entry, name) for entry in listed.items() if entry[0] != "python"]
        # A string under a key is no requirement, as in {include-group = "test"}.
        for requirement in filter(None, map(requirements.parse, texts(listed, ""))):
            yield kind, section, requirement


def lists_in(declared: Any, file_name: str) -> Iterator[tuple[str, str, Any]]:
    """Yield the kind, name and contents of each list in a parsed pyproject.toml or Pipfile.

    The contents are an array of requirements. With Poetry and Pipenv, they are a table by name.
    """
    if file_name == "Pipfile":
        yield "main", "", table(declared, "packages")
        for name in without(declared, ("packages", "source", "requires", "scripts", "pipenv")):
            yield "group", name, table(declared, name)
        return
    poetry = table(declared, "tool", "poetry")
    yield "main", "", array(declared, "project", "dependencies")
    yield "main", "", table(poetry, "dependencies")
    for name, listed in table(declared, "project", "optional-dependencies").items():
        yield "extra", name, array(listed)
    yield "group", "dev", array(declared, "tool", "uv", "dev-dependencies")
    yield "group", "dev", table(poetry, "dev-dependencies")
    for keys in (["dependency-groups"], ["tool", "pdm", "dev-dependencies"]):
        for name, listed in table(declared, *keys).items():
            yield "group", name, array(listed)
    for name, group in table(poetry, "group").items():
        yield "group", name, table(group, "dependencies")


def _line(name: str, entry: Any, file_name: str) -> str:
    """Make a requirement of `name = "1.2"` or `name = {version = "1.2", extras = [...]}`."""
    line = f"{name}[{','.join(texts(dig(entry, 'extras')))}]"
    if file_name != "Pipfile":
        return line  # Poetry's bounds are not standard
    version = entry if isinstance(entry, str) else str(dig(entry, "version") or "*")
    line += version.removeprefix("*")
    if marker := dig(entry, "markers"):
        line += f"; {marker}"
    return line


def _lists_in_setup_cfg(revision: Revision, file: str) -> Iterator[tuple[str, str, list[str]]]:
    """https://setuptools.pypa.io/en/latest/userguide/declarative_config.html"""

    def listed(value: str) -> list[str]:
        if not value.strip().startswith("file:"):
            return lines(value if "\n" in value else value.replace(";", "\n"))
        names = value.partition(":")[2].split(",")
        return lines("\n".join(revision.text(join(parent(file), name.strip())) for name in names))

    import configparser  # slow to import, and few projects have this file

    settings = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        settings.read_file(revision.text(file).splitlines())
        yield "main", "", listed(settings.get("options", "install_requires", fallback=""))
        for name, value in settings.items("options.extras_require"):
            yield "extra", name, listed(value)
    except configparser.Error:  # it is malformed, or has no extras
        return


# What a target asks for, in the files that its lock was made from and in others


def sources(plan: InstallPlan) -> list[str]:
    """List the files that the installer is asked about, to tell whether the lock is stale."""
    if plan.uses("script"):
        return [main_file(plan)]
    command = requirements.compiled_by(plan)
    lists = requirements.read(plan.revision, *command.lists, *command.limits).files
    if command.lists:
        return lists
    root = plan.recipe.root
    folders = (plan.recipe.project, root, *project(plan.revision, root).members)
    return lists + [join(folder, posixpath.basename(main_file(plan))) for folder in folders]


def further_sources(plan: InstallPlan) -> list[str]:
    """List the project's other manifests, and whatever an included list was compiled from."""
    if plan.uses("script"):
        return []
    revision = plan.revision
    own = sources(plan)
    found = [join(plan.recipe.project, name) for name in MANIFESTS if name != "setup.py"]

    def inputs_of(file: str) -> list[str]:
        command = requirements.compile_command(revision, file)
        return requirements.read(revision, *command.inputs).files

    if plan.uses("requirements"):
        lists = requirements.in_lock(plan).files
        found += [file for file in reachable_from(lists + own, inputs_of) if file not in lists]
    return [file for file in dict.fromkeys(found) if file in revision.files and file not in own]


def chosen_sections(plan: InstallPlan) -> set[str]:
    """Name the extras and groups that the target asks for, or that its lock was compiled with."""
    options = " ".join(requirements.compiled_by(plan).options)
    names = [*plan.target.extras, *plan.target.groups]
    names += re.findall(r"--(?:extra|group)[ =](\S+)", options)
    if "--all-extras" in options:
        for file in ("pyproject.toml", "setup.cfg"):
            declared = declared_in(plan.revision, join(plan.recipe.project, file))
            names += [section for kind, section, _ in declared if kind == "extra"]
    return set(map(canonicalize_name, names))


def asked_in(plan: InstallPlan, files: Iterable[str]) -> Iterator[Requirement]:
    """Yield the main requirements in these files, and those of the target's extras and groups."""
    chosen = {"", *chosen_sections(plan)}
    for file in files:
        for _, section, requirement in declared_in(plan.revision, file):
            if canonicalize_name(section) in chosen:
                yield requirement


def direct_requirements(plan: InstallPlan) -> Iterable[Requirement]:
    """List what the target's own manifest asks for. Poetry's own table gives names only."""
    if lists := requirements.compiled_by(plan).lists:
        return requirements.read(plan.revision, *lists).requirements
    return asked_in(plan, [main_file(plan)])
