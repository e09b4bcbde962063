"""The server in every provider's place. A script answers model requests; the rest are refused."""

import contextlib
import re
import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from drift_bot import dialects
from drift_bot.block import Request, as_object
from drift_bot.core import parse
from drift_bot.core.addresses import Address
from drift_bot.dialects import HOSTS, Answer, Reply
from drift_bot.render.environment import NOWHERE
from drift_bot.render.idle import threads_of
from drift_bot.sandbox.interface import Route

if TYPE_CHECKING:
    from drift_bot.render.wire import Received

Script = Callable[[Request, str], Answer | None]
"""Takes a request and its User-Agent. None leaves the program waiting until it is stopped."""

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.001, 0.05
# Some programs are never idle, and some are woken by a timer more often than we look.
_MOST_CPU_SECONDS = 5
_MOST_IDLE_LOOKS = 12


class StandIn:
    """Answers the connections of one run, which its sandbox hands over. Each gets a thread."""

    def __init__(self) -> None:
        self.processes: Callable[[], list[str]] = list
        """Lists the program's processes. An answer waits until they are idle."""
        self.own_port: int | None = None
        """A client that connects there was pointed at us, so its usual host is not known."""
        self.on_request: Callable[[Request], None] | None = None
        """Told of each model request that a script is about to answer."""
        self.overflowed = False
        """A request was past the limit on size or nesting."""
        self.sent: list[int] = []
        """The numbers of the script's answers, in the order in which they were sent."""
        self.answered: set[Address] = set()
        """Where it was asked as a model."""
        self.refused: dict[Address, str] = {}
        """Where it was asked for something else, with the first path that was asked for there."""
        self.unheard: set[Address] = set()
        """Where a client connected and sent no request: it spoke no HTTP, or did not trust us."""
        self._script: Script | None = None
        self._script_lock = threading.Lock()
        self._closing = threading.Event()
        self._listeners = selectors.PollSelector()
        self._is_accepting = False
        self._unread: dict[socket.socket, Address] = {}
        """The connections from which a request is still being read."""
        self._queue: list[Answer] = []
        """The script's answers that wait to be sent."""
        self._queue_changed = threading.Condition()
        self._sending = threading.Lock()
        self._is_never_idle = False

    def play(self, script: Script | None) -> None:
        """Has this script answer from now on. Without one, every model request gets "ok"."""
        with self._script_lock:
            self._script = script

    def close(self) -> None:
        self.play(None)
        self._closing.set()
        # A program may end before we have read what it sent. Its host is still to be reported.
        for connection in list(self._unread):
            self._give_up_on(connection)

    @property
    def owes_an_answer(self) -> bool:
        return self._script_lock.locked() or bool(self._queue)

    @staticmethod
    def stands_for(host: str) -> bool:
        return any(re.search(provider.address, host) for provider in HOSTS)

    def listen_on(self, listener: socket.socket, route: Route) -> Callable[[], None]:
        self._listeners.register(listener, selectors.EVENT_READ)
        return partial(self._accept, listener, route)

    def _accept(self, listener: socket.socket, route: Route) -> None:
        self._is_accepting = True
        try:
            connection, _ = listener.accept()
            connection.setblocking(True)
            if address := route(connection):
                self._unread[connection] = address
                serve = partial(self._serve, connection, address)
                threading.Thread(target=serve, daemon=True).start()
        finally:
            self._is_accepting = False

    def _serve(self, connection: socket.socket, address: Address) -> None:
        from drift_bot.render import wire  # slow to import, and many runs never connect

        # A client that is killed in the middle of a request is routine here.
        with connection, contextlib.suppress(OSError, ValueError):
            wire.serve(connection, address, partial(self._respond, connection))
        self._give_up_on(connection)

    def _give_up_on(self, connection: socket.socket) -> None:
        """Notes that a connection has ended, if no request was read from it."""
        address = self._unread.get(connection)
        if address and address.port != self.own_port:
            self.unheard.add(address)
        self._unread.pop(connection, None)

    @contextlib.contextmanager
    def _respond(self, connection: socket.socket, received: "Received") -> Iterator[Reply]:
        """Gives the reply to a request, once it is that reply's turn to be sent."""
        request = self._request_in(received)
        headers = dict(received.headers)
        purpose = dialects.purpose_of(request)
        address = received.address
        answer: Answer | None = Answer()
        in_turn: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
        if purpose in ("model", "embeddings"):
            self.answered.add(address)
            with self._script_lock:
                if self._script:
                    if self.on_request and purpose == "model":
                        self.on_request(request)
                    if answer := self._script(request, headers.get("user-agent", "")):
                        self._queue.append(answer)
                        in_turn = self._in_turn(answer)
        elif purpose is None and request.host:
            self.refused.setdefault(address, received.path[:200])
        self._unread.pop(connection, None)

        if answer is None:
            self._closing.wait()
            raise ConnectionAbortedError
        with in_turn:
            if received.data is None:
                yield dialects.refusal(413, "the request is too large")
            elif purpose is None:
                yield dialects.refusal(403, f"drift-bot does not let a run reach {address}")
            else:
                yield dialects.reply_to(request, answer, headers, received.data)

    def _request_in(self, received: "Received") -> Request:
        try:
            body = as_object(parse.json(received.data or b"{}"))
        except parse.Malformed as error:
            body = {}
            self.overflowed |= isinstance(error, parse.TooDeep)
        self.overflowed |= received.data is None
        is_ours = received.address in (("localhost", self.own_port), NOWHERE)
        host = None if is_ours else received.address.host
        return Request(body, received.path, host, dialects.kept_headers(received.headers))

    @contextlib.contextmanager
    def _in_turn(self, answer: Answer) -> Iterator[None]:
        """Waits until the program has sent all that it can, and no answer of a lower rank is left.

        Otherwise a race would decide the order of the answers to requests that run at once. That
        shows in a history that they share, and in which of them a guardrail cuts off.
        """

        def is_next() -> bool:
            return min(self._queue, key=lambda waiting: waiting.rank) is answer

        self._closing.wait(max(0, answer.not_before - time.monotonic()))
        while True:
            with self._queue_changed:
                self._queue_changed.wait_for(is_next)
            # The answer is sent under this lock, so the next one finds the program at work on it.
            with self._sending:
                self._wait_until_idle()
                if not is_next():
                    continue
                self.sent.append(answer.number)
                try:
                    yield
                finally:
                    with self._queue_changed:
                        self._queue.remove(answer)
                        self._queue_changed.notify_all()
                return

    def _wait_until_idle(self) -> None:
        """Waits until no thread of the program runs, and all that it has sent has been read."""
        processes = self.processes()
        threads = threads_of(processes)
        used_before = sum(thread.cpu_seconds for thread in threads)
        pause = _SHORTEST_PAUSE
        idle_looks = 0
        while threads and idle_looks < _MOST_IDLE_LOOKS and not self._is_never_idle:
            if self._closing.wait(pause):
                return
            pause = min(2 * pause, _LONGEST_PAUSE)
            has_unread = bool(self._listeners.select(0) or self._is_accepting or self._unread)
            earlier = threads
            threads = threads_of(processes)
            if any(thread.is_busy for thread in threads):
                used = sum(thread.cpu_seconds for thread in threads) - used_before
                self._is_never_idle = used > _MOST_CPU_SECONDS
            elif threads == earlier and not has_unread:
                return  # no thread has run since the last look
            else:
                idle_looks += 1
