"""Paths in a commit, as the file system of a checkout would treat them."""

import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from drift_bot.core import shell
from drift_bot.ecosystems.documents import texts
from drift_bot.git.revision import SUBMODULE, SYMLINK, Revision, ancestors, join, parent

_MOST_LINKS = 40  # as Linux allows
_DEVELOPMENT_WORD = re.compile(
    "dev|devel|develop|development|tests?|testing|docs?|ci|lint|linting|linters?|typing|mypy|tox"
    "|coverage|e2e|examples?|bench|benchmarks?|fixtures|github|devcontainer|evals?|notebooks?"
)


def resolve(revision: Revision, path: str) -> tuple[str, list[str]]:
    """Return the real path, and the symbolic links on the way there.

    Give `path` as it was written: after a linked folder, `..` leads to its target's parent.
    """
    current = "."
    pending = path.split("/")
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
    """Tell whether a path is a file or a folder, or may be one inside a submodule."""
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
    """Return the paths of those of these files that `folder` has."""
    return [path for name in names if (path := join(folder, name)) in revision.files]


def nearest(revision: Revision, folder: str, name: str) -> str:
    """Find the file of this name in `folder`, or else in a folder above it. Give "" for none."""
    for place in ancestors(folder):
        if join(place, name) in revision.files:
            return join(place, name)
    return ""


def matching(revision: Revision, pattern: str) -> list[str]:
    """Find the files that match, or lie in a folder that does. Only `**` crosses a slash."""
    from wcmatch import glob  # slow to import, and few targets have a pattern

    flags = glob.GLOBSTAR | glob.DOTGLOB
    return glob.globfilter(list(revision.files), [pattern, f"{pattern}/**"], flags=flags)


def workspace_members(revision: Revision, manifest: str, workspace: dict[str, Any]) -> list[str]:
    """Find the folders that a workspace's `members` patterns take, and its `exclude` do not."""
    if not workspace.get("members"):
        return []
    from wcmatch import glob  # slow to import, and few projects are workspaces

    root, name = parent(manifest), posixpath.basename(manifest)
    wanted = []
    excluded = [join(glob.escape(root), pattern) for pattern in texts(workspace.get("exclude"))]
    for pattern in texts(workspace["members"]):
        if pattern.startswith("!"):  # this is how Node's package managers exclude
            excluded.append(join(glob.escape(root), pattern[1:]))
        else:
            wanted.append(join(glob.escape(root), pattern))
    found = [parent(path) for path in revision.below(root) if posixpath.basename(path) == name]
    flags = glob.BRACE | glob.GLOBSTAR | glob.DOTGLOB
    return glob.globfilter(found, wanted, flags=flags, exclude=excluded)


def is_for_development(name: str) -> bool:
    """Judge a name by whole words: requirements-docs.txt is, and requirements-docker.txt is not."""
    return any(map(_DEVELOPMENT_WORD.fullmatch, re.split(r"requirements|[^a-z0-9]", name.lower())))


def folders_entered(lines: Sequence[str], start: str) -> list[str]:
    """List where these lines of shell may be when they open a file, if they begin in `start`."""
    found = [start]
    # A script's lines follow on from each other, and each of a Makefile's starts afresh.
    for text in dict.fromkeys(["\n".join(lines), *lines]):
        for command in shell.commands(text):
            folder = f"{start}/{command.folder}"
            found += [folder, *(f"{folder}/{to}" for to in command.values_of("--directory", "-C"))]
    return list(dict.fromkeys(found))
