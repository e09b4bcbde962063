"""One schema object's keywords, from any draft or from Gemini's dialect, in 2020-12's terms."""

import math
import re
from collections.abc import Callable
from typing import Literal

from drift_bot.block.encoding import Json, camel_case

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

_Keywords = dict[str, tuple[str, Json]]
"""By each keyword's name in 2020-12: the name that it was written under, and its value."""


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
    """Drafts 04 to 07 are all read as draft-07."""
    if isinstance(root, dict) and isinstance(root.get("$schema"), str):
        return "draft-07" if "/draft-0" in root["$schema"] else "2020-12"
    return "2020-12"


def is_inert(keyword: str, raw: dict[str, Json]) -> bool:
    """Draft-07 ignores the later drafts' keywords, and whatever stands beside a `$ref`."""
    return keyword in _AFTER_DRAFT_07 or ("$ref" in raw and keyword != "$ref")


def modernise(raw: dict[str, Json], draft: Draft) -> _Keywords:
    if draft == "gemini":
        found = _from_gemini(raw)
    else:
        found = {key: (key, value) for key, value in raw.items()}

    # Before 2020-12, a list under `items` was a tuple, and `additionalItems` covered the rest.
    rest = found.pop("additionalItems", None)
    if isinstance(_value(found, "items"), list):
        found["prefixItems"] = found.pop("items")
        if rest:
            found["items"] = rest

    # 2019-09 split `dependencies` in two: lists of names, and schemas.
    if isinstance(needs := _value(found, "dependencies"), dict):
        del found["dependencies"]
        for keyword, is_list in (("dependentRequired", True), ("dependentSchemas", False)):
            if share := {k: v for k, v in needs.items() if isinstance(v, list) == is_list}:
                found["dependencies" if keyword in found else keyword] = "dependencies", share

    # In draft-04, `exclusiveMinimum` was a flag on `minimum`.
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(is_exclusive := _value(found, flag), bool):
            del found[flag]
            if is_exclusive and bound in found:
                found[flag] = found.pop(bound)
    return found


def _value(found: _Keywords, keyword: str) -> Json:
    return found[keyword][1] if keyword in found else None


def _from_gemini(raw: dict[str, Json]) -> _Keywords:
    """Gemini's older dialect: https://ai.google.dev/api/caching#Schema"""
    found: _Keywords = {}
    for written, value in raw.items():
        if value is not None or written == "const":  # its SDK writes null for what is unset
            found["$ref" if written == "ref" else camel_case(written)] = written, value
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
    if isinstance(values, list) and _value(found, "type") in ("integer", "number"):
        found["enum"] = written, [_unquoted(value) for value in values]
    return found


def _unquoted(value: Json) -> Json:
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,20}(\.[0-9]+)?", value):
        return float(value) if "." in value else int(value)
    return value
