"""Notes when a program does something through which a render beside it could reach it."""

from __future__ import annotations

import os
import sys

from . import notes

EVENTS = frozenset(
    {"socket.bind", "socket.connect", "subprocess.Popen", "os.exec", "os.posix_spawn", "os.system"}
)
_LOCAL_HOSTS = ("127.", "0.0.0.0", "::", "localhost")
# Programs that libraries run for facts about the machine, and those that carry a probe too.
_HARMLESS_PROGRAMS = ("git", "uname", "ldconfig", "file", "lscpu", "sysctl", "python", "node")

STAND_IN_PORT = int(os.environ.get("DRIFT_BOT_STAND_IN", ":0").rpartition(":")[2])
_OWN_PORTS = {0, STAND_IN_PORT}


def watch(event: str, arguments: tuple[object, ...]) -> None:
    """Takes an audit event: https://docs.python.org/3/library/audit_events.html"""
    if event.startswith("socket."):
        shared = _is_shared(arguments[1])
    else:
        program = os.fsdecode(arguments[0]).rpartition("/")[2]  # type: ignore[arg-type]
        shared = event == "os.system" or program.rstrip("0123456789.") not in _HARMLESS_PROGRAMS
    if shared:
        notes.write(notes.SHARES, event)


def _is_shared(address: object) -> bool:
    if not isinstance(address, tuple):
        return True  # a Unix socket
    host, port = address[:2]
    if port in _OWN_PORTS or str(port) == os.environ.get("DRIFT_BOT_PORT"):
        return False
    return not host or str(host).startswith(_LOCAL_HOSTS)


def install() -> None:
    def hook(event: str, arguments: tuple[object, ...]) -> None:
        if event in EVENTS:
            watch(event, arguments)

    sys.addaudithook(hook)
    notes.write(notes.WATCHED)
