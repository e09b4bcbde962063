"""Which projects share a lock file."""

import posixpath
from fnmatch import fnmatchcase

from drift_bot.git.revision import Revision, is_within, join, parent


def matching(revision: Revision, root: str, manifest: str, patterns: list[str]) -> tuple[str, ...]:
    """The folders with a `manifest` that a workspace's patterns take. A leading "!" excludes."""
    if not patterns:
        return ()
    wanted = [join(root, pattern) for pattern in patterns if not pattern.startswith("!")]
    excluded = [join(root, pattern[1:]) for pattern in patterns if pattern.startswith("!")]
    folders = (parent(path) for path in revision.files if posixpath.basename(path) == manifest)
    return tuple(
        folder
        for folder in folders
        if is_within(folder, root) and _matches(folder, wanted) and not _matches(folder, excluded)
    )


def _matches(folder: str, patterns: list[str]) -> bool:
    return any(
        fnmatchcase(folder, pattern)
        and ("**" in pattern or folder.count("/") == pattern.count("/"))
        for pattern in patterns
    )
