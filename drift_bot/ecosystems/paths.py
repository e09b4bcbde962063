"""Paths in a commit, as the file system of a checkout would treat them."""

import os
import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from drift_bot.core import shell
from drift_bot.git.revision import SUBMODULE, SYMLINK, Revision, ancestors, join, parent

_MOST_LINKS = 40  # as Linux allows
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
    return frozenset().union(*map(ancestors, set(map(parent, revision.files))))


def exists(revision: Revision, path: str) -> bool:
    """It is a file or a folder, or it may be one inside a submodule."""
    if path in revision.files or path in folders(revision):
        return True
    return submodule_around(revision, path) is not None


def submodule_around(revision: Revision, path: str) -> str | None:
    entries = revision.files
    above = (place for place in ancestors(path.lstrip("/") or ".") if place in entries)
    return next((place for place in above if entries[place].mode == SUBMODULE), None)


def matching(revision: Revision, pattern: str) -> list[str]:
    """The files that match, or that lie in a folder that does. Only `**` crosses a slash."""
    from wcmatch import glob  # here, since few targets have a pattern

    flags = glob.GLOBSTAR | glob.DOTGLOB
    return glob.globfilter(list(revision.files), [pattern, f"{pattern}/**"], flags=flags)


def is_for_development(name: str) -> bool:
    """By whole words: requirements-docs.txt is, and requirements-docker.txt is not."""
    words = re.split(r"requirements|[^a-z0-9]", name.lower())
    return not _DEVELOPMENT_WORDS.isdisjoint(words)


def workspace_members(
    revision: Revision, root: str, manifest: str, patterns: list[str]
) -> tuple[str, ...]:
    """The folders with a `manifest` that a workspace's patterns take. A leading "!" excludes."""
    if not patterns:
        return ()
    from wcmatch import glob  # here, since few projects are workspaces

    start, flags = glob.escape(root), glob.BRACE | glob.GLOBSTAR | glob.DOTGLOB
    wanted = [join(start, one) for one in patterns if not one.startswith("!")]
    excluded = [join(start, one[1:]) for one in patterns if one.startswith("!")]
    found = [parent(path) for path in revision.below(root) if posixpath.basename(path) == manifest]
    return tuple(glob.globfilter(found, wanted, flags=flags, exclude=excluded))


def folders_entered(lines: Sequence[str], start: str) -> list[str]:
    """Where these lines of shell may be when they open a file, if they begin in `start`."""
    found = [start]
    # A script's lines follow on from each other, and each of a Makefile's starts afresh.
    for text in dict.fromkeys(["\n".join(lines), *lines]):
        for command in shell.commands(text):
            found.append(f"{start}/{command.folder}")
            for value in command.values_of("--directory", "-C"):
                found.append(f"{start}/{command.folder}/{value}")
    return list(dict.fromkeys(found))
