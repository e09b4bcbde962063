"""Why a tool, or a list of tools, would be refused."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from drift_bot.block.encoding import pointer
from drift_bot.block.finding import Finding, display_json
from drift_bot.block.model import Block, Dialect, Tool
from drift_bot.block.schema.document import Document, reachable
from drift_bot.block.schema.patterns import LOOK_AROUND, advanced_features
from drift_bot.dialects.refusals import schemas, strict
from drift_bot.dialects.refusals.providers import OWNERS, Provider, is_on_vertex, maker_of
from drift_bot.dialects.refusals.refusal import Refusal, over_limit, refusal_at

_NAMES: dict[Dialect, str] = {
    "anthropic": "[a-zA-Z0-9_-]{1,128}",
    "bedrock": "[a-zA-Z0-9_-]{1,64}",
    "gemini": "[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}",
    "mcp": "[a-zA-Z0-9_.-]{1,128}",
    "openai-chat": "[a-zA-Z0-9_-]{1,64}",
    "openai-responses": "[a-zA-Z0-9_-]{1,128}",
}
_ANTHROPIC_PARAMETER = "[a-zA-Z0-9_.-]{1,64}"
_MOST_TOOLS: dict[Dialect | None, int] = {"openai-chat": 128, "gemini": 512}
_HANDED_ON_AS: tuple[Dialect, ...] = ("anthropic", "openai-responses", "gemini")
# `parametersJsonSchema` takes any schema. Many hosts send an MCP tool's under `parameters`.
_GEMINI_TYPED = (("parameters",), ("input_schema",))
_STRICT_TOOL = "a strict tool"


def is_strict(tool: Tool) -> bool:
    return tool.declaration.get("strict") is True and tool.dialect != "gemini"


def block_refusals(block: Block) -> Iterator[Refusal]:
    named = Counter(tool.name for tool in block.tools if "name" in tool.declaration)
    for name, count in named.items():
        if count > 1:
            yield Refusal("duplicate-name", "more than one tool has this name", tool=name)
    functions = [tool for tool in block.tools if not tool.builtin]
    if block.dialect in _MOST_TOOLS:
        for each in over_limit("tools", len(functions), _MOST_TOOLS[block.dialect]):
            yield each._replace(by=OWNERS[functions[0].dialect])
    limited = [tool for tool in functions if tool.dialect == "anthropic" and is_strict(tool)]
    totals = strict.anthropic_totals(map(Document, limited), "strict tools")
    for each in (*over_limit("strict tools", len(limited), 20), *totals):
        yield each._replace(by="Anthropic")


class ToolRules:
    """The rules for the tools of one comparison."""

    def __init__(self, base: Block, head: Block, model: str | None) -> None:
        self._base = base
        self._on_vertex = is_on_vertex(head.request)
        self._maker = maker_of(model)

    def refusals(self, tool: Tool, document: Document) -> list[Refusal]:
        """They do not name the tool, and their pointers are relative to it."""
        if tool.builtin:
            return []
        found = [*self._by_dialect(tool, document), *self._by_model(tool, document)]
        root = pointer(*tool.schema_path or ())
        return [
            each if each.pointer is None else each._replace(pointer=root + each.pointer)
            for each in found
        ]

    def _by_dialect(self, tool: Tool, document: Document) -> Iterator[Refusal]:
        owner = OWNERS.get(tool.dialect)
        for each in (*_illegal_name(tool, tool.dialect), *root_not_object(tool, document)):
            yield each._replace(by=owner)
        yield from schemas.malformed(document)
        # Claude was seen to accept such a tool, though no call to it can then be validated.
        tolerated = owner in ("Anthropic", "Bedrock", None) and not is_strict(tool)
        yield from (each._replace(disputed=tolerated) for each in schemas.dangling(document))
        # A server that copies an API for another maker's model may not copy its unwritten rules.
        is_a_copy = self._maker not in (None, owner)
        for each in _provider_refusals(owner, tool, document, self._on_vertex):
            yield each._replace(by=owner, assumed=each.assumed or (is_a_copy and each.reported))

    def _by_model(self, tool: Tool, document: Document) -> Iterator[Refusal]:
        """MCP hosts, gateways and Bedrock hand a tool on to a model, with its maker's rules."""
        unknown = self._maker is None
        if tool.dialect == "bedrock" and self._maker in (None, "Anthropic"):
            for each in _provider_refusals("Anthropic", tool, document):
                yield each._replace(by="Anthropic", assumed=unknown)
        for dialect in _HANDED_ON_AS if tool.dialect in ("mcp", "ai-gateway") else ():
            provider = OWNERS[dialect]
            if self._maker not in (None, provider):
                continue
            found = [*_illegal_name(tool, dialect), *_provider_refusals(provider, tool, document)]
            converted = provider == "Gemini" and bool(found) and self._hosts_convert
            if not (converted and unknown):
                # A host may have repaired the tool, so its calls may have worked.
                for each in found:
                    yield each._replace(by=provider, assumed=unknown or converted, disputed=True)

    @cached_property
    def _hosts_convert(self) -> bool:
        """Gemini would refuse base as it is, so a host that works with it converts the schemas."""
        given = (tool.schema for tool in self._base.tools if tool.schema)
        return any(any(schemas.outside_gemini_schema(schema)) for schema in given)


