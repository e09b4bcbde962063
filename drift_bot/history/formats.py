"""How providers, frameworks and tracers write a tool call down.

A log may hold any piece of a request, a reply or a stream, wrapped in anything. So unlike
`drift_bot.dialects`, which reads whole requests, these functions judge one object at a time.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress

import msgspec

from drift_bot.block import Json, children, first, value_at

Node = dict[str, Json]
"""One JSON object in a record."""

RESULT_KEYS = {"functionResponse", "function_response", "toolResult", "toolUseResult"}
_RESULT_TYPES = ["tool_result", "tool-result", "tool-error", "mcp_tool_result", "server_tool_use"]
_RESULT_TYPES += ["tool_call_response", "function_call_output", "mcp_approval_request"]
_FRAGMENT_TYPES = ["content_block_start", "response.output_item.added", "tool_call_chunk"]
_FRAGMENT_TYPES += ["response.function_call_arguments.done"]
_FRAGMENT_TYPES += ["tool-input-start", "tool-call-streaming-start"]
_SCHEMA_KEYS = {"input_schema", "inputSchema", "parameters", "parameters_json_schema"}
_ID_KEYS = ("call_id", "toolCallId", "toolUseId", "id")
_UNIQUE_ID_CHARS = 16
_decode = msgspec.json.Decoder().decode

# The spans of OpenTelemetry and OpenInference, and the like rows of Langfuse and LangSmith.
# https://opentelemetry.io/docs/specs/semconv/gen-ai/gen-ai-spans/
SPAN_STARTS = ("start_time", "startTime", "startTimeUnixNano", "timeUnixNano")
_SPAN_KEYS = {"run_type", "traceId", "trace_id", "gen_ai", "openinference", "langfuse"}
MODEL_SPANS = ("llm", "chat_model", "generation", "chat", "generate_content", "text_completion")
_SPAN_KIND_PATHS = ("gen_ai.operation.name", "openinference.span.kind", "langfuse.observation.type")
_ATTRIBUTE_PREFIXES = ("gen_ai", "llm", "openinference", "langfuse", "ai", "session")
_PHOENIX_PREFIXES = ("attributes", "context", "message", "tool_call")
# Where each tracer keeps the name and the arguments of a tool that ran.
_TOOL_RUN_PATHS = (
    ("gen_ai.tool.name", "gen_ai.tool.call.arguments"),
    ("tool.name", "input.value"),
    ("name", "inputs"),
    ("name", "input"),
)

_CALL_KEYS = {"name", "function", "custom", "toolUse", "functionCall", "function_call", "method"}
_CALL_KEYS |= {"toolName", "tool_name", "toolCallId", "call_id"}
"""Every call has one of these."""
NOTABLE_KEYS = _CALL_KEYS | _SPAN_KEYS | _SCHEMA_KEYS
NOTABLE_KEYS |= {"type", "tool_call_id", "jsonrpc", "tool_calls", "tool_call_chunks"}
"""An object with none of these is no call, result, definition, span or piece of a stream."""


class StoredCall(msgspec.Struct, gc=False):
    id: Json
    name: str
    arguments: Json
    """None for the free text of a custom tool, which no schema judges."""
    guessed: bool = False
    """It only has a call's keys, so its name may be somebody's data."""
    ran: bool = False
    """It comes from the tool's own span, and the model's span may hold it too."""

    @property
    def has_unique_id(self) -> bool:
        """Some servers count "call_0", "search:0" or "call_search_0" up in each conversation."""
        id_ = str(self.id)
        return len(id_.replace(self.name, "")) >= _UNIQUE_ID_CHARS and ":" not in id_


def decoded(value: Json) -> Json:
    """Decode a string that holds JSON. Any other value is given back as it is."""
    if type(value) is not str:
        return value
    try:
        return _decode(value)
    except ValueError:
        with suppress(ValueError):
            return json.loads(value)  # It is slower, but it takes NaN and half a surrogate pair.
        return value


def first_at(node: Json, *dotted_paths: str) -> Json:
    """Give the value at the first of the paths that has one, or None."""
    for path in dotted_paths:
        if value := value_at(node, *path.split(".")):
            return value
    return None


def are_tools(items: list[Json]) -> bool:
    """Say whether a list offers tools, by definition or by name, and is not the calls that ran."""
    tool = value_at(first(items), "function") or first(items)
    return type(tool) is str or (type(tool) is dict and is_definition(tool))


def is_definition(node: Node) -> bool:
    """Say whether it defines a tool."""
    if "description" not in node and _SCHEMA_KEYS.isdisjoint(node):
        return False
    for schema in map(decoded, map(node.get, _SCHEMA_KEYS)):
        if isinstance(schema, dict) and schema.keys() & {"properties", "json"}:
            return True
    # A tool with no parameters has a name, and no member that could be a call's arguments.
    inner_keys = set().union(*(each for each in node.values() if isinstance(each, dict)))
    return "name" in node and inner_keys <= {"type", "additionalProperties"}


def is_result(node: Node) -> bool:
    """Say whether it is a tool's result, or something else that names a tool and is no call."""
    if "type" in node and node["type"] in _RESULT_TYPES:
        return True
    if "tool_call_id" in node and "content" in node:
        return bool(node["tool_call_id"]) or not node.get("tool_calls")
    return "jsonrpc" in node and node.get("method") != "tools/call"


