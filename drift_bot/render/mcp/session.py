"""The exchange with a server, whatever carries it: the greeting, the pages and late tools."""

import itertools
import time
from collections.abc import Callable
from typing import Protocol

from drift_bot.block.encoding import Json, compact
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.core.process import Child
from drift_bot.dialects.parse import MAX_TOOLS
from drift_bot.render.activity.rest import Rest
from drift_bot.render.run import Result, Run

Message = dict[str, Json]

HANDSHAKE_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
STATELESS_VERSION = "2026-07-28"
FIRST_ID = 70_001  # unlike the ids in anything that the server logs to stdout

# No version of ours: a server must not be able to list other tools after we upgrade.
_CLIENT = {"name": "drift-bot", "version": "1"}
_CAPABILITIES: dict[str, Json] = {"roots": {"listChanged": True}, "sampling": {}, "elicitation": {}}
_ANSWERS: dict[str, Json] = {
    "ping": {},
    "roots/list": {"roots": []},
    "elicitation/create": {"action": "decline"},
}
# A list is final once the server has rested this long. An empty one would fail, so it gets more.
_QUIET_SECONDS = 1
_QUIET_SECONDS_IF_EMPTY = 5
# We give up on a changing list after both of these. Time alone would depend on the machine's load.
_MOST_SECONDS_OF_CHANGES = 15
_MOST_CHANGES = 10
_UNSETTLED = "The server did not come to rest, so it may list other tools later."


class Transport(Protocol):
    def send(self, message: Message) -> None: ...

    def receive(self, request: Message) -> Message:
        """The next message, while `request` is unanswered. Raises once none can come."""

    def listen(self, until: Callable[[], bool]) -> Message | None:
        """A message that the server sends unasked, before `until()` is true."""

    @property
    def can_announce(self) -> bool:
        """Whether the server has a way to tell this client of a change."""

    @property
    def output(self) -> str:
        """What the server has printed, for an error message."""


class Refusal(Exception):
    """The server answered with a JSON-RPC error."""

    def __init__(self, method: str, error: Json) -> None:
        super().__init__(f"{method} with the error {compact(error).decode()[:500]}")
        data = error.get("data") if isinstance(error, dict) else None
        supported = data.get("supported") if isinstance(data, dict) else None
        self.supported = supported if isinstance(supported, list) else []


def list_tools(run: Run, transport: Transport, server: Child | None) -> Result:
    """`server` is the server's process, unless it is remote."""
    session = _Session(run, transport, server)
    try:
        greeting = session.open()
        tools = session.final_tools(may_change=_declares_changes(greeting))
    except Refusal as error:
        raise session.broken(f"answered {error}") from error
    instructions = greeting.get("instructions")
    document = {
        "tools": tools,
        "instructions": instructions if isinstance(instructions, str) else "",
    }
    return Result(document, transport.output, gaps=() if session.settled else (_UNSETTLED,))


def _declares_changes(greeting: Message) -> bool:
    match greeting:
        case {"capabilities": {"tools": {"listChanged": True}}}:
            return True
    return False


