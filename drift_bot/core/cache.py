"""A bounded store of files by key.

Entries appear by rename and are never edited, so concurrent runs and `kill -9` cannot leave a
partial one. Nothing here may fail a run: a cache that cannot be used is an empty one.
"""

import contextlib
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from drift_bot.core import limits

_ABANDONED_SECONDS = 3600
_CHECKSUM_BYTES = 32  # each entry that `write` stores starts with its SHA-256
_PARTIAL = "partial-"
RENDER_PREFIX = "render-"


def default_folder() -> Path:
    return Path(os.environ.get("DRIFT_BOT_CACHE") or platformdirs.user_cache_dir("drift-bot"))


def key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _keeping_order(entry: tuple[Path, os.stat_result]) -> tuple[bool, float]:
    """Put renders first, since they are small and save the most, then the most recently used."""
    path, status = entry
    return not path.name.startswith(RENDER_PREFIX), -status.st_mtime


class Cache:
    def __init__(self, folder: Path) -> None:
        # A folder of our own, so that cleaning is safe wherever the user points the cache.
        self._entries = folder.absolute() / "entries-v1"

    def find(self, name: str) -> Path | None:
        try:
            os.utime(self._entries / name)  # the least recently used go first
        except OSError:
            return None
        return self._entries / name

    def read(self, name: str) -> bytes | None:
        """Give what `write` stored. An entry that has been damaged since counts as missing."""
        try:
            stored = path.read_bytes() if (path := self.find(name)) else b""
        except OSError:
            return None
        checksum, data = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return data if checksum == hashlib.sha256(data).digest() else None

    def write(self, name: str, data: bytes) -> None:
        with contextlib.suppress(OSError), self.writing(name) as path:
            path.write_bytes(hashlib.sha256(data).digest() + data)

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Give a path to fill, which becomes the entry if the block ends without an error."""
        self._entries.mkdir(parents=True, exist_ok=True)
        handle, partial = tempfile.mkstemp(prefix=_PARTIAL, dir=self._entries)
        os.close(handle)
        try:
            yield Path(partial)
            Path(partial).replace(self._entries / name)
        finally:
            Path(partial).unlink(missing_ok=True)

    def size(self) -> int:
        return sum(status.st_size for _, status in self._listing())

    def names(self) -> frozenset[str]:
        names = (path.name for path, _ in self._listing())
        return frozenset(name for name in names if not name.startswith(_PARTIAL))

    def trim(self, limit: int = limits.CACHE_BYTES) -> None:
        """Remove the entries that do not fit in `limit` bytes, and what killed runs left."""
        room = limit
        for path, status in sorted(self._listing(), key=_keeping_order):
            if path.name.startswith(_PARTIAL):
                if time.time() - status.st_mtime < _ABANDONED_SECONDS:
                    continue  # another run may be writing it
            elif status.st_size <= room:
                room -= status.st_size
                continue
            with contextlib.suppress(OSError):
                path.unlink()

    def clean(self) -> None:
        shutil.rmtree(self._entries, ignore_errors=True)

    def _listing(self) -> Iterator[tuple[Path, os.stat_result]]:
        with contextlib.suppress(OSError):
            for path in self._entries.iterdir():
                with contextlib.suppress(OSError):
                    yield path, path.stat()
