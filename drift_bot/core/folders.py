"""Folders on disk: a command's temporary one, and the files below any."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "drift-bot-run-"
_OWNER = "owner"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder, which a later command removes if this one is killed."""
    remove_abandoned()
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        with (folder / "claim").open("w") as claim:
            fcntl.flock(claim, fcntl.LOCK_EX)
            # Named only once it is locked, so that no other run takes it for abandoned.
            (folder / "claim").rename(folder / _OWNER)
            yield folder


def remove_abandoned() -> None:
    """Remove each folder whose lock is free. The kernel frees it however its run ended."""
    for owner in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_OWNER}"):
        with suppress(OSError), owner.open() as claim:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if owner.stat().st_uid == os.getuid():
                shutil.rmtree(owner.parent, ignore_errors=True)


def walk(root: str | Path, skip: Collection[str] = ()) -> Iterator[tuple[str, list[str]]]:
    """Gives each folder, with its files' names. A folder whose name is in `skip` is left out.

    Paths are strings, since every run walks some folders, and pathlib would take far longer.
    """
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