def is_fragment(node: Node) -> bool:
    """Say whether it is a piece of a stream, whose arguments are not all there."""
    if node.get("type") in _FRAGMENT_TYPES or node.get("state") == "input-streaming":
        return True
    # LangChain gives each piece `tool_calls` too, with whatever arguments have arrived.
    pieces = node.get("tool_call_chunks")
    if not isinstance(pieces, list) or node.get("chunk_position") == "last":
        return False
    texts = (piece.get("args") for piece in pieces if isinstance(piece, dict))
    return not all(isinstance(decoded(text), dict) for text in texts)


def calls_begun(piece: Json) -> Iterator[StoredCall]:
    """Give the id and name of each call that starts in a piece of a stream."""
    if isinstance(piece, dict) and "item_id" in piece:  # It goes on with an earlier item.
        return
    name = first_at(piece, "name", "toolName", "function.name")
    if name is None and value_at(piece, "state") == "input-streaming":
        name = piece.get("type")
    if isinstance(name, str) and "tool_call_chunks" not in piece:
        yield StoredCall(first_at(piece, *_ID_KEYS), name, None)
    else:
        for _, member in children(piece):
            yield from calls_begun(member)


def lists_its_calls(node: Node) -> bool:
    """LangChain lists a message's calls, and leaves the provider's form of them in other fields."""
    if "tool_calls" not in node or ("content" not in node and "additional_kwargs" not in node):
        return False
    listed = node["tool_calls"] or node.get("invalid_tool_calls")
    return isinstance(listed, list) and dict in map(type, listed)


def call_in(node: Node) -> StoredCall | None:
    """Read the object as a call, in any of the known forms."""
    # A request's own `function_call` is a choice of tool.
    if "messages" in node or _CALL_KEYS.isdisjoint(node):
        return None
    kind = node.get("type")
    if kind in ("tool_use", "mcp_tool_use"):  # Anthropic
        streamed = node.get("partial_json") and not node.get("input")
        return _call(node.get("id"), node, "partial_json" if streamed else "input")
    is_item = "name" in node or "call_id" in node
    if kind in ("function_call", "mcp_call", "custom_tool_call") and is_item:  # Responses API
        key = None if kind == "custom_tool_call" else "arguments"
        return _call(node.get("call_id") or node.get("id"), node, key)
    if isinstance(inner := node.get("function"), dict) and "arguments" in inner:  # Chat Completions
        return _call(node.get("id"), inner, "arguments")
    if isinstance(inner := node.get("custom"), dict) and "input" in inner:
        return _call(node.get("id"), inner, None)
    if isinstance(inner := node.get("toolUse"), dict):  # Bedrock
        return _call(inner.get("toolUseId"), inner, "input")
    if isinstance(inner := node.get("functionCall") or node.get("function_call"), dict):  # Gemini
        return _call(inner.get("id"), inner, "arguments" if "arguments" in inner else "args")
    if node.get("method") == "tools/call" and isinstance(inner := node.get("params"), dict):
        # A JSON-RPC id starts again with each connection, and MCP re-sends nothing.
        return _call(None, inner, "arguments")
    return _framework_call(node) or _bare_call(node)


def _framework_call(node: Node) -> StoredCall | None:
    """Read a call from the AI SDK's model and UI messages, or from Pydantic AI's."""
    kind = str(node.get("part_kind") or node.get("type"))
    key = first(key for key in ("input", "args", "rawInput") if node.get(key) is not None)
    if kind != "tool-call" and not (key and "toolCallId" in node):
        return None
    name = first_at(node, "toolName", "tool_name")
    if not name and kind.startswith("tool-") and kind != "tool-call":
        name = kind.removeprefix("tool-")  # A UI part's type is "tool-" and the name.
    id_ = first_at(node, "toolCallId", "tool_call_id")
    return _call(id_, node | {"name": name}, key or "input")


