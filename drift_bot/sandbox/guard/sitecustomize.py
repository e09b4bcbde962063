"""Keeps a Python process from other hosts, then steps aside for the next file of this name.

It imports only what the interpreter has loaded already, so that no user module is pre-empted.
"""

import os
import sys

_LOCAL = ("", "None", "localhost", "0.0.0.0", "::", "::1")
_ALLOWED = os.environ.get("DRIFT_BOT_GUARD_ALLOWS", "").split()
_LOG = os.environ.get("DRIFT_BOT_GUARD_LOG", os.devnull)


def _is_number(host: str) -> bool:
    return host.replace(".", "").isdigit() or ":" in host


def _is_allowed(host: str, port: object) -> bool:
    if host in _LOCAL or (host.startswith("127.") and _is_number(host)):
        return True
    for entry in _ALLOWED:
        pattern, _, allowed_port = entry.rpartition(":")
        is_host = host == pattern or (pattern.startswith("*") and host.endswith(pattern[1:]))
        # By the time of a connection, a name that was allowed has become a number.
        if (is_host or _is_number(host)) and str(port or allowed_port) == allowed_port:
            return True
    return False


def _refuse_other_hosts(event: str, arguments: tuple[object, ...]) -> None:
    """Takes an audit event: https://docs.python.org/3/library/audit_events.html"""
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host, port = (*arguments, None)[:2]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host, port = arguments[1][:2]
    else:
        return
    name = host.decode() if isinstance(host, bytes) else str(host)
    if not _is_allowed(name.lower(), port):
        with open(_LOG, "a", encoding="utf-8") as log:
            log.write(f"{name}:{port}\n")
        raise ConnectionRefusedError(f"drift-bot refused a connection to {name}")


if __name__ == "sitecustomize":
    sys.addaudithook(_refuse_other_hosts)
    here = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != here]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)
