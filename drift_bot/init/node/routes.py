"""The POST routes of an Express, Hono, Fastify or plain HTTP server, by their full paths."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from drift_bot.init.node.package import Package

_PATH = r"""["'`](/[^"'`]*)["'`]"""
_ROUTE = re.compile(
    rf"""(\w*)\s*\.(?:post|all)\(\s*{_PATH}|(?:pathname|url) [=!]==? ["'](/[^"']*)"""
)
_ROUTER = r"""(?:require\(["'](?P<specifier>[^"']+)["']\)|(?P<name>\w+)(?:\(\))?)"""
_MOUNTS = (
    # Middleware may stand between the path and the router.
    re.compile(rf"(\w*)\.(?:use|route)\(\s*(?P<path>{_PATH}),(?:[^;\n]*?,)??\s*{_ROUTER}\s*\)"),
    re.compile(rf"(\w*)\.register\(\s*{_ROUTER},\s*\{{\s*prefix:\s*(?P<path>{_PATH})"),
)


class Route(NamedTuple):
    path: str
    file: str


class _Router(NamedTuple):
    file: str
    name: str | None
    """None for whatever the file exports."""


class _Mount(NamedTuple):
    path: str
    inner: _Router
    outer: _Router


def post_routes(package: Package, files: list[str]) -> Iterator[Route]:
    mounts = [mount for file in files for mount in _mounts_in(package, file)]
    for file in files:
        for name, path, compared in _ROUTE.findall(package.texts[file]):
            prefix = _prefix(_Router(file, name), mounts)
            own = "" if prefix and path == "/" else path or compared
            yield Route(prefix + own, file)


def _prefix(router: _Router, mounts: list[_Mount]) -> str:
    for mount in mounts:
        if mount.inner in (router, _Router(router.file, None)):
            others = [other for other in mounts if other is not mount]
            return _prefix(mount.outer, others) + mount.path.rstrip("/")
    return ""


def _mounts_in(package: Package, file: str) -> Iterator[_Mount]:
    text = package.texts[file]
    for match in (match for pattern in _MOUNTS for match in pattern.finditer(text)):
        specifier = match["specifier"] or _imported_from(text, match["name"])
        other = specifier and package.resolve(file, specifier)
        inner = _Router(other, None) if other else _Router(file, match["name"])
        yield _Mount(match["path"][1:-1], inner, _Router(file, match[1]))


def _imported_from(text: str, name: str) -> str | None:
    found = re.search(rf"""\b{name}\b[\w\s,]*?\}}?\s*(?:from|= require\()\s*["']([^"']+)""", text)
    return found[1] if found else None
