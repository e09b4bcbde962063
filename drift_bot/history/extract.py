"""Finds the calls in a record, and gives each a key that is the same whenever it is re-sent."""

import json
import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.core.config.cost import History
from drift_bot.history import dialects
from drift_bot.history.context import METADATA_KEYS, Context, ContextPaths, ContextReader
from drift_bot.history.dialects import Call

# Providers' ids are long and unique. Some servers count "call_0" or "search:0" up in each chat.
_UNIQUE_ID = re.compile(r"[^:]{16,}")
# Log shippers and database exports keep a body as a string.
_EMBEDDED = re.compile(r'(?:\[\s*)?\{\s*"')
_MENTIONS_A_CALL = re.compile(r'"(?:tool_use|toolUse|function_?[cC]all|tool-call|arg(?:ument)?s)"')
_PLANS = 1024
_NO_CONTEXT = Context()
_sorted_json = msgspec.json.Encoder(order="sorted").encode

Sending = tuple[int, bool, Call, Context]
"""A call, after its key and whether a new call with the same arguments could get that key too."""


class _ObjectPlan(NamedTuple):
    """What is worth doing for an object, which its keys alone tell."""

    places: ContextPaths | None
    may_be_result: bool
    may_be_call: bool
    children: tuple[str, ...]


class Extractor:
    def __init__(self, settings: History) -> None:
        self.damaged = False
        """The last record held calls in a string that is not whole JSON."""
        self._contexts = ContextReader(settings)
        self._plan = lru_cache(_PLANS)(self._make_plan)
        self._lone_calls: Counter[int | None] = Counter()
        self._calls: list[Sending] = []
        self._seen: list[Context] = []
        # The list of turns that was met last, its opening's hash, and its calls with no id.
        self._turns: list[Json] | None = None
        self._opening: int | None = None
        self._in_turns: dict[int, int] = {}

    def extract(self, record: Json) -> tuple[list[Sending], list[Context]]:
        """The calls, and every context in the record, since a day with no calls is data too."""
        self._turns, self._calls, self._seen, self.damaged = None, [], [], False
        (self._visit if type(record) is dict else self._visit_list)(record, _NO_CONTEXT)
        return self._calls, self._seen

    def _make_plan(self, keys: tuple[str, ...]) -> _ObjectPlan:
        return _ObjectPlan(
            self._contexts.places(keys),
            not dialects.NOT_CALL_KEYS.isdisjoint(keys),
            not dialects.CALL_KEYS.isdisjoint(keys),
            # Metadata speaks for the object that holds it, and is read with it.
            tuple(k for k in keys if k not in dialects.NOT_CALLS_UNDER and k not in METADATA_KEYS),
        )

    def _visit(self, node: Json, context: Context, listed: bool = False) -> None:
        places, may_be_result, may_be_call, children = self._plan(tuple(node))
        if places:
            context = self._contexts.within(context, node, places, listed)
            self._seen.append(context)
        if may_be_result and dialects.holds_no_calls(node):
            return
        if may_be_call and (call := dialects.call_in(node)):
            self._calls.append((*self._key(call, context.conversation), call, context))
            return
        for key in children:
            child = node[key]
            kind = type(child)
            if kind is dict:
                self._visit(child, context)
            elif kind is list:
                self._visit_list(child, context)
            elif kind is str and child.startswith(("{", "[")) and key != "text":
                self._visit_string(child, context)

    def _visit_string(self, text: str, context: Context) -> None:
        if not _EMBEDDED.match(text):
            return
        try:
            value = json.loads(text)
        except ValueError:
            self.damaged = self.damaged or bool(_MENTIONS_A_CALL.search(text))
        else:
            (self._visit if type(value) is dict else self._visit_list)(value, context)

    def _visit_list(self, items: Json, context: Context) -> None:
        if items and type(first := items[0]) is dict and ("role" in first or "parts" in first):
            self._turns, self._opening, self._in_turns = items, None, {}
        for item in items:
            if type(item) is dict:
                self._visit(item, context, listed=True)
            elif type(item) is list:
                self._visit_list(item, context)

    def _key(self, call: Call, conversation: str | None) -> tuple[int, bool]:
        content = call.name, _canonical(call.arguments)
        if call.id is not None and (id_ := str(call.id)):
            if _UNIQUE_ID.fullmatch(id_):
                return hash((id_, content)), False
            return hash((conversation, id_, content)), conversation is None
        if turns := self._turns:
            # With no id, the nth call of a kind is the same in each of a conversation's requests.
            if conversation is None and self._opening is None:
                self._opening = hash(_canonical(turns[: 1 + (turns[0].get("role") == "system")]))
            kind = hash((conversation or self._opening, content))
            nth = self._in_turns[kind] = self._in_turns.get(kind, 0) + 1
            return hash((kind, nth)), True
        # Outside a list of turns nothing is re-sent, but a later request may hold this call.
        lone = hash((conversation, content)) if conversation else None
        self._lone_calls[lone] += 1
        return hash((lone, self._lone_calls[lone])), False


def _canonical(value: Json) -> bytes:
    try:
        return _sorted_json(value)
    except UnicodeEncodeError:  # half of a surrogate pair, as truncated text has
        return json.dumps(value, sort_keys=True).encode()
