"""MCP on a child's standard input and output, among whatever else it prints there."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import cast

from drift_bot.block.encoding import compact
from drift_bot.core import parse
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.core.process import Child, Finished
from drift_bot.render.mcp.session import Message
from drift_bot.render.run import Run

_MESSAGE_START = re.compile(r'\{\s*"(?:jsonrpc|id|result|error|method|params)"\s*:')
_STARTS_TRIED = 16


class StdioTransport:
    can_announce = True

    def __init__(self, run: Run, child: Child) -> None:
        self._run = run
        self._child = child
        self._unread: deque[Message] = deque()

    @property
    def output(self) -> str:
        return self._child.output

    def send(self, message: Message) -> None:
        self._child.send(compact(message) + b"\n")

    def receive(self, request: Message) -> Message:
        noise = b""
        while not self._unread:
            line = self._read_line(request["method"])
            if line is None:
                finished = cast(Finished, self._child.wait())
                printed = Finished(finished.code, noise, finished.stderr)
                raise self._run.ended(printed, f"before it answered {request['method']}")
            text = line.decode(errors="replace")
            self._unread.extend(_messages(text))
            if not any("id" in message for message in self._unread):
                self._refuse_partial_reply(text, request["id"])
            noise = (noise + line)[-1000:]
        return self._unread.popleft()

    def listen(self, until: Callable[[], bool]) -> Message | None:
        while not self._unread and (line := self._child.read_line(until)):
            self._unread.extend(_messages(line.decode(errors="replace")))
        return self._unread.popleft() if self._unread else None

    def _read_line(self, method: str) -> bytes | None:
        try:
            return self._child.read_line()
        except Undetermined as error:
            message = f"{error.message}, with no answer to {method} on stdio"
            raise Undetermined(message, error.output) from error

    def _refuse_partial_reply(self, line: str, number: int) -> None:
        if re.match(rf'\{{\s*"jsonrpc":\s*"2.0",\s*"id":\s*{number}\b', line):
            problem = f"sent a reply that is not one line of JSON: {line[:200].strip()}"
            raise Broken(f"`{self._run.source}` {problem}", self.output)


def _messages(line: str) -> Iterator[Message]:
    """The messages in a line, which may begin or end with something that the server printed."""
    decode_from = partial(json.JSONDecoder().raw_decode, line)
    position = 0
    for _ in range(_STARTS_TRIED):
        if not (start := _MESSAGE_START.search(line, position)):
            return
        try:
            message, position = parse.within_nesting_limit(decode_from, start.start())
        except parse.TooDeep as error:
            raise Undetermined(f"the server gave JSON that is {error}") from error
        except ValueError:
            position = start.end()
        else:
            yield message