def _bare_call(node: Node) -> StoredCall | None:
    """Read an MCP call's parameters or LangChain's form, but not a traced model request."""
    key = "arguments" if "arguments" in node else "args"
    if isinstance(value := node.get(key), dict):
        is_call = not ("model" in value and ("messages" in value or "contents" in value))
    else:
        is_call = isinstance(value, str) and (key == "arguments" or "id" in node)
    return _call(node.get("id"), node, key, guessed=True) if is_call and "name" in node else None


def _call(id_: Json, holder: Node, key: str | None, guessed: bool = False) -> StoredCall:
    """Read the name from `holder`, and the arguments from its `key`. No key means free text."""
    if not isinstance(name := holder.get("name"), str):
        name = ""
    if isinstance(namespace := holder.get("namespace"), str):
        name = f"{namespace}.{name}"
    if key is None:
        return StoredCall(id_, name, None)
    arguments = decoded(holder.get(key))
    if arguments is None or (isinstance(arguments, str) and not arguments.strip()):
        arguments = {}
    return StoredCall(id_, name, arguments, guessed)


def span_kind(node: Node) -> str | None:
    """Read what kind of span it is, such as "llm". None for an object that does not say."""
    stated = first_at(node, "run_type", *_SPAN_KIND_PATHS)
    if stated is None and ("startTime" in node or "start_time" in node):
        stated = node.get("type")
    return stated.lower() if isinstance(stated, str) else None


def is_tool_span(node: Node) -> bool:
    return not _SPAN_KEYS.isdisjoint(node) and span_kind(node) in ("tool", "execute_tool")


def tool_run(node: Node) -> StoredCall | None:
    """Read the call that a tool's own span ran, if it recorded the arguments."""
    for paths in _TOOL_RUN_PATHS:
        name, arguments = (value_at(node, *path.split(".")) for path in paths)
        if isinstance(name, str) and isinstance(arguments := decoded(arguments), dict):
            # Some tracers fill in the handler's defaults, and it may still take a removed field.
            given = {key: value for key, value in arguments.items() if value is not None}
            return StoredCall(first_at(node, "gen_ai.tool.call.id"), name, given, ran=True)
    return None


def is_flattened(keys: Collection[str]) -> bool:
    """Say whether they are the keys of a span or of its attributes, which `unflattened` reads."""
    prefixes = {key.partition(".")[0] for key in keys if "." in key}
    is_otlp = "startTimeUnixNano" in keys or "timeUnixNano" in keys
    return is_otlp or not prefixes.isdisjoint(_ATTRIBUTE_PREFIXES + _PHOENIX_PREFIXES)


def unflattened(span: Node) -> Node:
    """Turn attributes such as "llm.output_messages.0.message.role" into objects and arrays."""
    typed = span.keys() & {"attributes", "body"}
    span = _nested(span | {key: _from_otlp(span[key]) for key in typed})
    if value_at(span, "llm", "output_messages"):
        # OpenInference keeps the raw request and reply as well, and so each call twice.
        span.pop("input", None)
        span.pop("output", None)
    return span


def _nested(node: Node) -> Node:
    """Turn dotted keys into objects, and those of these whose keys are all numbers into lists."""
    nested = {}
    dotted: dict[str, Node] = {}
    for key, value in node.items():
        start, dot, rest = key.partition(".")
        nested[start] = node.get(start, {})
        if dot:
            dotted.setdefault(start, {})[rest] = value
    for start, members in dotted.items():
        beside = nested[start]  # "gen_ai.prompt" may stand beside "gen_ai.prompt.0.role".
        if type(beside) is not dict:
            beside = {"": beside}
        inner = nested[start] = _nested(beside | members)
        if all(map(str.isdecimal, inner)):
            nested[start] = [inner[key] for key in sorted(inner, key=lambda key: (len(key), key))]
    return nested


def _from_otlp(value: Json) -> Json:
    """Unwrap each typed value: https://opentelemetry.io/docs/specs/otlp/#json-protobuf-encoding"""
    if isinstance(value, list):
        if value and all(isinstance(each, dict) and "key" in each for each in value):
            return {str(each["key"]): _from_otlp(each.get("value")) for each in value}
        return [_from_otlp(each) for each in value]
    if not isinstance(value, dict) or len(value) != 1:
        return value
    [(kind, inner)] = value.items()
    if kind in ("arrayValue", "kvlistValue"):
        return _from_otlp(value_at(inner, "values"))
    if kind == "intValue":  # It is written as a string, since it has 64 bits.
        return decoded(inner)
    return inner if kind in ("stringValue", "boolValue", "doubleValue") else value
