"""Finds the calls in a record, and collects whatever else might be one."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache, partial

import msgspec

from drift_bot.block import SYSTEM_KEYS, Json, first
from drift_bot.core.config.tables import History
from drift_bot.history import formats
from drift_bot.history.classify import Classifier
from drift_bot.history.context import LABEL_KEYS, METADATA_KEYS, Context, ContextReader
from drift_bot.history.formats import Node, StoredCall
from drift_bot.history.hidden_calls import HiddenCall, HiddenCalls, trace_key
from drift_bot.history.reader import Unreadable

# What is known of a place in a record, and of all below it. (`enum.Flag` is several times slower.)
_QUOTED = 1
"""A call here may be an example or a copy, so it counts only if it has a provider's id."""
_NOT_THE_MODELS = 2
"""A prompt, a definition or a result, which may name a tool freely."""
_PROSE = 4
"""The model's own words, in which it may say which tool it used."""
_RESULT = _QUOTED | _NOT_THE_MODELS
_PLACES_BY_KEY = {
    **dict.fromkeys((*METADATA_KEYS, "tools", "functions", "text"), _QUOTED),
    **dict.fromkeys((*SYSTEM_KEYS, "system_instructions", "system_prompt"), _NOT_THE_MODELS),
    **dict.fromkeys(("systemPrompt", "tool_choice", "toolChoice", "tool_config"), _NOT_THE_MODELS),
    **dict.fromkeys((*formats.RESULT_KEYS, "toolConfig"), _RESULT),
}
_PLACES_BY_SPEAKER = {
    **dict.fromkeys(("assistant", "model", "ai"), _PROSE),
    **dict.fromkeys(("user", "human", "system", "developer", "tool", "function"), _NOT_THE_MODELS),
    **dict.fromkeys(("user-prompt", "system-prompt"), _NOT_THE_MODELS),
}
_RESULT_CONTENT_KEYS = ("content", "output", "result", "response", "artifact")

# Log shippers and database exports keep a body as a string. Proxies keep event streams so too.
_MAY_HOLD_JSON = ("{", "[", "event:", "data:")
_STARTS_LIKE_JSON = re.compile(r'[\[\s]*(\{\s*)?"')
_EVENT_DATA = re.compile(r"^data: ?(.*)", re.MULTILINE)
_MENTIONS_A_CALL = re.compile(r'"(?:tool_use|toolUse|function_?[cC]all|tool-call|arg(?:ument)?s)"')
# A model's span says why the reply ended, even when its content is not recorded.
_ENDED_IN_A_CALL = re.compile(r"(finish|stop)_?[rR]easons?\W+tool[_-](call|use)")

_TOOL_LIST = re.compile(r"(allowed|active|available|enabled)?_?tool(s|_?names)", re.IGNORECASE)
_NO_CONTEXT = Context()
_CALLS_IN_A_MESSAGE = 128
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Sending(msgspec.Struct, gc=False):
    """One appearance of a call. A conversation sends each call again with every later turn."""

    call: StoredCall
    context: Context
    key: int
    """The same for every sending of one call."""
    unsure: bool
    """A new call with the same arguments could get that key too."""


class Extracted(msgspec.Struct, gc=False):
    """All that one record holds."""

    sendings: list[Sending] = []
    contexts: list[Context] = []
    """Those in which a call would have shown, since a day with no calls is data too."""
    spans: list[Context] = []
    """A span may have been recorded without its content, so by itself it is no such data."""
    hidden: list[HiddenCall] = []


class _Plan:
    """What follows from an object's keys alone. A log repeats a few sets of keys."""

    def __init__(self, contexts: ContextReader, tools: Classifier, keys: tuple[str, ...]) -> None:
        self.is_flattened = formats.is_flattened(keys)
        self.is_notable = not formats.NOTABLE_KEYS.isdisjoint(keys)
        self.context_paths = contexts.paths_in(keys)
        self.tools_as_keys = tuple(key for key in keys if key in tools)
        self.speaker_key = None
        """The key that says who wrote it, if it is a message."""
        if "role" in keys or "content" in keys:  # Pydantic AI has `part_kind`, LangChain `type`.
            self.speaker_key = first(key for key in ("role", "part_kind", "type") if key in keys)
        self.members: list[tuple[str, int, bool]] = []
        """Each key to go into, what it tells of its place, and whether it may list the tools."""
        for key in keys:
            if key not in LABEL_KEYS:
                may_list_tools = bool(_TOOL_LIST.fullmatch(key))
                self.members.append((key, _PLACES_BY_KEY.get(key, 0), may_list_tools))


