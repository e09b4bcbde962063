"""One use of a launcher, and the packages that it names."""

import re
from dataclasses import dataclass
from typing import Literal

from packaging.utils import canonicalize_name

Kind = Literal["node", "python", "overlay", "foreign"]
"""An overlay adds to the project's own Python packages. A foreign launch is one that we leave to
the launcher itself, such as a container's."""

_NODE_PACKAGE = re.compile(r"((?:@[\w.-]+/)?\w[\w.-]*)(?:@([^:/]*))?")
_PYTHON_PACKAGE = re.compile(r"(\w[\w.-]*)(\[[^\]]*\])?\s*(?:@(latest|\d[\w.!+-]*)|([<>=!~].*))?")
_ARCHIVE = re.compile(r".*\.(whl|zip|tgz|tar\.gz)")
_NODE_VERSION = re.compile(r"[=v]?(\d+\.\d+\.\d+[\w.+-]*)")
_PYTHON_VERSION = re.compile(r"===?\s*([\w.!+-]+)")


@dataclass(frozen=True)
class LaunchedPackage:
    word: str
    """As it is written."""
    after: str
    """The word before it, by which a bare name can be found again in a file."""
    requirement: str
    """As an installer takes it."""
    name: str | None = None
    """None for a URL or an archive, whose name is known only once it is installed."""
    spec: str = ""
    """Empty for the newest release."""
    version: str | None = None
    """Set if `spec` allows just one."""
    prefix: str = ""
    """What to write before a version in order to pin it, such as `pkg@` or `pkg[cli]==`."""


@dataclass(frozen=True)
class Launch:
    kind: Kind
    words: tuple[str, ...]
    """The launcher and its arguments, up to those that are meant for the program."""
    packages: tuple[LaunchedPackage, ...] = ()
    command: tuple[str, ...] = ()
    """What runs in place of `words`. If empty, the first package's own program."""
    settings: tuple[tuple[str, str], ...] = ()
    """The launcher's options and variables, as variables that its installer reads."""
    folder: str = "."
    """Where it runs, in the repository."""
    runs_script: bool = False
    """It runs the project's own code, as in `npx tsx server.ts`."""


def node_package(word: str, after: str) -> LaunchedPackage:
    match = _NODE_PACKAGE.fullmatch(word)
    if not match or _ARCHIVE.fullmatch(word):
        return LaunchedPackage(word, after, word)
    name, spec = match[1], match[2] or ""
    exact = _NODE_VERSION.fullmatch(spec)
    version = exact[1] if exact else None
    return LaunchedPackage(word, after, word, name, spec.replace("latest", ""), version, f"{name}@")


def python_package(word: str, after: str) -> LaunchedPackage:
    match = _PYTHON_PACKAGE.fullmatch(word)
    if not match or _ARCHIVE.fullmatch(word):
        return LaunchedPackage(word, after, word)
    name, extras, tag, spec = match.groups(default="")
    if tag not in ("", "latest"):
        spec = f"=={tag}"
    exact = _PYTHON_VERSION.fullmatch(spec)
    version = exact[1] if exact else None
    prefix = f"{name}{extras}{'@' if tag else '=='}"
    return LaunchedPackage(
        word, after, name + extras + spec, canonicalize_name(name), spec, version, prefix
    )
