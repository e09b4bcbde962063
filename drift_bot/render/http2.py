"""The stand-in's side of an HTTP/2 connection."""

import socket
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import H2Error

from drift_bot.core import limits
from drift_bot.dialects import Reply

Respond = Callable[[list[tuple[str, str]], bytes], AbstractContextManager[Reply | None]]
"""Takes a request's headers and body. The reply is sent inside the context."""

_CHUNK_BYTES = 1 << 16


class Http2Server:
    """Serves one request at a time, until the client hangs up."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._link = H2Connection(H2Configuration(client_side=False, header_encoding="utf-8"))
        self._headers: dict[int, list[Any]] = {}
        self._bodies: dict[int, bytearray] = {}
        self._complete: list[int] = []

    def serve(self, respond: Respond) -> None:
        try:
            self._serve(respond)
        except H2Error as error:
            raise ValueError(error) from error

    def _serve(self, respond: Respond) -> None:
        self._link.initiate_connection()
        while True:
            while not self._complete:
                self._exchange()
            stream = self._complete.pop(0)
            headers, body = self._headers.pop(stream), bytes(self._bodies.pop(stream))
            with respond(headers, body) as reply:
                if not reply:
                    return
                self._send(stream, reply)

    def _exchange(self) -> None:
        self._connection.sendall(self._link.data_to_send())
        if not (data := self._connection.recv(_CHUNK_BYTES)):
            raise ConnectionResetError
        for event in self._link.receive_data(data):
            if isinstance(event, events.RequestReceived):
                self._headers[event.stream_id] = event.headers
                self._bodies[event.stream_id] = bytearray()
            elif isinstance(event, events.DataReceived):
                if len(self._bodies[event.stream_id]) <= limits.JSON_FILE_BYTES:
                    self._bodies[event.stream_id] += event.data
                self._link.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, events.StreamEnded):
                self._complete.append(event.stream_id)

    def _send(self, stream: int, reply: Reply) -> None:
        link = self._link
        headers = [(":status", str(reply.status)), ("content-type", reply.content_type)]
        link.send_headers(stream, headers)
        unsent = reply.body
        while unsent:
            if room := min(link.local_flow_control_window(stream), link.max_outbound_frame_size):
                link.send_data(stream, unsent[:room])
                unsent = unsent[room:]
            else:
                self._exchange()
        link.end_stream(stream)
        self._connection.sendall(link.data_to_send())
