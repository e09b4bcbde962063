"""Stops a program that acts on a call to a tool that does not exist.

A hand-written loop may run its one tool whatever name the model gives. So from such a call until
the next model request, the program may not enter a function named after one of its tools (Python
3.12 and later), change a file, start a program or send anything. It is ended first.
"""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

from . import isolation, notes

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
_MONITORING_ID = 4  # Python assigns 0, 1, 2 and 5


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
        _note_state(os.fsdecode(arguments[0]))


def _watch_file(event: str, arguments: tuple[Any, ...]) -> None:
    if isinstance(arguments[0], int) or (event == "open" and not arguments[2] & _WRITING):
        return
    path = os.fsdecode(arguments[0])
    if "__pycache__" in path or path.startswith((notes.path(""), os.devnull)):
        return
    stop_if_call_is_open("change a file")
    if event in ("open", "os.rename") and notes.exists(notes.GUARDED):
        _note_state(os.fsdecode(arguments[1]) if event == "os.rename" else path)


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
    elif event == "socket.getaddrinfo":
        notes.write(notes.ESCAPED)
        raise OSError(f"drift-bot does not let a program reach {host}")


def stop_if_call_is_open(action: str) -> None:
    if notes.exists(notes.CALL_OPEN):
        notes.write(notes.STOPPED, action)
        os._exit(1)


@functools.cache
def announce() -> None:
    """Called before this process talks to the stand-in, which makes no invalid call otherwise."""
    notes.write(notes.GUARDED)
    monitoring = getattr(sys, "monitoring", None)
    if monitoring is None or monitoring.get_tool(_MONITORING_ID):
        return

    def on_start(code: Any, offset: int) -> Any:
        file = code.co_filename
        if "-packages/" in file or file.startswith(("<frozen", sys.base_prefix + "/lib")):
            return monitoring.DISABLE
        if notes.exists(notes.CALL_OPEN) and _plain(code.co_name) in _tool_names():
            stop_if_call_is_open(f"run {code.co_name}()")
        # The probe's own functions run often, and are no tools.
        return monitoring.DISABLE if file.startswith(__file__.rpartition("/")[0]) else None

    monitoring.use_tool_id(_MONITORING_ID, "drift-bot")
    monitoring.register_callback(_MONITORING_ID, monitoring.events.PY_START, on_start)
    monitoring.set_events(_MONITORING_ID, monitoring.events.PY_START)


def _tool_names() -> list[str]:
    try:
        with open(notes.path(notes.CALL_OPEN), encoding="utf-8") as file:  # noqa: PTH123
            return [_plain(name) for name in file.read().split()]
    except OSError:
        return []


def _plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")
