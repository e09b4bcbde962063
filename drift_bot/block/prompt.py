"""A request's system prompt and turns as one list of parts, whatever the API.

Spellings that give the model the same prompt become equal here: a string and a list of one text
block, a null and a missing field, the order of a message's keys. A field that is not known stays.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from drift_bot.block.encoding import Json
from drift_bot.block.request import SYSTEM_KEYS, SYSTEM_ROLES, Request, split_marker

PartKind = Literal["text", "call", "result", "reasoning", "other"]

_TEXT_TYPES = (None, "text", "input_text", "output_text")
_CALL_TYPES = ("tool_use", "tool-call", "function", "function_call", "custom_tool_call")
_RESULT_TYPES = (
    "tool_result",
    "tool-result",
    "function_result",
    "function_call_output",
    "custom_tool_call_output",
)
_REASONING_TYPES = ("thinking", "redacted_thinking", "reasoning")
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
# Gemini and Bedrock put a call or a result inside one of these keys.
_CALL_WRAPPERS = ("functionCall", "toolUse", "function")
_RESULT_WRAPPERS = ("functionResponse", "toolResult")
_CALL_ID_FIELDS = ("call_id", "tool_call_id", "tool_use_id", "toolUseId", "toolCallId", "id")
_USER_ITEMS = ("_output", "_response", "_result", "_input", "text")
_ROLES = {"model": "assistant", "tool": "user", "function": "user"}
# What a client sends back because the provider's reply had it.
_BOOKKEEPING = ("id", "status", "index")
_DEFAULTS: dict[str, Json] = {
    "annotations": [],
    "caller": {"type": "direct"},
    "citations": [],
    "is_error": False,
    "logprobs": [],
    "tool_calls": [],
}


@dataclass(frozen=True)
class PromptPart:
    place: str
    """Such as "system[1]" or "messages[3]". The parts of one turn have one place."""
    role: str
    kind: PartKind
    content: dict[str, Json]
    """A text has "text", a call "name" and "arguments", and a result "output"."""
    call_id: str | None = None
    marker: Json = None
    """The cache marker that closes this part."""
    in_system: bool = False
    """It is in the system prompt. A system message later in the conversation is a turn."""

    @property
    def value(self) -> Json:
        """The text of a plain text, and otherwise the whole content."""
        return self.content["text"] if self.content.keys() == {"text"} else self.content


def prompt_parts(request: Request) -> list[PromptPart]:
    parts: list[PromptPart] = []
    for key in SYSTEM_KEYS:
        for part in _system_parts(key, request.body.get(key)):
            _append(parts, replace(part, in_system=True))
    in_system = True
    for index, turn in enumerate(request.turns):
        if not isinstance(turn, dict):
            turn = {"role": "user", "content": turn}
        in_system = in_system and turn.get("role") in SYSTEM_ROLES
        for part in _turn_parts(f"{request.turns_key}[{index}]", turn):
            _append(parts, replace(part, in_system=in_system))
    return parts


def camel_case(name: str) -> str:
    """Gemini takes each field's name in either case: https://protobuf.dev/programming-guides/json/"""
    return re.sub(r"_([a-z])", lambda found: found[1].upper(), name)


def _append(parts: list[PromptPart], part: PromptPart) -> None:
    """A marker with no content, as Bedrock's `cachePoint` is, closes the part before it."""
    if part.content:
        parts.append(part)
    elif part.marker and parts:
        parts[-1] = replace(parts[-1], marker=part.marker)


def _system_parts(key: str, value: Json) -> Iterator[PromptPart]:
    role = key if key == "instructions" else "system"
    if isinstance(value, dict) and "parts" in value:
        value = _gemini_parts(value["parts"])
    if not isinstance(value, list):
        yield _part(key, role, value)
        return
    for index, item in enumerate(value):
        yield _part(f"{key}[{index}]", role, item)


def _turn_parts(place: str, turn: dict[str, Json]) -> Iterator[PromptPart]:
    if "role" not in turn and "parts" not in turn:  # an item of the Responses or Interactions API
        from_user = str(turn.get("type")).endswith(_USER_ITEMS) and turn["type"] != "model_output"
        yield _part(place, "user" if from_user else "assistant", turn)
        return
    turn, marker = split_marker(turn)
    fields = _given(turn)
    stated_role = str(fields.pop("role", "user"))
    role = _ROLES.get(stated_role, stated_role)
    if stated_role == "function" or (stated_role == "tool" and "tool_call_id" in fields):
        yield _part(place, role, {**fields, "type": "tool_result"})
    else:
        yield from _message_parts(place, role, fields)
    yield PromptPart(place, role, "other", {}, marker=marker)


