"""MCP's Streamable HTTP: each message is a POST, answered with JSON or with a stream of events.

https://modelcontextprotocol.io/specification/2025-11-25/basic/transports
"""

import contextlib
import os
import queue
import re
import threading
import time
import urllib.request
from collections.abc import Iterator, Mapping
from http.client import HTTPConnection, HTTPException, HTTPResponse
from urllib.parse import quote, urljoin, urlsplit

from drift_bot.block import Json, as_list, compact, objects, value_at, without
from drift_bot.core import limits, parse
from drift_bot.core.addresses import LOOPBACK
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.mcp_config import fill_in, variables_in
from drift_bot.core.process import raise_if_interrupted
from drift_bot.core.secrets import HIDDEN, SHORTEST_SECRET
from drift_bot.render import serve
from drift_bot.render.run import Run
from drift_bot.render.sources import mcp
from drift_bot.render.sources.mcp import Message

# A pull request can edit the config, so the config cannot ask for the job's own credentials.
_NEVER_SENT = re.compile(r"GITHUB_TOKEN|GH_(ENTERPRISE_)?TOKEN|ACTIONS_.*|INPUT_.*|DRIFT_BOT_.*")
_CONNECTION_ERRORS = (OSError, HTTPException, ValueError)
_VERSION_HEADER = "MCP-Protocol-Version"
_MOST_REDIRECTS = 3
_POLL_SECONDS = 0.02
_ADVICE = {
    401: "Check the target's headers.",
    403: "Check the target's headers.",
    404: "Check the URL's path.",
    405: "Check the URL's path. The older HTTP+SSE transport is not supported.",
}


