"""What a Python project declares: its direct requirements, and the local paths among them."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from drift_bot.core.config.model import Target
from drift_bot.ecosystems import workspaces
from drift_bot.ecosystems.documents import array, dig, document, strings, table
from drift_bot.ecosystems.protocol import Recipe
from drift_bot.ecosystems.python.requirements_file import local_path, parse, read_requirements
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import Revision, join, parent

FILES = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile")
WORD = re.compile(r"""[^\s'"=;&|<>()]+""")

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
_PATH_KEYS = ("path", "file", "url", "find-links")


def is_project(revision: Revision, file: str) -> bool:
    if not file.endswith("pyproject.toml"):
        return file in revision.files
    declared = document(revision, file)
    tools = (dig(declared, "tool", "poetry"), dig(declared, "tool", "uv", "workspace"))
    # One that only configures linters is not; one that cannot be parsed is, and will fail.
    unreadable = not declared and "=" in revision.text(file)
    return "project" in declared or "build-system" in declared or any(tools) or unreadable


def needs_packages(revision: Revision, file: str) -> bool:
    return bool(dig(document(revision, file), "project", "dependencies"))


@lru_cache(maxsize=256)
def members(revision: Revision, root: str) -> tuple[str, ...]:
    workspace = table(document(revision, join(root, "pyproject.toml")), "tool", "uv", "workspace")
    patterns = [pattern for _, pattern in strings(workspace.get("members"))]
    patterns += [f"!{pattern}" for _, pattern in strings(workspace.get("exclude"))]
    return workspaces.matching(revision, root, "pyproject.toml", patterns)


def name(revision: Revision, folder: str) -> str:
    declared = document(revision, join(folder, "pyproject.toml"))
    return canonicalize_name(str(dig(declared, "project", "name") or ""))


def mentioned_names(revision: Revision, folder: str) -> set[str]:
    declared = document(revision, join(folder, "pyproject.toml"))
    texts = (text for _, text in strings([dig(declared, *keys) for keys in _DEPENDENCY_TABLES[:3]]))
    return {canonicalize_name(found.name) for text in texts if (found := parse(text))}


def follow(walk: InputWalk, file: str) -> None:
    if not file.endswith(("setup.py", "setup.cfg")):
        walk.add_paths(_local_paths(walk.revision, file, parent(file)))
        return
    for word in WORD.findall(walk.revision.text(file)):
        if word.endswith(".txt") and "require" in word:
            follow_requirements(walk, join(parent(file), word))


def follow_requirements(walk: InputWalk, file: str) -> None:
    found = read_requirements(walk.revision, file, walk.recipe.root)
    walk.files.update(found.files)
    walk.add_paths(found.paths)


def _local_paths(revision: Revision, file: str, folder: str) -> Iterator[str]:
    """Whatever a TOML manifest, lock or settings file may install from the repository."""
    declared = document(revision, file)
    for key, text in strings([{keys[-1]: dig(declared, *keys)} for keys in _DEPENDENCY_TABLES]):
        if key in _PATH_KEYS or "file:" in text or "{root:uri}" in text:
            yield join(folder, local_path(text))
    # setuptools and hatch can take the dependencies from a requirements file.
    dynamic = table(declared, "tool", "setuptools", "dynamic")
    listed = [dynamic.get("dependencies"), dynamic.get("optional-dependencies")]
    hooks = dig(declared, "tool", "hatch", "metadata", "hooks", "requirements_txt")
    yield from (join(folder, text) for _, text in strings([listed, hooks]))


def requirements_file(recipe: Recipe) -> str | None:
    """The lock, where it is a requirements file."""
    return recipe.lock if "requirements.txt" in recipe.installer.FILES.locks else None


def pylock_file(recipe: Recipe) -> str | None:
    return recipe.lock if "pylock.toml" in recipe.installer.FILES.locks else None


def _uses_pipfile(recipe: Recipe) -> bool:
    return "Pipfile" in recipe.installer.FILES.unlocked


def source_of(revision: Revision, recipe: Recipe) -> str | None:
    """The `.in` file that a requirements lock was compiled from."""
    if not (lock := requirements_file(recipe)):
        return None
    path = posixpath.splitext(lock)[0] + ".in"
    return path if path in revision.files else None


def requirements(revision: Revision, recipe: Recipe, target: Target) -> list[Requirement]:
    """The direct requirements that the target installs. Poetry's own table gives names only."""
    if source := source_of(revision, recipe):
        return read_requirements(revision, source, recipe.root).requirements
    if _uses_pipfile(recipe):
        declared = document(revision, join(recipe.root, "Pipfile"))
        tables = [table(declared, key) for key in ("packages", *target.groups)]
        texts = [_pipfile_line(*item) for packages in tables for item in packages.items()]
    else:
        texts = _pyproject_lines(document(revision, join(recipe.project, "pyproject.toml")), target)
    return [found for text in texts if (found := parse(text))]


def _pyproject_lines(declared: dict[str, Any], target: Target) -> list[str]:
    chosen = {canonicalize_name(name) for name in (*target.extras, *target.groups)}
    optional = [
        *table(declared, "project", "optional-dependencies").items(),
        *table(declared, "dependency-groups").items(),
    ]
    lists = [array(declared, "project", "dependencies")]
    lists += [items for name, items in optional if canonicalize_name(name) in chosen]
    poetry = [
        name for name in table(declared, "tool", "poetry", "dependencies") if name != "python"
    ]
    return [text for key, text in strings(lists) if not key] + poetry


def _pipfile_line(name: str, entry: Any) -> str:
    version = str(dig(entry, "version") or (entry if isinstance(entry, str) else "*"))
    marker = dig(entry, "markers")
    return name + version.removeprefix("*") + (f"; {marker}" if marker else "")


def python_requirement(revision: Revision, recipe: Recipe) -> str | None:
    if _uses_pipfile(recipe):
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
