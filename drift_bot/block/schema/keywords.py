"""One schema object's keywords, from any draft or from Gemini's dialect, in 2020-12's terms."""

import math
import re
from collections.abc import Callable
from typing import Literal

from drift_bot.block.encoding import Json
from drift_bot.block.prompt import camel_case

Draft = Literal["draft-07", "2020-12", "gemini"]

TYPES = ("string", "integer", "number", "boolean", "object", "array", "null")
ONE_SCHEMA = frozenset(
    {"items", "contains", "unevaluatedItems", "not", "if", "then", "else"}
    | {"additionalProperties", "propertyNames", "unevaluatedProperties", "contentSchema"}
)
SCHEMA_LIST = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
SCHEMA_MAP = frozenset({"properties", "patternProperties", "dependentSchemas"})
SUBSCHEMA_KEYWORDS = ONE_SCHEMA | SCHEMA_LIST | SCHEMA_MAP
DEFINITIONS = ("$defs", "definitions", "defs")

_COUNTS = frozenset(
    {"minLength", "minItems", "minProperties", "minContains"}
    | {"maxLength", "maxItems", "maxProperties", "maxContains"}
)
_BOUNDS = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"})
_AFTER_DRAFT_07 = frozenset(
    {"prefixItems", "unevaluatedItems", "unevaluatedProperties", "minContains", "maxContains"}
    | {"dependentRequired", "dependentSchemas"}
)
_NEEDS_SPELLING_OUT = frozenset(
    {"items", "additionalItems", "dependencies", "exclusiveMinimum", "exclusiveMaximum"}
)


def _is_schema(value: Json) -> bool:
    return isinstance(value, dict | bool)


def _is_number(value: Json) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _is_names(value: Json) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


WELL_FORMED: dict[str, Callable[[Json], bool]] = {
    **dict.fromkeys(ONE_SCHEMA, _is_schema),
    **dict.fromkeys(SCHEMA_LIST, lambda v: isinstance(v, list) and all(map(_is_schema, v))),
    **dict.fromkeys(SCHEMA_MAP, lambda v: isinstance(v, dict) and all(map(_is_schema, v.values()))),
    **dict.fromkeys(_COUNTS, lambda v: _is_number(v) and v >= 0 and v == int(v)),
    **dict.fromkeys(_BOUNDS, _is_number),
    **dict.fromkeys(("pattern", "$ref", "$dynamicRef", "$recursiveRef"), lambda v: type(v) is str),
    "type": lambda v: v in TYPES or (isinstance(v, list) and all(name in TYPES for name in v)),
    "const": lambda v: True,
    "enum": lambda v: isinstance(v, list),
    "multipleOf": lambda v: _is_number(v) and v > 0,
    "uniqueItems": lambda v: isinstance(v, bool),
    "required": _is_names,
    "dependentRequired": lambda v: isinstance(v, dict) and all(map(_is_names, v.values())),
}
"""Every keyword that can reject a value, with a test of its own value."""


def draft_of(root: Json) -> Draft:
    declared = root.get("$schema") if isinstance(root, dict) else None
    return "draft-07" if isinstance(declared, str) and "/draft-0" in declared else "2020-12"


def is_inert(keyword: str, raw: dict[str, Json]) -> bool:
    """Draft-07 ignores the later drafts' keywords, and whatever stands beside a `$ref`."""
    return keyword in _AFTER_DRAFT_07 or ("$ref" in raw and keyword != "$ref")


def modernise(raw: dict[str, Json], draft: Draft) -> dict[str, tuple[str, Json]]:
    """Each keyword by its 2020-12 name, with the name that it was written under and its value."""
    if draft == "gemini":
        given = ((key, value) for key, value in raw.items() if value is not None or key == "const")
        found = {_gemini_name(key): (key, value) for key, value in given}
        _gemini_values(found)
    else:
        found = {key: (key, value) for key, value in raw.items()}
    if not _NEEDS_SPELLING_OUT.isdisjoint(found):
        _older_drafts(found)
    return found


def _older_drafts(found: dict[str, tuple[str, Json]]) -> None:
    rest = found.pop("additionalItems", None)
    if "items" in found and isinstance(found["items"][1], list):
        found["prefixItems"] = found.pop("items")
        if rest:
            found["items"] = rest
    if "dependencies" in found and isinstance(needs := found["dependencies"][1], dict):
        del found["dependencies"]
        for keyword, listed in (("dependentRequired", True), ("dependentSchemas", False)):
            if some := {k: v for k, v in needs.items() if isinstance(v, list) == listed}:
                found["dependencies" if keyword in found else keyword] = "dependencies", some
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        is_flag = flag in found and isinstance(found[flag][1], bool)
        if is_flag and found.pop(flag)[1] and bound in found:
            found[flag] = found.pop(bound)


def _gemini_name(key: str) -> str:
    return "$ref" if key == "ref" else camel_case(key)


def _gemini_values(found: dict[str, tuple[str, Json]]) -> None:
    for keyword, (written, value) in list(found.items()):
        if (keyword, value) in (("type", "TYPE_UNSPECIFIED"), ("format", "enum")):
            del found[keyword]
        elif keyword == "type" and isinstance(value, str):
            found[keyword] = written, value.lower()
        elif keyword in _COUNTS:
            found[keyword] = written, _unquoted(value)
    # Google's SDK writes OBJECT beside every union, even one of numbers and strings.
    if "anyOf" in found and "properties" not in found and found.get("type") == ("type", "object"):
        del found["type"]
    # Its enums hold only strings, so those of numbers are quoted, as its 64-bit counts are.
    written, values = found.get("enum", ("enum", None))
    if isinstance(values, list) and found.get("type", ("", ""))[1] in ("integer", "number"):
        found["enum"] = written, [_unquoted(value) for value in values]


def _unquoted(value: Json) -> Json:
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,20}(\.[0-9]+)?", value):
        return float(value) if "." in value else int(value)
    return value
