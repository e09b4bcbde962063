"""Finds the calls in a record, and gives each a key that is the same whenever it is re-sent."""

import contextlib
import json
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.core.config.cost import History
from drift_bot.history.context import Context, Contexts
from drift_bot.history.dialects import NOT_CALLS_UNDER, Call, call_in, holds_no_calls

# Providers' ids are longer than this and unique. Some servers count "call_0" up in each chat.
_UNIQUE_ID_CHARS = 16
_BODIES = frozenset({"body", "request", "response", "request_body", "response_body"})
_sorted_json = msgspec.json.Encoder(order="sorted").encode


class Sent(NamedTuple):
    key: int
    call: Call
    context: Context


@dataclass
class _Thread:
    """A list of turns. Among calls with no id, the nth of a kind is the same in every request."""

    opening: Json
    seen: Counter[int] = field(default_factory=Counter)
    name: bytes | None = None


class Extractor:
    def __init__(self, settings: History) -> None:
        self._contexts = Contexts(settings)
        self._lone_calls: Counter[int | None] = Counter()
        self._thread: _Thread | None = None
        self._calls: list[Sent] = []
        self._seen: set[Context] = set()

    def extract(self, record: Json) -> tuple[list[Sent], set[Context]]:
        """The calls, and every context in the record, since a day with no calls is data too."""
        self._thread, self._calls, self._seen = None, [], set()
        self._visit(record, Context())
        return self._calls, self._seen

    def _visit(self, node: Json, context: Context) -> None:
        if type(node) is list:
            self._visit_list(node, context)
            return
        if not self._contexts.keys.isdisjoint(node):
            context = self._contexts.within(context, node)
            self._seen.add(context)
        if holds_no_calls(node):
            return
        if call := call_in(node):
            self._calls.append(Sent(self._key(call, context), call, context))
            return
        for key, child in node.items():
            if key in _BODIES and type(child) is str and child.startswith("{"):
                with contextlib.suppress(ValueError):
                    child = json.loads(child)
            is_container = type(child) is dict or type(child) is list
            # Metadata speaks for the object that holds it, and has been read with it.
            if is_container and key not in NOT_CALLS_UNDER and key != "metadata":
                self._visit(child, context)

    def _visit_list(self, items: list[Json], context: Context) -> None:
        if items and type(first := items[0]) is dict and ("role" in first or "parts" in first):
            self._thread = _Thread(items[:2] if first.get("role") == "system" else first)
        for item in items:
            if type(item) is dict or type(item) is list:
                self._visit(item, context)

    def _key(self, call: Call, context: Context) -> int:
        content = call.name, _canonical(call.arguments)
        conversation = context.conversation
        if call.id not in (None, ""):
            id_ = str(call.id)
            return hash((conversation if len(id_) < _UNIQUE_ID_CHARS else None, id_, content))
        if thread := self._thread:
            thread.name = thread.name or _canonical(thread.opening)
            kind = hash((conversation or thread.name, content))
            thread.seen[kind] += 1
            return hash((kind, thread.seen[kind]))
        # Outside a list of turns nothing is re-sent, but a later request may hold this call.
        lone = hash((conversation, content)) if conversation else None
        self._lone_calls[lone] += 1
        return hash((lone, self._lone_calls[lone]))


def _canonical(value: Json) -> bytes:
    try:
        return _sorted_json(value)
    except UnicodeEncodeError:  # half of a surrogate pair, as truncated text has
        return json.dumps(value, sort_keys=True).encode()
