"""The server in every provider's place. A script answers model requests; the rest are refused."""

import contextlib
import re
import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

from drift_bot import dialects
from drift_bot.block.request import Request
from drift_bot.core import parse
from drift_bot.core.addresses import Address
from drift_bot.dialects import Answer, Reply
from drift_bot.dialects.hosts import HOSTS
from drift_bot.render import wire
from drift_bot.render.activity.answer_queue import AnswerQueue
from drift_bot.render.dummies import NOWHERE
from drift_bot.sandbox.interface import Route


class Responder(Protocol):
    def answer(self, request: Request, client: str) -> Answer | None:
        """`client` is the User-Agent. None leaves the program waiting until it is stopped."""


class StandIn:
    """A sandbox hands it the connections. Each has a thread."""

    def __init__(self, mark: str) -> None:
        """`mark` is in the environment of the program that is to be answered."""
        self.responder: Responder | None = None
        """Without one, every model request gets a plain answer."""
        self.on_request: Callable[[Request], None] | None = None
        self.own_port: int | None = None
        """A client that connects there was pointed at us, so its usual host is not known."""
        self.overflowed = False
        self.sent: list[int] = []
        """The numbers of the responder's answers, in the order in which they were let go."""
        self.answered: set[Address] = set()
        """Where it was asked as a model."""
        self.refused: dict[Address, str] = {}
        """With the first path that was asked for there."""
        self.unheard: set[Address] = set()
        """Where a client connected and sent no request: it spoke no HTTP, or did not trust us."""
        self._queue = AnswerQueue(mark, self._has_unread)
        self._listeners = selectors.PollSelector()
        self._unread: set[socket.socket] = set()
        self._is_accepting = False
        self._lock = threading.Lock()
        self._closing = threading.Event()

    def close(self) -> None:
        self.dismiss()
        self._closing.set()

    def dismiss(self) -> None:
        """Once this returns, the responder hears nothing more."""
        with self._lock:
            self.responder = None

    def answers(self) -> int | None:
        """How many model requests it has answered. None while the program waits for one."""
        return None if self._lock.locked() else self._queue.answers()

    def stands_for(self, host: str) -> bool:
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
                self._unread.add(connection)
                arguments = connection, address, self.responder
                threading.Thread(target=self._serve, args=arguments, daemon=True).start()
        finally:
            self._is_accepting = False

    def _has_unread(self) -> bool:
        if self._closing.is_set():
            return False
        with contextlib.suppress(RuntimeError):  # another thread is asking the same
            return bool(self._listeners.select(0) or self._is_accepting or self._unread)
        return True

    def _serve(
        self, connection: socket.socket, address: Address, responder: Responder | None
    ) -> None:
        """`responder` is the one of that moment, since a late request must not reach the next."""
        respond = partial(self._respond, connection, responder)
        try:
            wire.serve(connection, address, respond)
        except (OSError, ValueError):
            pass  # a client that is killed in mid-request is routine here
        finally:
            if connection in self._unread and address.port != self.own_port:
                self.unheard.add(address)
            connection.close()
            self._unread.discard(connection)

    @contextlib.contextmanager
    def _respond(
        self, connection: socket.socket, responder: Responder | None, received: wire.Received
    ) -> Iterator[Reply | None]:
        request, headers = self._request_in(received), dict(received.headers)
        purpose = dialects.purpose_of(request)
        answer: Answer | None = Answer()
        with self._lock:
            self._note(received, request, purpose)
            is_current = responder is not None and responder is self.responder
            is_scripted = is_current and purpose in ("model", "embeddings")
            if self.on_request and is_current and purpose == "model":
                self.on_request(request)
            if responder and is_scripted:
                answer = responder.answer(request, headers.get("user-agent", ""))
        ticket = self._queue.join(answer.rank) if answer and is_scripted else None
        self._unread.discard(connection)

        if received.data is None:
            yield dialects.refusal(413, "the request is too large")
        elif purpose is None:
            yield dialects.refusal(403, f"drift-bot does not let a run reach {received.address}")
        elif answer is None:
            self._closing.wait()
            yield None
        elif ticket is None:
            yield dialects.reply_to(request, answer, headers, received.data)
        else:
            self._closing.wait(max(0, answer.not_before - time.monotonic()))
            with self._queue.turn(ticket):
                self.sent.append(answer.number)
                yield dialects.reply_to(request, answer, headers, received.data)

    def _request_in(self, received: wire.Received) -> Request:
        try:
            body = parse.json(received.data or b"{}")
        except parse.TooDeep:
            body, self.overflowed = {}, True
        except parse.Malformed:
            body = {}
        is_ours = received.address in (("localhost", self.own_port), NOWHERE)
        return Request(
            body if isinstance(body, dict) else {},
            received.path,
            None if is_ours else received.address.host,
            dialects.kept_headers(received.headers),
        )

    def _note(self, received: wire.Received, request: Request, purpose: str | None) -> None:
        self.overflowed |= received.data is None
        if purpose in ("model", "embeddings"):
            self.answered.add(received.address)
        elif purpose is None and request.host:
            self.refused.setdefault(received.address, received.path[:200])
