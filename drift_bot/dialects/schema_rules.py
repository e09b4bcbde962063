"""What each provider refuses in any schema, strict or not. Pointers are from the schema's root."""

import re
from collections.abc import Callable, Iterator

from drift_bot.block.encoding import Json, camel_case, pointer
from drift_bot.block.finding import display_json
from drift_bot.block.model import Tool
from drift_bot.block.schema.document import Document, Schema
from drift_bot.block.schema.keywords import SCHEMA_LIST
from drift_bot.block.schema.values import identity
from drift_bot.dialects.refusal import Refusal

GEMINI_KEYWORDS = frozenset(
    {"type", "format", "title", "description", "nullable", "default", "example", "enum", "anyOf"}
    | {"minimum", "maximum", "minLength", "maxLength", "pattern", "items", "minItems", "maxItems"}
    | {"properties", "required", "additionalProperties", "minProperties", "maxProperties"}
    | {"propertyOrdering", "ref", "defs"}
)
"""The fields of google-genai's `Schema`."""
_ONLY_ON_VERTEX = ("additionalProperties", "ref", "defs")

_UNIONS = ("anyOf", "oneOf", "allOf")
_NO_ITEMS = "an array without items"


def _has_no_repeats(value: Json) -> bool:
    return not isinstance(value, list) or len(set(map(identity, value))) == len(value)


# What the 2020-12 meta-schema demands beyond `keywords.WELL_FORMED`, which reads every draft.
_VALID_IN_2020_12: dict[str, Callable[[Json], bool]] = {
    **dict.fromkeys(SCHEMA_LIST, lambda value: value != []),
    **dict.fromkeys(("title", "description", "format"), lambda value: isinstance(value, str)),
    **dict.fromkeys(("deprecated", "readOnly", "writeOnly"), lambda value: type(value) is bool),
    **dict.fromkeys(("exclusiveMinimum", "exclusiveMaximum"), lambda v: type(v) is not bool),
    "examples": lambda value: isinstance(value, list),
    "items": lambda value: not isinstance(value, list),
    "required": _has_no_repeats,
    "type": lambda value: value != [] and _has_no_repeats(value),
}


def written(schema: Schema) -> dict[str, Json]:
    return schema.raw if isinstance(schema.raw, dict) else {}


def refusal_at(
    schema: Schema, rule: str, problem: str, value: Json, *, reported: bool = False
) -> Refusal:
    return Refusal(rule, problem, schema.pointer, display_json(value), reported=reported)


def is_strict(tool: Tool) -> bool:
    return tool.declaration.get("strict") is True and tool.dialect != "gemini"


def illegal_name(tool: Tool, pattern: str) -> Iterator[Refusal]:
    if not re.fullmatch(pattern, tool.declaration["name"]):
        yield Refusal("illegal-name", f"name does not match {pattern}")


def root_not_object(tool: Tool, document: Document) -> Iterator[Refusal]:
    if written(document.root).get("type") != "object":
        problem = 'the schema\'s root is not of type "object"'
        yield refusal_at(document.root, "root-not-object", problem, tool.schema)


def unreadable(tool: Tool, document: Document) -> Iterator[Refusal]:
    """What is no JSON Schema at all."""
    for schema, keyword in document.malformed:
        problem = f"{keyword} has a value that JSON Schema does not allow"
        yield refusal_at(schema, "invalid-schema", problem, schema.raw[keyword])
    # Claude was seen to accept a dangling reference, though no call can then be validated.
    is_tolerated = not tool.dialect.startswith(("openai", "gemini")) and not is_strict(tool)
    yield from (each._replace(disputed=is_tolerated) for each in dangling(document))


def dangling(document: Document) -> Iterator[Refusal]:
    for schema, reference in document.dangling:
        yield refusal_at(schema, "dangling-ref", "a $ref leads nowhere", reference)


def root_unions(document: Document, *, reported: bool) -> Iterator[Refusal]:
    root = document.root
    for keyword in _UNIONS:
        if keyword in written(root) and root.raw.get("type") == "object":
            problem = f"{keyword} at the schema's root"
            yield refusal_at(root, "root-union", problem, root.raw[keyword], reported=reported)


