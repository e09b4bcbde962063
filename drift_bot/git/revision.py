"""The files of one commit, readable without a checkout."""

import json
import os
import posixpath
from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec import Struct

PLAIN_FILE = "100644"
EXECUTABLE = "100755"
SYMLINK = "120000"
SUBMODULE = "160000"
_MAX_LINKS = 10


class TreeEntry(NamedTuple):
    mode: str
    oid: str


class Revision(Struct, frozen=True, eq=False):
    commit: str
    files: Mapping[str, TreeEntry]
    blob: Callable[[str], bytes]

    def read(self, path: str) -> bytes | None:
        """Gives a file's bytes, following links. Gives None if there is no such file."""
        for _ in range(_MAX_LINKS):
            entry = self.files.get(path)
            if entry is None or entry.mode == SUBMODULE:
                return None
            if entry.mode != SYMLINK:
                return self.blob(entry.oid)
            path = self.link_target(path)
        return None

    def text(self, path: str) -> str:
        return decode(self.read(path) or b"")

    def link_target(self, path: str) -> str:
        return join(parent(path), os.fsdecode(self.blob(self.files[path].oid)))

    def below(self, folder: str) -> list[str]:
        return [path for path in self.files if is_within(path, folder)]

    def changed_from(self, other: "Revision") -> frozenset[str]:
        return frozenset(path for path, _ in self.files.items() ^ other.files.items())


def decode(data: bytes) -> str:
    """Reads text in UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    return data.decode(json.detect_encoding(data), errors="replace")


# Paths in a revision are relative to the repository's root, which is ".".


def join(folder: str, *names: str) -> str:
    return posixpath.normpath(posixpath.join(folder, *names))


def parent(path: str) -> str:
    return posixpath.dirname(path) or "."


def ancestors(folder: str) -> list[str]:
    """Gives `folder` and each folder above it, with the root last."""
    if folder == ".":
        return [folder]
    return [folder, *ancestors(parent(folder))]


def is_within(path: str, folder: str) -> bool:
    return folder in (".", path) or path.startswith(folder + "/")
