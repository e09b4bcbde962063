"""Made-up arguments and answers that let a program go on."""

import functools
import json
import re

from drift_bot.block.encoding import Json, compact
from drift_bot.block.model import Block, Tool
from drift_bot.block.request import value_at
from drift_bot.dialects import answer_schema

_SEARCHED_CHARS = 4000
# Such as: with the keys "route" and "reason".
_NAMED_KEYS = (
    r"(?i)\b(?:keys?|fields?|propert(?:y|ies))\b:? ((?:[\"'`]?\w+[\"'`]?(?:,? and |, )?)+)"
)


def valid_arguments(tool: Tool, booleans: bool = True) -> dict[str, Json] | None:
    """None if none were found."""
    if not value_at(tool.schema, "properties") and not value_at(tool.schema, "$ref"):
        return {}
    value = _valid_value(compact(tool.schema), tool.has_typed_schema, booleans)
    return value if isinstance(value, dict) else None


def json_answer(block: Block, booleans: bool) -> str | None:
    """None unless the request asks for JSON, by a setting or in its prompt."""
    assert block.form
    if tool := answer_schema(block.form):
        return compact(
            _valid_value(compact(tool.schema), tool.has_typed_schema, booleans) or {}
        ).decode()
    system = [part for part in block.prompt if part.in_system]
    question = [part for part in block.prompt if part.role == "user" and part.kind == "text"][-1:]
    text = "\n".join(str(part.content.get("text", "")) for part in system + question)
    mentions = [found.start() for found in re.finditer(r"\b(?:JSON|json)\b", text)]
    if not mentions:
        return "{}" if block.form.wants_json else None
    return compact(_as_described(text[mentions[0] :][:_SEARCHED_CHARS], booleans)).decode()


def object_in(text: str) -> dict[str, Json]:
    found = _first_value(text)
    return found if isinstance(found, dict) else {}


def _as_described(text: str, booleans: bool) -> Json:
    """The value that a prompt shows or describes, after it has first mentioned JSON."""
    shown = _first_value(text)
    if isinstance(value_at(shown, "properties"), dict):
        return _valid_value(compact(shown), False, booleans) or {}
    if shown:
        return shown
    # A sketch, such as {"done": true or false, "steps": [...]}, does not parse.
    value: dict[str, Json] = {}
    kinds = {
        "[": ["example"],
        "tru": booleans,
        "fal": booleans,
        "boo": booleans,
        "int": 1,
        "num": 1,
    }
    for key, sketch in re.findall(r'"(\w+)": *<?("[\w -]+"|\[|\w{0,3})', text):
        is_text = sketch.startswith('"')
        value.setdefault(key, sketch.strip('"') if is_text else kinds.get(sketch, "example"))
    if not value and (named := re.search(_NAMED_KEYS, text)):
        value = {key: "example" for key in re.findall(r"\w+", named[1]) if key != "and"}
    if re.match(r"(?i)json (array|list)", text):
        return [value or "example"]
    return value


def _first_value(text: str) -> Json:
    start = re.search(r'\{\s*"|\[\s*[{"]', text)
    try:
        return start and json.JSONDecoder().raw_decode(text, start.start())[0]
    except (ValueError, RecursionError):  # JSON inside a string has passed no limit
        return None


@functools.lru_cache(maxsize=1024)  # every request of a conversation lists the same tools
def _valid_value(schema: bytes, is_typed: bool, booleans: bool) -> Json:
    # Imported here, since only `capture` needs the schema machinery when nothing has changed.
    from drift_bot.block.schema.examples import example_of

    holder = {"parameters": _with_sorted_enums(json.loads(schema))}
    tool = Tool("", "anthropic", (), holder, holder, ("parameters",), has_typed_schema=is_typed)
    return example_of(tool, prefer=lambda value: _with_booleans(value, booleans))


def _with_sorted_enums(schema: Json) -> Json:
    """The first member is chosen, and it must be the same one on both sides."""
    if isinstance(schema, list):
        return [_with_sorted_enums(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: _with_sorted_enums(item) for key, item in schema.items()}
    if isinstance(schema.get("enum"), list):
        schema["enum"].sort(key=compact)
    return schema


def _with_booleans(value: Json, booleans: bool) -> Json:
    """Also sorts keys, so that the order of a schema's properties does not show in the value."""
    if isinstance(value, dict):
        return {key: _with_booleans(value[key], booleans) for key in sorted(value)}
    if isinstance(value, list):
        return [_with_booleans(item, booleans) for item in value]
    return booleans if isinstance(value, bool) else value
