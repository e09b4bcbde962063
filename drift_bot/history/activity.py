"""The model requests that a record tells of: by the usage reported, a body, or stored messages."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from drift_bot.block.encoding import Json, compact
from drift_bot.block.request import SYSTEM_ROLES, Request, value_at
from drift_bot.core.config.cost import History
from drift_bot.dialects import read
from drift_bot.history import dialects, spans
from drift_bot.history.context import Context, ContextReader
from drift_bot.history.model import TrafficEvidence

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
_SKIPPED = dialects.RESULT_KEYS | {"tools", "llm_output", "ai"}
_MODEL_SPEAKERS = (
    *("assistant", "model", "ai", "AIMessageChunk"),
    *("function_call", "custom_tool_call", "reasoning"),  # items of the Responses API
)
_OTHER_TYPES = ("human", "tool", "function_call_output", "custom_tool_call_output")


class Activity(NamedTuple):
    key: int
    """The same whenever the log repeats it."""
    evidence: TrafficEvidence
    context: Context
    size: int | None
    """A request's input, in tokens for `usage` and else in bytes; or one message's bytes."""
    prefix_size: int | None = None
    from_model: bool = True
    first_token_seconds: float | None = None


class ActivityReader:
    def __init__(self, settings: History) -> None:
        self._contexts = ContextReader(settings)
        self._serials = count()

    def read(self, record: Json) -> Iterator[Activity | Context]:
        """Contexts come too, since one span may name the conversation for the others."""
        return self._visit(record, Context())

    def _visit(
        self, value: Json, context: Context, position: int | None = None
    ) -> Iterator[Activity | Context]:
        if isinstance(value, str) and value.startswith(("{", "[")):
            value = dialects.decoded(value)
        if isinstance(value, list):
            for index, item in enumerate(value):
                yield from self._visit(item, context, index)
        elif isinstance(value, dict):
            node = spans.unflattened(value) if spans.is_flattened(value) else value
            if paths := self._contexts.paths(node):
                context = self._contexts.within(context, node, paths, position is not None)
                yield context
            yield from self._visit_object(node, context, position)

    def _visit_object(
        self, node: dict[str, Json], context: Context, position: int | None
    ) -> Iterator[Activity | Context]:
        if kind := spans.kind_of(node):
            if kind == "model":  # the span of an agent or a chain repeats or sums those below it
                yield from self._model_span(node, context)
            yield from self._visit(node.get("child_runs"), context)
            return
        if tokens := _input_tokens(node):
            yield Activity(self._key(node, context, position, tokens), "usage", context, tokens)
        if (from_model := _is_from_model(node)) is not None:
            key = self._key(node, context, position, "message")
            yield Activity(key, "messages", context, len(compact(node)), from_model=from_model)
            return
        if _is_a_request(node):
            yield self._body(node, context)
        for name, child in node.items():
            if name not in _SKIPPED:
                found = self._visit(child, context)
                yield from (each for each in found if not (tokens and _is_usage(each)))

    def _model_span(self, node: dict[str, Json], context: Context) -> Iterator[Activity]:
        replies = self._visit(node.get("outputs") or node.get("output"), context)
        in_reply = (each.size for each in replies if isinstance(each, Activity) and _is_usage(each))
        waited = _first(node, _FIRST_TOKEN_PATHS)
        seconds = waited if type(waited) in (int, float) and 0 < waited < 3600 else None
        sent = dialects.decoded(_first(node, _SPAN_INPUT_PATHS))
        sizes: dict[TrafficEvidence, int | None] = {"bodies": len(compact(sent)) if sent else None}
        if tokens := _input_tokens(node) or next(in_reply, None):
            sizes["usage"] = tokens
        for evidence, size in sizes.items():
            key = self._key(node, context, None, evidence)
            yield Activity(key, evidence, context, size, first_token_seconds=seconds)

    def _body(self, body: dict[str, Json], context: Context) -> Activity:
        request, key = read(Request(body)), hash(next(self._serials))
        if request.has_stored_history:
            return Activity(key, "bodies", context, None)
        tools = body.get("tools") or body.get("toolConfig")
        prefix = len(compact([tools, request.system]))
        turns = [turn for turn in request.turns if value_at(turn, "role") not in SYSTEM_ROLES]
        return Activity(key, "bodies", context, prefix + len(compact(turns)), prefix)

    def _key(
        self, node: dict[str, Json], context: Context, position: int | None, kind: object
    ) -> int:
        if isinstance(id_ := node.get("id") or node.get("call_id"), str) and id_:
            # A call and its result share an id. So do a reply and its last chunk, with one usage.
            form = str(node.get("type")) if kind == "message" else None
            return hash((context.conversation, id_, form, kind))
        if position is None:  # only the turns of a list are ever sent again
            return hash(next(self._serials))
        return hash((context.conversation, position, compact(node), kind))


def _first(node: dict[str, Json], paths: tuple[tuple[str, ...], ...]) -> Json:
    return next((found for path in paths if (found := value_at(node, *path))), None)


def _is_usage(found: Activity | Context) -> bool:
    return isinstance(found, Activity) and found.evidence == "usage"


def _input_tokens(node: dict[str, Json]) -> int:
    """Cached ones included. 0 if it does not say."""
    usage = dialects.decoded(_first(node, _USAGE_PATHS))
    is_usage = isinstance(usage, dict)
    counts = {
        key: value
        for key, value in (usage if is_usage else node).items()
        if type(value) is int and 0 <= value < 10**9
    }
    for name, cached in _INPUT_TOKENS.items():
        if name in counts:
            return sum(counts.get(key, 0) for key in (name, *cached))
    # OpenInference says "prompt". Langfuse splits the input into "input" and "input_...".
    parts = (key for key in counts if key in ("prompt", "input") or key.startswith("input_"))
    return sum(counts[key] for key in parts) if is_usage else 0


def _is_from_model(node: Json) -> bool | None:
    """None for what is not a message."""
    role, kind = value_at(node, "role"), value_at(node, "type")
    if isinstance(role, str):
        return role in _MODEL_SPEAKERS
    is_wrapper = value_at(node, "data") is not None  # LangChain's `messages_to_dict`
    if is_wrapper or kind not in (*_MODEL_SPEAKERS, *_OTHER_TYPES):
        return None
    return kind in _MODEL_SPEAKERS


def _is_a_request(node: dict[str, Json]) -> bool:
    """As against a stored conversation, which ends with the model's answer."""
    if node.keys().isdisjoint(_MARKS_A_BODY):
        return False
    turns = read(Request(node)).turns
    return bool(turns) and not _is_from_model(turns[-1])
