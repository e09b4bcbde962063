"""How providers, frameworks and tracers write a tool call down.

A log may hold any piece of a request, a reply or a stream, wrapped in anything. So unlike
`drift_bot.dialects`, which reads whole requests, these functions judge one object at a time.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Literal

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.block.request import SYSTEM_KEYS, value_at

Node = dict[str, Json]
"""One JSON object in a record."""

RESULT_KEYS = frozenset({"functionResponse", "function_response", "toolResult", "toolUseResult"})
RESULT_CONTENT_KEYS = ("content", "output", "result", "response", "artifact")
PROMPT_KEYS = (
    *SYSTEM_KEYS,
    *("system_instructions", "system_prompt", "systemPrompt"),
    *("tool_choice", "toolChoice", "tool_config"),
)
OFFERED_TOOLS = re.compile(r"(allowed|active|available|enabled)?_?tool(s|_?names)", re.IGNORECASE)

_SCHEMA_KEYS = ("input_schema", "inputSchema", "parameters", "parameters_json_schema")
_DEFINITION_KEYS = frozenset({"description", *_SCHEMA_KEYS})
CALL_KEYS = frozenset(
    {"name", "function", "custom", "toolUse", "functionCall", "function_call", "method"}
    | {"toolName", "tool_name", "toolCallId", "call_id"}
)
"""`call_in` needs one of these."""
OTHER_KEYS = frozenset(
    {"type", "tool_call_id", "jsonrpc", "tool_calls", "tool_call_chunks", *_SCHEMA_KEYS}
)
"""A result, a piece of a stream or a list of calls needs one of these."""

_RESULT_TYPES = (
    *("tool_result", "tool-result", "tool-error", "mcp_tool_result", "tool_call_response"),
    *("function_call_output", "server_tool_use", "mcp_approval_request"),
)
_FRAGMENT_TYPES = (
    *("content_block_start", "response.output_item.added", "tool_call_chunk"),
    *("response.function_call_arguments.done", "tool-input-start", "tool-call-streaming-start"),
)
_ID_KEYS = ("call_id", "toolCallId", "toolUseId", "id")
_UNIQUE_ID_CHARS = 16
_decode = msgspec.json.Decoder().decode

# The spans of OpenTelemetry and OpenInference, and the like rows of Langfuse and LangSmith.
# https://opentelemetry.io/docs/specs/semconv/gen-ai/gen-ai-spans/
SpanKind = Literal["model", "tool", "other"]

SPAN_STARTS = ("start_time", "startTime", "startTimeUnixNano", "timeUnixNano")
SPAN_KEYS = frozenset({"run_type", "traceId", "trace_id", "gen_ai", "openinference", "langfuse"})
"""`span_kind` needs one of these."""

_ATTRIBUTE_PREFIXES = (
    *("gen_ai.", "llm.", "openinference.", "langfuse.", "ai.", "session."),
    *("attributes.", "context.", "message.", "tool_call."),  # as Phoenix exports them
)
_SPAN_KINDS: dict[str, SpanKind] = {
    **dict.fromkeys(("llm", "chat_model", "generation"), "model"),
    **dict.fromkeys(("chat", "generate_content", "text_completion"), "model"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
}
_SPAN_KIND_PATHS = (
    ("run_type",),
    ("gen_ai", "operation", "name"),
    ("openinference", "span", "kind"),
    ("langfuse", "observation", "type"),
)
_TOOL_RUN_PATHS = (
    (("gen_ai", "tool", "name"), ("gen_ai", "tool", "call", "arguments")),
    (("tool", "name"), ("input", "value")),
    (("name",), ("inputs",)),
    (("name",), ("input",)),
)
"""Where each library keeps the name and the arguments."""
_ENDED_IN_A_CALL = re.compile(r"(finish|stop)_?[rR]easons?\W+tool[_-](call|use)")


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


def speaker_key(keys: Collection[str]) -> str | None:
    """Which of an object's keys would say who wrote it, if it is a message."""
    if "role" in keys:
        return "role"
    for key in ("part_kind", "type"):  # Pydantic AI's and LangChain's
        if key in keys and "content" in keys:
            return key
    return None


def offers(key: str, items: list[Json]) -> bool:
    """Definitions, or names such as `"allowed_tools": ["search"]`, and not the calls that ran."""
    if not items or not OFFERED_TOOLS.fullmatch(key):
        return False
    first = value_at(items[0], "function") or items[0]
    return is_definition(first) if type(first) is dict else type(first) is str


def is_schema(node: Node) -> bool:
    return "properties" in node and node.get("type") == "object"


