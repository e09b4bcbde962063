"""What providers refuse in a JSON Schema, whether it is a tool's or the output's.

The first part holds the rules that several providers share, and the second the subsets that strict
mode takes. Each refusal's pointer starts at the schema's root.
"""

import re
from collections.abc import Callable, Iterable
from graphlib import CycleError, TopologicalSorter

from drift_bot.block import Form, Json, Tool, as_object, objects, read_table, value_at
from drift_bot.block.schema.document import UNRESOLVED, Document, Schema, reachable
from drift_bot.block.schema.keywords import SCHEMA_LIST, WELL_FORMED
from drift_bot.block.schema.patterns import advanced_features
from drift_bot.block.schema.values import identity
from drift_bot.dialects.dialect import Refusal, Refusals

UNIONS = ("anyOf", "oneOf", "allOf")


def _has_no_repeats(value: Json) -> bool:
    return not isinstance(value, list) or len(set(map(identity, value))) == len(value)


# What the 2020-12 meta-schema demands beyond `WELL_FORMED`, which accepts every draft.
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


def subset_of(maker: str) -> Json:
    return read_table("dialects/schema_subsets.toml")[maker]


def is_strict(tool: Tool) -> bool:
    return tool.declaration.get("strict") is True and tool.dialect != "gemini"


def over_limit(what: str, count: int, limit: int) -> Refusals:
    if count > limit:
        yield Refusal("over-limit", f"more than {limit:,} {what}", {what: count})


def illegal_name(document: Document, pattern: str) -> Refusals:
    if not re.fullmatch(pattern, document.tool.declaration["name"]):
        yield Refusal("illegal-name", f"name does not match {pattern}")


def root_not_object(document: Document) -> Refusals:
    if value_at(document.root.raw, "type") != "object":
        problem = 'the schema\'s root is not of type "object"'
        yield Refusal("root-not-object", problem, document.tool.schema, "")


def at_root(document: Document, keywords: tuple[str, ...], *, reported: bool = True) -> Refusals:
    """Refuse keywords that may stand anywhere but at the root."""
    raw = as_object(document.root.raw)
    for keyword in keywords:
        # A union that is not an object either has a finding of its own.
        if keyword in raw and (keyword not in UNIONS or raw.get("type") == "object"):
            problem = f"{keyword} at the schema's root"
            yield Refusal("root-union", problem, raw[keyword], "", reported=reported)


def unreadable(document: Document) -> Refusals:
    """Refuse what is no JSON Schema at all."""
    for schema, keyword in document.malformed:
        problem = f"{keyword} has a value that JSON Schema does not allow"
        yield Refusal("invalid-schema", problem, schema.raw[keyword], schema.pointer)
    # Claude was seen to accept a dangling reference, though no call can then be validated.
    is_claudes = not document.tool.dialect.startswith(("openai", "gemini"))
    yield from dangling(document, disputed=is_claudes and not is_strict(document.tool))


def dangling(document: Document, *, disputed: bool = False) -> Refusals:
    problem = "a $ref leads nowhere"
    for schema, reference in document.dangling:
        yield Refusal("dangling-ref", problem, reference, schema.pointer, disputed=disputed)


def required_undeclared(raw: Json, where: str) -> Refusals:
    required = raw.get("required")
    declared = raw.get("properties") or {}
    if not isinstance(required, list) or not isinstance(declared, dict):
        return
    if missing := [name for name in required if str(name) not in declared]:
        problem = "a required key that is not among the properties"
        yield Refusal("required-undeclared", problem, missing, where, reported=True)


def arrays_without_items(document: Document) -> Refusals:
    for where, schema in document.schemas.items():
        if "array" in schema.get("type", ()) and "items" not in as_object(schema.raw):
            yield Refusal("array-without-items", "an array without items", schema.raw, where)


