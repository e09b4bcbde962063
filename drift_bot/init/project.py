"""The projects in a repository, and the source files that belong to each."""

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from drift_bot.git.revision import Revision, ancestors, join, parent

Language = Literal["python", "node", "go", "rust", "none"]

_MOST_FILES = 1500
_LARGEST_FILE = 1_000_000  # characters: anything longer is a bundle or data

_MANIFESTS: dict[Language, str] = {
    "python": r"pyproject\.toml|setup\.py|Pipfile|pylock\.toml|requirements\.(txt|in)",
    "node": r"package\.json",
    "go": r"go\.mod",
    "rust": r"Cargo\.toml",
}
_SOURCES: dict[Language, str] = {
    "python": r".*\.py",
    "node": r".*(?<!\.d)\.[cm]?[jt]sx?",
    "go": r".*\.go",
    "rust": r".*\.rs",
}
_NOT_THE_PRODUCT = re.compile(
    r"(^|/)(\.[^/]+|_*tests?_*|e2e|evals?|fixtures|examples?|samples?|demos?|docs?|benchmarks?"
    r"|templates?|migrations|vendor|third_party|node_modules|site-packages)/"
    r"|(^|/)(test_[^/]*|conftest\.py|[^/]*(_test|\.test|\.spec)\.\w+)$"
    # A check on the product, which may well call the real model.
    r"|(^|[/_.-])(smoke(_?tests?)?|e2e|sanity|canary|healthcheck|evals?)([_.-][^/]*)?\.\w+$"
    r"|(^|/)scripts/(check|test|verify)[^/]*$"
)
_SERVER_LISTS = re.compile(r"(?i)\.?mcp([-_.]?(config|servers?))?\.json|servers?[-_]config\.json")


@dataclass(frozen=True)
class SourceProject:
    revision: Revision
    folder: str
    language: Language
    files: tuple[str, ...]
    """Its own source files, relative to `folder`, the shallowest first."""

    def path(self, name: str) -> str:
        return join(self.folder, name)

    def has(self, name: str) -> bool:
        return self.path(name) in self.revision.files

    def text(self, name: str) -> str:
        text = self.revision.text(self.path(name))
        return text if len(text) <= _LARGEST_FILE else ""

    def relative(self, path: str) -> str:
        return posixpath.relpath(f"/{path}", f"/{self.folder}")


def find_projects(revision: Revision, within: str = ".") -> list[SourceProject]:
    """A source file belongs to the nearest manifest of its language.

    A file that lists MCP servers is a project of its own, since it needs no source beside it.
    """
    # Tests and examples define tools too. The folder that the user named is taken as it is.
    paths = []
    for path in revision.below(within):
        if not _NOT_THE_PRODUCT.search(path.removeprefix(f"{within}/")):
            paths.append(path)
    projects = []
    for language, source in _SOURCES.items():
        folders = _project_folders(revision, _MANIFESTS[language])
        owned = defaultdict(list)
        for path in filter(re.compile(source).fullmatch, paths):
            folder = next((place for place in ancestors(parent(path)) if place in folders), ".")
            owned[folder].append(path.removeprefix(f"{folder}/"))
        for folder, files in owned.items():
            files.sort(key=lambda name: (name.count("/"), name))
            projects.append(SourceProject(revision, folder, language, tuple(files[:_MOST_FILES])))
    for path in paths:
        if _lists_servers(revision, path):
            folder = enclosing_project(revision, parent(path))
            file = path.removeprefix(f"{folder}/")
            projects.append(SourceProject(revision, folder, "none", (file,)))
    return sorted(projects, key=lambda project: project.folder)


def enclosing_project(revision: Revision, folder: str) -> str:
    folders = _project_folders(revision, "|".join(_MANIFESTS.values()))
    return next((place for place in ancestors(folder) if place in folders), folder)


def _project_folders(revision: Revision, manifest: str) -> set[str]:
    matches = re.compile(manifest).fullmatch
    return {parent(path) for path in revision.files if matches(posixpath.basename(path))}


def _lists_servers(revision: Revision, path: str) -> bool:
    name = posixpath.basename(path)
    if _SERVER_LISTS.fullmatch(name):
        return True
    may_list = re.fullmatch(r"(?i).*(mcp|server|config).*\.json", name)
    is_sample = re.search(r"(?i)example|sample|desktop|template", name)
    return bool(may_list) and not is_sample and '"mcpServers"' in revision.text(path)