def is_definition(node: Node) -> bool:
    if _DEFINITION_KEYS.isdisjoint(node):
        return False
    for key in _SCHEMA_KEYS:
        schema = decoded(node.get(key))
        if isinstance(schema, dict) and schema.keys() & {"properties", "json"}:
            return True
    # A tool with no parameters has a name, and no member that could be a call's arguments.
    members = (each for each in node.values() if isinstance(each, dict))
    is_bare = all(each.keys() <= {"type", "additionalProperties"} for each in members)
    return is_bare and "name" in node


def is_result(node: Node) -> bool:
    """Or something else that names a tool and is known to be no call."""
    if node.get("type") in _RESULT_TYPES:
        return True
    if "tool_call_id" in node and "content" in node:
        return bool(node["tool_call_id"]) or not node.get("tool_calls")
    return "jsonrpc" in node and node.get("method") != "tools/call"


def is_fragment(node: Node) -> bool:
    """Whether it is a piece of a stream, whose arguments are not all there."""
    if node.get("type") in _FRAGMENT_TYPES or node.get("state") == "input-streaming":
        return True
    # LangChain gives each piece `tool_calls` too, with whatever arguments have arrived.
    pieces = node.get("tool_call_chunks")
    if not isinstance(pieces, list) or node.get("chunk_position") == "last":
        return False
    texts = (piece.get("args") for piece in pieces if isinstance(piece, dict))
    return not all(isinstance(decoded(text), dict) for text in texts)


def calls_begun(piece: Json) -> Iterator[StoredCall]:
    """The id and name of each call that starts in a piece of a stream."""
    if isinstance(piece, dict) and "item_id" not in piece:  # which goes on with an earlier item
        name = piece.get("name") or piece.get("toolName") or value_at(piece, "function", "name")
        if name is None and piece.get("state") == "input-streaming":
            name = piece.get("type")
        if isinstance(name, str) and "tool_call_chunks" not in piece:
            yield StoredCall(next(filter(None, map(piece.get, _ID_KEYS)), None), name, None)
        else:
            yield from calls_begun(list(piece.values()))
    elif isinstance(piece, list):
        for each in piece:
            yield from calls_begun(each)


def lists_its_calls(node: Node) -> bool:
    """LangChain lists a message's calls, and leaves the provider's form of them in other fields."""
    if "content" not in node and "additional_kwargs" not in node:
        return False
    listed = node.get("tool_calls") or node.get("invalid_tool_calls")
    return isinstance(listed, list) and dict in map(type, listed)


def call_in(node: Node) -> StoredCall | None:
    if "messages" in node:  # a request, whose own `function_call` is a choice of tool
        return None
    kind = node.get("type")
    if kind in ("tool_use", "mcp_tool_use"):  # Anthropic
        streamed = node.get("partial_json") and not node.get("input")
        return _call(node.get("id"), node, "partial_json" if streamed else "input")
    is_item = "name" in node or "call_id" in node
    if kind in ("function_call", "mcp_call", "custom_tool_call") and is_item:  # Responses API
        key = None if kind == "custom_tool_call" else "arguments"
        return _call(node.get("call_id") or node.get("id"), node, key)
    return _wrapped_call(node) or _framework_call(node) or _bare_call(node)


def decoded(value: Json) -> Json:
    """What a string holds as JSON, or else the value itself."""
    if type(value) is not str:
        return value
    try:
        return _decode(value)
    except ValueError:
        with suppress(ValueError):
            return json.loads(value)  # slower, but it takes NaN and half a surrogate pair
        return value


def first_at(node: Node, paths: Iterable[tuple[str, ...]]) -> Json:
    """The value at the first of the paths that has one, or None."""
    for path in paths:
        if value := value_at(node, *path):
            return value
    return None


def _wrapped_call(node: Node) -> StoredCall | None:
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
    return None


def _framework_call(node: Node) -> StoredCall | None:
    """The AI SDK's model and UI messages, and Pydantic AI's."""
    kind = str(node.get("part_kind") or node.get("type"))
    key = next((key for key in ("input", "args", "rawInput") if node.get(key) is not None), None)
    if kind != "tool-call" and not (key and "toolCallId" in node):
        return None
    # A UI part's type is "tool-" and the name.
    name = node.get("toolName") or node.get("tool_name") or kind.removeprefix("tool-")
    id_ = node.get("toolCallId") or node.get("tool_call_id")
    return _call(id_, node | {"name": name}, key or "input")


