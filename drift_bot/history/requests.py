"""The model requests that a record tells of: by the usage reported, a body, or stored messages."""

from itertools import count
from typing import NamedTuple

from drift_bot.block.encoding import Json, compact
from drift_bot.block.request import SYSTEM_ROLES, Request, value_at
from drift_bot.core.config.tables import History
from drift_bot.dialects import read
from drift_bot.history import formats
from drift_bot.history.formats import Node
from drift_bot.history.model import TrafficEvidence
from drift_bot.history.walker import Context, Walker

_USAGE_PATHS = (
    *(("usageDetails",), ("usage_details",), ("usage_metadata",), ("usageMetadata",), ("usage",)),
    *(("gen_ai", "usage"), ("llm", "token_count"), ("metadata", "usage")),
)
# Each name for the input's tokens, with the cached ones that it leaves out.
_INPUT_TOKENS: dict[str, tuple[str, ...]] = {
    "prompt_tokens": (),
    "promptTokens": (),
    "promptTokenCount": (),
    "prompt_token_count": (),
    "input_tokens": ("cache_read_input_tokens", "cache_creation_input_tokens"),
    "inputTokens": ("cacheReadInputTokens", "cacheWriteInputTokens"),
}
_FIRST_TOKEN_PATHS = (("timeToFirstToken",), ("gen_ai", "response", "time_to_first_chunk"))
_SPAN_INPUT_PATHS = (("gen_ai", "input"), ("llm", "input_messages"), ("inputs",), ("input",))
_MARKS_A_BODY = ("model", "modelId", "tools", "toolConfig", "system", "contents")
# Results are not requests. The last two repeat a usage that is also given beside them.
_SKIPPED = formats.RESULT_KEYS | {"tools", "llm_output", "ai"}
_MODEL_SPEAKERS = (
    *("assistant", "model", "ai", "AIMessageChunk"),
    *("function_call", "custom_tool_call", "reasoning"),  # items of the Responses API
)
_OTHER_TYPES = ("human", "tool", "function_call_output", "custom_tool_call_output")
_LONGEST_WAIT_SECONDS = 3600
_USAGE_COUNTED = 1
"""The walk's only flag: an object further out has given the usage, and any below it is a copy."""


class Event(NamedTuple):
    """A request, or a stored message from which requests can be worked out."""

    key: int
    """The same whenever the log repeats it."""
    evidence: TrafficEvidence
    context: Context
    size: int | None
    """A request's input, in tokens for `usage` and else in bytes; or one message's bytes."""
    prefix_size: int | None = None
    from_model: bool = True
    first_token_seconds: float | None = None


