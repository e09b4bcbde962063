"""Stops a program that acts on a call to a tool that does not exist.

A hand-written loop may run a tool whatever name the model gives. So while such a call is open, the
program is ended before it enters a tool's function, changes a file, starts a program or sends
anything. What it could do unseen is noted beforehand, so that it is given no such call.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import stat
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from . import isolation, notes, tracing

PROVIDER_HOSTS = os.environ["DRIFT_BOT_PROVIDER_HOSTS"].split(",")

_WRITING = os.O_WRONLY | os.O_RDWR
_FILE_EVENTS = (
    *("open", "os.remove", "os.rename", "os.mkdir", "os.rmdir", "os.truncate"),
    *("os.chmod", "os.link", "os.symlink"),
)
_PROGRAM_EVENTS = ("subprocess.Popen", "os.exec", "os.posix_spawn", "os.system", "os.kill")
_NETWORK_EVENTS = ("socket.connect", "socket.getaddrinfo", "socket.sendto", "http.client.send")
_EVENTS = frozenset(
    {*isolation.EVENTS, *_FILE_EVENTS, *_PROGRAM_EVENTS, *_NETWORK_EVENTS, "sqlite3.connect"}
)
# They connect from compiled code, which raises no audit event.
_NATIVE_CLIENTS = (
    *("asyncpg", "confluent_kafka", "duckdb", "grpc", "MySQLdb", "oracledb"),
    *("psycopg", "psycopg2", "pycurl", "pymssql", "pyodbc", "zmq"),
)
_connections: set[int] = set()
"""The inodes of the sockets that were connected to anything but the stand-in."""


def install() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS:
            _watch(event, arguments)

    sys.addaudithook(hook)
    notes.write(notes.WATCHED)


def _watch(event: str, arguments: tuple[Any, ...]) -> None:
    if event in isolation.EVENTS:
        isolation.watch(event, arguments)
    if event in _FILE_EVENTS:
        _watch_file(event, arguments)
    elif event in _NETWORK_EVENTS:
        _watch_network(event, arguments)
    elif event in _PROGRAM_EVENTS:
        stop_if_call_is_open("start or signal a program")
    elif event == "sqlite3.connect" and arguments[0] not in ("", ":memory:"):
        if notes.exists(notes.HAND_WRITTEN):  # frameworks connect anew to save each turn
            stop_if_call_is_open("open a database")
        _note_state(os.fsdecode(arguments[0]))


def _watch_file(event: str, arguments: tuple[Any, ...]) -> None:
    if isinstance(arguments[0], int) or (event == "open" and not arguments[2] & _WRITING):
        return
    path = os.fsdecode(arguments[0])
    if _is_harmless(path):
        return
    stop_if_call_is_open("change a file")
    if event in ("open", "os.rename") and notes.exists(notes.GUARDED):
        _note_state(os.fsdecode(arguments[1]) if event == "os.rename" else path)


def _is_harmless(path: str) -> bool:
    return "__pycache__" in path or path.startswith((notes.path(""), os.devnull))


def _note_state(path: str) -> None:
    """A program that saves its conversation would resume it in the next render."""
    notes.write(notes.SHARES, "file")
    if not os.access(path, os.F_OK):
        notes.write(notes.CREATED, os.path.abspath(path))  # noqa: PTH100


def _watch_network(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.getaddrinfo":
        address = arguments
    elif event == "http.client.send":
        address = (arguments[0].host, arguments[0].port)
    else:
        address = arguments[1] if isinstance(arguments[1], tuple) else (arguments[1], None)
    host = os.fsdecode(address[0] or "")
    if str(address[1]) == str(isolation.STAND_IN_PORT):
        announce()
    elif host not in PROVIDER_HOSTS:
        stop_if_call_is_open("use the network")
        if event == "socket.connect":
            _connections.add(os.fstat(arguments[0].fileno()).st_ino)
    elif event == "socket.getaddrinfo":
        notes.write(notes.ESCAPED)
        raise OSError(f"drift-bot does not let a program reach {host}")


def stop_if_call_is_open(action: str) -> None:
    if notes.exists(notes.CALL_OPEN):
        notes.write(notes.STOPPED, action)
        os._exit(1)


def announce() -> None:
    """Called before this process talks to the stand-in, which makes no invalid call otherwise."""
    notes.write(notes.UNSEEN, f"{os.getpid()} {next(_unseen_ways_out(), '')}")
    entries.start()
    notes.write(notes.GUARDED)


def on_reply() -> None:
    """Tracing slows a program, and is needed only for a hand-written loop's call."""
    if notes.exists(notes.HAND_WRITTEN):
        entries.start()
    else:
        entries.relax()


def _unseen_ways_out() -> Iterator[str]:
    """Writing to what is open already raises no audit event."""
    yield from (f"uses {name}" for name in _NATIVE_CLIENTS if name in sys.modules)
    descriptors = _descriptors()
    standard = {status.st_ino for number, status, _ in descriptors if number <= 2}
    pipes_read = {status.st_ino for _, status, writable in descriptors if not writable}
    has_mcp = "mcp" in sys.modules  # its servers are behind pipes, and look their tools up by name
    for number, status, writable in descriptors:
        if not writable or status.st_ino in standard:
            continue
        if stat.S_ISREG(status.st_mode) and status.st_nlink:
            if not _is_harmless(os.path.realpath(f"/dev/fd/{number}")):
                yield "keeps a file or database open"
        elif stat.S_ISSOCK(status.st_mode) and status.st_ino in _connections:
            yield "keeps a connection open"
        elif stat.S_ISFIFO(status.st_mode) and status.st_ino not in pipes_read and not has_mcp:
            yield "keeps a pipe to another program open"


def _descriptors() -> list[tuple[int, os.stat_result, bool]]:
    """Each one's number and status, and whether it can be written."""
    found = []
    for number in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
        with contextlib.suppress(OSError):  # it has been closed since
            writable = bool(fcntl.fcntl(number, fcntl.F_GETFL) & _WRITING)
            found.append((number, os.fstat(number), writable))
    return found


def _stop_if_tool(frame: FrameType) -> None:
    if not notes.exists(notes.HAND_WRITTEN):
        return
    name, tool_function = frame.f_code.co_name, notes.read(notes.HAND_WRITTEN)
    if re.fullmatch(tool_function, name, re.IGNORECASE) or _takes_our_arguments(frame):
        stop_if_call_is_open(f"run {name}()")


def _takes_our_arguments(frame: FrameType) -> bool:
    """A tool is given a call's arguments. A function that picks the tool is given its name too."""
    given = [frame.f_locals.get(name) for name in frame.f_code.co_varnames]
    has_arguments = any(type(value) is dict and notes.INVALID_KEY in value for value in given)
    return has_arguments and notes.UNKNOWN_TOOL not in repr(given)


entries = tracing.watcher(_stop_if_tool)