def _message_parts(place: str, role: str, fields: dict[str, Json]) -> Iterator[PromptPart]:
    for name in _REASONING_FIELDS:
        # An empty text counts, since some models refuse a turn that lacks the field.
        if (reasoning := fields.pop(name, None)) not in (None, []):
            yield PromptPart(place, role, "reasoning", {name: reasoning})
    items = [
        *_as_list(fields.pop("content", None)),
        *_gemini_parts(fields.pop("parts", None)),
        *_as_list(fields.pop("tool_calls", None)),
    ]
    if legacy_call := fields.pop("function_call", None):
        items.append({"function": legacy_call})
    for item in items:
        yield _part(place, role, item)
    yield PromptPart(place, role, "other", _without(fields, "type", *_BOOKKEEPING))


def _gemini_parts(parts: Json) -> list[Json]:
    return [
        {camel_case(key): value for key, value in part.items()} if isinstance(part, dict) else part
        for part in _as_list(parts)
    ]


def _part(place: str, role: str, item: Json) -> PromptPart:
    if not isinstance(item, dict):
        item = {"text": item}
    item, marker = split_marker(item)
    fields = _given(item)
    kind = _kind(fields)
    call_id = None
    if kind in ("call", "result"):
        fields = _unwrapped(fields)
        call_id = next((str(fields[key]) for key in _CALL_ID_FIELDS if key in fields), None)
        fields = _without(fields, "type", "index", *_CALL_ID_FIELDS)
        fields = _renamed(fields, "name", "toolName")
    if kind == "call":
        fields = _renamed(_without(fields, "status"), "arguments", "input", "args")
    elif kind == "result":
        fields, inner_marker = _result(fields)
        marker = marker or inner_marker
    elif kind == "reasoning":
        # Its id stays: the provider looks up stored reasoning by it.
        fields = _without(fields, "status", "index")
    elif kind == "text":
        fields = _without(fields, "type")
    if fields == {"text": ""}:
        fields = {}
    return PromptPart(place, role, kind, dict(sorted(fields.items())), call_id, marker)


def _kind(fields: dict[str, Json]) -> PartKind:
    stated = fields.get("type")
    if stated in _CALL_TYPES or not fields.keys().isdisjoint(_CALL_WRAPPERS):
        return "call"
    if stated in _RESULT_TYPES or not fields.keys().isdisjoint(_RESULT_WRAPPERS):
        return "result"
    if stated in _REASONING_TYPES or fields.get("thought") or "reasoningContent" in fields:
        return "reasoning"
    return "text" if stated in _TEXT_TYPES and isinstance(fields.get("text"), str) else "other"


def _unwrapped(fields: dict[str, Json]) -> dict[str, Json]:
    for key in (*_CALL_WRAPPERS, *_RESULT_WRAPPERS):
        if isinstance(fields.get(key), dict):
            return _without(fields, key) | _given(fields[key])
    return fields


def _result(fields: dict[str, Json]) -> tuple[dict[str, Json], Json]:
    """A result's fields, and any marker that was on a block inside it."""
    fields = _renamed(fields, "output", "content", "response", "result")
    if fields.get("status") in ("success", "completed"):
        del fields["status"]
    output = fields.get("output", "")
    if isinstance(output, dict):
        return fields, None
    blocks = [_part("", "user", item) for item in _as_list(output)]
    fields["output"] = [block.content for block in blocks if block.content]
    return fields, next((block.marker for block in reversed(blocks) if block.marker), None)


def _as_list(value: Json) -> list[Json]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _given(fields: dict[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in fields.items() if value not in (None, _DEFAULTS.get(key))}


def _without(fields: dict[str, Json], *names: str) -> dict[str, Json]:
    return {key: value for key, value in fields.items() if key not in names}


def _renamed(fields: dict[str, Json], name: str, *others: str) -> dict[str, Json]:
    return {name if key in others else key: value for key, value in fields.items()}
