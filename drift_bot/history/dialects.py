"""How each provider and framework writes a tool call down."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.block.request import SYSTEM_KEYS, value_at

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
_decode = msgspec.json.Decoder().decode


class StoredCall(msgspec.Struct, gc=False):
    id: Json
    name: str
    arguments: Json
    """None for the free text of a custom tool, which no schema judges."""
    guessed: bool = False
    """It only has a call's keys, so its name may be somebody's data."""
    ran: bool = False
    """It comes from the tool's own span, and the model's span may hold it too."""


def speaker_key(keys: Collection[str]) -> str | None:
    """Which of an object's keys would say who wrote it, if it is a message."""
    speakers = ("role", "part_kind", "type") if "content" in keys else ("role",)
    return next((key for key in speakers if key in keys), None)


def offers(key: str, items: list[Json]) -> bool:
    """Definitions, or names such as `"allowed_tools": ["search"]`, and not the calls that ran."""
    first = value_at(items[0], "function") or items[0] if items else None
    is_offer = is_definition(first) if type(first) is dict else type(first) is str
    return is_offer and bool(OFFERED_TOOLS.fullmatch(key))


def is_schema(node: dict[str, Json]) -> bool:
    return "properties" in node and node.get("type") == "object"


def is_definition(node: dict[str, Json]) -> bool:
    if _DEFINITION_KEYS.isdisjoint(node):
        return False
    schemas = (decoded(node[key]) for key in _SCHEMA_KEYS if key in node)
    if any(isinstance(each, dict) and each.keys() & {"properties", "json"} for each in schemas):
        return True
    # That of a tool with no parameters.
    members = (each for each in node.values() if isinstance(each, dict))
    is_bare = all(each.keys() <= {"type", "additionalProperties"} for each in members)
    return is_bare and "name" in node


def is_result(node: dict[str, Json]) -> bool:
    """Or something else that names a tool and is known to be no call."""
    if node.get("type") in _RESULT_TYPES:
        return True
    if "tool_call_id" in node and "content" in node:
        return bool(node["tool_call_id"]) or not node.get("tool_calls")
    return "jsonrpc" in node and node.get("method") != "tools/call"


def is_fragment(node: dict[str, Json]) -> bool:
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


def lists_its_calls(node: dict[str, Json]) -> bool:
    """LangChain lists a message's calls, and leaves the provider's form of them in other fields."""
    if "content" not in node and "additional_kwargs" not in node:
        return False
    listed = node.get("tool_calls") or node.get("invalid_tool_calls")
    return isinstance(listed, list) and dict in map(type, listed)


def call_in(node: dict[str, Json]) -> StoredCall | None:
    if "messages" in node:  # a request, whose own `function_call` is a choice of tool
        return None
    kind = node.get("type")
    if kind in ("tool_use", "mcp_tool_use"):
        streamed = node.get("partial_json") and not node.get("input")
        return _call(node.get("id"), node, "partial_json" if streamed else "input")
    is_item = "name" in node or "call_id" in node
    if kind in ("function_call", "mcp_call", "custom_tool_call") and is_item:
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


def _wrapped_call(node: dict[str, Json]) -> StoredCall | None:
    if isinstance(inner := node.get("function"), dict) and "arguments" in inner:
        return _call(node.get("id"), inner, "arguments")
    if isinstance(inner := node.get("custom"), dict) and "input" in inner:
        return _call(node.get("id"), inner, None)
    if isinstance(inner := node.get("toolUse"), dict):
        return _call(inner.get("toolUseId"), inner, "input")
    if isinstance(inner := node.get("functionCall") or node.get("function_call"), dict):
        return _call(inner.get("id"), inner, "arguments" if "arguments" in inner else "args")
    if node.get("method") == "tools/call" and isinstance(inner := node.get("params"), dict):
        # A JSON-RPC id starts again with each connection, and MCP re-sends nothing.
        return _call(None, inner, "arguments")
    return None


def _framework_call(node: dict[str, Json]) -> StoredCall | None:
    """The AI SDK's model and UI messages, and Pydantic AI's."""
    kind = str(node.get("part_kind") or node.get("type"))
    key = next((key for key in ("input", "args", "rawInput") if node.get(key) is not None), None)
    if kind != "tool-call" and not (key and "toolCallId" in node):
        return None
    # A UI part's type is "tool-" and the name.
    name = node.get("toolName") or node.get("tool_name") or kind.removeprefix("tool-")
    id_ = node.get("toolCallId") or node.get("tool_call_id")
    return _call(id_, node | {"name": name}, key or "input")


def _bare_call(node: dict[str, Json]) -> StoredCall | None:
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


def _call(id_: Json, holder: dict[str, Json], key: str | None) -> StoredCall:
    if not isinstance(name := holder.get("name"), str):
        name = ""
    if isinstance(namespace := holder.get("namespace"), str):
        name = f"{namespace}.{name}"
    if key is None:
        return StoredCall(id_, name, None)
    arguments = decoded(holder.get(key))
    is_empty = arguments is None or (isinstance(arguments, str) and not arguments.strip())
    return StoredCall(id_, name, {} if is_empty else arguments)
