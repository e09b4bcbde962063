"""The Python and Node projects in a repository, and the likely sources of tools in each."""

import posixpath
import re
from collections import defaultdict

from drift_bot.ecosystems.locks import locks_of
from drift_bot.git.revision import Revision, ancestors, is_within, parent
from drift_bot.init import node, python
from drift_bot.init.candidate import Candidate, Language, Project

MOST_CANDIDATES = 8
_MOST_FILES = 1500

_MANIFESTS: dict[Language, re.Pattern[str]] = {
    "python": re.compile(r"pyproject\.toml|setup\.py|Pipfile|pylock\.toml|requirements\.(txt|in)"),
    "node": re.compile(r"package\.json"),
}
_SOURCES: dict[Language, re.Pattern[str]] = {
    "python": re.compile(r".*\.py"),
    "node": re.compile(r".*(?<!\.d)\.[cm]?[jt]s"),
}
_NOT_THE_PRODUCT = re.compile(
    r"(^|/)(\.[^/]+|_*tests?_*|e2e|evals?|fixtures|examples?|samples?|demos?|docs?|benchmarks?"
    r"|templates?|migrations|vendor|node_modules|site-packages)/"
    r"|(^|/)(test_[^/]*|conftest\.py|[^/]*(_test|\.test|\.spec)\.\w+)$"
)


def find_projects(revision: Revision, within: str = ".") -> list[Project]:
    """A source file belongs to the nearest manifest of its language."""
    projects = []
    for ecosystem, manifest in _MANIFESTS.items():
        folders = {parent(p) for p in revision.files if manifest.fullmatch(posixpath.basename(p))}
        owned = defaultdict(list)
        for path in revision.below(within):
            if _SOURCES[ecosystem].fullmatch(path) and not _is_aside(path, within):
                folder = next((f for f in ancestors(parent(path)) if f in folders), ".")
                owned[folder].append(path.removeprefix(f"{folder}/"))
        for folder, files in owned.items():
            files.sort(key=lambda name: (name.count("/"), name))
            locks = tuple(locks_of(ecosystem, revision.files, folder))
            projects.append(Project(revision, folder, ecosystem, tuple(files[:_MOST_FILES]), locks))
    return sorted(projects, key=lambda project: (project.folder, project.ecosystem))


def _is_aside(path: str, within: str) -> bool:
    """Tests and examples define tools too. A folder that the user named is never aside."""
    return is_within(path, within) and bool(
        _NOT_THE_PRODUCT.search(path.removeprefix(f"{within}/"))
    )


def find_candidates(project: Project) -> list[Candidate]:
    """The most faithful first: a program as it is really started sees every tool."""
    found = (python if project.ecosystem == "python" else node).candidates(project)
    return list({(one.kind, one.value): one for one in found}.values())[:MOST_CANDIDATES]