class _Session:
    def __init__(self, run: Run, transport: Transport, server: Child | None) -> None:
        self._run = run
        self._transport = transport
        self._server = server
        self._ids = itertools.count(FIRST_ID)
        self._capabilities = {name: _CAPABILITIES[name] for name in run.target.capabilities}
        # What each request carries under the stateless revision, which has no handshake.
        self._envelope: Message = {}
        self._announced = False
        self.settled = True

    def open(self) -> Message:
        """Agree on a revision, and return what the server says of itself.

        `initialize` goes first because some older servers die of a method that they do not know.
        """
        try:
            return self._initialize(HANDSHAKE_VERSIONS[0])
        except Refusal as refusal:
            if older := [name for name in HANDSHAKE_VERSIONS[1:] if name in refusal.supported]:
                return self._initialize(older[0])
            try:
                return self._discover()
            except Refusal as again:
                raise self.broken(f"answered {refusal}, and {again}") from again

    def final_tools(self, *, may_change: bool) -> list[Json]:
        """The list once it has stopped changing. Only a server that may change it is waited for."""
        tools = self._all_pages()
        if not self._announced and not (may_change and self._transport.can_announce):
            return tools
        give_up = time.monotonic() + _MOST_SECONDS_OF_CHANGES
        changes = 0
        while changes < _MOST_CHANGES or time.monotonic() < give_up:
            announced = False
            try:
                self._await_announcement(_QUIET_SECONDS if tools else _QUIET_SECONDS_IF_EMPTY)
                announced, self._announced = self._announced, False
                # Asked again even after silence: the announcement may still be on its way.
                earlier, tools = tools, self._all_pages()
            except (Broken, Refusal):
                if announced or self._announced:
                    raise
                return tools  # it answers only once, and the list that it gave still stands
            if not (announced or self._announced) and len(tools) == len(earlier):
                return tools
            changes += 1
        self.settled = False
        return tools

    def broken(self, what: str) -> Broken:
        return Broken(f"`{self._run.source}` {what}", self._transport.output)

    def _initialize(self, version: str) -> Message:
        offer = {"protocolVersion": version, "capabilities": self._capabilities}
        greeting = self._ask("initialize", {**offer, "clientInfo": _CLIENT})
        self._send({"method": "notifications/initialized"})
        return greeting

    def _discover(self) -> Message:
        self._envelope["_meta"] = {
            "io.modelcontextprotocol/protocolVersion": STATELESS_VERSION,
            "io.modelcontextprotocol/clientInfo": _CLIENT,
            "io.modelcontextprotocol/clientCapabilities": self._capabilities,
        }
        return self._ask("server/discover", {})

    def _await_announcement(self, seconds: float) -> None:
        rest = Rest(self._server, seconds)
        while not self._announced and (message := self._transport.listen(rest.is_over)):
            self._handle(message)
            rest.disturb()
        self.settled = not rest.never_came

    def _all_pages(self) -> list[Json]:
        first = page = self._page({})
        tools: list[Json] = list(page["tools"])
        cursors: set[bytes] = set()
        while (cursor := page.get("nextCursor")) is not None:
            if compact(cursor) in cursors:
                raise self.broken("lists its tools in a loop: a page's cursor came back")
            cursors.add(compact(cursor))
            if max(len(tools), len(cursors)) > MAX_TOOLS:
                raise Undetermined(
                    f"`{self._run.source}` is past the limit of {MAX_TOOLS:,} tools or pages"
                )
            # An empty cursor is a real one to some servers, and marks the last page to others.
            try:
                previous, page = page, self._page({"cursor": cursor})
            except Refusal:
                if cursor:
                    raise
                break
            if not cursor and (page["tools"] in ([], first["tools"], previous["tools"])):
                break
            tools += page["tools"]
        return tools

    def _page(self, params: Message) -> Message:
        page = self._ask("tools/list", params)
        if not isinstance(page.get("tools"), list):
            raise self.broken('answered tools/list with no "tools" array')
        return page

    def _send(self, message: Message) -> None:
        self._transport.send({"jsonrpc": "2.0", **message})

    def _ask(self, method: str, params: Message) -> Message:
        request = {"id": next(self._ids), "method": method, "params": self._envelope | params}
        self._send(request)
        while not is_reply(message := self._transport.receive(request), request):
            # A server that logs what it reads prints our own request back.
            if str(message.get("id")) != str(request["id"]):
                self._handle(message)
        if message.get("error") is not None:
            raise Refusal(method, message["error"])
        result = message.get("result")
        return result if isinstance(result, dict) else {}

    def _handle(self, message: Message) -> None:
        """Take in what is not a reply. A server may wait for our answer before it gives its own."""
        if "method" not in message or "jsonrpc" not in message:
            return
        method = str(message["method"])
        if "id" not in message:
            self._announced |= method == "notifications/tools/list_changed"
        elif method in _ANSWERS:
            self._send({"id": message["id"], "result": _ANSWERS[method]})
        else:
            self._send({"id": message["id"], "error": {"code": -32601, "message": "Not supported"}})


def is_reply(message: Message, request: Message) -> bool:
    if "method" in message:
        return False
    # A server that cannot read a request answers it with a null id.
    unread = "jsonrpc" in message and "error" in message and message.get("id", 0) is None
    return str(message.get("id")) == str(request["id"]) or (unread and request["id"] == FIRST_ID)