def _bare_call(node: Node) -> StoredCall | None:
    """An MCP call's parameters, or LangChain's form. A traced model request has these keys too."""
    key = "arguments" if "arguments" in node else "args"
    value = node.get(key)
    if isinstance(value, dict):
        is_call = not ("model" in value and ("messages" in value or "contents" in value))
    else:
        is_call = isinstance(value, str) and (key == "arguments" or "id" in node)
    if not is_call or "name" not in node:
        return None
    return msgspec.structs.replace(_call(node.get("id"), node, key), guessed=True)


def _call(id_: Json, holder: Node, key: str | None) -> StoredCall:
    """`holder` has the name, and the arguments under `key`. With no key, the input is free text."""
    if not isinstance(name := holder.get("name"), str):
        name = ""
    if isinstance(namespace := holder.get("namespace"), str):
        name = f"{namespace}.{name}"
    if key is None:
        return StoredCall(id_, name, None)
    arguments = decoded(holder.get(key))
    if arguments is None or (isinstance(arguments, str) and not arguments.strip()):
        arguments = {}
    return StoredCall(id_, name, arguments)


def is_flattened(keys: Collection[str]) -> bool:
    """Whether `unflattened` may change an object with these keys."""
    is_otlp = "startTimeUnixNano" in keys or "timeUnixNano" in keys
    return is_otlp or any(key.startswith(_ATTRIBUTE_PREFIXES) for key in keys)


def unflattened(node: Node) -> Node:
    """Attributes such as "llm.output_messages.0.message.role" as nested objects and arrays."""
    root: Node = {}
    for key, value in node.items():
        *steps, last = key.split(".")
        holder = root
        for step in steps:
            inner = holder.get(step, {})
            # "gen_ai.prompt" may stand beside "gen_ai.prompt.0.role".
            holder[step] = inner if type(inner) is _Dotted else _Dotted(_as_members(inner))
            holder = holder[step]
        if type(holder.get(last)) is _Dotted:
            holder[last].update(_as_members(value))
        else:
            holder[last] = _from_otlp(value) if key in ("attributes", "body") else value
    if value_at(root, "llm", "output_messages"):
        # OpenInference keeps the raw request and reply as well, and so each call twice.
        root.pop("input", None)
        root.pop("output", None)
    return {key: _with_arrays(value) for key, value in root.items()}


def span_kind(node: Node) -> SpanKind | None:
    """None for an object that does not say, as most are not spans."""
    stated = first_at(node, _SPAN_KIND_PATHS)
    if stated is None and ("startTime" in node or "start_time" in node):
        stated = node.get("type")
    return _SPAN_KINDS.get(stated.lower(), "other") if isinstance(stated, str) else None


def ended_in_a_call(node: Node) -> bool:
    """A model's span says why the reply ended, even when its content is not recorded."""
    return bool(_ENDED_IN_A_CALL.search(str(node)))


def tool_run(node: Node) -> StoredCall | None:
    """The call that a tool's own span ran, if it recorded the arguments."""
    for name_path, arguments_path in _TOOL_RUN_PATHS:
        name, arguments = value_at(node, *name_path), decoded(value_at(node, *arguments_path))
        if isinstance(name, str) and isinstance(arguments, dict):
            # Some tracers fill in the handler's defaults, and it may still take a removed field.
            given = {key: value for key, value in arguments.items() if value is not None}
            return StoredCall(value_at(node, "gen_ai", "tool", "call", "id"), name, given, ran=True)
    return None


class _Dotted(Node):
    """An object that was made from the dots in keys, as against one that was a value."""


def _as_members(value: Json) -> Node:
    return value if isinstance(value, dict) else {"": value}


def _with_arrays(value: Json) -> Json:
    if type(value) is not _Dotted:
        return value
    members = {key: _with_arrays(member) for key, member in value.items()}
    if all(key.isdecimal() for key in members):
        return [members[key] for key in sorted(members, key=lambda key: (len(key), key))]
    return members


def _from_otlp(value: Json) -> Json:
    """Unwraps each typed value: https://opentelemetry.io/docs/specs/otlp/#json-protobuf-encoding"""
    if isinstance(value, list):
        if value and all(isinstance(each, dict) and "key" in each for each in value):
            return {str(each["key"]): _from_otlp(each.get("value")) for each in value}
        return [_from_otlp(each) for each in value]
    if not isinstance(value, dict) or len(value) != 1:
        return value
    [(kind, inner)] = value.items()
    if kind in ("arrayValue", "kvlistValue"):
        return _from_otlp(value_at(inner, "values"))
    if kind == "intValue":  # written as a string, since it has 64 bits
        return decoded(inner)
    return inner if kind in ("stringValue", "boolValue", "doubleValue") else value
