"""A tool's input schema as a graph in 2020-12's terms, with every local reference followed."""

from collections.abc import Container, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from urllib.parse import unquote, urljoin

from drift_bot.block.encoding import Json, pointer
from drift_bot.block.model import Tool
from drift_bot.block.schema import keywords
from drift_bot.block.schema.keywords import (
    ONE_SCHEMA,
    SCHEMA_LIST,
    SCHEMA_MAP,
    SUBSCHEMA_KEYWORDS,
    WELL_FORMED,
)
from drift_bot.block.schema.values import identity

UNRESOLVED = "$unresolved"
"""Stands in a Schema for a reference that is remote, dynamic or dangling."""

_IN_PLACE = ("allOf", "anyOf", "oneOf", "if", "dependentSchemas", UNRESOLVED)
_UNEVALUATED = {"unevaluatedProperties": "additionalProperties", "unevaluatedItems": "items"}


class Schema(dict[str, Json]):
    """The keywords that can reject a value. Subschemas are Schemas, and `$ref` is an `allOf`."""

    # Graphs have cycles, so nothing may compare or print them by value.
    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__
    __ne__ = object.__ne__

    def __init__(self, raw: Json = True, pointer: str = "") -> None:
        self.raw = raw
        self.pointer = pointer
        """Where it was written, from the root of the input schema."""
        self.notes: dict[str, Json] = {}
        """The keywords that reject nothing: annotations, and unknown or malformed ones."""
        self.refers = False
        """It holds a `$ref`, at some depth."""

    def __repr__(self) -> str:
        return f"<schema at {self.pointer!r}>"

    @property
    def is_false(self) -> bool:
        return self.get("type") == []

    @cached_property
    def choices(self) -> frozenset[Hashable]:
        return frozenset(map(identity, self["enum"]))

    def children(self) -> Iterator[tuple[str, str | None, "Schema"]]:
        """Each subschema, after its keyword and, in a map, its name."""
        for keyword, value in self.items():
            if keyword in ONE_SCHEMA:
                yield keyword, None, value
            elif keyword in SCHEMA_LIST:
                yield from ((keyword, None, child) for child in value)
            elif keyword in SCHEMA_MAP:
                yield from ((keyword, name, child) for name, child in value.items())


