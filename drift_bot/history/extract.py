"""Finds the calls in a record, and gives each a key that is the same whenever it is re-sent."""

import contextlib
import json
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.core.config.cost import History
from drift_bot.history import dialects
from drift_bot.history.context import HOLDERS, Context, Contexts, Places
from drift_bot.history.dialects import Call

# Providers' ids are longer than this and unique. Some servers count "call_0" up in each chat.
_UNIQUE_ID_CHARS = 16
_BODIES = frozenset({"body", "request", "response", "request_body", "response_body"})
_PLANS = 1024
_NO_CONTEXT = Context()
_sorted_json = msgspec.json.Encoder(order="sorted").encode


Sent = tuple[int, Call, Context]
"""A call, after its key."""


class _Plan(NamedTuple):
    """What is worth doing for an object, which its keys alone tell."""

    places: Places | None
    may_disclaim: bool
    may_be_call: bool
    children: tuple[str, ...]


class Extractor:
    def __init__(self, settings: History) -> None:
        self._contexts = Contexts(settings)
        self._plan = lru_cache(_PLANS)(self._make_plan)
        self._lone_calls: Counter[int | None] = Counter()
        self._calls: list[Sent] = []
        self._seen: list[Context] = []
        # The list of turns that was met last, its opening's hash, and its calls with no id.
        self._turns: list[Json] | None = None
        self._opening: int | None = None
        self._in_turns: dict[int, int] = {}

    def extract(self, record: Json) -> tuple[list[Sent], list[Context]]:
        """The calls, and every context in the record, since a day with no calls is data too."""
        self._turns, self._calls, self._seen = None, [], []
        (self._visit if type(record) is dict else self._visit_list)(record, _NO_CONTEXT)
        return self._calls, self._seen

    def _make_plan(self, keys: tuple[str, ...]) -> _Plan:
        return _Plan(
            self._contexts.places(keys),
            not dialects.DISCLAIMERS.isdisjoint(keys),
            not dialects.TELLTALES.isdisjoint(keys),
            # Metadata speaks for the object that holds it, and is read with it.
            tuple(k for k in keys if k not in dialects.NOT_CALLS_UNDER and k not in HOLDERS),
        )

    def _visit(self, node: Json, context: Context) -> None:
        places, may_disclaim, may_be_call, children = self._plan(tuple(node))
        if places:
            context = self._contexts.within(context, node, places)
            self._seen.append(context)
        if may_disclaim and dialects.holds_no_calls(node):
            return
        if may_be_call and (call := dialects.call_in(node)):
            self._calls.append((self._key(call, context.conversation), call, context))
            return
        for key in children:
            child = node[key]
            kind = type(child)
            if kind is dict:
                self._visit(child, context)
            elif kind is list:
                self._visit_list(child, context)
            elif key in _BODIES and kind is str and child.startswith("{"):
                with contextlib.suppress(ValueError):
                    self._visit(json.loads(child), context)

    def _visit_list(self, items: Json, context: Context) -> None:
        if items and type(first := items[0]) is dict and ("role" in first or "parts" in first):
            self._turns, self._opening, self._in_turns = items, None, {}
        for item in items:
            if type(item) is dict:
                self._visit(item, context)
            elif type(item) is list:
                self._visit_list(item, context)

    def _key(self, call: Call, conversation: str | None) -> int:
        content = call.name, _canonical(call.arguments)
        if call.id is not None and (id_ := str(call.id)):
            return hash((conversation if len(id_) < _UNIQUE_ID_CHARS else None, id_, content))
        if turns := self._turns:
            # With no id, the nth call of a kind is the same in each of a conversation's requests.
            if conversation is None and self._opening is None:
                self._opening = hash(_canonical(turns[: 1 + (turns[0].get("role") == "system")]))
            kind = hash((conversation or self._opening, content))
            nth = self._in_turns[kind] = self._in_turns.get(kind, 0) + 1
            return hash((kind, nth))
        # Outside a list of turns nothing is re-sent, but a later request may hold this call.
        lone = hash((conversation, content)) if conversation else None
        self._lone_calls[lone] += 1
        return hash((lone, self._lone_calls[lone]))


def _canonical(value: Json) -> bytes:
    try:
        return _sorted_json(value)
    except UnicodeEncodeError:  # half of a surrogate pair, as truncated text has
        return json.dumps(value, sort_keys=True).encode()