def look_around_warnings(tool: Tool, document: Document) -> Iterator[Finding]:
    message = "a pattern in a strict tool looks around, which the provider may refuse"
    if is_strict(tool) and OWNERS.get(tool.dialect) != "Anthropic":
        for schema in reachable([document.root]):
            if LOOK_AROUND in advanced_features(schema.get("pattern", "")):
                yield Finding(
                    rule="strict-look-around",
                    message=message,
                    pointer=f"{pointer(*tool.schema_path or ())}{schema.pointer}/pattern",
                    new=display_json(schema["pattern"]),
                )


def _provider_refusals(
    provider: Provider | None, tool: Tool, document: Document, on_vertex: bool | None = True
) -> Iterator[Refusal]:
    """A host that hands a tool on drops what only Vertex AI takes, hence the default."""
    if provider == "OpenAI":
        yield from schemas.openai_root(document)
    if provider == "Anthropic":
        yield from schemas.root_unions(document, reported=True)
        yield from schemas.not_2020_12(document)
        yield from _illegal_parameters(document)
        if is_strict(tool):
            yield from strict.anthropic_strict(document, _STRICT_TOOL)
    elif provider == "OpenAI" and is_strict(tool):
        yield from strict.openai_strict(document, _STRICT_TOOL)
    elif provider == "OpenAI":
        yield from schemas.root_unions(document, reported=True)
        for each in schemas.arrays_without_items(document, reported=True):
            yield each._replace(disputed=True)  # some reports say that only strict mode minds
    elif provider == "Bedrock" and is_strict(tool):
        yield from schemas.root_unions(document, reported=True)
        for schema in reachable([document.root]):
            yield from strict.open_object(schema, _STRICT_TOOL)
    elif provider == "Gemini" and tool.schema and tool.schema_path in _GEMINI_TYPED:
        yield from schemas.outside_gemini_schema(tool.schema, on_vertex)


def _illegal_name(tool: Tool, dialect: Dialect) -> Iterator[Refusal]:
    if dialect in _NAMES and not re.fullmatch(_NAMES[dialect], tool.declaration["name"]):
        yield Refusal("illegal-name", f"name does not match {_NAMES[dialect]}")


def _illegal_parameters(document: Document) -> Iterator[Refusal]:
    """Only the outermost names are checked."""
    problem = f"a parameter's name does not match {_ANTHROPIC_PARAMETER}"
    for name, schema in document.root.get("properties", {}).items():
        if not re.fullmatch(_ANTHROPIC_PARAMETER, name):
            yield refusal_at(schema, "illegal-parameter-name", problem, name, reported=True)


def root_not_object(tool: Tool, document: Document) -> Iterator[Refusal]:
    root = document.root
    if tool.dialect == "gemini":  # it asks only that the schema describe an object
        is_object = any(s.get("type") == ["object"] for s in reachable([root], ("allOf", "anyOf")))
    else:
        is_object = schemas.written(root).get("type") == "object"
    may_be_empty = OWNERS.get(tool.dialect) in ("OpenAI", "Gemini") and tool.schema in (None, {})
    if not is_object and not may_be_empty:
        problem = 'the schema\'s root is not of type "object"'
        yield refusal_at(root, "root-not-object", problem, tool.schema)
