"""How each provider writes a tool call down."""

import json

import msgspec

from drift_bot.block.encoding import Json

# Definitions, results and stream fragments can look like calls, or quote them.
NOT_CALLS_UNDER = frozenset(
    {"tools", "functions", "toolConfig", "delta"}
    | {"functionResponse", "function_response", "toolResult", "toolUseResult"}
)
_NOT_CALLS = (
    "tool_result",
    "tool-result",
    "mcp_tool_result",
    "function_call_output",
    "server_tool_use",
    "mcp_approval_request",
    "content_block_start",
    "response.output_item.added",
    "response.function_call_arguments.done",
)
NOT_CALL_KEYS = frozenset({"type", "tool_call_id", "jsonrpc"})
"""`holds_no_calls` needs one of these keys, and `call_in` one of the next."""
CALL_KEYS = frozenset(
    {"name", "function", "custom", "toolUse", "functionCall", "function_call", "method"}
    | {"toolName", "tool_name"}
)


class Call(msgspec.Struct, gc=False):
    id: Json
    name: str
    arguments: Json
    """None for the free text of a custom tool, which no schema judges."""
    guessed: bool = False
    """It only has a call's keys, so its name may be somebody's data."""


def holds_no_calls(node: dict[str, Json]) -> bool:
    if node.get("type") in _NOT_CALLS or ("tool_call_id" in node and "content" in node):
        return True
    return "jsonrpc" in node and node.get("method") != "tools/call"


def call_in(node: dict[str, Json]) -> Call | None:
    if "messages" in node:  # a request, whose own `function_call` is a choice of tool
        return None
    kind = node.get("type")
    if kind in ("tool_use", "mcp_tool_use"):
        return _call(node.get("id"), node, "input")
    if kind in ("function_call", "mcp_call", "custom_tool_call") and "name" in node:
        key = None if kind == "custom_tool_call" else "arguments"
        return _call(node.get("call_id") or node.get("id"), node, key)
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
    return _framework_call(node) or _bare_call(node)


def _framework_call(node: dict[str, Json]) -> Call | None:
    """The AI SDK's and Pydantic AI's stored messages."""
    if "tool-call" not in (node.get("type"), node.get("part_kind")):
        return None
    holder = node | {"name": node.get("toolName") or node.get("tool_name")}
    id_ = node.get("toolCallId") or node.get("tool_call_id")
    return _call(id_, holder, "input" if "input" in node else "args")


def _bare_call(node: dict[str, Json]) -> Call | None:
    """An MCP call's parameters, or LangChain's form. A traced model request has these keys too."""
    key = "arguments" if "arguments" in node else "args"
    value = node.get(key)
    if isinstance(value, dict):
        is_call = not ("model" in value and ("messages" in value or "contents" in value))
    else:
        is_call = key == "arguments" and isinstance(value, str)
    if not is_call or "name" not in node:
        return None
    return msgspec.structs.replace(_call(node.get("id"), node, key), guessed=True)


def _call(id_: Json, holder: dict[str, Json], key: str | None) -> Call:
    if not isinstance(name := holder.get("name"), str):
        name = ""
    if isinstance(namespace := holder.get("namespace"), str):
        name = f"{namespace}.{name}"
    return Call(id_, name, None if key is None else _arguments(holder.get(key)))


def _arguments(value: Json) -> Json:
    if isinstance(value, str):
        try:
            value = json.loads(value) if value.strip() else None
        except ValueError:
            return value
    return {} if value is None else value
