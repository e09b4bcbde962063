"""A loopback server in the providers' place, which passes model requests to a script."""

import contextlib
import json
import re
import selectors
import socket
import threading
import time
import zlib
from collections.abc import Iterator
from email.message import Message
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Protocol, Self
from urllib.parse import unquote

from drift_bot.block.request import Request
from drift_bot.core import limits
from drift_bot.core.config.model import LOOPBACK
from drift_bot.dialects import Answer, Reply, kept_headers, purpose_of, refusal, reply_to
from drift_bot.dialects.parse import has_tools
from drift_bot.render.activity.answer_queue import AnswerQueue

_REMEMBERED_REQUESTS = 10


class Responder(Protocol):
    def answer(self, request: Request, client: str) -> Answer | None:
        """`client` is the User-Agent. None leaves the program waiting until it is stopped."""


class _TooLarge(Exception):
    pass


class StandIn(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, mark: str | None = None) -> None:
        """`mark` is in the environment of the program that is to be answered."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.responder: Responder | None = None
        """Without one, every model request gets a plain answer."""
        self.overflowed = False
        self.others: list[str] = []
        """The first few requests that had no tools, for an error message."""
        self._queue = AnswerQueue(mark or self.url, self._has_unread)
        self._unread: dict[socket.socket, Responder | None] = {}
        """Whom each connection is for. A request of one run must not reach the next run's."""
        self._is_accepting = False
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        # A connection wakes the thread at once, where `shutdown` would wait for its next poll.
        with contextlib.suppress(OSError):
            socket.create_connection(self.socket.getsockname(), timeout=1).close()
        self._thread.join(1)
        self.server_close()

    def dismiss(self) -> None:
        """Once this returns, the responder hears nothing more."""
        with self._lock:
            self.responder = None

    def answers(self) -> int | None:
        """How many model requests it has answered. None while the program waits for one."""
        return None if self._lock.locked() else self._queue.answers()

    def _serve(self) -> None:
        while not self._closing.is_set():
            self.handle_request()

    def get_request(self) -> tuple[socket.socket, Any]:
        self._is_accepting = True
        try:
            connection, address = super().get_request()
            self._unread[connection] = self.responder
        finally:
            self._is_accepting = False
        return connection, address

    def close_request(self, request: Any) -> None:
        self._unread.pop(request, None)
        super().close_request(request)

    def _has_unread(self) -> bool:
        with selectors.PollSelector() as selector:
            selector.register(self, selectors.EVENT_READ)
            return bool(selector.select(0) or self._is_accepting or self._unread)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that is killed in mid-request is routine here."""

    @contextlib.contextmanager
    def replying(
        self, connection: socket.socket, path: str, headers: Message, data: bytes
    ) -> Iterator[Reply | None]:
        """Send the reply inside this."""
        try:
            body = json.loads(data)
        except (ValueError, RecursionError):
            body = None
        body = body if isinstance(body, dict) else {}
        request = Request(body, path, _meant_host(headers), kept_headers(headers.items()))
        if not has_tools(body) and len(self.others) < _REMEMBERED_REQUESTS:
            self.others.append(path[:200])
        by_name = {name.lower(): value for name, value in headers.items()}
        is_for_a_model = purpose_of(request) == "model"
        answer: Answer | None = Answer()
        with self._lock:
            responder = self._unread[connection]
            is_scripted = is_for_a_model and responder and responder is self.responder
            if responder and is_scripted:
                answer = responder.answer(request, by_name.get("user-agent", ""))
        if answer and is_scripted:
            with self._turn(connection, answer):
                yield reply_to(request, answer, by_name)
        elif answer:
            yield reply_to(request, answer, by_name)
        else:
            del self._unread[connection]
            self._closing.wait()
            yield None

    @contextlib.contextmanager
    def _turn(self, connection: socket.socket, answer: Answer) -> Iterator[None]:
        ticket = self._queue.join(answer.rank)
        del self._unread[connection]
        self._closing.wait(max(0, answer.not_before - time.monotonic()))
        with self._queue.turn(ticket):
            yield


def _meant_host(headers: Message) -> str | None:
    """The probes keep the host that a redirected request was for."""
    host = headers.get("X-Drift-Bot-Host") or headers.get("Host", "")
    return None if re.match(LOOPBACK, host) else host.partition(":")[0] or None


class _Handler(BaseHTTPRequestHandler):
    server: StandIn
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # or a reply's body could reach the program after the next one

    def do_POST(self) -> None:
        self.close_connection = True
        try:
            data = self._body()
        except _TooLarge:
            self.server.overflowed = True
            self._send(refusal(413, "the request is too large"))
        except (ValueError, zlib.error):
            self._send(refusal(400, "the request's body cannot be read"))
        else:
            path = unquote(self.path.partition("?")[0])
            with self.server.replying(self.request, path, self.headers, data) as reply:
                if reply:
                    self._send(reply)

    do_GET = do_POST

    def _send(self, reply: Reply) -> None:
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(reply.body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(reply.body)

    def _body(self) -> bytes:
        if "chunked" in self.headers.get("Transfer-Encoding", "").lower():
            data = bytearray()
            while size := int(self.rfile.readline(256).partition(b";")[0], 16):
                data += self._read(size, len(data))
                self.rfile.readline(256)
            self.rfile.readline(256)
        else:
            data = bytearray(self._read(int(self.headers.get("Content-Length", 0)), 0))
        if self.headers.get("Content-Encoding", "").lower() not in ("gzip", "deflate"):
            return bytes(data)
        inflated = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(
            data, limits.JSON_FILE_BYTES + 1
        )
        if len(inflated) > limits.JSON_FILE_BYTES:
            raise _TooLarge
        return inflated

    def _read(self, size: int, so_far: int) -> bytes:
        if size < 0:
            raise ValueError(size)
        if size + so_far > limits.JSON_FILE_BYTES:
            raise _TooLarge
        return self.rfile.read(size)

    def log_message(self, format: str, *args: Any) -> None:
        pass