def reachable(starts: Iterable[Schema], through: Container[str] | None = None) -> list[Schema]:
    """The schemas and those below them, outermost first; only `through` some keywords, if given."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for schema in found:
        for keyword, _, child in schema.children():
            if child not in seen and (through is None or keyword in through):
                seen.add(child)
                found.append(child)
    return found


class Document:
    """A tool's input schema, loaded. Start from `root`."""

    def __init__(self, tool: Tool) -> None:
        self._raw = True if tool.schema is None else tool.schema
        older_gemini = tool.has_typed_schema
        self.draft: keywords.Draft = "gemini" if older_gemini else keywords.draft_of(self._raw)
        self.schemas: dict[str, Schema] = {}
        """By pointer; unused definitions too."""
        self.dangling: list[tuple[Schema, str]] = []
        """Each schema whose local `$ref` leads nowhere, with that reference."""
        self.malformed: list[tuple[Schema, str]] = []
        """Each schema with a keyword whose value is of the wrong form, with that keyword."""
        self._named: dict[str, Schema] = {}  # by `$id` or anchor
        self._references: list[tuple[Schema, str, str]] = []  # holder, `$ref` and base address
        self.root = self._load(self._raw, "", "")
        self._named[""] = self.root
        for schema, reference, base in self._references:  # grows as it is read
            self._link(schema, reference, base)

    def _load(self, raw: Json, where: str, base: str) -> Schema:
        if where in self.schemas:
            return self.schemas[where]
        schema = self.schemas[where] = Schema(raw, where)
        references = len(self._references)
        if raw is False:
            schema["type"] = []
        elif isinstance(raw, dict):
            self._fill(schema, self._register(schema, base))
        schema.refers = len(self._references) > references
        return schema

    def _register(self, schema: Schema, base: str) -> str:
        """Note the names that it can be referred to by, and give the base address inside it."""
        if isinstance(name := schema.raw.get("$id"), str):
            name = _joined(base, name).rstrip("#")
            self._named[name] = schema
            base = name.partition("#")[0]
        for keyword in ("$anchor", "$dynamicAnchor"):
            if keyword in schema.raw:
                self._named[f"{base}#{schema.raw[keyword]}"] = schema
        return base

    def _fill(self, schema: Schema, base: str) -> None:
        for keyword, (written, value) in keywords.modernise(schema.raw, self.draft).items():
            is_inert = self.draft == "draft-07" and keywords.is_inert(written, schema.raw)
            if keyword in keywords.DEFINITIONS and isinstance(value, dict):
                self._subschemas("properties", value, schema.pointer + pointer(written), base)
            elif keyword not in WELL_FORMED or is_inert:
                schema.notes[keyword] = value
            elif not WELL_FORMED[keyword](value):
                schema.notes[keyword] = value
                self.malformed.append((schema, written))
            elif keyword == "$ref":
                schema[UNRESOLVED] = value  # until `_link` finds its target
                self._references.append((schema, value, base))
            elif keyword in ("$dynamicRef", "$recursiveRef"):
                schema[UNRESOLVED] = None
            elif keyword in SUBSCHEMA_KEYWORDS:
                where = f"{schema.pointer}/{written}"
                schema[keyword] = self._subschemas(keyword, value, where, base)
            else:
                schema[keyword] = value
        _simplify(schema)
        if self.draft == "gemini" and schema.notes.pop("nullable", None) is True:
            _admit_null(schema)

    def _subschemas(self, keyword: str, value: Json, where: str, base: str) -> Json:
        if keyword in ONE_SCHEMA:
            return self._load(value, where, base)
        if keyword in SCHEMA_LIST:
            return [self._load(item, f"{where}/{index}", base) for index, item in enumerate(value)]
        return {key: self._load(item, where + pointer(key), base) for key, item in value.items()}

    def _link(self, schema: Schema, reference: str, base: str) -> None:
        address, _, fragment = _joined(base, reference).partition("#")
        target = self._find(address, unquote(fragment))
        holder = schema if UNRESOLVED in schema else schema["anyOf"][0]  # see _admit_null
        if target is not None:
            holder["allOf"] = [target, *holder.get("allOf", ())]
            if schema.raw.keys().isdisjoint(("$dynamicRef", "$recursiveRef")):
                del holder[UNRESOLVED]
        elif address in self._named or "://" not in address:
            self.dangling.append((schema, reference))

    def _find(self, address: str, fragment: str) -> Schema | None:
        if fragment and not fragment.startswith("/"):
            return self._named.get(f"{address}#{fragment}")
        if (start := self._named.get(address)) is None:
            return None
        raw = start.raw
        for step in fragment.split("/")[1:]:
            if isinstance(raw, list):
                raw = {str(index): item for index, item in enumerate(raw)}
            if not isinstance(raw, dict):
                return None
            raw = raw.get(step.replace("~1", "/").replace("~0", "~"))
        if not isinstance(raw, dict | bool):
            return None
        return self._load(raw, start.pointer + fragment, address)


def _joined(base: str, reference: str) -> str:
    if reference.startswith("#"):
        return base + reference
    with suppress(ValueError):
        return urljoin(base, reference)
    return reference


def _simplify(schema: Schema) -> None:
    if isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"]]
    if "not" in schema and not schema["not"]:  # `{"not": {}}` accepts nothing
        del schema["not"]
        schema["type"] = []
    # With no other subschema to evaluate members, `unevaluated*` means its simpler relative.
    for keyword, simpler in _UNEVALUATED.items():
        if keyword in schema and schema.keys().isdisjoint((*_IN_PLACE, "contains")):
            schema.setdefault(simpler, schema.pop(keyword))


def _admit_null(schema: Schema) -> None:
    """Spell Gemini's `nullable` as a union with null."""
    inner, null = Schema(pointer=schema.pointer), Schema(pointer=schema.pointer)
    inner.update(schema)
    null["type"] = ["null"]
    schema.clear()
    schema["anyOf"] = [inner, null]
