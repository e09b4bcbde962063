"""One schema object's keywords, from any draft or from Gemini's dialect, in 2020-12's terms."""

import math
import re
from collections.abc import Callable

from drift_bot.block import Json, camel_case

TYPES = ("string", "integer", "number", "boolean", "object", "array", "null")
ONE_SCHEMA = {"items", "contains", "unevaluatedItems", "not", "if", "then", "else"}
ONE_SCHEMA |= {"additionalProperties", "propertyNames", "unevaluatedProperties", "contentSchema"}
SCHEMA_LIST = {"allOf", "anyOf", "oneOf", "prefixItems"}
SCHEMA_MAP = {"properties", "patternProperties", "dependentSchemas"}
SUBSCHEMA_KEYWORDS = ONE_SCHEMA | SCHEMA_LIST | SCHEMA_MAP
COMBINATORS = frozenset({"allOf", "anyOf", "oneOf"})
DEFINITIONS = {"$defs", "definitions", "defs"}
NEWER = {"prefixItems", "unevaluatedItems", "minContains", "maxContains"}
NEWER |= {"unevaluatedProperties", "dependentRequired", "dependentSchemas"}
"""The keywords that came after draft-07."""

_COUNTS = {"minLength", "minItems", "minProperties", "minContains"}
_COUNTS |= {"maxLength", "maxItems", "maxProperties", "maxContains"}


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
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _is_number),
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


def modernise(raw: dict[str, Json], is_gemini: bool) -> tuple[dict[str, Json], dict[str, str]]:
    """Give the keywords as 2020-12 has them, and the written name of each that was renamed."""
    modern, written = _from_gemini(raw) if is_gemini else (dict(raw), {})

    def rename(old: str, new: str) -> None:
        if old in modern:
            modern[new] = modern.pop(old)
            written[new] = written.pop(old, old)

    # Before 2020-12, a list under `items` was a tuple, and `additionalItems` covered the rest.
    if isinstance(modern.get("items"), list):
        rename("items", "prefixItems")
        rename("additionalItems", "items")
    modern.pop("additionalItems", None)

    # 2019-09 split `dependencies` in two: lists of names, and schemas.
    is_split = "dependentRequired" in modern or "dependentSchemas" in modern
    if isinstance(modern.get("dependencies"), dict) and not is_split:
        for key, need in modern.pop("dependencies").items():
            keyword = "dependentRequired" if isinstance(need, list) else "dependentSchemas"
            modern.setdefault(keyword, {})[key] = need
            written[keyword] = "dependencies"

    # In draft-04, `exclusiveMinimum` was a flag on `minimum`.
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(modern.get(flag), bool) and modern.pop(flag):
            rename(bound, flag)
    return modern, written


def _from_gemini(raw: dict[str, Json]) -> tuple[dict[str, Json], dict[str, str]]:
    """Translate Gemini's older dialect: https://ai.google.dev/api/caching#Schema"""
    modern, written = {}, {}
    for name, value in raw.items():
        keyword = "$ref" if name == "ref" else camel_case(name)
        is_unset = value is None and name != "const"  # Its SDK writes null for what is unset.
        if is_unset or (keyword, value) in (("type", "TYPE_UNSPECIFIED"), ("format", "enum")):
            continue
        if keyword == "type" and isinstance(value, str):
            value = value.lower()
        modern[keyword] = _unquoted(value) if keyword in _COUNTS else value
        written[keyword] = name
    # Google's SDK writes OBJECT beside every union, even one of numbers and strings.
    if "anyOf" in modern and "properties" not in modern and modern.get("type") == "object":
        del modern["type"]
    # Its enums hold only strings, so those of numbers are quoted, as its 64-bit counts are.
    if isinstance(modern.get("enum"), list) and modern.get("type") in ("integer", "number"):
        modern["enum"] = list(map(_unquoted, modern["enum"]))
    return modern, written


def _unquoted(value: Json) -> Json:
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,20}(\.[0-9]+)?", value):
        return float(value) if "." in value else int(value)
    return value
