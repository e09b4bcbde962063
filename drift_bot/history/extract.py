"""Finds the calls in a record, and collects whatever else might be one."""

import json
import re
from collections import Counter

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.core.config.tables import History
from drift_bot.history import formats, walker
from drift_bot.history.classify import Classifier
from drift_bot.history.formats import Node, StoredCall
from drift_bot.history.hidden_calls import HiddenCall, Leftovers
from drift_bot.history.model import Unreadable
from drift_bot.history.walker import Context, Walker

# What is known of a place in a record, as bits. (`enum.Flag` is several times slower.)
_QUOTED = 1
"""A call here may be an example or a copy, so it counts only if it has a provider's id."""
_NOT_THE_MODELS = 2
"""A prompt, a definition or a result, which may name a tool freely."""
_PROSE = 4
"""The model's own words, in which it may say which tool it used."""
_RESULT = _QUOTED | _NOT_THE_MODELS
_PLACES_BY_KEY = {
    **dict.fromkeys((*walker.METADATA_KEYS, "tools", "functions", "text"), _QUOTED),
    **dict.fromkeys(formats.PROMPT_KEYS, _NOT_THE_MODELS),
    **dict.fromkeys((*formats.RESULT_KEYS, "toolConfig"), _RESULT),
}
_PLACES_BY_SPEAKER = {
    **dict.fromkeys(("assistant", "model", "ai"), _PROSE),
    **dict.fromkeys(("user", "human", "system", "developer", "tool", "function"), _NOT_THE_MODELS),
    **dict.fromkeys(("user-prompt", "system-prompt"), _NOT_THE_MODELS),
}
_LABEL_KEYS = frozenset({"role", *walker.TIME_KEYS, *walker.CONVERSATION_KEYS})

# Besides whole bodies, proxies keep event streams as strings.
_MAY_HOLD_JSON = ("{", "[", "event:", "data:")
_STARTS_LIKE_JSON = re.compile(r'[\[\s]*(\{\s*)?"')
_EVENT_DATA = re.compile(r"^data: ?(.*)", re.MULTILINE)
_MENTIONS_A_CALL = re.compile(r'"(?:tool_use|toolUse|function_?[cC]all|tool-call|arg(?:ument)?s)"')

_CALLS_IN_A_MESSAGE = 128
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Sending(msgspec.Struct, gc=False):
    """One appearance of a call. A conversation sends each call again with every later turn."""

    key: int
    """The same for every sending of one call."""
    call: StoredCall
    context: Context
    unique_id: str | None = None
    unsure: bool = False
    """A new call with the same arguments could get that key too."""


class Extracted(msgspec.Struct, gc=False):
    sendings: list[Sending] = []
    contexts: list[Context] = []
    """Those in which a call would have shown, since a day with no calls is data too."""
    spans: list[Context] = []
    """A span may have been recorded without its content, so by itself it is no such data."""
    hidden: list[HiddenCall] = []


class _Plan(msgspec.Struct, frozen=True):
    """What is worth trying on an object, which its keys alone tell."""

    names_trace: bool
    """It has a start time and a trace id, as a span does."""
    speaker_key: str | None
    may_be_call: bool
    may_be_other: bool
    """It may be a result, a piece of a stream, a list of calls or a definition."""
    may_be_span: bool
    may_offer_tools: bool
    tools_as_keys: tuple[str, ...]
    children: tuple[tuple[str, int], ...]
    """Each key to go into, with what it tells of its place."""