def not_2020_12(document: Document) -> Refusals:
    """Refuse what only older drafts allow. Claude Opus 4.8 does, and 4.7 was seen not to."""
    for where, schema in document.schemas.items():
        for keyword, value in as_object(schema.raw).items():
            if keyword in _VALID_IN_2020_12 and not _VALID_IN_2020_12[keyword](value):
                problem = f"{keyword} has a value that JSON Schema 2020-12 does not allow"
                yield Refusal("invalid-schema", problem, value, where, reported=True, disputed=True)


def output_schema(form: Form) -> Document | None:
    """Load the output schema, which OpenAI and Anthropic judge as they do a strict tool's."""
    holder = value_at(form.output_schema, "json_schema") or form.output_schema
    if not isinstance(value_at(holder, "schema"), dict):
        return None
    return Document(Tool("the output schema", "anthropic", (), holder, holder, ("schema",)))


def under(root: str, refusals: Refusals) -> Refusals:
    """Put `root` in front of each refusal's pointer."""
    for refusal in refusals:
        if refusal.pointer is not None:
            refusal = refusal._replace(pointer=root + refusal.pointer)
        yield refusal


# Strict mode. Below, `noun` says what holds the schema, such as "a strict tool".
# https://developers.openai.com/api/docs/guides/structured-outputs

# The subsets choose among these. No provider says that it refuses a title or an `x-` key.
JUDGED_KEYWORDS = {*WELL_FORMED, "additionalItems", "dependencies"}
JUDGED_KEYWORDS |= {"contentEncoding", "contentMediaType"}


def openai_strict(document: Document, noun: str) -> Refusals:
    schemas = reachable([document.root])
    yield from at_root(document, UNIONS, reported=False)
    for schema in schemas:
        raw = as_object(schema.raw)
        where = schema.pointer
        yield from _outside_subset(schema, noun, "openai")
        if optional := _optional(schema):
            yield Refusal("strict-optional", f"an optional key in {noun}", optional, where)
        if "object" in schema.get("type", ()):
            yield from required_undeclared(raw, where)
        if isinstance(raw.get("items"), list):
            yield _misused(schema, "items", f"a list as items in {noun}")
        if "$ref" in raw and len(raw) > 1 and schema is not document.root:
            yield Refusal("strict-ref-siblings", f"a keyword beside $ref in {noun}", raw, where)
    yield from arrays_without_items(document)

    # What follows are OpenAI's limits on the size of one schema.
    names: list[Json] = []
    for schema in schemas:
        names += schema.get("properties", ())
    enums = [schema["enum"] for schema in schemas if "enum" in schema]
    constants = [schema["const"] for schema in schemas if "const" in schema]
    defined = [at.split("/")[2] for at in document.schemas if re.fullmatch(r"/\$defs/[^/]+", at)]
    text = _length(names + defined + constants) + sum(map(_length, enums))
    large = max((_length(enum) for enum in enums if len(enum) > 250), default=0)
    yield from over_limit(f"properties in {noun}", len(names), 5000)
    yield from over_limit(f"enum values in {noun}", sum(map(len, enums)), 1000)
    yield from over_limit(f"characters of names and values in {noun}", text, 120_000)
    yield from over_limit("characters in an enum of over 250 values", large, 15_000)
    yield from over_limit(f"levels of objects in {noun}", _levels(document.root), 10)


def anthropic_strict(document: Document, noun: str) -> Refusals:
    schemas = reachable([document.root])
    graph: TopologicalSorter[Schema] = TopologicalSorter()
    for schema in schemas:
        yield from _outside_subset(schema, noun, "anthropic")
        yield from _anthropic_misuses(schema, schema is document.root, noun)
        for feature in advanced_features(schema.get("pattern", "")):
            problem = f"a pattern with a {feature} in {noun}"
            yield Refusal("strict-pattern", problem, schema["pattern"], schema.pointer)
        graph.add(schema, *(child for _, _, child in schema.children()))
    # Anthropic takes no recursive schema, and a recursive schema is a cycle in this graph.
    try:
        graph.prepare()
    except CycleError as error:
        where = min(error.args[1], key=schemas.index).pointer
        yield Refusal("strict-recursion", f"recursion in {noun}", where, where)


