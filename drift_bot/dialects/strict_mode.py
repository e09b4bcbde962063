"""The subsets of JSON Schema that strict mode takes. Pointers are from the schema's root."""

import re
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

from drift_bot.block.encoding import Json
from drift_bot.block.form import Form
from drift_bot.block.model import Tool
from drift_bot.block.request import value_at
from drift_bot.block.schema.document import UNRESOLVED, Document, Schema, reachable
from drift_bot.block.schema.keywords import WELL_FORMED
from drift_bot.block.schema.patterns import advanced_features
from drift_bot.dialects.refusal import Refusal, over_limit
from drift_bot.dialects.schema_rules import (
    arrays_without_items,
    refusal_at,
    required_undeclared,
    root_unions,
    written,
)

_SHARED = frozenset(
    {"type", "enum", "const", "anyOf", "$ref", "pattern", "items", "minItems"}
    | {"properties", "required", "additionalProperties"}
)
OPENAI_KEYWORDS = (
    _SHARED
    | {"minLength", "maxLength", "maxItems", "patternProperties"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
)
ANTHROPIC_KEYWORDS = _SHARED | {"allOf", "contentEncoding", "contentMediaType"}
OPENAI_FORMATS = frozenset(
    {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
)
ANTHROPIC_FORMATS = OPENAI_FORMATS | {"uri"}
JUDGED_KEYWORDS = frozenset(
    {*WELL_FORMED, "additionalItems", "dependencies", "contentEncoding", "contentMediaType"}
)
"""The allow-lists choose among these. No provider says that it refuses a title or an `x-` key."""

_GIVES_A_TYPE = ("type", "enum", "const", "anyOf", "oneOf", "allOf", "$ref")
_LARGE_ENUM = 250


def openai_strict(document: Document, noun: str) -> Iterator[Refusal]:
    """`noun` says what holds the schema, such as "a strict tool"."""
    schemas = reachable([document.root])
    yield from root_unions(document, reported=False)
    for schema in schemas:
        raw = written(schema)
        yield from _outside_subset(schema, noun, OPENAI_KEYWORDS, OPENAI_FORMATS)
        if optional := _optional(schema):
            yield refusal_at(schema, "strict-optional", f"an optional key in {noun}", optional)
        if "object" in schema.get("type", ()):
            yield from required_undeclared(raw, schema.pointer)
        if isinstance(raw.get("items"), list):
            yield _keyword(schema, "items", f"a list as items in {noun}")
        if "$ref" in raw and len(raw) > 1 and schema is not document.root:
            yield refusal_at(schema, "strict-ref-siblings", f"a keyword beside $ref in {noun}", raw)
        if _is_untyped(schema):
            yield _untyped(schema, noun)._replace(reported=True)
    yield from arrays_without_items(document, reported=False)
    yield from _openai_sizes(document, schemas, noun)


def anthropic_strict(document: Document, noun: str) -> Iterator[Refusal]:
    schemas = reachable([document.root])
    for schema in schemas:
        yield from _outside_subset(schema, noun, ANTHROPIC_KEYWORDS, ANTHROPIC_FORMATS)
        for keyword, what in _anthropic_misuses(schema, document.root):
            yield _keyword(schema, keyword, f"{what} in {noun}")
        for feature in advanced_features(schema.get("pattern", "")):
            problem = f"a pattern with a {feature} in {noun}"
            yield refusal_at(schema, "strict-pattern", problem, schema["pattern"])
        if _is_untyped(schema):
            yield _untyped(schema, noun)
    graph: TopologicalSorter[Schema] = TopologicalSorter()
    for schema in schemas:
        graph.add(schema, *(child for _, _, child in schema.children()))
    try:
        graph.prepare()
    except CycleError as error:
        start = min(error.args[1], key=schemas.index)
        yield refusal_at(start, "strict-recursion", f"recursion in {noun}", start.pointer)


def anthropic_totals(documents: Iterable[Document], noun: str) -> Iterator[Refusal]:
    """The limits on all of a request's strict schemas together."""
    schemas = reachable(document.root for document in documents)
    members: list[Schema] = []
    for schema in schemas:
        members += schema.get("properties", {}).values()
    unions = sum("anyOf" in each or len(each.get("type", ())) > 1 for each in members)
    optional = sum(len(_optional(schema)) for schema in schemas)
    yield from over_limit(f"optional parameters in {noun}", optional, 24)
    yield from over_limit(f"union parameters in {noun}", unions, 16)


def open_object(schema: Schema, noun: str) -> Iterator[Refusal]:
    raw = written(schema)
    if "object" in schema.get("type", ()) and raw.get("additionalProperties") is not False:
        yield refusal_at(schema, "strict-open-object", f"an open object in {noun}", raw)


def _outside_subset(
    schema: Schema, noun: str, keywords: frozenset[str], formats: frozenset[str]
) -> Iterator[Refusal]:
    raw = written(schema)
    yield from open_object(schema, noun)
    for keyword in raw:
        if keyword in JUDGED_KEYWORDS and keyword not in keywords:
            yield _keyword(schema, keyword, f"{keyword} in {noun}")
    if "://" in (schema.get(UNRESOLVED) or ""):
        yield _keyword(schema, "$ref", f"an external $ref in {noun}")
    name = raw.get("format")
    if isinstance(name, str) and name not in formats and "string" in schema.get("type", ["string"]):
        yield refusal_at(schema, "strict-format", f'the format "{name}" in {noun}', name)


def _anthropic_misuses(schema: Schema, root: Schema) -> Iterator[tuple[str, str]]:
    """Each keyword that is allowed, but not as it is used here, with what is wrong."""
    raw = written(schema)
    if schema.get("minItems", 0) > 1:
        yield "minItems", "minItems"
    if any(isinstance(value, dict | list) for value in schema.get("enum", ())):
        yield "enum", "an object or array in an enum"
    if isinstance(schema.get("const"), dict | list):
        yield "const", "an object or array as const"
    if "anyOf" in raw and ("type" in raw or "properties" in raw) and schema is not root:
        yield "anyOf", "type or properties beside anyOf"
    parts = raw["allOf"] if isinstance(raw.get("allOf"), list) else []
    nested = (isinstance(part, dict) and part.keys() & {"$ref", "anyOf", "allOf"} for part in parts)
    if len(parts) > 1 and any(nested):
        yield "allOf", "$ref or a union among several schemas of allOf"


def _keyword(schema: Schema, keyword: str, problem: str) -> Refusal:
    return refusal_at(schema, "strict-keyword", problem, {keyword: schema.raw[keyword]})


def _is_untyped(schema: Schema) -> bool:
    # What applies to the same value as its parent, such as a part of `allOf`, needs no type.
    is_member = re.search(r"(/properties/[^/]*|/items)\Z", schema.pointer) is not None
    return (
        is_member and isinstance(schema.raw, dict) and schema.raw.keys().isdisjoint(_GIVES_A_TYPE)
    )


def _untyped(schema: Schema, noun: str) -> Refusal:
    return refusal_at(schema, "strict-untyped", f"a value of no type in {noun}", schema.raw)


def _openai_sizes(document: Document, schemas: list[Schema], noun: str) -> Iterator[Refusal]:
    names: list[Json] = []
    for schema in schemas:
        names += schema.get("properties", ())
    enums = [schema["enum"] for schema in schemas if "enum" in schema]
    constants = [schema["const"] for schema in schemas if "const" in schema]
    definitions = [
        at.split("/")[2] for at in document.schemas if re.fullmatch(r"/\$defs/[^/]+", at)
    ]
    text = _length(names + definitions + constants) + sum(map(_length, enums))
    large = max((_length(enum) for enum in enums if len(enum) > _LARGE_ENUM), default=0)
    yield from over_limit(f"properties in {noun}", len(names), 5000)
    yield from over_limit(f"enum values in {noun}", sum(map(len, enums)), 1000)
    yield from over_limit(f"characters of names and values in {noun}", text, 120_000)
    yield from over_limit(f"characters in an enum of over {_LARGE_ENUM} values", large, 15_000)
    yield from over_limit(f"levels of objects in {noun}", _levels(document.root), 10)


def _optional(schema: Schema) -> list[str]:
    return sorted(schema.get("properties", {}).keys() - schema.get("required", ()))


def _length(values: list[Json]) -> int:
    return sum(len(value) for value in values if isinstance(value, str))


def _levels(schema: Schema) -> int:
    """As written: the documentation does not say that references count."""
    inner = (c for _, _, c in schema.children() if c.pointer.startswith(f"{schema.pointer}/"))
    return ("properties" in schema) + max(map(_levels, inner), default=0)


def output_schema_tool(form: Form) -> Tool | None:
    """OpenAI and Anthropic hold an output schema to the same subsets as a strict tool's."""
    holder = value_at(form.output_schema, "json_schema") or form.output_schema
    if not isinstance(value_at(holder, "schema"), dict):
        return None
    return Tool("the output schema", "anthropic", (), holder, holder, ("schema",))


def in_output_schema(found: Iterable[Refusal]) -> list[Refusal]:
    return [each.under("/output_schema") for each in found]
