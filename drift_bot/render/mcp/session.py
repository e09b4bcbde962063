"""The exchange with a server, whatever carries it: the greeting, the pages and late tools."""

import itertools
import time
from typing import Protocol

from drift_bot.block.encoding import Json, compact
from drift_bot.block.parse import MAX_TOOLS
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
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
# A list counts as final once it has stood this long. An empty one is a failure, so it gets longer.
_QUIET_SECONDS = 1
_QUIET_SECONDS_IF_EMPTY = 5
_MOST_SECONDS_OF_CHANGES = 15


class Transport(Protocol):
    def send(self, message: Message) -> None: ...

    def receive(self, request: Message) -> Message:
        """The next message, while `request` is unanswered. Raises once none can come."""

    def listen(self, seconds: float) -> Message | None:
        """A message that the server sends unasked within this time."""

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


def list_tools(run: Run, transport: Transport) -> Result:
    session = _Session(run, transport)
    try:
        greeting = session.open()
        tools = session.final_tools(may_change=_declares_changes(greeting))
    except Refusal as error:
        raise session.broken(f"answered {error}") from error
    except RecursionError as error:
        raise Undetermined(f"`{run.source}` gave JSON that is nested too deeply") from error
    instructions = greeting.get("instructions")
    document = {
        "tools": tools,
        "instructions": instructions if isinstance(instructions, str) else "",
    }
    return Result(document, transport.output)


def _declares_changes(greeting: Message) -> bool:
    match greeting:
        case {"capabilities": {"tools": {"listChanged": True}}}:
            return True
    return False


class _Session:
    def __init__(self, run: Run, transport: Transport) -> None:
        self._run = run
        self._transport = transport
        self._ids = itertools.count(FIRST_ID)
        self._capabilities = {name: _CAPABILITIES[name] for name in run.target.capabilities}
        # What each request carries under the stateless revision, which has no handshake.
        self._envelope: Message = {}
        self._announced = False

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
        while time.monotonic() < give_up:
            announced = False
            try:
                self._await_announcement(_QUIET_SECONDS if tools else _QUIET_SECONDS_IF_EMPTY)
                announced, self._announced = self._announced, False
                # Asked again even after silence: a busy server may not have said so yet.
                earlier, tools = tools, self._all_pages()
            except (DriftBotError, Refusal):
                if announced or self._announced:
                    raise
                break  # it answers only once, and the list that it gave still stands
            if not (announced or self._announced) and len(tools) == len(earlier):
                break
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
        deadline = time.monotonic() + seconds
        while not self._announced and (left := deadline - time.monotonic()) > 0:
            if not (message := self._transport.listen(left)):
                return
            self._handle(message)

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