class Extractor(Walker[_Plan]):
    def __init__(self, settings: History, classifier: Classifier) -> None:
        super().__init__(settings)
        self._classifier = classifier
        self._names = classifier.names
        self._keys = _CallKeys()

    def extract(self, record: Json | Unreadable) -> Extracted:
        if isinstance(record, Unreadable):
            return Extracted(hidden=[HiddenCall(record.problem)])
        self._found = Extracted()
        self._leftovers = Leftovers(self._classifier, self._found.hidden)
        self._keys.turns = None
        if not self.walk(record):
            return Extracted(hidden=[HiddenCall("is nested too deeply")])
        return self._found

    def end_record(self) -> None:
        self._leftovers.finish()

    def plan_for(self, keys: tuple[str, ...], names_trace: bool) -> _Plan:
        children = [(key, _PLACES_BY_KEY.get(key, 0)) for key in keys if key not in _LABEL_KEYS]
        return _Plan(
            names_trace=names_trace,
            speaker_key=formats.speaker_key(keys),
            may_be_call=not formats.CALL_KEYS.isdisjoint(keys),
            may_be_other=not formats.OTHER_KEYS.isdisjoint(keys),
            may_be_span=not formats.SPAN_KEYS.isdisjoint(keys),
            may_offer_tools=any(map(formats.OFFERED_TOOLS.fullmatch, keys)),
            tools_as_keys=tuple(key for key in keys if key in self._names.all),
            children=tuple(children),
        )

    def visit_list(self, items: list[Json], context: Context, place: int) -> None:
        first = items[0] if items else None
        if type(first) is dict and ("role" in first or "parts" in first) and not place & _QUOTED:
            self._keys.start_turns(items)
        for position, item in enumerate(items):
            self.visit(item, context, place, position)

    def visit_string(self, text: str, context: Context, place: int, position: int | None) -> None:
        if _STARTS_LIKE_JSON.match(text):
            if (value := formats.decoded(text)) is not text:
                self.visit(value, context, place)
                return
            if not place & _QUOTED and _MENTIONS_A_CALL.search(text):
                problem = "holds calls in a string that is not whole JSON"
                self._found.hidden.append(HiddenCall(problem))
        elif text.startswith(_MAY_HOLD_JSON) and (events := _EVENT_DATA.findall(text)):
            self.visit_list(list(map(formats.decoded, events)), context, place)
            return
        if not place & _NOT_THE_MODELS:
            texts = self._leftovers.prose if place & _PROSE else self._leftovers.texts
            texts.append(text)

    def visit_object(
        self,
        node: Node,
        plan: _Plan,
        outer: Context,
        own: Context | None,
        place: int,
        position: int | None,
    ) -> None:
        context = own or outer
        if own and not place & _QUOTED:
            is_outermost = not place and outer.time is None and not outer.conversation
            if context.trace:
                self._found.spans.append(context)
            elif is_outermost or context.time == outer.time:  # a deeper date may be a flight's
                self._found.contexts.append(context)
            # One record may be a whole export. Its spans or rows must not vouch for each other.
            is_row = position is not None and is_outermost and not plan.speaker_key
            if is_row or plan.names_trace:
                with self._leftovers.apart(node, context.trace):
                    self._interpret(node, plan, context, place)
                return
        if plan.speaker_key and (by := _PLACES_BY_SPEAKER.get(str(node[plan.speaker_key]))):
            place |= by
            self._note(context)
        if plan.may_be_call or plan.may_be_other or plan.may_be_span:
            self._interpret(node, plan, context, place)
        else:
            self._visit_children(node, plan, context, place)

    def _interpret(self, node: Node, plan: _Plan, context: Context, place: int) -> None:
        """Decide what kind of object it is, and visit the parts of it that may hold calls."""
        if plan.may_be_other and formats.is_result(node):
            for content in filter(None, map(node.get, formats.RESULT_CONTENT_KEYS)):
                self._visit_result(content, context)
        elif plan.may_be_other and formats.is_fragment(node):
            self._leftovers.add_fragment(node, context.trace)
        elif plan.may_be_span and formats.span_kind(node) == "tool":
            self._visit_tool_span(node, plan, context, place)
        elif plan.may_be_call and (call := formats.call_in(node)):
            self._add_call(call, context, place)
            if output := node.get("output") or node.get("result"):  # as the AI SDK keeps it
                self._visit_result(output, context)
        elif "tool_calls" in node and formats.lists_its_calls(node):
            self.visit(node["tool_calls"], context, place)
            self.visit(node.get("invalid_tool_calls"), context, place)
            # Calls that the provider ran itself are only in the content.
            self.visit(node.get("content"), context, place | _QUOTED)
        elif formats.is_definition(node):
            self._visit_children(node, plan, context, place | _NOT_THE_MODELS)
        elif not formats.is_schema(node):
            self._visit_children(node, plan, context, place)

    def _visit_children(self, node: Node, plan: _Plan, context: Context, place: int) -> None:
        named = plan.tools_as_keys
        texts = self._leftovers.prose if place & _PROSE else self._leftovers.texts
        for key, own_place in plan.children:
            child = node[key]
            kind = type(child)
            if own_place == _RESULT:
                self._visit_result(child, context)
            elif kind is str:
                if child in self._names.all:
                    named += (child,)
                if child.startswith(_MAY_HOLD_JSON):
                    self.visit_string(child, context, place | own_place, None)
                elif not (place | own_place) & _NOT_THE_MODELS:
                    texts.append(child)
            elif kind is list:
                if not (plan.may_offer_tools and formats.offers(key, child)):
                    self.visit_list(child, context, place | own_place)
            elif kind is dict and key == "delta":
                self._leftovers.add_fragment(child, context.trace)
            elif kind is dict:
                self.visit(child, context, place | own_place)
        if named and place & _RESULT != _RESULT and not formats.is_definition(node):
            self._leftovers.add_object(node, named, context.trace, not place & _NOT_THE_MODELS)

    def _visit_result(self, value: Json, context: Context) -> None:
        """A tool that is itself an agent may return its calls. Most results name no tool."""
        if self._names.may_name_changed(str(value)):
            self.visit(value, context, _RESULT)

    def _visit_tool_span(self, node: Node, plan: _Plan, context: Context, place: int) -> None:
        call = formats.tool_run(node)
        tool = self._names.resolve(call.name) if call else None
        # Some tracers record a wrapper in place of the arguments: {"args": [], "kwargs": {}}.
        if call and tool and (not call.arguments or self._names.could_take(tool, call.arguments)):
            self._keys.turns = None
            self._add_call(call, context, place)
        else:
            if call and not tool:
                self._leftovers.add_unknown(call, context.trace)
            self._visit_children(node | {"child_runs": None}, plan, context, place | _QUOTED)
        # A tool that is itself an agent holds that agent's runs.
        self.visit(node.get("child_runs"), context, place)

    def _note(self, context: Context) -> None:
        """Record that a call would have shown in this context."""
        noted = self._found.contexts
        if not noted or noted[-1] is not context:
            noted.append(context)

    def _add_call(self, call: StoredCall, context: Context, place: int) -> None:
        tool = self._names.resolve(call.name)
        if place & _QUOTED:
            if not (tool and call.has_unique_id):
                self._leftovers.add_quoted(call, context.trace, not place & _NOT_THE_MODELS)
                return
            # A message may hold each of its calls in two forms.
            if any(other.id == call.id for other in self._leftovers.counted[-_CALLS_IN_A_MESSAGE:]):
                return
        arguments = _sorted_json(call.arguments)
        self._found.sendings.append(self._keys.sending(call, arguments, context))
        self._leftovers.counted.append(call)
        self._note(context)
        if tool is None:
            self._leftovers.add_unknown(call, context.trace)
        elif type(call.arguments) is str:
            problem = f"holds a call to {tool} whose arguments are cut short, masked or not JSON"
            self._found.hidden.append(HiddenCall(problem))
        # A tool such as `call_tool` or `run_code` makes the calls that its arguments spell out.
        if self._names.may_name_changed(arguments):
            self.visit(call.arguments, context, _QUOTED | _PROSE)


