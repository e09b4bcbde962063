"""One thread that waits on all the sockets of a sandbox."""

import selectors
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Self


class Switchboard:
    """Add the sockets, then enter it. It closes them on leaving."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._bell, self._clapper = socket.socketpair()
        self._selector.register(self._bell, selectors.EVENT_READ)
        self._sockets = [self._bell]
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def add(self, endpoint: socket.socket, when_readable: Callable[[], None]) -> None:
        endpoint.setblocking(False)
        self._sockets.append(endpoint)
        self._selector.register(endpoint, selectors.EVENT_READ, when_readable)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._clapper.close()
        self._thread.join()
        self._selector.close()
        for endpoint in self._sockets:
            endpoint.close()

    def _serve(self) -> None:
        while True:
            for key, _ in self._selector.select():
                if key.data is None:
                    return
                with suppress(OSError):  # the program has hung up already
                    key.data()
