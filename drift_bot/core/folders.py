"""Walking the files below a folder.

Paths are strings here, since every run walks some folders, and pathlib would take far longer.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path


def walk(root: str | Path, skip: Collection[str] = ()) -> Iterator[tuple[str, list[str]]]:
    """Gives each folder, with its files' names. A folder whose name is in `skip` is left out."""
    for folder, below, names in os.walk(root):
        below[:] = [name for name in below if name not in skip]
        yield folder, names


def file_stamps(root: str | Path, skip: Collection[str] = ()) -> dict[str, tuple[int, int]]:
    """Gives each file's time and size, by its path. Writing to a file changes its stamp."""
    stamps = {}
    for folder, names in walk(root, skip):
        for name in names:
            with suppress(OSError):  # it has just been removed
                status = os.lstat(f"{folder}/{name}")
                stamps[f"{folder}/{name}"] = status.st_mtime_ns, status.st_size
    return stamps
