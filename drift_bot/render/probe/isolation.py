"""Notes what a program uses beyond its own tree, and what a render beside it could use too."""

from __future__ import annotations

import os
import sys
from _weakref import ref as weakref

from . import notes

TYPE_CHECKING = False  # `typing` takes long to import
if TYPE_CHECKING:
    from typing import Any

_PROGRAM_EVENTS = ("subprocess.Popen", "os.exec", "os.posix_spawn", "os.system")
EVENTS = frozenset(
    {"open", "socket.bind", "socket.connect", "socket.getaddrinfo", *_PROGRAM_EVENTS}
)
STAND_IN_PORT = int(os.environ["DRIFT_BOT_STAND_IN"].rpartition(":")[2])

_OWN_PORTS = (str(STAND_IN_PORT), os.environ.get("DRIFT_BOT_PORT"))
_LOCAL_HOSTS = ("127.", "0.0.0.0", "::", "localhost")
# Programs that libraries run for facts about the machine, and those that carry a probe too.
_HARMLESS_PROGRAMS = ("git", "uname", "ldconfig", "file", "lscpu", "sysctl", "python", "node")
_OWN_FOLDERS = (
    *("/usr/", "/etc/", "/dev/", "/proc/", "/sys/", "/lib", "/System/"),
    *(f"{folder}/" for folder in (os.environ["DRIFT_BOT_TREE"], sys.prefix, sys.base_prefix)),
    __file__.rpartition("/")[0],
    notes.path(""),
)
_on_free_ports: list[Any] = []
"""This process's sockets whose port the system chose, such as that of its own stub server."""


def watch(event: str, arguments: tuple[Any, ...]) -> None:
    """Takes an audit event: https://docs.python.org/3/library/audit_events.html"""
    if event == "open":
        _watch_file(arguments[0])
    elif event in _PROGRAM_EVENTS:
        program = os.fsdecode(arguments[0]).rpartition("/")[2].rstrip("0123456789.")
        if event == "os.system" or program not in _HARMLESS_PROGRAMS:
            _note(event, shared=True)
    elif event == "socket.getaddrinfo":
        if not _is_local(arguments[0]):
            _note(event, shared=False)
    elif not isinstance(arguments[1], tuple):
        _note(event, shared=True)  # a Unix socket
    elif event == "socket.bind" and arguments[1][1] == 0:
        _on_free_ports.append(weakref(arguments[0]))
    elif not _is_own(arguments[1][1]):
        _note(event, shared=_is_local(arguments[1][0]))


def _is_own(port: object) -> bool:
    if str(port) in _OWN_PORTS:
        return True
    sockets = (reference() for reference in _on_free_ports)
    return any(one and one.fileno() >= 0 and one.getsockname()[1] == port for one in sockets)


def _watch_file(file: Any) -> None:
    path = "" if isinstance(file, int) else os.fsdecode(file)
    if not path.startswith(("/", "..")) or path.startswith(_OWN_FOLDERS):
        return
    if not os.path.realpath(path).startswith(_OWN_FOLDERS) and os.access(path, os.R_OK):
        _note("open", shared=False)


def _is_local(host: Any) -> bool:
    return not host or os.fsdecode(host).startswith(_LOCAL_HOSTS)


def _note(event: str, *, shared: bool) -> None:
    notes.write(notes.OUTSIDE, event)
    if shared:
        notes.write(notes.SHARES, event)


def install() -> None:
    def hook(event: str, arguments: tuple[object, ...]) -> None:
        if event in EVENTS:
            watch(event, arguments)

    sys.addaudithook(hook)
    notes.write(notes.WATCHED)
