"""Reading requests from a client's connection, in whatever it speaks: TLS or not, HTTP/1.1 or 2."""

import socket
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import unquote, urlsplit

from drift_bot.core import limits
from drift_bot.core.addresses import Address
from drift_bot.dialects import Reply
from drift_bot.render import tls

_TLS_HANDSHAKE = b"\x16"
_HTTP2_PREFACE = b"PRI"


@dataclass(frozen=True)
class Received:
    address: Address
    """The host that the client named, on the port that it connected to."""
    path: str
    headers: list[tuple[str, str]]
    """With lower-case names."""
    data: bytes | None
    """None for a body that is past the size limit."""


Respond = Callable[[Received], AbstractContextManager[Reply | None]]
"""The reply is sent inside the context. None ends the connection."""


def serve(connection: socket.socket, address: Address, respond: Respond) -> None:
    """Raises OSError or ValueError for a client that hangs up, or speaks something else."""
    start = connection.recv(len(_HTTP2_PREFACE), socket.MSG_PEEK)
    if start.startswith(_TLS_HANDSHAKE):
        context = tls.server_context(address.host)
        with context.wrap_socket(connection, server_side=True) as secure:
            if secure.selected_alpn_protocol() == "h2":
                _serve_http2(secure, address, respond)
            else:
                _Http1(secure, address, respond, default_port=443)
    elif start == _HTTP2_PREFACE:
        _serve_http2(connection, address, respond)
    elif start.isupper():
        _Http1(connection, address, respond, default_port=80)


def _serve_http2(connection: socket.socket, address: Address, respond: Respond) -> None:
    from drift_bot.render import http2  # slow to import, and few clients need it

    def respond_to(
        headers: list[tuple[str, str]], data: bytes
    ) -> AbstractContextManager[Reply | None]:
        return respond(_received(address, dict(headers).get(":path", ""), headers, data))

    http2.Http2Server(connection).serve(respond_to)


def _received(
    address: Address, target: str, headers: list[tuple[str, str]], data: bytes | None
) -> Received:
    by_name = dict(headers)
    named = urlsplit("//" + (by_name.get(":authority") or by_name.get("host", "")))
    if named.hostname and named.hostname != "::1":
        address = Address.of(named.hostname, named.port or address.port)
    if data and by_name.get("content-encoding", "").lower() in ("gzip", "deflate"):
        try:
            inflater = zlib.decompressobj(32 + zlib.MAX_WBITS)
            data = inflater.decompress(data, limits.JSON_FILE_BYTES + 1)
        except zlib.error as error:
            raise ValueError(error) from error
    if data and len(data) > limits.JSON_FILE_BYTES:
        data = None
    # A client that takes us for its proxy sends the whole URL.
    path = urlsplit(target).path if target.startswith("http") else target.partition("?")[0]
    return Received(address, unquote(path), headers, data)


class _Http1(BaseHTTPRequestHandler):
    """Serves one request, as it is made."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # or a reply's body could reach the program after the next one

    def __init__(
        self, connection: socket.socket, address: Address, respond: Respond, default_port: int
    ) -> None:
        self._address, self._respond, self._default_port = address, respond, default_port
        super().__init__(connection, address, None)  # type: ignore[arg-type]

    def do_CONNECT(self) -> None:
        """A run that is not contained has us as its proxy."""
        self.close_connection = True
        self.send_response(200)
        self.end_headers()
        wanted = urlsplit(f"//{self.path}")
        serve(self.request, Address.of(wanted.hostname or "", wanted.port or 443), self._respond)

    def do_POST(self) -> None:
        self.close_connection = True
        headers = [(name.lower(), value) for name, value in self.headers.items()]
        # A host that is named without a port has the usual one, whichever port we listen on.
        address = self._address._replace(port=self._default_port)
        try:
            received = _received(address, self.path, headers, self._body())
        except ValueError:
            self.send_error(400, "the request's body cannot be read")
            return
        with self._respond(received) as reply:
            if reply:
                self.send_response(reply.status)
                self.send_header("Content-Type", reply.content_type)
                self.send_header("Content-Length", str(len(reply.body)))
                self.send_header("Connection", "close")
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else reply.body)

    do_GET = do_HEAD = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_POST

    def _body(self) -> bytes | None:
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self._read(int(self.headers.get("Content-Length", 0)), so_far=0)
        data = bytearray()
        while size := int(self.rfile.readline(256).partition(b";")[0], 16):
            if (chunk := self._read(size, len(data))) is None:
                return None
            data += chunk
            self.rfile.readline(256)
        self.rfile.readline(256)
        return bytes(data)

    def _read(self, size: int, so_far: int) -> bytes | None:
        if size < 0:
            raise ValueError(size)
        return self.rfile.read(size) if size + so_far <= limits.JSON_FILE_BYTES else None

    def log_message(self, format: str, *args: Any) -> None:
        pass
