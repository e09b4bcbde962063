"""The spans of OpenTelemetry and OpenInference, and the like rows of Langfuse and LangSmith."""

import re
from collections.abc import Collection
from typing import Literal

from drift_bot.block.encoding import Json
from drift_bot.block.request import value_at
from drift_bot.history.dialects import StoredCall, decoded

SpanKind = Literal["model", "tool", "other"]

SPAN_STARTS = ("start_time", "startTime", "startTimeUnixNano", "timeUnixNano")
KIND_KEYS = frozenset({"run_type", "traceId", "trace_id", "gen_ai", "openinference", "langfuse"})
"""`kind_of` needs one of these."""

_ATTRIBUTE_PREFIXES = (
    *("gen_ai.", "llm.", "openinference.", "langfuse.", "ai.", "session."),
    *("attributes.", "context.", "message.", "tool_call."),  # as Phoenix exports them
)
_KINDS: dict[str, SpanKind] = {
    **dict.fromkeys(("llm", "chat_model", "generation"), "model"),
    **dict.fromkeys(("chat", "generate_content", "text_completion"), "model"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
}
_KIND_PATHS = (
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


def is_flattened(keys: Collection[str]) -> bool:
    """Whether `unflattened` may change an object with these keys."""
    is_otlp = "startTimeUnixNano" in keys or "timeUnixNano" in keys
    return is_otlp or any(key.startswith(_ATTRIBUTE_PREFIXES) for key in keys)


def unflattened(node: dict[str, Json]) -> dict[str, Json]:
    """Attributes such as "llm.output_messages.0.message.role" as nested objects and arrays."""
    root: dict[str, Json] = {}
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
    if "llm" in root and value_at(root, "llm", "output_messages"):
        # OpenInference keeps the raw request and reply as well, and so each call twice.
        root.pop("input", None)
        root.pop("output", None)
    return {key: _with_arrays(value) for key, value in root.items()}


def kind_of(node: dict[str, Json]) -> SpanKind | None:
    """None for an object that does not say, as most are not spans."""
    stated = next((found for path in _KIND_PATHS if (found := value_at(node, *path))), None)
    if stated is None and ("startTime" in node or "start_time" in node):
        stated = node.get("type")
    return _KINDS.get(stated.lower(), "other") if isinstance(stated, str) else None


def ended_in_a_call(node: dict[str, Json]) -> bool:
    """A model's span says why the reply ended, even when its content is not recorded."""
    return bool(_ENDED_IN_A_CALL.search(str(node)))


def tool_run(node: dict[str, Json]) -> StoredCall | None:
    """The call that a tool's own span ran, if it recorded the arguments."""
    for name_path, arguments_path in _TOOL_RUN_PATHS:
        name, arguments = value_at(node, *name_path), decoded(value_at(node, *arguments_path))
        if isinstance(name, str) and isinstance(arguments, dict):
            # Some tracers fill in the handler's defaults, and it may still take a removed field.
            given = {key: value for key, value in arguments.items() if value is not None}
            return StoredCall(value_at(node, "gen_ai", "tool", "call", "id"), name, given, ran=True)
    return None


class _Dotted(dict[str, Json]):
    """An object that was made from the dots in keys, as against one that was a value."""


def _as_members(value: Json) -> dict[str, Json]:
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
