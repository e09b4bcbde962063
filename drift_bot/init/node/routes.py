"""The POST routes of a Node or Bun web server, by their full paths."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from drift_bot.init.node.package import Package
from drift_bot.init.node.statements import Span, Statements

_PATH = r"""["'`](?P<path>/[^"'`\n]*)["'`]"""
_ROUTES = [
    re.compile(rf"\.(?:post|all)(?:<[^(\n]*>)?\(\s*(?:{_PATH}|(?P<constant>[A-Z_]+),)"),
    re.compile(rf"\.route\(\s*{_PATH}\)"),
    re.compile(rf"(?:pathname|url) [=!]==? {_PATH}"),
    re.compile(rf"(?m)^[ \t]+{_PATH}:"),  # the table of Bun.serve
]
_NEXT_HANDLER = re.compile(
    r"""(?m)(?:\.(?:get|post|put|patch|delete|all)\(\s*|(?:pathname|url) ===? |^[ \t]+)["'`]/"""
)
_ROUTER = r"""(?:require\(["'](?P<specifier>[^"']+)["']\)|(?P<name>\w+)(?:\(\))?)"""
_MOUNTS = (
    # Middleware may stand between the path and the router.
    re.compile(rf"\.(?:use|route)\(\s*{_PATH},(?:[^;\n]{{0,200}}?,)??\s*{_ROUTER}\s*\)"),
    re.compile(rf"\.register\(\s*{_ROUTER},\s*\{{\s*prefix:\s*{_PATH}"),
)
_NEXT_FILE = re.compile(r"(?:src/)?(?:app(/.*)/route|pages(/api/.*?)(?:/index)?)\.[jt]sx?")
_LONGEST_NAME = 80


class Route(NamedTuple):
    path: str
    handler: Span


class _Router(NamedTuple):
    file: str
    name: str | None
    """None for whatever the file exports."""


class _Mount(NamedTuple):
    path: str
    inner: _Router
    outer: _Router


def post_routes(statements: Statements, files: list[str]) -> Iterator[Route]:
    package = statements.package
    mounts = [mount for file in files for mount in _mounts_in(package, file)]
    for file in files:
        text = package.texts[file]
        for found in (found for pattern in _ROUTES for found in pattern.finditer(text)):
            prefix = _prefix(package, _receiver(package, file, found), mounts)
            path = found["path"] or _constant(package.text_of(files), found["constant"])
            handler = statements.rest_of_statement(file, found.start())
            if following := _NEXT_HANDLER.search(text, found.end(), handler.end):
                handler = handler._replace(end=following.start())
            if path:
                yield Route(prefix if prefix and path == "/" else prefix + path, handler)


def next_routes(package: Package) -> Iterator[Route]:
    """https://nextjs.org/docs/app/api-reference/file-conventions/route"""
    for file, text in package.texts.items() if package.needs("next") else ():
        if (found := _NEXT_FILE.fullmatch(file)) and (found[2] or "POST" in text):
            # A folder in parentheses groups routes, and is no part of the path.
            path = re.sub(r"/\([^)]*\)", "", found[1] or found[2])
            yield Route(path, Span(file, 0, len(text)))


def _constant(text: str, name: str) -> str | None:
    found = re.search(rf"\b{name}\b[^=\n]{{0,40}}=[^\n]{{0,80}}?{_PATH}", text)
    return found["path"] if found else None


def _receiver(package: Package, file: str, call: re.Match[str]) -> _Router:
    """The object that a method is called on."""
    before = package.texts[file][max(0, call.start() - _LONGEST_NAME) : call.start()]
    return _Router(file, re.split(r"\W", before.rstrip())[-1])


def _prefix(package: Package, router: _Router, mounts: list[_Mount]) -> str:
    # Hono's basePath, and the prefix option of Elysia and Koa.
    declaration = rf"\b{router.name} = new [^;\n]{{0,200}}(?:\.basePath\(|prefix: ){_PATH}"
    base = re.search(declaration, package.texts[router.file])
    own = base["path"].rstrip("/") if base else ""
    for mount in mounts:
        if mount.inner in (router, _Router(router.file, None)):
            others = [other for other in mounts if other is not mount]
            return _prefix(package, mount.outer, others) + mount.path.rstrip("/") + own
    return own


def _mounts_in(package: Package, file: str) -> Iterator[_Mount]:
    for found in (found for pattern in _MOUNTS for found in pattern.finditer(package.texts[file])):
        if found["specifier"]:
            other = package.resolve(file, found["specifier"])
        else:
            other = package.origin_of(file, found["name"])
        inner = _Router(other, None) if other else _Router(file, found["name"])
        yield _Mount(found["path"], inner, _receiver(package, file, found))