def openai_root(document: Document) -> Iterator[Refusal]:
    """What OpenAI is reported to refuse at the root of a function's parameters, unions aside."""
    root, raw = document.root, written(document.root)
    for keyword in ("enum", "not"):
        if keyword in raw:
            problem = f"{keyword} at the schema's root"
            yield refusal_at(root, "root-union", problem, raw[keyword], reported=True)
    if raw.get("type") == "object" and raw.keys().isdisjoint(("properties", "$ref", *_UNIONS)):
        problem = "the schema's root has no properties, not even empty ones"
        found = refusal_at(root, "root-without-properties", problem, raw, reported=True)
        yield found._replace(disputed=True)  # some clients add them


def required_undeclared(raw: dict[str, Json], where: str) -> Iterator[Refusal]:
    required, declared = raw.get("required"), raw.get("properties") or {}
    if not isinstance(required, list) or not isinstance(declared, dict):
        return
    if missing := [name for name in required if str(name) not in declared]:
        problem = "a required key that is not among the properties"
        yield Refusal("required-undeclared", problem, where, display_json(missing), reported=True)


def arrays_without_items(document: Document, *, reported: bool) -> Iterator[Refusal]:
    for schema in document.schemas.values():
        if "array" in schema.get("type", ()) and "items" not in written(schema):
            yield refusal_at(
                schema, "array-without-items", _NO_ITEMS, schema.raw, reported=reported
            )


def not_2020_12(document: Document) -> Iterator[Refusal]:
    """Claude Opus 4.8 refuses these, and 4.7 was seen to accept them."""
    for schema in document.schemas.values():
        for keyword, value in written(schema).items():
            if keyword in _VALID_IN_2020_12 and not _VALID_IN_2020_12[keyword](value):
                problem = f"{keyword} has a value that JSON Schema 2020-12 does not allow"
                found = refusal_at(schema, "invalid-schema", problem, value, reported=True)
                yield found._replace(disputed=True)


def outside_gemini_schema(
    raw: Json, on_vertex: bool | None = True, where: str = ""
) -> Iterator[Refusal]:
    """Gemini parses `parameters` into a typed message, so it is walked as it was written."""
    if not isinstance(raw, dict):
        yield _unsupported("a subschema that is not an object", where, raw)
        return
    given = {key: value for key, value in raw.items() if value is not None or key == "const"}
    for key, value in given.items():
        keyword, at = camel_case(key), where + pointer(key)
        # The SDK has no oneOf, but the API's errors name places inside one, so it is parsed:
        # https://github.com/receptron/mulmocast-app/issues/934
        if keyword not in GEMINI_KEYWORDS and keyword != "oneOf":
            yield _unsupported(key, where, {key: value})
        elif keyword in _ONLY_ON_VERTEX and not on_vertex:
            problem = f"{key} outside Vertex AI"
            found = Refusal("unsupported-keyword", problem, where, display_json({key: value}))
            yield found._replace(uncertain=on_vertex is None)
        elif keyword in ("type", "items") and isinstance(value, list):
            yield _unsupported(f"a list as {keyword}", where, {key: value})
        elif keyword == "enum" and isinstance(value, list):
            if not all(isinstance(member, str) for member in value):
                yield _unsupported("an enum value that is not a string", where, {key: value})
        else:
            for step, child in _gemini_children(keyword, value):
                yield from outside_gemini_schema(child, on_vertex, at + step)
    yield from required_undeclared(given, where)
    if str(given.get("type")).lower() == "array" and "items" not in given:
        yield Refusal("array-without-items", _NO_ITEMS, where, display_json(raw), reported=True)


def _gemini_children(keyword: str, value: Json) -> list[tuple[str, Json]]:
    if keyword in ("properties", "defs") and isinstance(value, dict):
        return [(pointer(name), child) for name, child in value.items()]
    if keyword in ("anyOf", "oneOf") and isinstance(value, list):
        return [(pointer(index), child) for index, child in enumerate(value)]
    return [("", value)] if keyword == "items" else []


def _unsupported(what: str, where: str, value: Json) -> Refusal:
    problem = f"{what} is outside the schema subset of Gemini's parameters"
    return Refusal("unsupported-keyword", problem, where, display_json(value))
