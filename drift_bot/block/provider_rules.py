"""What makes a provider refuse a request for its tools. docs/verdicts.md cites the sources."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from drift_bot.block.encoding import Json, pointer
from drift_bot.block.finding import Finding, display_json
from drift_bot.block.model import Block, Dialect, Tool
from drift_bot.block.schema.document import Document, Schema, reachable
from drift_bot.block.schema.patterns import looks_around

_OPENAI = ("openai-chat", "openai-responses")
_NAMES: dict[Dialect, str] = {
    "anthropic": "[a-zA-Z0-9_-]{1,128}",
    "bedrock": "[a-zA-Z0-9_-]{1,64}",
    "gemini": "[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}",
    "mcp": "[a-zA-Z0-9_.-]{1,128}",
    "openai-chat": "[a-zA-Z0-9_-]{1,64}",
    "openai-responses": "[a-zA-Z0-9_-]{1,128}",
}
_MOST_TOOLS: dict[Dialect | None, int] = {"openai-chat": 128, "gemini": 512}
_UNSUPPORTED_BY_OPENAI = (
    *("allOf", "oneOf", "not", "if", "dependentRequired", "dependentSchemas"),
    *("propertyNames", "minProperties", "maxProperties", "unevaluatedProperties"),
    *("contains", "uniqueItems", "unevaluatedItems"),
)
_UNSUPPORTED_BY_ANTHROPIC = (
    *("oneOf", "not", "minLength", "maxLength", "maxItems", "uniqueItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
)
_LARGE_ENUM = 250


def _is_strict(tool: Tool) -> bool:
    return tool.declaration.get("strict") is True and tool.dialect != "gemini"


def rule_changes(before: Iterable[Finding], after: Iterable[Finding]) -> Iterator[Finding]:
    """The violations that are new, and a remark for each kind that is gone."""
    had = {(finding.rule, finding.tool, finding.message): finding for finding in before}
    has = set()
    for finding in after:
        has.add(kind := (finding.rule, finding.tool, finding.message))
        if kind not in had:
            yield finding
    for kind, finding in had.items():
        if kind not in has and finding.verdict == "broken":
            message = f"mended: {finding.message}"
            yield Finding(
                rule="rule-mended",
                message=message,
                tool=finding.tool,
                pointer=finding.pointer,
                old=display_json(finding.rule),
            )


def block_violations(block: Block) -> Iterator[Finding]:
    functions = [tool for tool in block.tools if not tool.builtin]
    named = Counter(tool.name for tool in block.tools if "name" in tool.declaration)
    for name, count in named.items():
        if count > 1:
            message = "more than one tool has this name"
            yield Finding(rule="duplicate-name", verdict="broken", message=message, tool=name)
    if block.dialect in _MOST_TOOLS:
        yield from _over("tools", len(functions), _MOST_TOOLS[block.dialect])
    if strict := [tool for tool in functions if tool.dialect == "anthropic" and _is_strict(tool)]:
        schemas = reachable(Document(tool).root for tool in strict)
        members = [each for schema in schemas for each in schema.get("properties", {}).values()]
        unions = sum("anyOf" in each or len(each.get("type", ())) > 1 for each in members)
        optional = sum(len(_optional(schema)) for schema in schemas)
        yield from _over("strict tools", len(strict), 20)
        yield from _over("optional parameters in strict tools", optional, 24)
        yield from _over("union parameters in strict tools", unions, 16)


def tool_violations(tool: Tool, document: Document) -> Iterator[Finding]:
    """The findings do not name the tool. Those of one rule and message are one violation."""
    if tool.builtin:
        return
    if not re.fullmatch(_NAMES[tool.dialect], tool.declaration["name"]):
        message = f"name does not match {_NAMES[tool.dialect]}"
        yield Finding(rule="illegal-name", verdict="broken", message=message)
    yield from _root(tool, document)
    for schema, reference in document.dangling:
        yield _broken("dangling-ref", "a $ref leads nowhere", tool, schema, reference)
    for schema, keyword in document.malformed:
        message = f"{keyword} has a value that JSON Schema does not allow"
        yield _broken("invalid-schema", message, tool, schema, schema.raw[keyword])
    if _is_strict(tool):
        schemas = reachable([document.root])
        for schema in schemas:
            yield from _strict(tool, schema)
        if tool.dialect in _OPENAI:
            yield from _openai_sizes(document, schemas)


def _root(tool: Tool, document: Document) -> Iterator[Finding]:
    root = document.root
    if tool.dialect == "gemini":  # it asks only that the schema describe an object
        is_object = any(s.get("type") == ["object"] for s in reachable([root], ("allOf", "anyOf")))
    else:
        is_object = isinstance(root.raw, dict) and root.raw.get("type") == "object"
    may_be_empty = tool.dialect in (*_OPENAI, "gemini") and tool.schema in (None, {})
    if not is_object and not may_be_empty:
        message = 'the schema\'s root is not of type "object"'
        yield _broken("root-not-object", message, tool, root, tool.schema)
    elif is_object and (tool.dialect == "anthropic" or _is_strict(tool)):
        for keyword in ("anyOf", "oneOf", "allOf"):
            if keyword in root.raw:
                message = f"{keyword} at the schema's root"
                yield _broken("root-union", message, tool, root, root.raw[keyword])


def _strict(tool: Tool, schema: Schema) -> Iterator[Finding]:
    raw = schema.raw if isinstance(schema.raw, dict) else {}
    if "object" in schema.get("type", ()) and raw.get("additionalProperties") is not False:
        yield _broken("strict-open-object", "an open object in a strict tool", tool, schema, raw)
    optional = _optional(schema)
    if optional and tool.dialect in _OPENAI:
        yield _broken("strict-optional", "an optional key in a strict tool", tool, schema, optional)
    for keyword in _unsupported(tool, schema):
        if keyword in raw:
            message = f"{keyword} in a strict tool"
            yield _broken("strict-keyword", message, tool, schema, {keyword: raw[keyword]})
    if looks_around(schema.get("pattern", "")):
        yield Finding(
            rule="strict-look-around",
            message="a pattern in a strict tool looks around, which the provider may refuse",
            pointer=f"{pointer(*tool.schema_path or ())}{schema.pointer}/pattern",
            new=display_json(schema["pattern"]),
        )


def _unsupported(tool: Tool, schema: Schema) -> tuple[str, ...]:
    if tool.dialect in _OPENAI:
        return _UNSUPPORTED_BY_OPENAI
    if tool.dialect != "anthropic":
        return ()
    return _UNSUPPORTED_BY_ANTHROPIC + (("minItems",) if schema.get("minItems", 0) > 1 else ())


def _openai_sizes(document: Document, schemas: list[Schema]) -> Iterator[Finding]:
    names = [name for schema in schemas for name in schema.get("properties", ())]
    enums = [schema["enum"] for schema in schemas if "enum" in schema]
    constants = [schema["const"] for schema in schemas if "const" in schema]
    definitions = [
        at.split("/")[2] for at in document.schemas if re.fullmatch(r"/\$defs/[^/]+", at)
    ]
    text = _length(names + definitions + constants) + sum(map(_length, enums))
    large = max((_length(enum) for enum in enums if len(enum) > _LARGE_ENUM), default=0)
    yield from _over("properties in a strict tool", len(names), 5000)
    yield from _over("enum values in a strict tool", sum(map(len, enums)), 1000)
    yield from _over("characters of names and values in a strict tool", text, 120_000)
    yield from _over(f"characters in an enum of over {_LARGE_ENUM} values", large, 15_000)
    yield from _over("levels of objects in a strict tool", _levels(document.root), 10)


def _optional(schema: Schema) -> list[str]:
    return sorted(schema.get("properties", {}).keys() - schema.get("required", ()))


def _length(values: list[Json]) -> int:
    return sum(len(value) for value in values if isinstance(value, str))


def _levels(schema: Schema) -> int:
    """As written: the documentation does not say that references count."""
    inner = (c for _, _, c in schema.children() if c.pointer.startswith(f"{schema.pointer}/"))
    return ("properties" in schema) + max(map(_levels, inner), default=0)


def _over(what: str, count: int, limit: int) -> Iterator[Finding]:
    if count > limit:
        message = f"more than {limit:,} {what}"
        yield Finding(
            rule="over-limit", verdict="broken", message=message, new=display_json({what: count})
        )


def _broken(rule: str, message: str, tool: Tool, schema: Schema, value: Json) -> Finding:
    where = pointer(*tool.schema_path or ()) + schema.pointer
    return Finding(
        rule=rule, verdict="broken", message=message, pointer=where, new=display_json(value)
    )