class Extractor:
    """Walks through one record at a time. `place` holds the flags above."""

    def __init__(self, settings: History, classifier: Classifier) -> None:
        self._contexts = ContextReader(settings)
        self._tools = classifier
        self._keys = _CallKeys()
        self._hidden = HiddenCalls(classifier)
        self._plan_for = lru_cache(maxsize=1024)(partial(_Plan, self._contexts, classifier))

    def extract(self, record: Json | Unreadable) -> Extracted:
        if isinstance(record, Unreadable):
            return Extracted(hidden=[HiddenCall(record.problem)])
        found = self._found = Extracted()
        self._hidden.clear()
        self._texts: dict[int, list[str]] = {0: [], _PROSE: []}  # other texts, and the model's
        self._keys.turns = None
        try:
            self._visit(record, _NO_CONTEXT, 0)
            self._check_texts(0, None, has_calls=bool(found.sendings or found.spans))
            if self._hidden:
                found.hidden = self._hidden.without_copies(self._calls(0))
        except RecursionError:  # Strings hold JSON of their own, and dotted keys add levels.
            return Extracted(hidden=[HiddenCall("is nested too deeply")])
        return found

    def _calls(self, start: int) -> list[StoredCall]:
        """List the record's calls so far, from an index on."""
        return [sending.call for sending in self._found.sendings[start:]]

    def _check_texts(self, first_call: int, trace: str | None, has_calls: bool) -> None:
        """Look for more calls in the texts of a record or span, whose own start at `first_call`."""
        for place, texts in self._texts.items():
            if not has_calls:
                self._hidden.check_mentions(texts, trace, is_prose=bool(place))
            for text in texts:
                if self._tools.may_name_changed(text):
                    self._hidden.check_text(text, self._calls(first_call), trace)

    def _add_text(self, text: str, place: int) -> None:
        """Keep a text for `_check_texts`, unless it may name a tool freely."""
        if not place & _NOT_THE_MODELS:
            self._texts[place & _PROSE].append(text)

    def _visit(self, value: Json, context: Context, place: int, is_listed: bool = False) -> None:
        if type(value) is dict:
            self._visit_object(value, context, place, is_listed)
        elif type(value) is list and value:
            is_turn = type(value[0]) is dict and ("role" in value[0] or "parts" in value[0])
            if is_turn and not place & _QUOTED:
                self._keys.start_turns(value)
            for item in value:
                self._visit(item, context, place, is_listed=True)
        elif type(value) is str:
            self._visit_string(value, context, place)

    def _visit_string(self, text: str, context: Context, place: int) -> None:
        """Go into the JSON or the event stream that a string holds, or else keep it as text."""
        if _STARTS_LIKE_JSON.match(text):
            if (value := formats.decoded(text)) is not text:
                self._visit(value, context, place)
                return
            if not place & _QUOTED and _MENTIONS_A_CALL.search(text):
                problem = "holds calls in a string that is not whole JSON"
                self._hidden.append(HiddenCall(problem))
        elif text.startswith(_MAY_HOLD_JSON) and (events := _EVENT_DATA.findall(text)):
            self._visit(list(map(formats.decoded, events)), context, place)
            return
        self._add_text(text, place)

    def _visit_object(self, node: Node, outer: Context, place: int, is_listed: bool) -> None:
        """Note when the object was sent and who wrote it, and then look for calls in it."""
        context = outer
        plan = self._plan_for(tuple(node))
        if plan.is_flattened:
            node = formats.unflattened(node)
            plan = self._plan_for(tuple(node))
        if plan.context_paths:
            context = self._contexts.read(node, plan.context_paths, outer, is_listed)
        if plan.context_paths and not place & _QUOTED:
            is_outermost = not place and outer.time is None and not outer.conversation
            if context.trace:
                self._found.spans.append(context)
            elif is_outermost or context.time == outer.time:  # A deeper date may be a flight's.
                self._found.contexts.append(context)
            if context.is_span or (is_listed and is_outermost and not plan.speaker_key):
                self._visit_row(node, plan, context, place)
                return
        if plan.speaker_key and (spoken := _PLACES_BY_SPEAKER.get(str(node[plan.speaker_key]))):
            place |= spoken
            self._note(context)
        if plan.is_notable:
            self._interpret(node, plan, context, place)
        else:
            self._visit_members(node, plan, context, place)

    def _visit_row(self, node: Node, plan: _Plan, context: Context, place: int) -> None:
        """Judge a span or row by itself. In a whole export, they must not vouch for each other."""
        outer_texts = self._texts
        self._texts = {0: [], _PROSE: []}
        first_call = len(self._found.sendings)
        self._interpret(node, plan, context, place)
        has_calls = len(self._found.sendings) > first_call
        self._check_texts(first_call, context.trace, has_calls)
        if context.trace and not has_calls and _ENDED_IN_A_CALL.search(str(node)):
            problem = "is a span in which the model called a tool, but the call was not recorded"
            self._hidden.append(HiddenCall(problem, trace_key(context.trace)))
        self._texts = outer_texts

    def _interpret(self, node: Node, plan: _Plan, context: Context, place: int) -> None:
        """Decide what kind of object it is, and visit the parts of it that may hold calls."""
        if formats.is_result(node):
            for content in filter(None, map(node.get, _RESULT_CONTENT_KEYS)):
                self._visit_result(content, context)
        elif formats.is_fragment(node):
            self._add_fragment(node, context)
        elif formats.is_tool_span(node):
            self._visit_tool_span(node, plan, context, place)
        elif call := formats.call_in(node):
            self._add_call(call, context, place)
            if output := node.get("output") or node.get("result"):  # as the AI SDK keeps it
                self._visit_result(output, context)
        elif formats.lists_its_calls(node):
            self._visit(node["tool_calls"], context, place)
            self._visit(node.get("invalid_tool_calls"), context, place)
            # Calls that the provider ran itself are only in the content.
            self._visit(node.get("content"), context, place | _QUOTED)
        elif formats.is_definition(node):
            self._visit_members(node, plan, context, place | _NOT_THE_MODELS)
        elif "properties" not in node or node.get("type") != "object":  # A schema holds no call.
            self._visit_members(node, plan, context, place)

    def _visit_members(self, node: Node, plan: _Plan, context: Context, place: int) -> None:
        """Go into the members of an object that is no call itself."""
        named = plan.tools_as_keys  # the tools that it names, in its keys or its values
        for key, own_place, may_list_tools in plan.members:
            member = node[key]
            kind = type(member)
            if own_place == _RESULT:
                self._visit_result(member, context)
            elif kind is str and not member.startswith(_MAY_HOLD_JSON):
                if member in self._tools:
                    named += (member,)
                self._add_text(member, place | own_place)
            elif kind is dict and key == "delta":
                self._add_fragment(member, context)
            elif not (may_list_tools and kind is list and formats.are_tools(member)):
                self._visit(member, context, place | own_place)
        if named and place & _RESULT != _RESULT and not formats.is_definition(node):
            self._check_named(node, named, context, place)

    def _check_named(self, node: Node, named: Iterable[str], context: Context, place: int) -> None:
        """Check an object that names tools, since any of its members could be their arguments."""
        for tool in named:
            for value in filter(self._tools[tool].could_take, map(formats.decoded, node.values())):
                self._hidden.check_arguments(tool, value, context.trace)
            if type(node.get(tool)) is dict and not formats.is_definition(node[tool]):
                self._add_text(tool, place & ~_PROSE)

    def _visit_result(self, value: Json, context: Context) -> None:
        """Look into a result that names a tool, since a sub-agent may return its own calls."""
        if self._tools.may_name_changed(str(value)):
            self._visit(value, context, _RESULT)

    def _visit_tool_span(self, node: Node, plan: _Plan, context: Context, place: int) -> None:
        """Count the call that a tool's own span ran, if its arguments are recognisable."""
        call = formats.tool_run(node)
        tool = self._tools.resolve(call.name) if call else None
        # Some tracers record a wrapper in place of the arguments: {"args": [], "kwargs": {}}.
        if call and tool and (self._tools[tool].could_take(call.arguments) or not call.arguments):
            self._keys.turns = None
            self._add_call(call, context, place)
        else:
            if call and not tool:
                self._hidden.check_call(call, context.trace)
            self._visit_members(node | {"child_runs": None}, plan, context, place | _QUOTED)
        # A tool that is itself an agent holds that agent's runs.
        self._visit(node.get("child_runs"), context, place)

    def _note(self, context: Context) -> None:
        """Record that a call would have shown in this context."""
        noted = self._found.contexts
        if not noted or noted[-1] is not context:
            noted.append(context)

    def _add_fragment(self, node: Node, context: Context) -> None:
        """Note the calls that begin in a piece of a stream. Some record must hold them whole."""
        calls = list(formats.calls_begun(node))
        for call in calls:
            self._hidden.check_fragment(call, context.trace)
        if not calls:
            self._add_text(str(node), _PROSE)

    def _add_call(self, call: StoredCall, context: Context, place: int) -> None:
        """Count a call, or else check that it is harmless not to."""
        tool = self._tools.resolve(call.name)
        is_counted = not place & _QUOTED or (tool and call.has_unique_id)
        if tool is None or not is_counted:
            self._hidden.check_call(call, context.trace)
        if not is_counted:
            self._add_text(call.name, place & ~_PROSE)
            return
        # A message may hold each of its calls in two forms.
        if place & _QUOTED and any(call.id == c.id for c in self._calls(-_CALLS_IN_A_MESSAGE)):
            return
        arguments = _sorted_json(call.arguments)
        self._found.sendings.append(self._keys.sending(call, arguments, context))
        self._note(context)
        if tool is not None and type(call.arguments) is str:
            problem = f"holds a call to {tool} whose arguments are cut short, masked or not JSON"
            self._hidden.append(HiddenCall(problem))
        # A tool such as `call_tool` or `run_code` makes the calls that its arguments spell out.
        if self._tools.may_name_changed(arguments):
            self._visit(call.arguments, context, _QUOTED | _PROSE)


