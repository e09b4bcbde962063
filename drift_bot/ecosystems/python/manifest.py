"""What a Python project declares: its members, its Python, and the local paths that it installs."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from packaging.utils import canonicalize_name

from drift_bot.core import shell
from drift_bot.ecosystems.documents import array, dig, document, strings, table
from drift_bot.ecosystems.paths import workspace_members
from drift_bot.ecosystems.protocol import Project, Recipe
from drift_bot.ecosystems.python import script_header, sections
from drift_bot.ecosystems.python.requirements_file import (
    RequirementsFile,
    lines,
    local_path,
    read_requirements,
)
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import Revision, join, parent

FILES = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile")

_DEPENDENCY_TABLES = (
    ("project", "dependencies"),
    ("project", "optional-dependencies"),
    ("dependency-groups",),
    ("tool", "uv"),
    ("tool", "poetry", "dependencies"),
    ("tool", "poetry", "group"),
    ("tool", "pdm", "dev-dependencies"),
    ("packages",),  # Pipfile and pylock.toml
    ("find-links",),  # uv.toml
    ("index",),
)
# What cannot bear on an install. Whatever is not listed is taken to: it may be a build's hook.
_INERT_FIELDS = (
    *("version", "description", "readme", "license", "license-files", "authors", "maintainers"),
    *("keywords", "classifiers", "urls", "homepage", "repository", "documentation"),
)
_INERT_TOOLS = (
    *("ruff", "black", "isort", "mypy", "pyright", "basedpyright", "ty", "pyrefly", "pylint"),
    *("flake8", "bandit", "pytest", "coverage", "codespell", "typos", "pydocstyle", "yapf"),
    *("importlinter", "deptry", "vulture", "interrogate", "docformatter", "towncrier"),
    *("commitizen", "bumpversion", "semantic_release", "poe", "taskipy", "drift-bot"),
)
_VERSION_FROM_GIT = re.compile(r"scm|hatch-vcs|dynamic.versioning|versioneer|versioningit|\bpbr\b")
_PATH_KEYS = ("path", "file", "url", "find-links")


@lru_cache(maxsize=256)
def project(revision: Revision, folder: str) -> Project:
    file = join(folder, "pyproject.toml")
    declared = table(document(revision, file), "project")
    listed = sections.declared_in(revision, file)
    return Project(
        manifests=tuple(name for name in FILES if _is_project(revision, join(folder, name))),
        name=canonicalize_name(str(declared.get("name") or "")),
        needs={canonicalize_name(one.requirement.name) for one in listed},
        needs_packages=bool(declared.get("dependencies")),
        members=members(revision, folder),
    )


def _is_project(revision: Revision, file: str) -> bool:
    if not file.endswith("pyproject.toml"):
        return file in revision.files
    declared = document(revision, file)
    tools = (dig(declared, "tool", "poetry"), dig(declared, "tool", "uv", "workspace"))
    # One that only configures linters is not; one that cannot be parsed is, and will fail.
    unreadable = not declared and "=" in revision.text(file)
    return "project" in declared or "build-system" in declared or any(tools) or unreadable


@lru_cache(maxsize=256)
def members(revision: Revision, root: str) -> tuple[str, ...]:
    workspace = table(document(revision, join(root, "pyproject.toml")), "tool", "uv", "workspace")
    patterns = [pattern for _, pattern in strings(workspace.get("members"))]
    patterns += [f"!{pattern}" for _, pattern in strings(workspace.get("exclude"))]
    return workspace_members(revision, root, "pyproject.toml", patterns)


def has_own_version(revision: Revision, folder: str) -> bool:
    """False where every commit gives the project a new one."""
    return not any(_VERSION_FROM_GIT.search(revision.text(join(folder, name))) for name in FILES)


def declarations(revision: Revision, file: str) -> object | None:
    name = posixpath.basename(file)
    if name == "pyproject.toml":
        declared = document(revision, file)
        tool = _without(table(declared, "tool"), _INERT_TOOLS)
        tool["poetry"] = _without(table(tool, "poetry"), _INERT_FIELDS)
        project = _without(table(declared, "project"), _INERT_FIELDS)
        unparsed = [] if declared else lines(revision.text(file))
        return {**declared, "tool": tool, "project": project}, unparsed
    if name == "Pipfile":
        return _without(document(revision, file), ("scripts",)) or revision.text(file)
    if name.endswith((".txt", ".in")) and re.search("requirements|constraints", file):
        return lines(revision.text(file))
    return None if name in FILES else script_header.read(revision, file)


def _without(declared: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in declared.items() if key not in keys}


def follow(walk: InputWalk, file: str) -> None:
    if not file.endswith(("setup.py", "setup.cfg")):
        declared = script_header.read(walk.revision, file) or document(walk.revision, file)
        walk.add_paths(_local_paths(declared, parent(file)))
        for listed in _dynamic_requirements(declared):
            follow_requirements(walk, join(parent(file), listed))
        # A build's hook can then take them from anywhere.
        walk.reads_anything |= "dependencies" in array(declared, "project", "dynamic")
        return
    walk.reads_anything |= file.endswith(".py")
    for word in shell.mentioned([walk.revision.text(file)]):
        if word.endswith((".txt", ".in")) and "require" in word:
            follow_requirements(walk, join(parent(file), word))


def follow_requirements(walk: InputWalk, file: str) -> None:
    found = add_requirements(walk, file)
    walk.add_paths(found.paths)


def add_requirements(walk: InputWalk, file: str) -> RequirementsFile:
    found = read_requirements(walk.revision, file, walk.recipe.root)
    for included in found.texts:
        walk.add_included(included)
    walk.files.update(found.links)
    walk.reads_anything |= found.has_unknown_include
    return found


def _local_paths(declared: dict[str, Any], folder: str) -> Iterator[str]:
    """Whatever a TOML manifest, lock or settings file may install from the repository."""
    for key, text in strings([{keys[-1]: dig(declared, *keys)} for keys in _DEPENDENCY_TABLES]):
        if key in _PATH_KEYS or "file:" in text or "{root:uri}" in text:
            yield f"{folder}/{local_path(text)}"


def _dynamic_requirements(declared: dict[str, Any]) -> list[str]:
    """setuptools and hatch can take the dependencies from a requirements file."""
    dynamic = table(declared, "tool", "setuptools", "dynamic")
    listed = [dynamic.get("dependencies"), dynamic.get("optional-dependencies")]
    hooks = dig(declared, "tool", "hatch", "metadata", "hooks", "requirements_txt")
    return [text for _, text in strings([listed, hooks])]


def requirements_file(recipe: Recipe) -> str | None:
    """The lock, where it is a requirements file."""
    return recipe.lock if "requirements.txt" in recipe.installer.files.locks else None


def pylock_file(recipe: Recipe) -> str | None:
    return recipe.lock if "pylock.toml" in recipe.installer.files.locks else None


def script_file(recipe: Recipe) -> str | None:
    """The script, where its header is the manifest."""
    if recipe.lock and recipe.installer.files.is_script:
        return recipe.lock.removesuffix(".lock")
    return None


def script_table(revision: Revision, recipe: Recipe) -> dict[str, Any] | None:
    file = script_file(recipe)
    return script_header.read(revision, file) if file else None


def uses_pipfile(recipe: Recipe) -> bool:
    return "Pipfile" in recipe.installer.files.unlocked


def python_requirement(revision: Revision, recipe: Recipe) -> str | None:
    return _declared_python(revision, recipe) or _locked_python(revision, recipe)


def _locked_python(revision: Revision, recipe: Recipe) -> str | None:
    """Given no bound, uv locks for the Python at hand, and refuses to install on an older one."""
    if not recipe.lock or not recipe.lock.endswith(".lock"):
        return None
    top_table = revision.text(recipe.lock).partition("\n[")[0]  # the rest takes long to parse
    found = re.search(r'(?m)^requires-python = "(.+)"', top_table)
    return found[1] if found else None


def _declared_python(revision: Revision, recipe: Recipe) -> str | None:
    if script := script_table(revision, recipe):
        return str(script.get("requires-python", "")) or None
    if uses_pipfile(recipe):
        requires = table(document(revision, join(recipe.root, "Pipfile")), "requires")
        return next((text for _, text in strings(requires)), None)
    folders = (recipe.project, recipe.root)
    projects = [document(revision, join(folder, "pyproject.toml")) for folder in folders]
    bounds = [dig(project, "project", "requires-python") for project in projects]
    if lock := pylock_file(recipe):
        bounds.append(document(revision, lock).get("requires-python"))
    if isinstance(poetry := dig(projects[0], "tool", "poetry", "dependencies", "python"), str):
        bounds.append(_from_poetry(poetry))
    return ",".join(dict.fromkeys(text for _, text in strings(bounds) if text)) or None


def _from_poetry(constraint: str) -> str:
    """A Poetry constraint on Python, as a standard specifier. Of alternatives, the last."""
    text = constraint.rpartition("|")[2].strip()
    if match := re.fullmatch(r"([~^]?)(\d+)((?:\.\d+)*)(?:\.\*)?", text):
        operator, major, rest = match.groups()
        minor = ".".join(rest.split(".")[:2])
        return f">={major}{rest},=={major}{'' if operator == '^' else minor}.*"
    return "" if text == "*" else re.sub(r"(?<=[\d*])\s+(?=[<>!=])", ",", text)
