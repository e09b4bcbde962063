"""Deleting a tree of many small files."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

_THREADS = 8


def remove_tree(root: Path) -> None:
    """As far as it can be. Deleting mostly waits for the disk, so each level is done at once."""
    levels: dict[int, list[tuple[str, list[str]]]] = {}
    for folder, _, files in os.walk(root):
        levels.setdefault(folder.count(os.sep), []).append((folder, files))
    with ThreadPoolExecutor(_THREADS) as pool:
        for depth in sorted(levels, reverse=True):
            list(pool.map(_remove_folder, *zip(*levels[depth], strict=True)))
    shutil.rmtree(root, ignore_errors=True)  # folders that hold a link to a folder


def _remove_folder(folder: str, files: list[str]) -> None:
    with suppress(OSError):
        for name in files:
            os.unlink(f"{folder}/{name}")  # noqa: PTH108 - a Path costs as much as the call
        Path(folder).rmdir()
