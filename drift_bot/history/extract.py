"""Finds the calls in a record, and gives each a key that is the same whenever it is re-sent."""

import json
import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.core.config.cost import History
from drift_bot.history import dialects, spans
from drift_bot.history.context import METADATA_KEYS, Context, ContextPaths, ContextReader
from drift_bot.history.dialects import StoredCall
from drift_bot.history.mentions import ToolNames

# Providers' ids are long and unique. Some servers count "call_0" or "search:0" up in each chat.
_UNIQUE_ID = re.compile(r"[^:]{16,}")
# Log shippers and database exports keep a body as a string.
_EMBEDDED = re.compile(r'[\[\s]*\{\s*"')
_MENTIONS_A_CALL = re.compile(r'"(?:tool_use|toolUse|function_?[cC]all|tool-call|arg(?:ument)?s)"')
_LISTS_OF_CALLS = ("tool_calls", "invalid_tool_calls")
_PLANS = 1024
_NO_CONTEXT = Context()
_sorted_json = msgspec.json.Encoder(order="sorted").encode


class Sending(msgspec.Struct, gc=False):
    key: int
    unsure: bool
    """A new call with the same arguments could get that key too."""
    call: StoredCall
    context: Context


class Doubt(NamedTuple):
    """Why a record may hold a call that was not read."""

    problem: str
    trace: str | None = None
    tool: str | None = None
    """The doubt is settled if the model's call to this tool is found elsewhere in the trace."""


class Extracted(msgspec.Struct):
    sendings: list[Sending] = []
    contexts: list[Context] = []
    """All of them, since a day with no calls is data too."""
    doubts: list[Doubt] = []


class _ObjectPlan(msgspec.Struct, frozen=True):
    """What is worth doing for an object, which its keys alone tell."""

    is_flattened: bool
    paths: ContextPaths | None
    may_be_tool_span: bool
    may_be_no_call: bool
    may_be_call: bool
    may_list_calls: bool
    has_tool_as_key: bool
    children: tuple[str, ...]


