"""What a package.json declares: its direct dependencies, and the local paths among them."""

import re
from collections.abc import Iterator

from drift_bot.ecosystems import workspaces
from drift_bot.ecosystems.documents import document, strings, table
from drift_bot.git.revision import Revision, join

FILES = ("package.json",)
SETTINGS = (".npmrc", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml", ".pnpmfile.cjs")
PATCH_FOLDERS = (".yarn", "patches")
SECTIONS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")

_LOCAL = re.compile(r"(?:file:|link:|portal:|workspace:(?=\.)|(?=\.{1,2}/))(.+)")


def members(revision: Revision, root: str) -> tuple[str, ...]:
    return workspaces.members(revision, root, "package.json")


def name(revision: Revision, folder: str) -> str:
    return str(document(revision, join(folder, "package.json")).get("name", ""))


def mentioned_names(revision: Revision, folder: str) -> set[str]:
    declared = document(revision, join(folder, "package.json"))
    return {package for section in SECTIONS for package in table(declared, section)}


def local_paths(revision: Revision, file: str, folder: str) -> Iterator[str]:
    declared = document(revision, file)
    sections = (*SECTIONS, "overrides", "resolutions", "pnpm")
    for _, spec in strings([declared.get(section) for section in sections]):
        if match := _LOCAL.fullmatch(spec):
            yield join(folder, match[1])
