"""Refuses every host but this machine, then steps aside for the tree's own file of this name."""

import os
import sys

_LOCAL = ("", "None", "localhost", "0.0.0.0", "::", "::1")


def _refuse_other_hosts(event: str, arguments: tuple[object, ...]) -> None:
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    name = host.decode() if isinstance(host, bytes) else str(host)
    if name not in _LOCAL and not (name.startswith("127.") and name.replace(".", "").isdigit()):
        raise OSError(f"Network is unreachable: drift-bot init refused {name}")


def _start() -> None:
    sys.addaudithook(_refuse_other_hosts)
    here = os.path.dirname(__file__)  # noqa: PTH120
    sys.path[:] = [folder for folder in sys.path if folder != here]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


if __name__ == "sitecustomize":
    _start()
