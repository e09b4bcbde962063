"""What a package.json declares: its direct dependencies, and the local paths among them."""

import posixpath
import re
from functools import lru_cache
from typing import Any

from drift_bot.core import parse
from drift_bot.ecosystems.documents import document, strings, table
from drift_bot.ecosystems.paths import workspace_members
from drift_bot.ecosystems.protocol import Project
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import Revision, join, parent

FILES = ("package.json",)
PNPM_SETTINGS = "pnpm-workspace.yaml"
SECTIONS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")

# These choose no other package's version. Any key that is not listed may.
_INERT_KEYS = frozenset(
    {"description", "keywords", "author", "contributors", "maintainers", "license", "funding"}
    | {"homepage", "bugs", "repository", "version", "main", "module", "types", "exports", "files"}
    | {"type", "bin", "prettier", "eslintConfig", "jest", "lint-staged", "commitlint", "husky"}
    | {"ava", "mocha", "nyc", "c8", "xo", "release", "publishConfig", "private", "mcpName"}
)
_LOCAL = re.compile(r"(?:file:|link:|portal:|workspace:(?=\.)|(?=\.{1,2}/))(.+)")


@lru_cache(maxsize=256)
def project(revision: Revision, folder: str) -> Project:
    file = join(folder, "package.json")
    return Project(
        manifests=FILES if file in revision.files else (),
        name=name(revision, folder),
        needs=mentioned_names(revision, folder),
        needs_packages=bool(document(revision, file).get("dependencies")),
        members=members(revision, folder),
    )


@lru_cache(maxsize=256)
def members(revision: Revision, root: str) -> tuple[str, ...]:
    declared = document(revision, join(root, "package.json")).get("workspaces")
    patterns = [pattern for key, pattern in strings(declared) if key != "nohoist"]
    patterns += [pattern for _, pattern in strings(pnpm_settings(revision, root).get("packages"))]
    return workspace_members(revision, root, "package.json", patterns)


def pnpm_settings(revision: Revision, root: str) -> dict[str, Any]:
    """Empty where the file is missing or malformed."""
    if not (text := revision.text(join(root, PNPM_SETTINGS))):
        return {}
    try:
        return table(parse.yaml(text))
    except parse.Malformed:
        return {}


def overridden(revision: Revision, root: str) -> set[str]:
    """The packages whose version the project forces, in any package manager's way."""
    declared = document(revision, join(root, "package.json"))
    holders = (declared, table(declared, "pnpm"), pnpm_settings(revision, root))
    forced = [table(holder, "overrides") for holder in holders]
    return set(table(declared, "resolutions")).union(*forced)


def name(revision: Revision, folder: str) -> str:
    return str(document(revision, join(folder, "package.json")).get("name", ""))


def mentioned_names(revision: Revision, folder: str) -> set[str]:
    declared = document(revision, join(folder, "package.json"))
    return set().union(*(table(declared, section) for section in SECTIONS))


def runnable_names(revision: Revision, folder: str) -> set[str]:
    """What `npx` would find in this project once it is installed."""
    declared = document(revision, join(folder, "package.json"))
    names = {*mentioned_names(revision, folder), *table(declared, "bin"), name(revision, folder)}
    return names | {"tsc"} if "typescript" in names else names


def follow(walk: InputWalk, file: str) -> None:
    declared = document(walk.revision, file)
    sections = (*SECTIONS, "overrides", "resolutions", "pnpm")
    for _, spec in strings([declared.get(section) for section in sections]):
        if match := _LOCAL.fullmatch(spec):
            walk.add_paths([join(parent(file), match[1])])


def declarations(revision: Revision, file: str) -> object | None:
    """The part of a package.json that bears on versions; None for any other or malformed file."""
    declared = document(revision, file) if posixpath.basename(file) in FILES else {}
    if not declared:
        return None
    return {key: value for key, value in declared.items() if key not in _INERT_KEYS}
