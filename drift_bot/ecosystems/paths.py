"""Paths in a commit, as the file system of a checkout would treat them."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import TypeVar

from drift_bot.core import shell
from drift_bot.git.revision import SUBMODULE, SYMLINK, Revision, ancestors, join, parent

_Node = TypeVar("_Node")
_MOST_LINKS = 40  # as Linux allows
_DEVELOPMENT_WORD = re.compile(
    "dev|devel|develop|development|tests?|testing|docs?|ci|lint|linting|linters?|typing|mypy|tox"
    "|coverage|e2e|examples?|bench|benchmarks?|fixtures|github|devcontainer|evals?|notebooks?"
)


def resolve(revision: Revision, path: str) -> tuple[str, list[str]]:
    """The real path, and the symbolic links on the way there.

    Give `path` as it was written: after a linked folder, `..` leads to its target's parent.
    """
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
    return current, links


def real(revision: Revision, path: str) -> str:
    return resolve(revision, path)[0]


def exists(revision: Revision, path: str) -> bool:
    """It is a file or a folder, or it may be one inside a submodule."""
    is_listed = path in revision.files or path in _folders(revision)
    return is_listed or submodule_around(revision, path) is not None


@lru_cache(maxsize=16)
def _folders(revision: Revision) -> frozenset[str]:
    return frozenset().union(*map(ancestors, set(map(parent, revision.files))))


def submodule_around(revision: Revision, path: str) -> str | None:
    for place in ancestors(path.lstrip("/") or "."):
        if place in revision.files and revision.files[place].mode == SUBMODULE:
            return place
    return None


def present(revision: Revision, folder: str, names: Iterable[str]) -> list[str]:
    """The paths of those of these files that `folder` has."""
    return [path for name in names if (path := join(folder, name)) in revision.files]


def above(revision: Revision, folder: str, name: str) -> list[str]:
    """The files of this name in `folder` and in the folders above it, nearest first."""
    return [path for place in ancestors(folder) if (path := join(place, name)) in revision.files]


def matching(revision: Revision, pattern: str) -> list[str]:
    """The files that match, or that lie in a folder that does. Only `**` crosses a slash."""
    from wcmatch import glob  # slow to import, and few targets have a pattern

    flags = glob.GLOBSTAR | glob.DOTGLOB
    return glob.globfilter(list(revision.files), [pattern, f"{pattern}/**"], flags=flags)


def workspace_members(
    revision: Revision, manifest: str, patterns: list[str], excluded: Sequence[str] = ()
) -> list[str]:
    """The folders that the workspace of `manifest` takes. A pattern with a leading "!" excludes."""
    if not patterns:
        return []
    from wcmatch import glob  # slow to import, and few projects are workspaces

    root, name = parent(manifest), posixpath.basename(manifest)
    start, flags = glob.escape(root), glob.BRACE | glob.GLOBSTAR | glob.DOTGLOB
    wanted = [join(start, one) for one in patterns if not one.startswith("!")]
    excluded = [*excluded, *(one[1:] for one in patterns if one.startswith("!"))]
    found = [parent(path) for path in revision.below(root) if posixpath.basename(path) == name]
    return glob.globfilter(found, wanted, flags=flags, exclude=[join(start, x) for x in excluded])


def is_for_development(name: str) -> bool:
    """By whole words: requirements-docs.txt is, and requirements-docker.txt is not."""
    return any(map(_DEVELOPMENT_WORD.fullmatch, re.split(r"requirements|[^a-z0-9]", name.lower())))


def folders_entered(lines: Sequence[str], start: str) -> list[str]:
    """Where these lines of shell may be when they open a file, if they begin in `start`."""
    found = [start]
    # A script's lines follow on from each other, and each of a Makefile's starts afresh.
    for text in dict.fromkeys(["\n".join(lines), *lines]):
        for command in shell.commands(text):
            folder = f"{start}/{command.folder}"
            found += [folder, *(f"{folder}/{to}" for to in command.values_of("--directory", "-C"))]
    return list(dict.fromkeys(found))


def reachable(starts: Iterable[_Node], step: Callable[[_Node], Iterable[_Node]]) -> list[_Node]:
    """`starts`, and all that `step` leads to from them. Each comes once, and nearest first."""
    seen = dict.fromkeys(starts)
    found = list(seen)
    for node in found:  # it grows as we go
        new = dict.fromkeys(other for other in step(node) if other not in seen)
        seen |= new
        found += new
    return found