class _CallKeys:
    """Gives each call a key that is the same whenever a conversation sends it again."""

    def __init__(self) -> None:
        self._lone_calls: Counter[int | None] = Counter()
        self.start_turns(None)

    def start_turns(self, turns: list[Json] | None) -> None:
        """The calls that follow are in this list of turns, or in none."""
        self.turns = turns
        self._opening: int | None = None
        self._seen_in_turns: dict[int, int] = {}

    def sending(self, call: StoredCall, arguments: str, context: Context) -> Sending:
        conversation = context.conversation
        content = call.name, arguments, call.ran
        if call.id not in (None, ""):
            id_ = str(call.id)
            if call.has_unique_id:
                return Sending(hash((id_, content)), call, context, unique_id=id_)
            key = hash((conversation, id_, content))
            return Sending(key, call, context, unsure=conversation is None or not self.turns)
        if self.turns:
            if conversation is None and self._opening is None:
                # A conversation with no name is known by its first message after the system's.
                length = 2 if self.turns[0].get("role") == "system" else 1
                self._opening = hash(_sorted_json(self.turns[:length]))
            # With no id, the nth call of a kind is the same in each of a conversation's requests.
            kind = hash((conversation or self._opening, content))
            self._seen_in_turns[kind] = self._seen_in_turns.get(kind, 0) + 1
            return Sending(hash((kind, self._seen_in_turns[kind])), call, context, unsure=True)
        # Outside a list of turns nothing is re-sent, but a request may hold this call too.
        lone = hash((conversation, content)) if conversation else None
        self._lone_calls[lone] += 1
        return Sending(hash((lone, self._lone_calls[lone])), call, context, unsure=lone is not None)


def _sorted_json(value: Json) -> str:
    try:
        return _encode_sorted(value).decode()
    except UnicodeEncodeError:  # half of a surrogate pair, as truncated text has
        return json.dumps(value, sort_keys=True)