class Extractor:
    def __init__(self, settings: History, tools: ToolNames) -> None:
        self._contexts = ContextReader(settings)
        self._tools = tools
        self._plan = lru_cache(_PLANS)(self._make_plan)
        self._lone_calls: Counter[int | None] = Counter()
        self._found = Extracted()
        self._lookalikes: list[tuple[str, Json, str | None]] = []
        # The list of turns that was met last, its opening's hash, and its calls with no id.
        self._turns: list[Json] | None = None
        self._opening: int | None = None
        self._in_turns: dict[int, int] = {}

    def extract(self, record: Json) -> Extracted:
        found = self._found = Extracted()
        self._turns, self._lookalikes = None, []
        self._visit_value(record, _NO_CONTEXT)
        for tool, arguments, trace in self._lookalikes:
            if all(sending.call.arguments != arguments for sending in found.sendings):
                found.doubts.append(_unknown_form(tool, trace))
        if not found.sendings and not any(context.trace for context in found.contexts):
            self._doubt_mentions(record, None)
        return found

    def _make_plan(self, keys: tuple[str, ...]) -> _ObjectPlan:
        # Metadata speaks for the object that holds it, and is read with it.
        skipped = dialects.NOT_CALLS_UNDER.union(METADATA_KEYS)
        return _ObjectPlan(
            is_flattened=spans.is_flattened(keys),
            paths=self._contexts.paths(keys),
            may_be_tool_span=not spans.KIND_KEYS.isdisjoint(keys),
            may_be_no_call=not dialects.NOT_CALL_KEYS.isdisjoint(keys),
            may_be_call=not dialects.CALL_KEYS.isdisjoint(keys),
            may_list_calls="tool_calls" in keys,
            has_tool_as_key=not self._tools.all.isdisjoint(keys),
            children=tuple(key for key in keys if key not in skipped),
        )

    def _visit_value(self, value: Json, context: Context) -> None:
        if type(value) is dict:
            self._visit_object(value, context)
        elif type(value) is list:
            self._visit_list(value, context)

    def _visit_object(self, node: dict[str, Json], context: Context, listed: bool = False) -> None:
        plan = self._plan(tuple(node))
        if plan.is_flattened:
            node = spans.unflattened(node)
            plan = self._plan(tuple(node))
        if plan.paths:
            context = self._contexts.within(context, node, plan.paths, listed)
            self._found.contexts.append(context)
        if plan.may_be_no_call and (dialects.is_not_a_call(node) or dialects.is_fragment(node)):
            return
        before = len(self._found.sendings)
        if plan.may_be_tool_span and spans.kind_of(node) == "tool":
            self._add_tool_run(node, context)
        elif plan.may_be_call and (call := dialects.call_in(node)):
            self._add(call, context)
        elif plan.may_list_calls and dialects.lists_its_calls(node):
            self._visit_list([node.get(key) for key in _LISTS_OF_CALLS], context)
        else:
            self._visit_children(node, plan, context)
        # One record may hold many spans, so each is doubted by itself.
        if plan.paths and plan.paths.trace and len(self._found.sendings) == before:
            self._doubt_mentions(node, context.trace)

    def _visit_children(self, node: dict[str, Json], plan: _ObjectPlan, context: Context) -> None:
        names_a_tool = plan.has_tool_as_key
        for key in plan.children:
            child = node[key]
            kind = type(child)
            if kind is dict:
                self._visit_object(child, context)
            elif kind is list:
                self._visit_list(child, context)
            elif kind is str and child in self._tools.all:
                names_a_tool = True
            elif kind is str and child.startswith(("{", "[")) and key != "text":
                self._visit_string(child, context)
        if names_a_tool:
            self._lookalikes += [
                (*each, context.trace) for each in self._tools.beside_arguments(node)
            ]

    def _visit_string(self, text: str, context: Context) -> None:
        if not _EMBEDDED.match(text):
            return
        value = dialects.decoded(text)
        if value is text and _MENTIONS_A_CALL.search(text):
            self._found.doubts.append(Doubt("holds calls in a string that is not whole JSON"))
        self._visit_value(value, context)

    def _visit_list(self, items: list[Json], context: Context) -> None:
        if items and type(first := items[0]) is dict and ("role" in first or "parts" in first):
            self._turns, self._opening, self._in_turns = items, None, {}
        for item in items:
            if type(item) is dict:
                self._visit_object(item, context, listed=True)
            elif type(item) is list:
                self._visit_list(item, context)
            elif type(item) is str:
                self._visit_string(item, context)

    def _add(self, call: StoredCall, context: Context) -> None:
        self._found.sendings.append(Sending(*self._key(call, context.conversation), call, context))
        if type(call.arguments) is str and (tool := self._tools.resolve(call.name)):
            problem = f"holds a call to {tool} whose arguments are cut short, masked or not JSON"
            self._found.doubts.append(Doubt(problem))

    def _add_tool_run(self, node: dict[str, Json], context: Context) -> None:
        call = spans.tool_run(node)
        tool = self._tools.resolve(call.name) if call else None
        # Some tracers record a wrapper in place of the arguments: {"args": [], "kwargs": {}}.
        if call and tool and (not call.arguments or self._tools.could_take(tool, call.arguments)):
            self._turns = None
            self._add(call, context)
        # A tool that is itself an agent holds that agent's runs.
        self._visit_value(node.get("child_runs"), context)

    def _doubt_mentions(self, value: Json, trace: str | None) -> None:
        for tool in dict.fromkeys(self._tools.mentioned(value)):
            self._found.doubts.append(_unknown_form(tool, trace))

    def _key(self, call: StoredCall, conversation: str | None) -> tuple[int, bool]:
        content = call.name, _canonical(call.arguments), call.ran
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


def _unknown_form(tool: str, trace: str | None) -> Doubt:
    return Doubt(f"names {tool}, but not in any known form of a call", trace, tool)


def _canonical(value: Json) -> bytes:
    try:
        return _sorted_json(value)
    except UnicodeEncodeError:  # half of a surrogate pair, as truncated text has
        return json.dumps(value, sort_keys=True).encode()
