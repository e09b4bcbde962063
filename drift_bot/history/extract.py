"""Walks a record for its calls, and for signs of calls that cannot be read."""

import re
from functools import lru_cache

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.core.config.cost import History
from drift_bot.history import dialects, spans
from drift_bot.history.classify import Classifier
from drift_bot.history.context import (
    LABEL_KEYS,
    METADATA_KEYS,
    Context,
    ContextPaths,
    ContextReader,
)
from drift_bot.history.dialects import StoredCall
from drift_bot.history.doubts import Doubt, Evidence
from drift_bot.history.model import Unreadable
from drift_bot.history.sendings import CallKeys, Sending, canonical, has_unique_id

# What is known of a place in a record, as bits. Each also holds for all that is below the place.
_QUOTED = 1
"""A call here may be an example or a copy, so it counts only if it has a provider's id."""
_NOT_THE_MODELS = 2
"""A prompt, a definition or a result, which may name a tool freely."""
_PROSE = 4
"""The model's own words, in which it may say which tool it used."""
_RESULT = _QUOTED | _NOT_THE_MODELS
_PLACES_BY_KEY = {
    **dict.fromkeys((*METADATA_KEYS, "tools", "functions", "text"), _QUOTED),
    **dict.fromkeys(dialects.PROMPT_KEYS, _NOT_THE_MODELS),
    **dict.fromkeys((*dialects.RESULT_KEYS, "toolConfig"), _RESULT),
}
_PLACES_BY_SPEAKER = {
    **dict.fromkeys(("assistant", "model", "ai"), _PROSE),
    **dict.fromkeys(("user", "human", "system", "developer", "tool", "function"), _NOT_THE_MODELS),
    **dict.fromkeys(("user-prompt", "system-prompt"), _NOT_THE_MODELS),
}

# Log shippers and database exports keep a body as a string, and proxies keep an event stream.
_MAY_HOLD_JSON = ("{", "[", "event:", "data:")
_EMBEDDED = re.compile(r'[\[\s]*(\{\s*)?"')
_EVENT_DATA = re.compile(r"^data: ?(.*)", re.MULTILINE)
_MENTIONS_A_CALL = re.compile(r'"(?:tool_use|toolUse|function_?[cC]all|tool-call|arg(?:ument)?s)"')
_LABELS = frozenset({"role", *LABEL_KEYS})
_PLANS = 1024
_NO_CONTEXT = Context()


class Extracted(msgspec.Struct, gc=False):
    sendings: list[Sending] = []
    contexts: list[Context] = []
    """Those in which a call would have shown, since a day with no calls is data too."""
    spans: list[Context] = []
    """A span may have been recorded without its content, so by itself it is no such data."""
    doubts: list[Doubt] = []


class _Plan(msgspec.Struct, frozen=True):
    """What is worth doing for an object, which its keys alone tell."""

    is_flattened: bool
    paths: ContextPaths | None
    is_span: bool
    speaker_key: str | None
    may_be_special: bool
    """It may be a call, or one of the things that look like one."""
    may_be_call: bool
    may_be_other: bool
    may_be_tool_span: bool
    may_offer_tools: bool
    tools_as_keys: tuple[str, ...]
    children: tuple[tuple[str, int], ...]
    """Each key, with what it tells of its place."""


