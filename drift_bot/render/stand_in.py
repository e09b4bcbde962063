"""A loopback server in the providers' place, which passes model requests to a script."""

import contextlib
import json
import re
import socket
import threading
import zlib
from email.message import Message
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Protocol, Self
from urllib.parse import unquote

from drift_bot.block.parse import has_tools
from drift_bot.block.request import Request, is_request, kept_headers
from drift_bot.core import limits
from drift_bot.core.config.model import LOOPBACK
from drift_bot.render.replies import MODEL_PATHS, reply_to
from drift_bot.render.replies.wire import Answer, Reply, refusal

_REMEMBERED_REQUESTS = 10


class Responder(Protocol):
    def answer(self, request: Request, client: str) -> Answer | None:
        """`client` is the User-Agent. None leaves the program waiting until it is stopped."""


class _TooLarge(Exception):
    pass


class StandIn(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.responder: Responder | None = None
        """Without one, every model request gets a plain answer."""
        self.overflowed = False
        self.others: list[str] = []
        """The first few requests that had no tools, for an error message."""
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

    def _serve(self) -> None:
        while not self._closing.is_set():
            self.handle_request()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that is killed in mid-request is routine here."""

    def reply(self, path: str, headers: Message, data: bytes) -> Reply | None:
        try:
            body = json.loads(data)
        except (ValueError, RecursionError):
            body = None
        body = body if isinstance(body, dict) else {}
        request = Request(body, path, _meant_host(headers), kept_headers(headers.items()))
        if not has_tools(body) and len(self.others) < _REMEMBERED_REQUESTS:
            self.others.append(path[:200])
        answer: Answer | None = Answer()
        if (
            self.responder
            and re.search(MODEL_PATHS, path)
            and (is_request(body) or has_tools(body))
        ):
            with self._lock:
                answer = self.responder.answer(request, headers.get("User-Agent", ""))
        if answer is None:
            self._closing.wait()
            return None
        return reply_to(request, answer, {name.lower(): value for name, value in headers.items()})


def _meant_host(headers: Message) -> str | None:
    """The probes keep the host that a redirected request was for."""
    host = headers.get("X-Drift-Bot-Host") or headers.get("Host", "")
    return None if re.match(LOOPBACK, host) else host.partition(":")[0] or None


class _Handler(BaseHTTPRequestHandler):
    server: StandIn
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        try:
            path = unquote(self.path.partition("?")[0])
            reply = self.server.reply(path, self.headers, self._body())
        except _TooLarge:
            self.server.overflowed = True
            reply = refusal(413, "the request is too large")
        except (ValueError, zlib.error):
            reply = refusal(400, "the request's body cannot be read")
        self.close_connection = True
        if reply:
            self.send_response(reply.status)
            self.send_header("Content-Type", reply.content_type)
            self.send_header("Content-Length", str(len(reply.body)))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(reply.body)

    do_GET = do_POST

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
