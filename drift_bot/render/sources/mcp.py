"""`mcp`: a client that lists a server's tools, on stdio or at a URL.

It reads the replies raw, since a typed client would serialise them anew, in its own way.
"""

import contextlib
import itertools
import json
import re
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from drift_bot.block import Json, as_object, compact, value_at
from drift_bot.core import parse
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.core.process import Child, Finished
from drift_bot.dialects import MAX_TOOLS
from drift_bot.render.idle import IdleTimer
from drift_bot.render.program import Program
from drift_bot.render.run import Result, Results, Run
from drift_bot.render.serve import serving

if TYPE_CHECKING:
    from drift_bot.render.sources.mcp_http import Http

Message = dict[str, Json]
Until = Callable[[], bool] | None

HANDSHAKE_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
STATELESS_VERSION = "2026-07-28"
_FIRST_ID = 70_001  # unlike the ids in anything that the server logs to stdout

# This is not drift-bot's version: a server must not be able to list other tools after we upgrade.
_CLIENT = {"name": "drift-bot", "version": "1"}
_CAPABILITIES: Message = {"roots": {"listChanged": True}, "sampling": {}, "elicitation": {}}
_ANSWERS = {"ping": {}, "roots/list": {"roots": []}, "elicitation/create": {"action": "decline"}}
# A list is final once the server has been idle this long. An empty one would fail, so it gets more.
_QUIET_SECONDS = 1
_QUIET_SECONDS_IF_EMPTY = 5
# We give up on a changing list after both of these. Time alone would depend on the machine's load.
_MOST_SECONDS_OF_CHANGES = 15
_MOST_CHANGES = 10
_UNSETTLED = "The server did not come to rest, so it may list other tools later."

_MESSAGE_START = re.compile(r'\{\s*"(?:jsonrpc|id|result|error|method|params)"\s*:')
_STARTS_TRIED = 16


def read(program: Program) -> Results:
    with program.open_run() as run, serving(run) as server:
        if run.target.url:
            return {"": read_url(run, run.target.url, run.target.headers, server)}
        with run.start(stdin=True) as child:
            return {"": read_stdio(run, child)}


def read_stdio(run: Run, child: Child) -> Result:
    return _Session(run, _Stdio(run, child), child).list_tools()


def read_url(run: Run, url: str, headers: Mapping[str, str], server: Child | None) -> Result:
    from drift_bot.render.sources.mcp_http import Http  # the HTTP client is slow to import

    with contextlib.closing(Http(run, url, headers)) as transport:
        if transport.is_remote:
            return _Session(run, transport, server=None).list_tools()._replace(remote=url)
        return _Session(run, transport, server).list_tools()


def is_reply(message: Message, request: Message) -> bool:
    if "method" in message:
        return False
    # A server that cannot read a request answers it with a null id.
    unread = "jsonrpc" in message and "error" in message and message.get("id", 0) is None
    return str(message.get("id")) == str(request["id"]) or (unread and request["id"] == _FIRST_ID)


class _Stdio:
    """MCP on a child's standard input and output, among whatever else it prints there."""

    can_announce = True
    """Whether the server has a way to tell this client of a change."""

    def __init__(self, run: Run, child: Child) -> None:
        self._run, self._child = run, child
        self._unread: list[Message] = []

    def send(self, message: Message) -> None:
        self._child.send(compact(message) + b"\n")

    def receive(self, request: Message, until: Until = None) -> Message | None:
        """Gives the next message, or None once `until()` is true. Errors name `request`."""
        printed = b""
        while not self._unread:
            try:
                line = self._child.read_line(until)
            except Undetermined as error:
                message = f"{error.message}, with no answer to {request['method']} on stdio"
                raise Undetermined(message, error.output) from error
            if line is None:
                if until or not (finished := self._child.wait()):
                    return None
                finished = Finished(finished.code, printed, finished.stderr)
                raise self._run.ended(finished, f"before it answered {request['method']}")
            printed = (printed + line)[-1000:]
            self._take_messages(line.decode(errors="replace"), request["id"])
        return self._unread.pop(0)

    def _take_messages(self, line: str, awaited: int) -> None:
        """Finds the messages in a line, which may also hold something that the server printed."""
        decode_from = partial(json.JSONDecoder().raw_decode, line)
        position = 0
        for _ in range(_STARTS_TRIED):
            if not (start := _MESSAGE_START.search(line, position)):
                break
            try:
                message, position = parse.within_nesting_limit(decode_from, start.start())
                self._unread.append(message)
            except parse.TooDeep:
                raise
            except ValueError:
                position = start.end()
        begins_reply = re.match(rf'\{{\s*"jsonrpc":\s*"2.0",\s*"id":\s*{awaited}\b', line)
        if begins_reply and not any("id" in message for message in self._unread):
            problem = f"sent a reply that is not one line of JSON: {line[:200].strip()}"
            raise Broken(f"`{self._run.source}` {problem}", self._child.output)


class _Refusal(Exception):
    """The server answered with a JSON-RPC error."""

    def __init__(self, method: str, error: Json) -> None:
        super().__init__(f"{method} with the error {compact(error).decode()[:500]}")
        self.supported = str(value_at(error, "data", "supported"))
        """Names the revisions that the server speaks, if it has said which."""


