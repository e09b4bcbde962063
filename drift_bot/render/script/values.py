"""Made-up arguments and answers that let a program go on.

`booleans` is the value that every boolean in them gets, since a guardrail stops on one of the two.
"""

import functools
import json
import re

from drift_bot.block import Form, Json, Tool, compact, map_leaves, value_at
from drift_bot.dialects import answer_schema

_SEARCHED_CHARS = 4000
# Such as: with the keys "route" and "reason".
_NAMED_KEYS = r"""(?i)\b(?:keys?|fields?|propert(?:y|ies))\b:? ((["'`]?\w+["'`]?(,? and |, )?)+)"""


def valid_arguments(tool: Tool, booleans: bool = True) -> dict[str, Json] | None:
    """Makes up arguments that fit the tool's schema. Gives None if it finds none."""
    if not value_at(tool.schema, "properties") and not value_at(tool.schema, "$ref"):
        return {}
    value = _valid_value(compact(tool.schema), tool.has_typed_schema, booleans)
    return value if isinstance(value, dict) else None


def json_answer(form: Form, booleans: bool) -> str | None:
    """Makes up an answer for a request that asks for JSON, by a setting or in its prompt."""
    if tool := answer_schema(form):
        value = _valid_value(compact(tool.schema), tool.has_typed_schema, booleans)
        return compact(value or {}).decode()
    system = [part for part in form.parts if part.in_system]
    question = [part for part in form.parts if part.role == "user" and part.kind == "text"][-1:]
    text = "\n".join(str(part.content.get("text", "")) for part in system + question)
    if mention := re.search(r"\b(?:JSON|json)\b", text):
        return compact(_as_described(text[mention.start() :][:_SEARCHED_CHARS], booleans)).decode()
    return "{}" if form.wants_json else None


def first_json_in(text: str) -> Json:
    """Gives the first object or array, or None if there is none or it does not parse."""
    start = re.search(r'\{\s*"|\[\s*[{"]', text)
    try:
        return start and json.JSONDecoder().raw_decode(text, start.start())[0]
    except (ValueError, RecursionError):  # JSON inside a string has passed no limit
        return None


def _as_described(text: str, booleans: bool) -> Json:
    """Makes the value that a prompt shows or describes, after it has first mentioned JSON."""
    shown = first_json_in(text)
    if isinstance(value_at(shown, "properties"), dict):
        return _valid_value(compact(shown), False, booleans) or {}
    if shown:
        return shown
    # A sketch, such as {"done": true or false, "steps": [...]}, does not parse. The first letters
    # of each value tell its kind.
    kinds = {"[": ["example"], "int": 1, "num": 1} | dict.fromkeys(("tru", "fal", "boo"), booleans)
    value: dict[str, Json] = {}
    for key, word, sketch in re.findall(r'"(\w+)": *<?(?:"([\w -]+)"|(\[|\w{0,3}))', text):
        value.setdefault(key, word or kinds.get(sketch, "example"))
    if not value and (named := re.search(_NAMED_KEYS, text)):
        value = {key: "example" for key in re.findall(r"\w+", named[1]) if key != "and"}
    return [value or "example"] if re.match(r"(?i)json (array|list)", text) else value


@functools.lru_cache(maxsize=1024)  # every request of a conversation lists the same tools
def _valid_value(schema: bytes, is_typed: bool, booleans: bool) -> Json:
    from drift_bot.block.schema.examples import example_of  # slow to import

    def sort_enum(node: dict[str, Json]) -> Json:
        # The first member is chosen, and it must be the same one on both sides.
        if isinstance(node.get("enum"), list):
            node["enum"].sort(key=compact)
        return node

    def preferred(value: Json) -> Json:
        # Keys are sorted, so that the order of a schema's properties does not show in the value.
        value = json.loads(compact(value, sort_keys=True))
        return map_leaves(value, lambda leaf, _: booleans if isinstance(leaf, bool) else leaf)

    holder = {"parameters": json.loads(schema, object_hook=sort_enum)}
    tool = Tool("", "anthropic", (), holder, holder, ("parameters",), has_typed_schema=is_typed)
    return example_of(tool, prefer=preferred)