class RequestFinder(Walker[list[str]]):
    """Each walk adds to `events` and `spans`, for the caller to take."""

    def __init__(self, settings: History) -> None:
        super().__init__(settings)
        self.events: list[Event] = []
        self.spans: list[Context] = []
        """Those that name their conversation, which then holds for their whole trace."""
        self._serials = count()

    def plan_for(self, keys: tuple[str, ...], names_trace: bool) -> list[str]:
        """The keys to go into."""
        return [key for key in keys if key not in _SKIPPED]

    def visit_object(
        self,
        node: Node,
        plan: list[str],
        outer: Context,
        own: Context | None,
        place: int,
        position: int | None,
    ) -> None:
        context = own or outer
        if own and own.trace and own.conversation:
            self.spans.append(context)
        if kind := formats.span_kind(node):
            if kind == "model":  # the span of an agent or a chain repeats or sums those below it
                self._add_model_span(node, context, place)
            self.visit(node.get("child_runs"), context, place)
            return
        if not place & _USAGE_COUNTED and (tokens := _input_tokens(node)):
            key = self._key(node, context, position, tokens)
            self.events.append(Event(key, "usage", context, tokens))
            place |= _USAGE_COUNTED
        if (from_model := _is_from_model(node)) is not None:
            key, size = self._key(node, context, position, "message"), len(compact(node))
            self.events.append(Event(key, "messages", context, size, from_model=from_model))
            return
        if _is_a_request(node):
            self._add_body(node, context)
        for name in plan:
            self.visit(node[name], context, place)

    def _add_model_span(self, node: Node, context: Context, place: int) -> None:
        sent = formats.decoded(formats.first_at(node, _SPAN_INPUT_PATHS))
        sizes: dict[TrafficEvidence, int | None] = {"bodies": len(compact(sent)) if sent else None}
        tokens = _input_tokens(node) or self._tokens_in_reply(node, context)
        if tokens and not place & _USAGE_COUNTED:
            sizes["usage"] = tokens
        waited = formats.first_at(node, _FIRST_TOKEN_PATHS)
        if type(waited) not in (int, float) or not 0 < waited < _LONGEST_WAIT_SECONDS:
            waited = None
        for evidence, size in sizes.items():
            key = self._key(node, context, None, evidence)
            self.events.append(Event(key, evidence, context, size, first_token_seconds=waited))

    def _tokens_in_reply(self, span: Node, context: Context) -> int | None:
        """Only the usage is wanted. All else in a span's reply repeats the span."""
        kept = self.events, self.spans
        self.events, self.spans = [], []
        try:
            self.visit(span.get("outputs") or span.get("output"), context, 0)
            return next((event.size for event in self.events if event.evidence == "usage"), None)
        finally:
            self.events, self.spans = kept

    def _add_body(self, body: Node, context: Context) -> None:
        request, key = read(Request(body)), next(self._serials)
        if request.has_stored_history:  # most of its input is with the provider
            self.events.append(Event(key, "bodies", context, None))
            return
        tools = body.get("tools") or body.get("toolConfig")
        prefix = len(compact([tools, request.system]))
        turns = [turn for turn in request.turns if value_at(turn, "role") not in SYSTEM_ROLES]
        self.events.append(Event(key, "bodies", context, prefix + len(compact(turns)), prefix))

    def _key(self, node: Node, context: Context, position: int | None, kind: object) -> int:
        if isinstance(id_ := node.get("id") or node.get("call_id"), str) and id_:
            # A call and its result share an id. So do a reply and its last chunk, with one usage.
            form = str(node.get("type")) if kind == "message" else None
            return hash((context.conversation, id_, form, kind))
        if position is None:  # only the turns of a list are ever sent again
            return next(self._serials)
        return hash((context.conversation, position, compact(node), kind))


def _input_tokens(node: Node) -> int:
    """Cached ones included. 0 if it does not say."""
    usage = formats.decoded(formats.first_at(node, _USAGE_PATHS))
    holder = usage if isinstance(usage, dict) else node  # some loggers put the counts in the row
    counts = {key: n for key, n in holder.items() if type(n) is int and 0 <= n < 10**9}
    for name, cached in _INPUT_TOKENS.items():
        if name in counts:
            return sum(counts.get(key, 0) for key in (name, *cached))
    if holder is node:
        return 0
    # OpenInference says "prompt". Langfuse splits the input into "input" and "input_...".
    parts = (key for key in counts if key in ("prompt", "input") or key.startswith("input_"))
    return sum(counts[key] for key in parts)


def _is_from_model(node: Json) -> bool | None:
    """None for what is not a message."""
    role, kind = value_at(node, "role"), value_at(node, "type")
    if isinstance(role, str):
        return role in _MODEL_SPEAKERS
    is_wrapper = value_at(node, "data") is not None  # LangChain's `messages_to_dict`
    if is_wrapper or kind not in (*_MODEL_SPEAKERS, *_OTHER_TYPES):
        return None
    return kind in _MODEL_SPEAKERS


def _is_a_request(node: Node) -> bool:
    """As against a stored conversation, which ends with the model's answer."""
    if node.keys().isdisjoint(_MARKS_A_BODY):
        return False
    turns = read(Request(node)).turns
    return bool(turns) and not _is_from_model(turns[-1])