class Http:
    """Speaks to one server. Each exchange has a thread, as a server may ask before it answers."""

    def __init__(self, run: Run, url: str, headers: Mapping[str, str]) -> None:
        self.is_remote = not (run.target.serve and re.match(rf"\w+://{LOOPBACK}(:|/|$)", url))
        self.can_announce = False
        """It is true once the server has opened a session."""
        variables = _variables(run, " ".join([url, *headers.values()]), self.is_remote)
        self._url = fill_in(url, variables)
        self._headers = {"User-Agent": "drift-bot", "Accept": "application/json, text/event-stream"}
        for name, text in headers.items():
            self._headers[name] = fill_in(text, variables).strip()
            if re.search(r"[^ -~]", self._headers[name]):
                raise Undetermined(f"the header {name} holds a character that HTTP forbids")
        self._secrets = _secrets(url, headers, variables) if self.is_remote else {}
        self._run = run
        self._opener = _opener(run, self._url, self.is_remote)
        self._deadline = time.monotonic() + run.timeout
        self._inbox: queue.SimpleQueue[Message | Exception] = queue.SimpleQueue()
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True
        if self.is_remote and self.can_announce:
            with contextlib.suppress(*_CONNECTION_ERRORS):
                self._open("DELETE", None, timeout=2).close()

    def send(self, message: Message) -> None:
        if message.get("method") == "server/discover":
            self._headers[_VERSION_HEADER] = mcp.STATELESS_VERSION
        exchange = threading.Thread(target=self._post, args=(message,), daemon=True)
        exchange.start()
        if message.get("method") == "notifications/initialized":
            # Servers refuse a request that overtakes this notification.
            while exchange.is_alive():
                self._require_time(message)
                exchange.join(_POLL_SECONDS)
            if self.can_announce:
                threading.Thread(target=self._listen, daemon=True).start()

    def receive(self, request: Message, until: mcp.Until = None) -> Message | None:
        while not (until and until()):
            self._require_time(request)
            with contextlib.suppress(queue.Empty):
                arrival = self._inbox.get(timeout=_POLL_SECONDS)
                if isinstance(arrival, Exception):
                    raise arrival
                return arrival
        return None

    def _require_time(self, request: Message) -> None:
        raise_if_interrupted()
        if time.monotonic() > self._deadline:
            problem = f"`{self._run.source}` timed out after {self._run.timeout:g} s"
            raise Undetermined(f"{problem}, with no answer to {request['method']}")

    def _post(self, message: Message) -> None:
        """Sends a message, and puts all that comes of it in the inbox, even an error."""
        try:
            with self._open("POST", message, self._run.timeout) as response:
                if "id" in message and "method" in message:
                    self._read_reply(response, message)
        except TimeoutError:
            pass  # whoever waits for the reply has timed out too
        except (DriftBotError, parse.TooDeep) as error:
            self._inbox.put(error)
        except _CONNECTION_ERRORS as error:
            reason = getattr(error, "reason", error)
            self._inbox.put(self._failure(f"could not be reached: {reason}"))

    def _listen(self) -> None:
        """Read the stream on which a server speaks unasked. It need not offer one."""
        with contextlib.suppress(*_CONNECTION_ERRORS, DriftBotError):
            for message in self._messages(self._open("GET", None, self._run.timeout)):
                self._inbox.put(message)

    def _open(self, method: str, message: Message | None, timeout: float) -> HTTPResponse:
        """Makes one HTTP request, and follows redirects on the same server."""
        headers = dict(self._headers)
        body = None
        if message:
            headers["Content-Type"] = "application/json"
            body = compact(message)
            if headers.get(_VERSION_HEADER) == mcp.STATELESS_VERSION:
                headers["Mcp-Method"] = message.get("method", "")
        for redirects_left in range(_MOST_REDIRECTS, -1, -1):
            request = urllib.request.Request(self._url, body, headers, method=method)
            response: HTTPResponse = self._opener.open(request, timeout=timeout)
            # Frameworks redirect /mcp to /mcp/. Another host must not be sent the headers.
            moved = urljoin(self._url, response.headers.get("Location", ""))
            is_same_origin = urlsplit(moved)[:2] == urlsplit(self._url)[:2]
            if not (response.status in (307, 308) and is_same_origin and redirects_left):
                break
            response.close()
            self._url = moved
        return response

    def _read_reply(self, response: HTTPResponse, request: Message) -> None:
        if response.status >= 300:
            self._inbox.put(self._refusal(response, request))
            return
        for message in self._messages(response):
            is_answer = mcp.is_reply(message, request)
            if is_answer and request["method"] == "initialize" and "result" in message:
                version = value_at(message, "result", "protocolVersion")
                self._headers[_VERSION_HEADER] = str(version or mcp.HANDSHAKE_VERSIONS[0])
                if session := response.headers.get("Mcp-Session-Id"):
                    self._headers["Mcp-Session-Id"] = session
                    self.can_announce = True
            self._inbox.put(message)
            if is_answer:
                return
        kind = response.headers.get_content_type()
        raise self._failure(f"answered {request['method']} with {kind} that holds no reply")

    def _refusal(self, response: HTTPResponse, request: Message) -> Message | DriftBotError:
        """Turns an HTTP error into the JSON-RPC error that it holds, or else into ours."""
        body = response.read(limits.CONFIG_BYTES)
        errors = [message["error"] for message in self._parse(body) if "error" in message]
        if response.status == 400 and errors:  # that is how a server asks for another revision
            return {"id": request["id"], "error": errors[0] or {}}
        advice = _ADVICE.get(response.status, "")
        if response.status < 400:
            advice = f"It has moved to {response.headers.get('Location', '').partition('?')[0]}"
        # A remote server's own words are left out: they may hold a header in any spelling.
        said = "" if self.is_remote else body.decode(errors="replace").strip()[:200]
        problem = f"answered {request['method']} with HTTP {response.status}. {advice} {said}"
        return self._failure(" ".join(problem.split()))

    def _failure(self, problem: str) -> DriftBotError:
        """Trouble with a remote server says nothing about the repository."""
        kind = Undetermined if self.is_remote else Broken
        return kind(f"`{self._run.source}` {self._without_secrets(problem)}")

    def _messages(self, response: HTTPResponse) -> Iterator[Message]:
        """Reads a response as JSON, or as a stream of events.

        See https://html.spec.whatwg.org/multipage/server-sent-events.html.
        """
        is_stream = response.headers.get_content_type() == "text/event-stream"
        room = limits.JSON_FILE_BYTES
        data = bytearray()
        with response:
            while not self._is_closed and (chunk := response.readline(room + 1)):
                if (room := room - len(chunk)) < 0:
                    raise self._run.too_large()
                if not is_stream:
                    data += chunk
                    continue
                for line in chunk.removeprefix(b"\xef\xbb\xbf").splitlines():
                    if line.startswith(b"data:"):
                        data += line.removeprefix(b"data:") + b"\n"
                    elif not line:
                        yield from self._parse(bytes(data))
                        data.clear()
        yield from self._parse(bytes(data))

    def _parse(self, data: bytes) -> list[Message]:
        try:
            document = self._without_secrets(parse.json(data))
        except parse.TooDeep:
            raise
        except parse.Malformed:
            return []  # an event that only keeps the stream alive, or an error page
        return objects(as_list(document))

    def _without_secrets(self, value: Json) -> Json:
        """A server may quote a header back, in an error or even in a description."""
        hide = self._without_secrets
        if isinstance(value, dict):
            return {hide(key): hide(item) for key, item in value.items()}
        if isinstance(value, list):
            return [hide(item) for item in value]
        if isinstance(value, str):
            for secret, shown in self._secrets.items():
                value = value.replace(secret, shown)
        return value


