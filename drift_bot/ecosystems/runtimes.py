"""The version of a runtime that a project says it runs on."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from drift_bot.ecosystems.documents import dig, document, facts, texts
from drift_bot.ecosystems.paths import is_for_development, present
from drift_bot.git.revision import Revision, ancestors, join, parent

NAMES = facts("runtimes.toml")["names"]

_MISE_FILES = ("mise.toml", ".mise.toml", ".config/mise.toml")
_CONTAINER_FILE = re.compile(r"Containerfile|Dockerfile([._-].*)?|.*\.[Dd]ockerfile")
_ARGUMENT = re.compile(r"""(?im)^\s*ARG\s+(\w+)=["']?([^\s"']*)""")
_VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^}]*))?\}|\$(\w+)")
_FROM = re.compile(r"(?im)^\s*FROM\s+(?:--\S+\s+)*(\S+)")


class DeclaredRuntime(NamedTuple):
    version: str
    """From a file such as .nvmrc, as it is written. From any other file, digits and dots."""
    file: str


def declarations(revision: Revision, folder: str, runtime: str) -> Iterator[DeclaredRuntime]:
    """Yield each version that is named for a runtime, from the nearest folder upwards.

    In one folder, a version manager's file comes before a container's.
    """
    for place in ancestors(folder):
        for file in present(revision, place, NAMES[runtime]["version_files"]):
            rows = _rows(revision.text(file))
            if rows and rows[0][0] != "system":
                yield DeclaredRuntime(rows[0][0], file)
        for text, file in _mentions(revision, place, NAMES[runtime]):
            if version := re.match(r"v?(\d+(?:\.\d+)*)", text):
                yield DeclaredRuntime(version[1], file)


def _mentions(revision: Revision, folder: str, names: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each version, with its file, in the files of one folder that hold more than that."""
    for file in present(revision, folder, _MISE_FILES):
        # mise takes a version, a list of versions, or a table with a `version`.
        entries = [dig(document(revision, file), "tools", tool) for tool in names["tools"]]
        yield from ((text, file) for text in texts(entries, "", "version"))
    file = join(folder, ".tool-versions")
    for tool, *versions in _rows(revision.text(file)):
        if tool in names["tools"] and versions:
            yield versions[0], file
    for file in _container_files(revision):
        if parent(file) in (folder, join(folder, "docker"), join(folder, "deploy")):
            # The last stage is the one that is deployed.
            for image in reversed(_images(revision.text(file))):
                if match := re.search(names["image"], image):
                    yield match[1], file
    # Heroku, and the hosts that follow it, write `python-3.12.1`.
    file = join(folder, "runtime.txt")
    tool, _, version = revision.text(file).strip().partition("-")
    if tool in names["tools"]:
        yield version, file


def _rows(text: str) -> list[list[str]]:
    return [words for line in text.splitlines() if (words := line.partition("#")[0].split())]


def is_container_file(path: str) -> bool:
    return bool(_CONTAINER_FILE.fullmatch(posixpath.basename(path)))


@lru_cache(maxsize=16)
def _container_files(revision: Revision) -> list[str]:
    """List the images' files that may be deployed, the plainest name and highest folder first."""
    found = [path for path in revision.files if "erfile" in path and is_container_file(path)]
    found.sort(key=lambda path: (path.count("/"), len(path), path))
    return [path for path in found if not is_for_development(posixpath.basename(path))]


def _images(text: str) -> list[str]:
    """List the image that each FROM names. https://docs.docker.com/reference/dockerfile/#from"""
    text = re.sub(r"\\\r?\n", " ", text)
    values: dict[str, str] = {}

    def expanded(word: str) -> str:
        return _VARIABLE.sub(lambda use: values.get(use[1] or use[3]) or use[2] or "", word)

    # Only an ARG above the first FROM can be used in a FROM.
    for name, value in _ARGUMENT.findall(_FROM.split(text)[0]):
        values[name] = expanded(value)
    return [expanded(image).strip("\"'") for image in _FROM.findall(text)]
