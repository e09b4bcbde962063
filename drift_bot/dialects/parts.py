"""A request's system prompt and turns as one list of parts, whatever the API.

Spellings that give the model the same prompt become equal here: a string and a list of one text
block, a null and a missing field, the order of a message's keys. A field that is not known stays.
"""

import marshal
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from drift_bot.block.encoding import Json, camel_case
from drift_bot.block.form import PartKind, PromptPart
from drift_bot.block.request import SYSTEM_KEYS, SYSTEM_ROLES

MARKER_KEYS = ("cache_control", "cachePoint", "prompt_cache_breakpoint")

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
_REASONING_FIELDS = (
    *("reasoning_content", "reasoning", "reasoning_details"),
    *("thinking_blocks", "thinking"),
)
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


def prompt_parts(
    body: dict[str, Json], turns_key: str | None, turns: list[Json]
) -> list[PromptPart]:
    parts: list[PromptPart] = []
    for key in SYSTEM_KEYS:
        for part in _system_parts(key, body.get(key)):
            _append(parts, replace(part, in_system=True))
    in_system = True
    for index, turn in enumerate(turns):
        if not isinstance(turn, dict):
            turn = {"role": "user", "content": turn}
        in_system = in_system and turn.get("role") in SYSTEM_ROLES
        for part in _remembered_parts(f"{turns_key}[{index}]", marshal.dumps(turn, 2), in_system):
            _append(parts, part)
    return parts


@lru_cache(maxsize=4096)
def _remembered_parts(place: str, turn: bytes, in_system: bool) -> list[PromptPart]:
    """Each request repeats the turns of the one before. `marshal` is the quickest key for one."""
    parts = _turn_parts(place, marshal.loads(turn))
    return [replace(part, in_system=in_system) for part in parts if part.content or part.marker]


def loaded_tools(turns: list[Json]) -> list[dict[str, Json]]:
    """The tools that a search has put among the turns of a Responses request."""
    kinds = ("tool_search_output", "additional_tools")
    tools = []
    for turn in objects(turns):
        if turn.get("type") in kinds:
            tools += objects(turn.get("tools"))
    return tools


def objects(values: Json) -> list[dict[str, Json]]:
    """The objects in a list. A body can hold anything, and what is no list has none."""
    if not isinstance(values, list):
        return []
    return [value for value in values if isinstance(value, dict)]


def split_marker(node: dict[str, Json]) -> tuple[dict[str, Json], Json]:
    """`node` without its own cache marker, and that marker or None."""
    marker = next((node[key] for key in MARKER_KEYS if node.get(key)), None)
    bare = {key: value for key, value in node.items() if key not in MARKER_KEYS}
    # The AI SDK keeps a marker among the options of one provider.
    if isinstance(by_provider := node.get("providerOptions"), dict):
        others = {}
        for provider, options in by_provider.items():
            if isinstance(options, dict):
                options = dict(options)
                for key in ("cacheControl", *MARKER_KEYS):
                    marker = options.pop(key, None) or marker
            if options:
                others[provider] = options
        bare["providerOptions"] = others
        if not others:
            del bare["providerOptions"]
    return bare, marker


def camel_value_at(node: Json, *path: str) -> Json:
    """As `value_at`, but a key may also be written in snake case."""
    for step in path:
        members = node.items() if isinstance(node, dict) else ()
        node = next((value for key, value in members if camel_case(key) == step), None)
    return node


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
    # The AI SDK's tool turn holds a list of results. In the other APIs it is one result.
    is_result = "tool_call_id" in fields or isinstance(fields.get("content"), str)
    if "parts" not in fields and (
        stated_role == "function" or (stated_role == "tool" and is_result)
    ):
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
    yield PromptPart(place, role, "other", without(fields, "type", *_BOOKKEEPING))


def _gemini_parts(parts: Json) -> list[Json]:
    renamed = []
    for part in _as_list(parts):
        if isinstance(part, dict):
            part = {camel_case(key): value for key, value in part.items()}
        renamed.append(part)
    return renamed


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
        fields = without(fields, "type", "index", *_CALL_ID_FIELDS)
        fields = _renamed(fields, "name", "toolName", "tool_name")
    if kind == "call":
        fields = _renamed(without(fields, "status"), "arguments", "input", "args")
    elif kind == "result":
        fields, inner_marker = _result(fields)
        marker = marker or inner_marker
    elif kind == "reasoning":
        # Its id stays: the provider looks up stored reasoning by it.
        fields = without(fields, "status", "index")
    elif kind == "text":
        fields = without(fields, "type")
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
            return without(fields, key) | _given(fields[key])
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


def without(fields: dict[str, Json], *names: str) -> dict[str, Json]:
    return {key: value for key, value in fields.items() if key not in names}


def _renamed(fields: dict[str, Json], name: str, *others: str) -> dict[str, Json]:
    new_names = dict.fromkeys(others, name)
    return {new_names.get(key, key): value for key, value in fields.items()}
