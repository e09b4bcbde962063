"""One thread that waits on all the sockets of a sandbox."""

import selectors
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def handling(handlers: Mapping[socket.socket, Callable[[], None]]) -> Iterator[None]:
    """Calls a socket's handler whenever it can be read. Closes the sockets at the end."""

    def serve() -> None:
        while True:
            for key, _ in selector.select():
                if key.fileobj is stop_reader:
                    return
                with suppress(OSError):  # the program has hung up already
                    key.data()

    stop_reader, stop_writer = socket.socketpair()
    with stop_reader, selectors.DefaultSelector() as selector, ExitStack() as stack:
        selector.register(stop_reader, selectors.EVENT_READ)
        for endpoint, handler in handlers.items():
            stack.enter_context(endpoint).setblocking(False)
            selector.register(endpoint, selectors.EVENT_READ, handler)
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        stack.callback(thread.join)
        with stop_writer:  # closing it wakes the thread
            yield
