"""What a package.json declares: its direct dependencies, and the local paths among them."""

import posixpath
import re
from functools import lru_cache

from drift_bot.ecosystems import workspaces
from drift_bot.ecosystems.documents import document, strings, table
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.revision import Revision, join, parent

FILES = ("package.json",)
SECTIONS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")

# These choose no other package's version. Any key that is not listed may.
_INERT_KEYS = frozenset(
    {"description", "keywords", "author", "contributors", "maintainers", "license", "funding"}
    | {"homepage", "bugs", "repository", "version", "main", "module", "types", "exports", "files"}
    | {"type", "bin", "prettier", "eslintConfig", "jest", "lint-staged", "commitlint", "husky"}
    | {"ava", "mocha", "nyc", "c8", "xo", "release", "publishConfig", "private", "mcpName"}
)
_LOCAL = re.compile(r"(?:file:|link:|portal:|workspace:(?=\.)|(?=\.{1,2}/))(.+)")
# pnpm-workspace.yaml's `packages:` list, in block or flow style.
_PNPM_PACKAGES = re.compile(r"^packages:(.*(?:\n(?:[ \t#-].*|\s*$))*)", re.MULTILINE)
_YAML_COMMENT = re.compile(r"(^|\s)#.*")
_YAML_WORD = re.compile(r"""[^\s'",\[\]]+""")


def is_project(revision: Revision, file: str) -> bool:
    return file in revision.files


def needs_packages(revision: Revision, file: str) -> bool:
    return bool(document(revision, file).get("dependencies"))


@lru_cache(maxsize=256)
def members(revision: Revision, root: str) -> tuple[str, ...]:
    declared = document(revision, join(root, "package.json")).get("workspaces")
    patterns = [pattern for key, pattern in strings(declared) if key != "nohoist"]
    if listed := _PNPM_PACKAGES.search(revision.text(join(root, "pnpm-workspace.yaml"))):
        words = _YAML_WORD.findall(_YAML_COMMENT.sub("", listed[1]))
        patterns += [word for word in words if word != "-"]
    return workspaces.matching(revision, root, "package.json", patterns)


def name(revision: Revision, folder: str) -> str:
    return str(document(revision, join(folder, "package.json")).get("name", ""))


def mentioned_names(revision: Revision, folder: str) -> set[str]:
    declared = document(revision, join(folder, "package.json"))
    return {package for section in SECTIONS for package in table(declared, section)}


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
