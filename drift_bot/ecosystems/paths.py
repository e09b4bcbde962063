"""Paths in a commit, as the file system of a checkout would treat them."""

import os
import re
from functools import lru_cache
from typing import NamedTuple

from drift_bot.git.revision import SUBMODULE, SYMLINK, Revision, ancestors, join, parent

_MOST_LINKS = 40  # as Linux allows
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_DEVELOPMENT_WORDS = {
    *("dev", "devel", "develop", "development", "test", "tests", "testing", "doc", "docs", "ci"),
    *("lint", "linting", "linter", "linters", "typing", "mypy", "tox", "coverage", "e2e"),
    *("example", "examples", "benchmark", "benchmarks", "fixtures", "github", "devcontainer"),
    *("eval", "evals", "notebook", "notebooks", "bench"),
}


class RealPath(NamedTuple):
    path: str
    links: tuple[str, ...]
    """The symbolic links on the way there."""


def resolve(revision: Revision, path: str) -> RealPath:
    """Give `path` as it was written: after a linked folder, `..` leads to its target's parent."""
    current, pending = ".", path.split("/")
    links: list[str] = []
    while pending:
        step = join(current, pending.pop(0))
        entry = revision.files.get(step)
        if entry and entry.mode == SYMLINK and len(links) < _MOST_LINKS:
            links.append(step)
            pending[:0] = os.fsdecode(revision.blob(entry.oid)).split("/")
        else:
            current = step
    return RealPath(current, tuple(links))


@lru_cache(maxsize=16)
def folders(revision: Revision) -> frozenset[str]:
    return frozenset(place for own in set(map(parent, revision.files)) for place in ancestors(own))


def exists(revision: Revision, path: str) -> bool:
    """It is a file or a folder, or it may be one inside a submodule."""
    if path in revision.files or path in folders(revision):
        return True
    return submodule_around(revision, path) is not None


def submodule_around(revision: Revision, path: str) -> str | None:
    entries = revision.files
    above = (place for place in ancestors(path.lstrip("/") or ".") if place in entries)
    return next((place for place in above if entries[place].mode == SUBMODULE), None)


def glob(revision: Revision, pattern: str) -> list[str]:
    """The files that match, or that lie in a folder that does. Only `**` crosses a slash."""
    wildcard = re.compile(r"\*\*/?|[*?]|\[!?[\w.-]+\]|.", re.DOTALL)
    try:
        shape = re.compile(wildcard.sub(_translated, pattern) + "(?:/.*)?", re.DOTALL)
    except re.error:  # a range such as [z-a], which holds nothing
        return []
    return list(filter(shape.fullmatch, revision.files))


def _translated(match: re.Match[str]) -> str:
    piece = match[0]
    if piece.startswith("[") and len(piece) > 1:
        return piece.replace("[!", "[^")
    return _WILDCARDS.get(piece) or re.escape(piece)


def is_for_development(name: str) -> bool:
    """By whole words: requirements-docs.txt is, and requirements-docker.txt is not."""
    words = re.split(r"requirements|[^a-z0-9]", name.lower())
    return not _DEVELOPMENT_WORDS.isdisjoint(words)
