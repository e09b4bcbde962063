"""What a package.json declares: its direct dependencies, and the local paths among them."""

import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache

from drift_bot.ecosystems.documents import document, facts, strings, table, texts, without
from drift_bot.ecosystems.paths import workspace_members
from drift_bot.ecosystems.protocol import Project
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import Revision, join, parent

PNPM_SETTINGS = "pnpm-workspace.yaml"
SECTIONS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")

# A range that names a folder or an archive in the repository. Its one group is the path.
_LOCAL = re.compile(r"(?:file:|link:|portal:|workspace:(?=\.)|(?=\.{1,2}/))(.+)")


@lru_cache(maxsize=256)
def project(revision: Revision, folder: str) -> Project:
    file = join(folder, "package.json")
    declared = document(revision, file)
    needs = set[str]().union(*(table(declared, section) for section in SECTIONS))
    patterns = [text for key, text in strings(declared.get("workspaces")) if key != "nohoist"]
    patterns += texts(document(revision, folder, PNPM_SETTINGS).get("packages"))
    name = str(declared.get("name", ""))
    has_needs = bool(declared.get("dependencies"))
    found = workspace_members(revision, file, {"members": patterns})
    return Project(file in revision.files, name, needs, has_needs, found)


def members(revision: Revision, root: str) -> Sequence[str]:
    return project(revision, root).members


def follow(walk: InputWalk, file: str) -> None:
    sections = (*SECTIONS, "overrides", "resolutions", "pnpm")
    for spec in texts([document(walk.revision, file).get(section) for section in sections]):
        if match := _LOCAL.fullmatch(spec):
            walk.add_paths([join(parent(file), match[1])])


def declarations(revision: Revision, file: str) -> object | None:
    """Return the part of a package.json that bears on versions, and None for any other file."""
    if posixpath.basename(file) == "package.json" and document(revision, file):
        return without(document(revision, file), facts("manifests.toml")["inert"]["package_json"])
    return None