class Extractor:
    def __init__(self, settings: History, classifier: Classifier) -> None:
        self._contexts = ContextReader(settings)
        self._tools = classifier.names
        self._plan = lru_cache(_PLANS)(self._make_plan)
        self._keys = CallKeys()
        self._classifier = classifier
        self._noted = _NO_CONTEXT

    def extract(self, record: Json | Unreadable) -> Extracted:
        if isinstance(record, Unreadable):
            return Extracted(doubts=[Doubt(record.problem)])
        found = self._found = Extracted()
        self._keys.turns = None
        self._evidence = Evidence(self._classifier, found.sendings, found.doubts)
        try:
            self._visit(record, _NO_CONTEXT, 0)
            self._evidence.finish()
        except RecursionError:
            return Extracted(doubts=[Doubt("is nested too deeply")])
        return found

    def _make_plan(self, keys: tuple[str, ...]) -> _Plan:
        paths = self._contexts.paths(keys)
        may_be_call = not dialects.CALL_KEYS.isdisjoint(keys)
        may_be_other = not dialects.OTHER_KEYS.isdisjoint(keys)
        may_be_span = not spans.KIND_KEYS.isdisjoint(keys)
        return _Plan(
            is_flattened=spans.is_flattened(keys),
            paths=paths,
            is_span=bool(paths and paths.trace),
            speaker_key=dialects.speaker_key(keys),
            may_be_special=may_be_call or may_be_other or may_be_span,
            may_be_other=may_be_other,
            may_be_call=may_be_call,
            may_be_tool_span=may_be_span,
            may_offer_tools=any(map(dialects.OFFERED_TOOLS.fullmatch, keys)),
            tools_as_keys=tuple(key for key in keys if key in self._tools.all),
            children=tuple((key, _PLACES_BY_KEY.get(key, 0)) for key in keys if key not in _LABELS),
        )

    def _visit(self, value: Json, context: Context, place: int) -> None:
        if type(value) is dict:
            self._visit_object(value, context, place)
        elif type(value) is list:
            self._visit_list(value, context, place)
        elif type(value) is str:
            self._visit_string(value, context, place)

    def _visit_list(self, items: list[Json], context: Context, place: int) -> None:
        first = items[0] if items and not place & _QUOTED else None
        if type(first) is dict and ("role" in first or "parts" in first):
            self._keys.start_turns(items)
        for item in items:
            if type(item) is dict:
                self._visit_object(item, context, place, True)
            else:
                self._visit(item, context, place)

    def _visit_string(self, text: str, context: Context, place: int) -> None:
        if _EMBEDDED.match(text):
            if (value := dialects.decoded(text)) is not text:
                self._visit(value, context, place)
                return
            if not place & _QUOTED and _MENTIONS_A_CALL.search(text):
                self._found.doubts.append(Doubt("holds calls in a string that is not whole JSON"))
        elif text.startswith(_MAY_HOLD_JSON) and (events := _EVENT_DATA.findall(text)):
            self._visit_list(list(map(dialects.decoded, events)), context, place)
            return
        if not place & _NOT_THE_MODELS:
            (self._evidence.prose if place & _PROSE else self._evidence.texts).append(text)

    def _visit_result(self, value: Json, context: Context) -> None:
        """A tool that is itself an agent may return its calls. Most results name no tool."""
        if self._tools.may_name_changed(str(value)):
            self._visit(value, context, _RESULT)

    def _visit_object(
        self, node: dict[str, Json], context: Context, place: int, listed: bool = False
    ) -> None:
        plan = self._plan(tuple(node))
        if plan.is_flattened:
            node = spans.unflattened(node)
            plan = self._plan(tuple(node))
        if plan.paths:
            outer, context = context, self._contexts.within(context, node, plan.paths, listed)
            if not place & _QUOTED and self._enter(outer, context, plan, place, listed):
                with self._evidence.apart(node, context.trace):
                    self._visit_special(node, plan, context, place)
                return
        if plan.speaker_key and (by := _PLACES_BY_SPEAKER.get(str(node[plan.speaker_key]))):
            place |= by
            if context is not self._noted:
                self._note(context)
        if plan.may_be_special:
            self._visit_special(node, plan, context, place)
        else:
            self._visit_children(node, plan, context, place)

    def _enter(self, outer: Context, own: Context, plan: _Plan, place: int, listed: bool) -> bool:
        """Notes an object's own context. True for a span or a row, of which a record has many."""
        is_outermost = not place and outer.time is None and not outer.conversation
        if own.trace:
            self._found.spans.append(own)
        elif is_outermost or own.time == outer.time:  # a deeper date may be that of a flight
            self._note(own)
        return plan.is_span or (listed and is_outermost and not plan.speaker_key)

    def _visit_special(
        self, node: dict[str, Json], plan: _Plan, context: Context, place: int
    ) -> None:
        if plan.may_be_other and dialects.is_result(node):
            for child in filter(None, map(node.get, dialects.RESULT_CONTENT_KEYS)):
                self._visit_result(child, context)
        elif plan.may_be_other and dialects.is_fragment(node):
            self._evidence.add_fragment(node, context.trace)
        elif plan.may_be_tool_span and spans.kind_of(node) == "tool":
            self._visit_tool_span(node, plan, context, place)
        elif plan.may_be_call and (call := dialects.call_in(node)):
            self._add(call, context, place)
            if output := node.get("output") or node.get("result"):  # as the AI SDK keeps it
                self._visit_result(output, context)
        elif "tool_calls" in node and dialects.lists_its_calls(node):
            self._visit(node["tool_calls"], context, place)
            self._visit(node.get("invalid_tool_calls"), context, place)
            # Calls that the provider ran itself are only in the content.
            self._visit(node.get("content"), context, place | _QUOTED)
        elif dialects.is_definition(node):
            self._visit_children(node, plan, context, place | _NOT_THE_MODELS)
        elif not dialects.is_schema(node):
            self._visit_children(node, plan, context, place)

    def _visit_children(
        self, node: dict[str, Json], plan: _Plan, context: Context, place: int
    ) -> None:
        named, evidence = plan.tools_as_keys, self._evidence
        for key, own_place in plan.children:
            child = node[key]
            kind = type(child)
            if own_place == _RESULT:
                self._visit_result(child, context)
            elif kind is str:
                if child in self._tools.all:
                    named += (child,)
                if child.startswith(_MAY_HOLD_JSON):
                    self._visit_string(child, context, place | own_place)
                elif not (place | own_place) & _NOT_THE_MODELS:
                    (evidence.prose if place & _PROSE else evidence.texts).append(child)
            elif kind is list:
                if not (plan.may_offer_tools and dialects.offers(key, child)):
                    self._visit_list(child, context, place | own_place)
            elif kind is dict and key == "delta":
                self._evidence.add_fragment(child, context.trace)
            elif kind is dict:
                self._visit_object(child, context, place | own_place)
        if named and place & _RESULT != _RESULT and not dialects.is_definition(node):
            self._evidence.add_object(node, named, context.trace, not place & _NOT_THE_MODELS)

    def _visit_tool_span(
        self, node: dict[str, Json], plan: _Plan, context: Context, place: int
    ) -> None:
        call = spans.tool_run(node)
        tool = self._tools.resolve(call.name) if call else None
        # Some tracers record a wrapper in place of the arguments: {"args": [], "kwargs": {}}.
        if call and tool and (not call.arguments or self._tools.could_take(tool, call.arguments)):
            self._keys.turns = None
            self._add(call, context, place)
        else:
            if call and not tool:
                self._evidence.add_unknown(call, context.trace)
            self._visit_children(node | {"child_runs": None}, plan, context, place | _QUOTED)
        # A tool that is itself an agent holds that agent's runs.
        self._visit(node.get("child_runs"), context, place)

    def _note(self, context: Context) -> None:
        self._found.contexts.append(context)
        self._noted = context

    def _add(self, call: StoredCall, context: Context, place: int) -> None:
        tool = self._tools.resolve(call.name)
        if place & _QUOTED and not (tool and has_unique_id(call)):
            self._evidence.add_quoted(call, context.trace, not place & _NOT_THE_MODELS)
            return
        if place & _QUOTED and self._evidence.has_recent_call(call.id):
            return
        arguments = canonical(call.arguments)
        self._found.sendings.append(self._keys.sending(call, arguments, context))
        if context is not self._noted:
            self._note(context)
        if tool is None:
            self._evidence.add_unknown(call, context.trace)
        elif type(call.arguments) is str:
            problem = f"holds a call to {tool} whose arguments are cut short, masked or not JSON"
            self._found.doubts.append(Doubt(problem))
        # A tool such as `call_tool` or `run_code` makes the calls that its arguments spell out.
        if self._tools.may_name_changed(arguments):
            self._visit(call.arguments, context, _QUOTED | _PROSE)
