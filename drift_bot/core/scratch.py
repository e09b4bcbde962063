"""A run's temporary folder, which a later run removes if this one is killed."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "drift-bot-run-"
_OWNER = "owner"


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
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
        with contextlib.suppress(OSError), owner.open() as claim:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if owner.stat().st_uid == os.getuid():
                shutil.rmtree(owner.parent, ignore_errors=True)
