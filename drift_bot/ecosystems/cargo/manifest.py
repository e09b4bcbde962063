"""What a Cargo.toml declares. https://doc.rust-lang.org/cargo/reference/manifest.html"""

from collections.abc import Iterator
from typing import Any

from drift_bot.ecosystems import workspaces
from drift_bot.ecosystems.documents import dig, document, strings, table
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import Revision, join, parent

FILES = ("Cargo.toml",)

_SECTIONS = ("dependencies", "build-dependencies", "dev-dependencies")


def is_project(revision: Revision, file: str) -> bool:
    return file in revision.files


def needs_packages(revision: Revision, file: str) -> bool:
    return bool(document(revision, file).get("dependencies"))


def members(revision: Revision, root: str) -> tuple[str, ...]:
    workspace = table(document(revision, join(root, "Cargo.toml")), "workspace")
    patterns = [pattern for _, pattern in strings(workspace.get("members"))]
    patterns += [f"!{pattern}" for _, pattern in strings(workspace.get("exclude"))]
    return workspaces.matching(revision, root, "Cargo.toml", patterns)


def name(revision: Revision, folder: str) -> str:
    return str(dig(document(revision, join(folder, "Cargo.toml")), "package", "name") or "")


def mentioned_names(revision: Revision, folder: str) -> set[str]:
    sections = _sections(document(revision, join(folder, "Cargo.toml")))
    return {str(dig(one, key, "package") or key) for one in sections for key in one}


def follow(walk: InputWalk, file: str) -> None:
    declared = document(walk.revision, file)
    # A workspace's members are followed only where the project uses them.
    unused = set(members(walk.revision, parent(file)))
    shared = strings(dig(declared, "workspace", "dependencies"))
    own = strings([*_sections(declared), declared.get("patch")])
    walk.add_paths(join(parent(file), path) for key, path in own if key == "path")
    walk.add_paths({join(parent(file), path) for key, path in shared if key == "path"} - unused)
    # A virtual manifest builds all of them.
    if "package" not in declared and parent(file) == walk.recipe.project:
        walk.add_paths(unused)


def _sections(declared: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for holder in (declared, *table(declared, "target").values()):
        yield from (table(holder, section) for section in _SECTIONS)
