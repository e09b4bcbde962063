"""`mcp`: a server on stdio. Replies are read raw, since a typed client would reserialise them."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import cast

from drift_bot.block.encoding import Json, compact
from drift_bot.block.parse import MAX_TOOLS
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.core.process import Child, Finished
from drift_bot.render.run import Result, Run

_HANDSHAKE_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_STATELESS_VERSION = "2026-07-28"
# No version of ours: a server must not be able to list other tools after we upgrade.
_CLIENT = {"name": "drift-bot", "version": "1"}
_ENVELOPE = {
    "_meta": {
        "io.modelcontextprotocol/protocolVersion": _STATELESS_VERSION,
        "io.modelcontextprotocol/clientInfo": _CLIENT,
        "io.modelcontextprotocol/clientCapabilities": {},
    }
}
_FIRST_ID = 70_001  # unlike the ids in anything that the server logs to stdout
_MESSAGE_START = re.compile(r'\{\s*"(?:jsonrpc|id|result|error|method|params)"\s*:')
_STARTS_TRIED = 16


class _Refused(Exception):
    """The server answered with a JSON-RPC error."""

    def __init__(self, method: str, error: Json) -> None:
        super().__init__(f"{method} with the error {compact(error).decode()[:500]}")
        data = error.get("data") if isinstance(error, dict) else None
        supported = data.get("supported") if isinstance(data, dict) else None
        self.supported = supported if isinstance(supported, list) else []


def read(run: Run) -> Result:
    with run.start(stdin=True) as child:
        return list_tools(run, child)


def list_tools(run: Run, child: Child) -> Result:
    session = _Session(run, child)
    try:
        return Result(session.all_tools(session.open()), child.output)
    except _Refused as error:
        raise session.broken(f"answered {error}") from error
    except RecursionError as error:
        raise Undetermined(f"`{run.source}` gave JSON that is nested too deeply") from error


def _messages(line: str) -> Iterator[dict[str, Json]]:
    """The messages in a line, which may begin or end with something that the server printed."""
    position = 0
    for _ in range(_STARTS_TRIED):
        if not (start := _MESSAGE_START.search(line, position)):
            return
        try:
            message, position = json.JSONDecoder().raw_decode(line, start.start())
        except ValueError:
            position = start.end()
        else:
            yield message


class _Session:
    def __init__(self, run: Run, child: Child) -> None:
        self._run = run
        self._child = child
        self._ids = itertools.count(_FIRST_ID)

    def open(self) -> dict[str, Json]:
        """Agree on a revision, and return the parameters that each request must then carry.

        `initialize` goes first because some older servers die of a method that they do not know.
        """
        try:
            return self._initialize(_HANDSHAKE_VERSIONS[0])
        except _Refused as refused:
            if older := [name for name in _HANDSHAKE_VERSIONS[1:] if name in refused.supported]:
                return self._initialize(older[0])
            try:
                self._ask("server/discover", _ENVELOPE)
            except _Refused as again:
                raise self.broken(f"answered {refused}, and {again}") from again
            return _ENVELOPE

    def all_tools(self, envelope: dict[str, Json]) -> list[Json]:
        first = page = self._page(envelope)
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
                previous, page = page, self._page({**envelope, "cursor": cursor})
            except _Refused:
                if cursor:
                    raise
                break
            if not cursor and (page["tools"] in ([], first["tools"], previous["tools"])):
                break
            tools += page["tools"]
        return tools

    def broken(self, what: str) -> Broken:
        return Broken(f"`{self._run.source}` {what}", self._child.output)

    def _initialize(self, version: str) -> dict[str, Json]:
        offer = {"protocolVersion": version, "capabilities": {}, "clientInfo": _CLIENT}
        self._ask("initialize", offer)
        self._send({"method": "notifications/initialized"})
        return {}

    def _page(self, params: dict[str, Json]) -> dict[str, Json]:
        page = self._ask("tools/list", params)
        if not isinstance(page, dict) or not isinstance(page.get("tools"), list):
            raise self.broken('answered tools/list with no "tools" array')
        return page

    def _send(self, message: dict[str, Json]) -> None:
        self._child.send(compact({"jsonrpc": "2.0", **message}) + b"\n")

    def _ask(self, method: str, params: dict[str, Json]) -> Json:
        number = next(self._ids)
        self._send({"id": number, "method": method, "params": params})
        noise = b""
        while line := self._read_line(method):
            if reply := self._reply_in(line.decode(errors="replace"), number):
                if reply.get("error") is not None:
                    raise _Refused(method, reply["error"])
                return reply.get("result")
            noise = (noise + line)[-1000:]
        finished = cast(Finished, self._child.wait())
        said = Finished(finished.code, noise, finished.stderr)
        raise self._run.ended(said, f"before it answered {method}")

    def _read_line(self, method: str) -> bytes | None:
        try:
            return self._child.read_line()
        except Undetermined as error:
            message = f"{error.message}, with no answer to {method} on stdio"
            raise Undetermined(message, error.output) from error

    def _reply_in(self, line: str, number: int) -> dict[str, Json] | None:
        whole = False
        for message in _messages(line):
            whole = whole or "id" in message
            ours = str(message.get("id")) == str(number)
            if "method" not in message:
                # A server that cannot read a request answers it with a null id.
                unread = "jsonrpc" in message and message.get("id", 0) is None
                if ours or (unread and "error" in message and number == _FIRST_ID):
                    return message
            elif "id" in message and "jsonrpc" in message and not ours:
                self._answer(message)
        if not whole and re.match(rf'\{{\s*"jsonrpc":\s*"2.0",\s*"id":\s*{number}\b', line):
            raise self.broken(f"sent a reply that is not one line of JSON: {line[:200].strip()}")
        return None

    def _answer(self, request: dict[str, Json]) -> None:
        """A server may wait for our answer before it gives its own."""
        results: dict[str, Json] = {"ping": {}, "roots/list": {"roots": []}}
        if (method := str(request["method"])) in results:
            self._send({"id": request["id"], "result": results[method]})
        else:
            self._send({"id": request["id"], "error": {"code": -32601, "message": "Not supported"}})
