"""A loopback server in the providers' place, which can record the first request with tools."""

import contextlib
import json
import re
import socket
import threading
import zlib
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Self
from urllib.parse import unquote

from drift_bot.block.encoding import Json
from drift_bot.core import limits
from drift_bot.render.replies import MODEL_PATHS, Reply, refusal, reply_to

_REMEMBERED_REQUESTS = 10


@dataclass(frozen=True)
class Captured:
    path: str
    body: dict[str, Json]


class _TooLarge(Exception):
    pass


class StandIn(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, *, record: bool) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.captured: Captured | None = None
        self.overflowed = False
        self.others: list[str] = []
        """The first few requests that had no tools, for an error message."""
        self._record = record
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

    def answer(self, path: str, data: bytes) -> Reply | None:
        try:
            body = json.loads(data)
        except (ValueError, RecursionError):
            body = None
        body = body if isinstance(body, dict) else {}
        if self._record and re.search(MODEL_PATHS, path) and _has_tools(body):
            with self._lock:
                self.captured = self.captured or Captured(path, body)
            # With no answer, the program cannot go on to act on one before it is stopped.
            self._closing.wait()
            return None
        if len(self.others) < _REMEMBERED_REQUESTS:
            self.others.append(path[:200])
        return reply_to(path, body)


def _has_tools(body: dict[str, Json]) -> bool:
    holders = (body, body.get("toolConfig"))
    return any(isinstance(holder, dict) and holder.get("tools") for holder in holders)


class _Handler(BaseHTTPRequestHandler):
    server: StandIn
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        try:
            reply = self.server.answer(unquote(self.path.partition("?")[0]), self._body())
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
