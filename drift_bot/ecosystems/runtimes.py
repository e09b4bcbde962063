"""The version of a runtime that a project says it runs on."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from drift_bot.ecosystems.documents import dig, document, strings
from drift_bot.ecosystems.paths import is_for_development
from drift_bot.git.revision import Revision, ancestors, join

_MISE_FILES = ("mise.toml", ".mise.toml", ".config/mise.toml")
_CONTAINER_FILES = ("Dockerfile", "Containerfile", "Dockerfile[._-]*", "*.[Dd]ockerfile")
_CONTAINER_FOLDERS = (".", "docker", "deploy")
_NUMBER = re.compile(r"\d+(?:\.\d+)*")
_ARGUMENT = re.compile(r"""(?im)^\s*ARG\s+(\w+)=["']?([^\s"']*)""")
_VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^}]*))?\}|\$(\w+)")
_FROM = re.compile(r"(?im)^\s*FROM\s+(?:--\S+\s+)*(\S+)")


@dataclass(frozen=True)
class RuntimeNames:
    """What one runtime is called in each place that can give its version."""

    version_files: tuple[str, ...]
    """Files that hold nothing but a version, such as .nvmrc."""
    tools: tuple[str, ...]
    """In asdf's .tool-versions and in mise's settings."""
    image: str
    """A pattern to search for in a container image's name. Its one group is the version."""


NAMES = {
    "python": RuntimeNames(
        version_files=(".python-version",),
        tools=("python",),
        # python:3.12-slim, uv:0.5-python3.12-bookworm, ubi9/python-3.12 and the like
        image=r"(?:^|[/:-])python[:-]?(3\.\d+(?:\.\d+)?)",
    ),
    "node": RuntimeNames(
        version_files=(".nvmrc", ".node-version"),
        tools=("nodejs", "node"),
        image=r"(?:^|/)(?:node:|nodejs[-:]?)(\d[\d.]*)",
    ),
    "bun": RuntimeNames((".bun-version",), ("bun",), r"(?:^|/)oven/bun:(\d[\d.]*)"),
}


class DeclaredRuntime(NamedTuple):
    version: str
    """As written, in one of the `version_files`; from any other file, digits and dots."""
    file: str


def declarations(revision: Revision, folder: str, runtime: str) -> Iterator[DeclaredRuntime]:
    """The nearest folder's first. In one folder, a version manager's come before an image's."""
    names = NAMES[runtime]
    for place in ancestors(folder):
        for name in names.version_files:
            rows = _rows(revision.text(file := join(place, name)))
            if rows and rows[0][0] != "system":
                yield DeclaredRuntime(rows[0][0], file)
        for text, file in _mentions(revision, place, names):
            if version := _NUMBER.match(text.removeprefix("v")):
                yield DeclaredRuntime(version[0], file)


def _mentions(revision: Revision, folder: str, names: RuntimeNames) -> Iterator[tuple[str, str]]:
    for name in _MISE_FILES:
        settings = document(revision, file := join(folder, name))
        for key, text in strings([dig(settings, "tools", tool) for tool in names.tools]):
            if key in ("", "version"):
                yield text, file
    for tool, *versions in _rows(revision.text(file := join(folder, ".tool-versions"))):
        if tool in names.tools and versions:
            yield versions[0], file
    for file in _container_files(revision, folder):
        # The last stage is the one that is deployed.
        for image in reversed(_images(revision.text(file))):
            if match := re.search(names.image, image):
                yield match[1], file
    # As in `python-3.12.1`, for Heroku and the hosts that follow it.
    tool, _, version = revision.text(file := join(folder, "runtime.txt")).strip().partition("-")
    if tool in names.tools:
        yield version, file


def is_container_file(path: str) -> bool:
    name = path.rpartition("/")[2]
    return any(fnmatchcase(name, pattern) for pattern in _CONTAINER_FILES)


def _rows(text: str) -> list[list[str]]:
    return [words for line in text.splitlines() if (words := line.partition("#")[0].split())]


@lru_cache(maxsize=256)
def _container_files(revision: Revision, folder: str) -> list[str]:
    places = [join(folder, name) for name in _CONTAINER_FOLDERS]
    found = []
    for path in (path for path in revision.files if "erfile" in path):
        place, _, name = path.rpartition("/")
        if is_container_file(name) and (place or ".") in places and not is_for_development(name):
            found.append(path)
    # The plain name in the folder itself comes first.
    return sorted(found, key=lambda path: (path.count("/"), len(path), path))


def _images(text: str) -> list[str]:
    """What each FROM names. https://docs.docker.com/reference/dockerfile/#from"""
    text = re.sub(r"\\\r?\n", " ", text)
    values: dict[str, str] = {}

    def expanded(word: str) -> str:
        return _VARIABLE.sub(lambda use: values.get(use[1] or use[3]) or use[2] or "", word)

    # Only an ARG above the first FROM can be used in a FROM.
    for name, value in _ARGUMENT.findall(_FROM.split(text)[0]):
        values[name] = expanded(value)
    return [expanded(image).strip("\"'") for image in _FROM.findall(text)]