def _anthropic_misuses(schema: Schema, is_root: bool, noun: str) -> Refusals:
    """Refuse the keywords that are allowed, but not as they are used here."""
    raw = as_object(schema.raw)
    if schema.get("minItems", 0) > 1:
        yield _misused(schema, "minItems", f"minItems in {noun}")
    if any(isinstance(value, dict | list) for value in schema.get("enum", ())):
        yield _misused(schema, "enum", f"an object or array in an enum in {noun}")
    if isinstance(schema.get("const"), dict | list):
        yield _misused(schema, "const", f"an object or array as const in {noun}")
    if "anyOf" in raw and ("type" in raw or "properties" in raw) and not is_root:
        yield _misused(schema, "anyOf", f"type or properties beside anyOf in {noun}")
    is_nested = any(part.keys() & {"$ref", "anyOf", "allOf"} for part in objects(raw.get("allOf")))
    if is_nested and len(raw["allOf"]) > 1:
        yield _misused(schema, "allOf", f"$ref or a union among several schemas of allOf in {noun}")


def anthropic_totals(documents: Iterable[Document], noun: str) -> Refusals:
    """Apply the limits on all of a request's strict schemas together."""
    optional = unions = 0
    for schema in reachable(document.root for document in documents):
        optional += len(_optional(schema))
        members = schema.get("properties", {}).values()
        unions += sum("anyOf" in each or len(each.get("type", ())) > 1 for each in members)
    yield from over_limit(f"optional parameters in {noun}", optional, 24)
    yield from over_limit(f"union parameters in {noun}", unions, 16)


def open_object(schema: Schema, noun: str) -> Refusals:
    is_closed = value_at(schema.raw, "additionalProperties") is False
    if "object" in schema.get("type", ()) and not is_closed:
        yield Refusal("strict-open-object", f"an open object in {noun}", schema.raw, schema.pointer)


def _outside_subset(schema: Schema, noun: str, maker: str) -> Refusals:
    """Apply the rules that both makers' strict modes have, with the maker's own subset."""
    subset = subset_of(maker)
    yield from open_object(schema, noun)
    for keyword in as_object(schema.raw):
        if keyword in JUDGED_KEYWORDS and keyword not in subset["keywords"]:
            yield _misused(schema, keyword, f"{keyword} in {noun}")
    if "://" in (schema.get(UNRESOLVED) or ""):
        yield _misused(schema, "$ref", f"an external $ref in {noun}")
    name = value_at(schema.raw, "format")
    may_be_text = "string" in schema.get("type", ["string"])
    if may_be_text and isinstance(name, str) and name not in subset["formats"]:
        yield Refusal("strict-format", f'the format "{name}" in {noun}', name, schema.pointer)
    # What applies to the same value as its parent, such as a part of `allOf`, needs no type.
    is_member = re.search(r"(/properties/[^/]*|/items)\Z", schema.pointer)
    typing = {"type", "enum", "const", "$ref", *UNIONS}
    if is_member and isinstance(schema.raw, dict) and typing.isdisjoint(schema.raw):
        problem = f"a value of no type in {noun}"
        reported = maker == "openai"  # Only Anthropic documents this rule.
        yield Refusal("strict-untyped", problem, schema.raw, schema.pointer, reported=reported)


def _misused(schema: Schema, keyword: str, problem: str) -> Refusal:
    return Refusal("strict-keyword", problem, {keyword: schema.raw[keyword]}, schema.pointer)


def _optional(schema: Schema) -> list[str]:
    return sorted(schema.get("properties", {}).keys() - schema.get("required", ()))


def _length(values: list[Json]) -> int:
    return sum(len(value) for value in values if isinstance(value, str))


def _levels(schema: Schema) -> int:
    """Count levels as they are written. The documentation does not say that references count."""
    deepest = 0
    for _, _, child in schema.children():
        if child.pointer.startswith(f"{schema.pointer}/"):
            deepest = max(deepest, _levels(child))
    return deepest + ("properties" in schema)