class _Session:
    """One conversation with a server, over either transport."""

    def __init__(self, run: Run, transport: "_Stdio | Http", server: Child | None) -> None:
        """`server` is the server's process, unless it is remote."""
        self._run, self._transport, self._server = run, transport, server
        self._ids = itertools.count(_FIRST_ID)
        self._capabilities = {name: _CAPABILITIES[name] for name in run.target.capabilities}
        self._last_request: Message = {}
        self._envelope: Message = {}
        """What each request carries under the stateless revision, which has no handshake."""
        self._announcements = 0
        """How often the server has said that its tools have changed."""

    def list_tools(self) -> Result:
        try:
            greeting = self._greet()
            tools = self._all_pages()
            is_final = True
            may_change = value_at(greeting, "capabilities", "tools", "listChanged") is True
            if self._announcements or (may_change and self._transport.can_announce):
                tools, is_final = self._after_changes(tools)
        except _Refusal as refusal:
            raise self._broken(f"answered {refusal}") from refusal
        except parse.TooDeep as error:
            raise Undetermined(f"`{self._run.source}` gave JSON that is {error}") from error
        if not isinstance(instructions := greeting.get("instructions"), str):
            instructions = ""
        document = {"tools": tools, "instructions": instructions}
        output = self._server.output if self._server else ""
        return Result(document, output, gaps=() if is_final else (_UNSETTLED,))

    def _greet(self) -> Message:
        """Agree on a revision, and return what the server says of itself.

        `initialize` goes first because some older servers die of a method that they do not know.
        """
        try:
            return self._initialize(HANDSHAKE_VERSIONS[0])
        except _Refusal as refusal:
            if older := [name for name in HANDSHAKE_VERSIONS[1:] if name in refusal.supported]:
                return self._initialize(older[0])
            self._envelope["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": STATELESS_VERSION,
                "io.modelcontextprotocol/clientInfo": _CLIENT,
                "io.modelcontextprotocol/clientCapabilities": self._capabilities,
            }
            try:
                return self._ask("server/discover", {})
            except _Refusal as again:
                raise self._broken(f"answered {refusal}, and {again}") from again

    def _initialize(self, version: str) -> Message:
        offer = {"protocolVersion": version, "capabilities": self._capabilities}
        greeting = self._ask("initialize", {**offer, "clientInfo": _CLIENT})
        self._send(method="notifications/initialized")
        return greeting

    def _after_changes(self, tools: list[Json]) -> tuple[list[Json], bool]:
        """Gives the list once it has stopped changing, and whether it did stop."""
        give_up = time.monotonic() + _MOST_SECONDS_OF_CHANGES
        changes = 0
        followed = 0  # the announcements that came before the last listing began
        while changes < _MOST_CHANGES or time.monotonic() < give_up:
            idle = IdleTimer(_QUIET_SECONDS if tools else _QUIET_SECONDS_IF_EMPTY, self._server)
            listen = partial(self._transport.receive, self._last_request, idle.is_over)
            known, count = followed, len(tools)
            try:
                while self._announcements == known and (message := listen()) is not None:
                    self._handle(message)
                    idle.threads = []
                followed = self._announcements
                # It is asked again even after silence: the announcement may still be on its way.
                tools = self._all_pages()
            except (Broken, _Refusal):
                # Unless it has announced a change, the one list that it gave still stands.
                if self._announcements > known:
                    raise
            if self._announcements == known and len(tools) == count:
                return tools, not idle.gave_up
            changes += 1
        return tools, False

    def _all_pages(self) -> list[Json]:
        first = page = self._page({})
        tools: list[Json] = list(page["tools"])
        cursors: set[bytes] = set()
        while (cursor := page.get("nextCursor")) is not None:
            if compact(cursor) in cursors:
                raise self._broken("lists its tools in a loop: a page's cursor came back")
            cursors.add(compact(cursor))
            if max(len(tools), len(cursors)) > MAX_TOOLS:
                limit = f"the limit of {MAX_TOOLS:,} tools or pages"
                raise Undetermined(f"`{self._run.source}` is past {limit}")
            # An empty cursor is a real one to some servers, and marks the last page to others.
            try:
                previous = page
                page = self._page({"cursor": cursor})
            except _Refusal:
                if cursor:
                    raise
                break
            if not cursor and page["tools"] in ([], first["tools"], previous["tools"]):
                break
            tools += page["tools"]
        return tools

    def _page(self, params: Message) -> Message:
        page = self._ask("tools/list", params)
        if not isinstance(page.get("tools"), list):
            raise self._broken('answered tools/list with no "tools" array')
        return page

    def _ask(self, method: str, params: Message) -> Message:
        """Sends a request, and gives its result. Raises _Refusal for an error."""
        request = {"id": next(self._ids), "method": method, "params": self._envelope | params}
        self._last_request = request
        self._send(**request)
        while not is_reply(message := self._transport.receive(request) or {}, request):
            # A server that logs what it reads prints our own request back.
            if str(message.get("id")) != str(request["id"]):
                self._handle(message)
        if message.get("error") is not None:
            raise _Refusal(method, message["error"])
        return as_object(message.get("result"))

    def _handle(self, message: Message) -> None:
        """Take in what is not a reply. A server may wait for our answer before it gives its own."""
        if "method" not in message or "jsonrpc" not in message:
            return
        method = str(message["method"])
        if "id" not in message:
            self._announcements += method == "notifications/tools/list_changed"
        elif method in _ANSWERS:
            self._send(id=message["id"], result=_ANSWERS[method])
        else:
            self._send(id=message["id"], error={"code": -32601, "message": "Not supported"})

    def _send(self, **fields: Json) -> None:
        self._transport.send({"jsonrpc": "2.0", **fields})

    def _broken(self, what: str) -> Broken:
        # `serving` adds the output of a server that it has started.
        output = self._server.output if self._server and not self._run.target.url else ""
        return Broken(f"`{self._run.source}` {what}", output)
