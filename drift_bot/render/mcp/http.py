"""Streamable HTTP: each message is a POST, answered with JSON or with a stream of events.

https://modelcontextprotocol.io/specification/2025-11-25/basic/transports
"""

import contextlib
import http.client
import queue
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from typing import Self
from urllib.parse import urljoin, urlsplit

from drift_bot.block.encoding import Json, compact
from drift_bot.core import limits, parse
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.process import raise_if_interrupted
from drift_bot.render.mcp.endpoint import Endpoint
from drift_bot.render.mcp.session import HANDSHAKE_VERSIONS, STATELESS_VERSION, Message, is_reply
from drift_bot.render.run import Run
from drift_bot.render.sources import serve

_CONNECTION_ERRORS = (OSError, http.client.HTTPException, ValueError)
_MOST_REDIRECTS = 3
_GOODBYE_SECONDS = 2
_POLL_SECONDS = 0.05
_ADVICE = {
    401: "Check the target's headers.",
    403: "Check the target's headers.",
    404: "Check the URL's path.",
    405: "Check the URL's path. The older HTTP+SSE transport is not supported.",
}


class _Served(urllib.request.HTTPHandler):
    """Connects to a server that `serve` started, which is on its sandbox's network."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def http_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        run = self._run

        class Connection(http.client.HTTPConnection):
            def connect(self) -> None:
                self.sock = serve.connect(run, self.port, run.timeout)

        return self.do_open(Connection, request)


class HttpTransport:
    """Each exchange has a thread, since a server may ask us something before it answers."""

    output = ""

    def __init__(self, run: Run, endpoint: Endpoint) -> None:
        self._run = run
        self._endpoint = endpoint
        self._url = endpoint.url
        self._session: dict[str, str] = {}
        self._deadline = time.monotonic() + run.timeout
        self._inbox: queue.SimpleQueue[Message | Exception] = queue.SimpleQueue()
        self._closed = False
        # No handler for errors or redirects: urllib's own would carry the headers to any host.
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.ProxyHandler({} if endpoint.is_loopback else None))
        self._opener.add_handler(
            urllib.request.HTTPHandler() if endpoint.is_remote else _Served(run)
        )
        self._opener.add_handler(urllib.request.HTTPSHandler())
        self._opener.add_handler(urllib.request.UnknownHandler())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        if self._endpoint.is_remote and self.can_announce:
            with contextlib.suppress(*_CONNECTION_ERRORS):
                self._open("DELETE", timeout=_GOODBYE_SECONDS).close()

    @property
    def can_announce(self) -> bool:
        return "Mcp-Session-Id" in self._session

    def send(self, message: Message) -> None:
        exchange = threading.Thread(target=self._post, args=(message,), daemon=True)
        exchange.start()
        if message.get("method") != "notifications/initialized":
            return
        # Servers refuse a request that overtakes this notification.
        while exchange.is_alive():
            self._require_time(message)
            exchange.join(_POLL_SECONDS)
        if self.can_announce:
            threading.Thread(target=self._watch, daemon=True).start()

    def receive(self, request: Message) -> Message:
        while True:
            self._require_time(request)
            if message := self._next_message():
                return message

    def listen(self, until: Callable[[], bool]) -> Message | None:
        while not until():
            self._require_time({"method": "tools/list"})
            if message := self._next_message():
                return message
        return None

    def _next_message(self) -> Message | None:
        try:
            arrival = self._inbox.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            return None
        if isinstance(arrival, Exception):
            raise arrival
        return arrival

    def _require_time(self, request: Message) -> None:
        raise_if_interrupted()
        if time.monotonic() > self._deadline:
            raise Undetermined(
                f"`{self._run.source}` timed out after {self._run.timeout:g} s, "
                f"with no answer to {request['method']}"
            )

    def _post(self, message: Message) -> None:
        if message.get("method") == "server/discover":
            self._session = {"MCP-Protocol-Version": STATELESS_VERSION}
        try:
            with self._open("POST", message) as response:
                if "id" in message and "method" in message:
                    self._read_reply(response, message)
        except TimeoutError:
            pass  # whoever waits for the reply has timed out too
        except _CONNECTION_ERRORS as error:
            reason = error.reason if isinstance(error, urllib.error.URLError) else error
            self._inbox.put(self._failure(f"could not be reached: {reason}"))
        except DriftBotError as error:
            self._inbox.put(error)

    def _watch(self) -> None:
        """Read the stream on which a server speaks unasked. It need not offer one."""
        with (
            contextlib.suppress(*_CONNECTION_ERRORS, DriftBotError),
            self._open("GET") as response,
        ):
            for data in self._events(response):
                for message in self._messages(data):
                    self._inbox.put(message)

    def _open(
        self, method: str, message: Message | None = None, timeout: float | None = None
    ) -> http.client.HTTPResponse:
        headers = {"User-Agent": "drift-bot", "Accept": "application/json, text/event-stream"}
        if message:
            headers["Content-Type"] = "application/json"
            if self._session.get("MCP-Protocol-Version") == STATELESS_VERSION:
                headers["Mcp-Method"] = message.get("method", "")
        headers |= {**self._endpoint.headers, **self._session}
        body = compact(message) if message else None
        for redirects_left in range(_MOST_REDIRECTS, -1, -1):
            request = urllib.request.Request(self._url, body, headers, method=method)
            response: http.client.HTTPResponse = self._opener.open(
                request, timeout=timeout or self._run.timeout
            )
            # Frameworks redirect /mcp to /mcp/. Another host must not be sent the headers.
            moved = urljoin(self._url, response.headers.get("Location", ""))
            same_origin = urlsplit(moved)[:2] == urlsplit(self._url)[:2]
            if not (response.status in (307, 308) and same_origin and redirects_left):
                break
            response.close()
            self._url = moved
        return response

    def _read_reply(self, response: http.client.HTTPResponse, request: Message) -> None:
        if response.status >= 300:
            self._inbox.put(self._refusal(response, request))
            return
        if response.headers.get_content_type() == "text/event-stream":
            documents = self._events(response)
        else:
            documents = iter([self._body(response)])
        for data in documents:
            for message in self._messages(data):
                answered = is_reply(message, request)
                if answered and request["method"] == "initialize":
                    self._join_session(response, message.get("result"))
                self._inbox.put(message)
                if answered:
                    return
        kind = response.headers.get_content_type()
        raise self._failure(f"answered {request['method']} with {kind} that holds no reply")

    def _join_session(self, response: http.client.HTTPResponse, greeting: Json) -> None:
        if isinstance(greeting, dict):
            version = greeting.get("protocolVersion") or HANDSHAKE_VERSIONS[0]
            self._session["MCP-Protocol-Version"] = str(version)
            if session := response.headers.get("Mcp-Session-Id"):
                self._session["Mcp-Session-Id"] = session

    def _refusal(self, response: http.client.HTTPResponse, request: Message) -> Message:
        """The JSON-RPC error in a 400, by which a server asks for another revision."""
        body = self._body(response)
        errors = [message["error"] for message in self._messages(body) if "error" in message]
        if response.status == 400 and errors:
            return {"id": request["id"], "error": errors[0] or {}}
        advice = _ADVICE.get(response.status, "")
        if response.status < 400:
            advice = f"It has moved to {response.headers.get('Location', '').partition('?')[0]}"
        problem = f"answered {request['method']} with HTTP {response.status}. {advice}".strip()
        # A remote server's own words are left out: they may hold a header in any spelling.
        if not self._endpoint.is_remote:
            problem += f" {' '.join(body.decode(errors='replace').split())[:200]}"
        raise self._failure(problem.strip())

    def _failure(self, problem: str) -> DriftBotError:
        """Trouble with a remote server says nothing about the repository."""
        kind = Undetermined if self._endpoint.is_remote else Broken
        return kind(f"`{self._run.source}` {self._endpoint.hide(problem)}")

    def _body(self, response: http.client.HTTPResponse) -> bytes:
        body = response.read(limits.JSON_FILE_BYTES + 1)
        if len(body) > limits.JSON_FILE_BYTES:
            raise self._run.too_large()
        return body

    def _events(self, response: http.client.HTTPResponse) -> Iterator[bytes]:
        """The data of each event: https://html.spec.whatwg.org/multipage/server-sent-events.html"""
        room = limits.JSON_FILE_BYTES
        data: list[bytes] = []
        while not self._closed and (chunk := response.readline(room + 1)):
            if (room := room - len(chunk)) < 0:
                raise self._run.too_large()
            for line in chunk.removeprefix(b"\xef\xbb\xbf").splitlines():
                if line.startswith(b"data:"):
                    data.append(line.removeprefix(b"data:"))
                elif not line:
                    yield b"\n".join(data)
                    data = []
        yield b"\n".join(data)

    def _messages(self, data: bytes) -> list[Message]:
        try:
            document = self._endpoint.hide(parse.json(data))
        except parse.TooDeep as error:
            raise Undetermined(f"`{self._run.source}` gave JSON that is {error}") from error
        except parse.Malformed:
            return []  # an event that only keeps the stream alive, or an error page
        batch = document if isinstance(document, list) else [document]
        return [message for message in batch if isinstance(message, dict) and message]