class _CallKeys:
    """Gives each call a key that is the same whenever a conversation sends it again."""

    def __init__(self) -> None:
        self._lone_calls: Counter[int | None] = Counter()
        self.start_turns(None)

    def start_turns(self, turns: list[Json] | None) -> None:
        """Note that the calls which follow are in this list of turns, or in none."""
        self.turns = turns
        self._opening: int | None = None
        self._seen_in_turns: dict[int, int] = {}

    def sending(self, call: StoredCall, arguments: str, context: Context) -> Sending:
        """Key a call by its id if it has one, and else by its order among calls like it."""
        conversation = context.conversation
        content = call.name, arguments, call.ran
        if call.has_unique_id:
            return Sending(call, context, hash((str(call.id), content)), unsure=False)
        if call.id not in (None, ""):
            key = hash((conversation, str(call.id), content))
            return Sending(call, context, key, unsure=not (conversation and self.turns))
        if self.turns:
            if conversation is None and self._opening is None:
                # A conversation with no name is known by its first message after the system's.
                length = 2 if self.turns[0].get("role") == "system" else 1
                self._opening = hash(_sorted_json(self.turns[:length]))
            # With no id, the nth call of a kind is the same in each of a conversation's requests.
            kind = hash((conversation or self._opening, content))
            self._seen_in_turns[kind] = self._seen_in_turns.get(kind, 0) + 1
            return Sending(call, context, hash((kind, self._seen_in_turns[kind])), unsure=True)
        # Outside a list of turns nothing is re-sent, but a request may hold this call too.
        lone = hash((conversation, content)) if conversation else None
        self._lone_calls[lone] += 1
        return Sending(call, context, hash((lone, self._lone_calls[lone])), unsure=lone is not None)


def _sorted_json(value: Json) -> str:
    try:
        return _encode_sorted(value).decode()
    except UnicodeEncodeError:  # It holds half of a surrogate pair, as truncated text does.
        return json.dumps(value, sort_keys=True)
