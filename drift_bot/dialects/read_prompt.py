"""A request's system prompt and turns as one list of `PromptPart`s, whatever the API.

Spellings that give the model the same prompt become equal here: a string and a list of one text
block, a null and a missing field, the order of a message's keys. A field that is not known stays.
"""

import marshal
from collections.abc import Iterator
from functools import lru_cache

from msgspec.structs import replace

from drift_bot.block import SYSTEM_KEYS, SYSTEM_ROLES, Json, JsonObject, PartKind, PromptPart
from drift_bot.block.encoding import as_list, camel_keys, first, objects, read_table, without

_MARKER_KEYS = ("cache_control", "cachePoint", "prompt_cache_breakpoint")
_NAMES = read_table("dialects/parts.toml")
_DEFAULTS = _NAMES["defaults"]


def prompt_parts(body: JsonObject, turns_key: str | None, turns: list[Json]) -> list[PromptPart]:
    found: list[PromptPart] = []
    for key in SYSTEM_KEYS:
        found += [replace(part, in_system=True) for part in _system_parts(key, body.get(key))]
    # System messages belong to the system prompt only until the first other turn.
    in_system = True
    for index, turn in enumerate(turns):
        if not isinstance(turn, dict):
            turn = {"role": "user", "content": turn}
        in_system = in_system and turn.get("role") in SYSTEM_ROLES
        found += _remembered_parts(f"{turns_key}[{index}]", marshal.dumps(turn, 2), in_system)

    parts: list[PromptPart] = []
    for part in found:
        if part.content:
            parts.append(part)
        elif part.marker and parts:
            # A marker with no content, as Bedrock's `cachePoint` is, closes the part before it.
            parts[-1] = replace(parts[-1], marker=part.marker)
    return parts


@lru_cache(maxsize=4096)
def _remembered_parts(place: str, turn: bytes, in_system: bool) -> list[PromptPart]:
    """Each request repeats the turns of the one before. `marshal` is the quickest key for one."""
    parts = _turn_parts(place, marshal.loads(turn))
    return [replace(part, in_system=in_system) for part in parts if part.content or part.marker]


def loaded_tools(turns: list[Json]) -> list[JsonObject]:
    """List the tools that a search has put among the turns of a Responses request."""
    tools = []
    for turn in objects(turns):
        if turn.get("type") in ("tool_search_output", "additional_tools"):
            tools += objects(turn.get("tools"))
    return tools


def split_marker(node: JsonObject) -> tuple[JsonObject, Json]:
    """Give `node` without its own cache marker, and that marker or None."""
    marker = first(node[key] for key in _MARKER_KEYS if node.get(key))
    bare = without(node, *_MARKER_KEYS)
    # The AI SDK keeps a marker among the options of one provider.
    if isinstance(node.get("providerOptions"), dict):
        others = bare["providerOptions"] = {}
        for provider, options in node["providerOptions"].items():
            if isinstance(options, dict):
                options = dict(options)
                for key in ("cacheControl", *_MARKER_KEYS):
                    marker = options.pop(key, None) or marker
            if options:
                others[provider] = options
        if not others:
            del bare["providerOptions"]
    return bare, marker


def without_markers(value: Json) -> Json:
    """Take out the cache markers at every depth, and the items that were nothing else."""
    if isinstance(value, dict):
        return {key: without_markers(item) for key, item in split_marker(value)[0].items()}
    if isinstance(value, list):
        return [item for item in map(without_markers, value) if item != {}]
    return value


def _system_parts(key: str, value: Json) -> list[PromptPart]:
    # `instructions` keeps a role of its own, so moving a prompt into a system message is a change.
    role = key if key == "instructions" else "system"
    if isinstance(value, dict) and "parts" in value:
        value = list(map(camel_keys, as_list(value["parts"])))
    if not isinstance(value, list):
        return [_part(key, role, value)]
    return [_part(f"{key}[{index}]", role, item) for index, item in enumerate(value)]


