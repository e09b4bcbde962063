"""Reading requests from a client's connection, in whatever it speaks: TLS or not, HTTP/1.1 or 2."""

import contextlib
import socket
import ssl
import zlib
from collections.abc import Callable
from functools import lru_cache
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import h11

from drift_bot.core import limits
from drift_bot.core.addresses import Address
from drift_bot.dialects import Reply
from drift_bot.render import tls

_TLS_HANDSHAKE = b"\x16"
_HTTP2_PREFACE = b"PRI"
_CHUNK_BYTES = 1 << 16
_FRAME_BYTES = 1 << 12

Headers = list[tuple[str, str]]


class Received(NamedTuple):
    """One HTTP request, in whichever version it came."""

    address: Address
    """The host that the client named, on the port that it connected to."""
    path: str
    headers: Headers
    """With lower-case names."""
    data: bytes | None
    """None for a body that is past the size limit."""


Respond = Callable[[Received], contextlib.AbstractContextManager[Reply]]
"""The reply is sent inside the context."""


def serve(connection: socket.socket, address: Address, respond: Respond) -> None:
    """Answers a client. Raises OSError or ValueError if it hangs up, or speaks no HTTP."""
    # Without this, the end of one reply could reach the program after the next reply.
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    start = connection.recv(len(_HTTP2_PREFACE), socket.MSG_PEEK)
    if start.startswith(_TLS_HANDSHAKE):
        with _server_context(address.host).wrap_socket(connection, server_side=True) as secure:
            if secure.selected_alpn_protocol() == "h2":
                _serve_http2(secure, address, respond)
            else:
                _serve_http1(secure, Address(address.host, 443), respond)
    elif start == _HTTP2_PREFACE:
        _serve_http2(connection, address, respond)
    elif start.isupper():
        # A host that is named without a port has the usual one, whichever port we listen on.
        _serve_http1(connection, Address(address.host, 80), respond)


@lru_cache(maxsize=256)
def _server_context(host: str) -> ssl.SSLContext:
    """Makes a certificate for `host`. The client may name another in its handshake."""

    def switch_host(connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object) -> None:
        connection.context = _server_context((name or host).lower())

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    names = [host, "127.0.0.1"] if host == "localhost" else [host]
    tls.authority().issue_cert(*names).configure_cert(context)
    # HTTP/2 only for clients that offer nothing else, such as the AWS SDK for JavaScript.
    context.set_alpn_protocols(["http/1.1", "h2"])
    context.sni_callback = switch_host
    return context


def _serve_http1(connection: socket.socket, address: Address, respond: Respond) -> None:
    """Serves one request."""
    link = h11.Connection(h11.SERVER, max_incomplete_event_size=_CHUNK_BYTES)

    def next_event() -> object:
        while (event := link.next_event()) is h11.NEED_DATA:
            if link.they_are_waiting_for_100_continue:
                connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
            link.receive_data(connection.recv(_CHUNK_BYTES))
        return event

    try:
        if not isinstance(request := next_event(), h11.Request):
            return
        body = bytearray()
        while len(body) <= limits.JSON_FILE_BYTES and isinstance(event := next_event(), h11.Data):
            body += event.data
        headers = [(name.decode(), value.decode("latin-1")) for name, value in request.headers]
        received = _received(address, request.target.decode(), headers, body)
    except (h11.RemoteProtocolError, ValueError, zlib.error):
        connection.sendall(b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n")
        return

    if request.method == b"CONNECT":  # a run that is not contained has us as its proxy
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        wanted = urlsplit(f"//{request.target.decode()}")
        serve(connection, Address.of(wanted.hostname or "", wanted.port or 443), respond)
        return
    with respond(received) as reply:
        head = (
            f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}\r\nConnection: close\r\n"
            f"Content-Type: {reply.content_type}\r\nContent-Length: {len(reply.body)}\r\n\r\n"
        )
        connection.sendall(head.encode() + (b"" if request.method == b"HEAD" else reply.body))


def _serve_http2(connection: socket.socket, address: Address, respond: Respond) -> None:
    """Serves one request at a time, until the client hangs up."""
    from h2 import config, events, exceptions  # slow to import, and few clients need it
    from h2.connection import H2Connection

    link = H2Connection(config.H2Configuration(client_side=False, header_encoding="utf-8"))
    requests: dict[int, tuple[Headers, bytearray]] = {}
    complete: list[int] = []

    def exchange() -> None:
        connection.sendall(link.data_to_send())
        if not (data := connection.recv(_CHUNK_BYTES)):
            raise ConnectionResetError
        for event in link.receive_data(data):
            if isinstance(event, events.RequestReceived):
                headers = [(str(name), str(value)) for name, value in event.headers]
                requests[event.stream_id] = headers, bytearray()
            elif isinstance(event, events.DataReceived):
                if len(body := requests[event.stream_id][1]) <= limits.JSON_FILE_BYTES:
                    body += event.data
                link.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, events.StreamEnded):
                complete.append(event.stream_id)

    with contextlib.suppress(exceptions.H2Error, zlib.error):
        link.initiate_connection()
        while True:
            while not complete:
                exchange()
            headers, body = requests.pop(stream := complete.pop(0))
            with respond(_received(address, dict(headers)[":path"], headers, body)) as reply:
                headers = [(":status", str(reply.status)), ("content-type", reply.content_type)]
                link.send_headers(stream, headers)
                # Each piece is small enough for any frame, and waits until the client has room.
                for start in range(0, len(reply.body), _FRAME_BYTES):
                    while link.local_flow_control_window(stream) < _FRAME_BYTES:
                        exchange()
                    link.send_data(stream, reply.body[start : start + _FRAME_BYTES])
                link.end_stream(stream)
                connection.sendall(link.data_to_send())


def _received(address: Address, target: str, headers: Headers, body: bytearray) -> Received:
    by_name = dict(headers)
    data = bytes(body)
    limit = limits.JSON_FILE_BYTES
    named = urlsplit("//" + (by_name.get(":authority") or by_name.get("host", "")))
    if named.hostname and named.hostname != "::1":
        address = Address.of(named.hostname, named.port or address.port)
    if len(data) <= limit and by_name.get("content-encoding", "").lower() in ("gzip", "deflate"):
        # Adding 32 makes zlib take either format: https://docs.python.org/3/library/zlib.html
        data = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(data, limit + 1)
    # A client that takes us for its proxy sends the whole URL.
    path = urlsplit(target).path if target.startswith("http") else target.partition("?")[0]
    return Received(address, unquote(path), headers, data if len(data) <= limit else None)