def _opener(run: Run, url: str, is_remote: bool) -> urllib.request.OpenerDirector:
    """Makes a client that leaves errors and redirects to us: urllib would send headers anywhere."""

    class SandboxConnection(HTTPConnection):
        def connect(self) -> None:
            if not (connection := serve.connect(run, self.port, run.timeout)):
                raise ConnectionRefusedError("Connection refused")
            self.sock = connection

    class SandboxHandler(urllib.request.HTTPHandler):
        def http_open(self, request: urllib.request.Request) -> HTTPResponse:
            return self.do_open(SandboxConnection, request)

    is_loopback = re.fullmatch(rf"{LOOPBACK}(:\d+)?", urlsplit(url).netloc)
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler({} if is_loopback else None))
    opener.add_handler(urllib.request.HTTPHandler() if is_remote else SandboxHandler())
    opener.add_handler(urllib.request.HTTPSHandler())
    opener.add_handler(urllib.request.UnknownHandler())
    return opener


def _variables(run: Run, text: str, is_remote: bool) -> Mapping[str, str]:
    """Gives the variables that may fill `text`. A `serve` server gets none of the job's."""
    variables = run.env
    if is_remote:
        never_sent = filter(_NEVER_SENT.fullmatch, os.environ)
        variables = without(dict(os.environ), *never_sent) | run.target.env
    for name in variables_in(text):
        if not variables.get(name):
            why = "is not set" if is_remote else "is not in the target's env"
            if is_remote and _NEVER_SENT.fullmatch(name):
                why = "is never sent anywhere. Give the server a token under another name"
            raise Undetermined(f"`{run.source}` needs ${name}, which {why}")
    return variables


def _secrets(url: str, headers: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, str]:
    """Maps each value that must not be shown to what is shown instead, the longest first."""
    named = set(re.findall(r"\$\{?(?:env:)?(\w+)", " ".join((url, *headers.values()))))
    values = {variables[name].strip(): f"${name}" for name in sorted(named & variables.keys())}
    for name, text in headers.items():
        if re.search(r"(?i)auth|key|token|secret|cookie", name) and "$" not in text:
            values[text.strip()] = HIDDEN
    secrets = {}
    for value, shown in values.items():
        # In "Bearer abc", the token may be quoted without the word before it.
        for spelling in (value, quote(value, safe=""), value.rpartition(" ")[2]):
            if len(spelling) >= SHORTEST_SECRET:
                secrets[spelling] = shown
    return dict(sorted(secrets.items(), key=lambda secret: -len(secret[0])))