def _turn_parts(place: str, turn: JsonObject) -> Iterator[PromptPart]:
    if "role" not in turn and "parts" not in turn:
        # It is an item of the Responses or Interactions API, so only its type tells who wrote it.
        kind = str(turn.get("type"))
        is_users = kind.endswith(tuple(_NAMES["user_type_endings"])) and kind != "model_output"
        yield _part(place, "user" if is_users else "assistant", turn)
        return
    turn, marker = split_marker(turn)
    fields = _given(turn)
    stated_role = str(fields.pop("role", "user"))
    role = _NAMES["roles"].get(stated_role, stated_role)
    # The AI SDK's tool turn holds a list of results. In the other APIs it is one result.
    holds_one = "tool_call_id" in fields or isinstance(fields.get("content"), str)
    is_result = stated_role == "function" or (stated_role == "tool" and holds_one)
    if is_result and "parts" not in fields:
        yield _part(place, role, {**fields, "type": "tool_result"})
    else:
        yield from _message_parts(place, role, fields)
    # A marker on the whole message closes its last part.
    yield PromptPart(place, role, "other", {}, marker=marker)


def _message_parts(place: str, role: str, fields: JsonObject) -> Iterator[PromptPart]:
    for name in _NAMES["reasoning_fields"]:
        # An empty text counts, since some models refuse a turn that lacks the field.
        if (reasoning := fields.pop(name, None)) not in (None, []):
            yield PromptPart(place, role, "reasoning", {name: reasoning})
    items = list(as_list(fields.pop("content", None)))
    items += map(camel_keys, as_list(fields.pop("parts", None)))
    items += as_list(fields.pop("tool_calls", None))
    if legacy_call := fields.pop("function_call", None):
        items.append({"function": legacy_call})
    for item in items:
        yield _part(place, role, item)
    # A client sends an id, status or index back only because the provider's reply had it.
    yield PromptPart(place, role, "other", without(fields, "type", "id", "status", "index"))


def _part(place: str, role: str, item: Json) -> PromptPart:
    """Read one block of a turn, and give its fields the names that `PromptPart` documents."""
    if not isinstance(item, dict):
        item = {"text": item}
    item, marker = split_marker(item)
    fields = _given(item)
    kind = _kind(fields)
    spelling = _NAMES["kinds"][kind]
    if wrapper := first(key for key in spelling["wrappers"] if isinstance(fields.get(key), dict)):
        fields = without(fields, wrapper) | _given(fields[wrapper])
    call_id = first(str(fields[key]) for key in spelling["ids"] if key in fields)
    fields = without(fields, *spelling["ids"], *spelling["dropped"])
    fields = {spelling["renamed"].get(key, key): value for key, value in fields.items()}
    if kind == "result" and fields.get("status") in ("success", "completed"):
        del fields["status"]
    if kind == "result" and not isinstance(fields.get("output"), dict):
        # It is a text or a list of blocks, and one of those may carry a marker.
        blocks = [_part(place, role, block) for block in as_list(fields.get("output"))]
        fields["output"] = [block.content for block in blocks if block.content]
        marker = marker or first(block.marker for block in reversed(blocks) if block.marker)
    if fields == {"text": ""}:
        fields = {}
    return PromptPart(place, role, kind, dict(sorted(fields.items())), call_id, marker)


def _kind(fields: JsonObject) -> PartKind:
    stated = fields.get("type", "text")
    for kind in ("call", "result", "reasoning"):
        spelling = _NAMES["kinds"][kind]
        if stated in spelling["types"] or fields.keys() & spelling["wrappers"]:
            return kind
    if fields.get("thought") or "reasoningContent" in fields:  # Gemini's and Bedrock's
        return "reasoning"
    if stated in _NAMES["kinds"]["text"]["types"] and isinstance(fields.get("text"), str):
        return "text"
    return "other"


def _given(fields: JsonObject) -> JsonObject:
    """Drop the fields that are null or that only state a default."""
    return {key: value for key, value in fields.items() if value not in (None, _DEFAULTS.get(key))}
