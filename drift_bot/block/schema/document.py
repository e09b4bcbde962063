"""A tool's input schema as a graph in 2020-12's terms, with every local reference followed."""

from collections.abc import Container, Hashable, Iterable, Iterator
from functools import cached_property
from urllib.parse import unquote, urljoin

from drift_bot.block import Json, Tool, pointer, value_at
from drift_bot.block.schema import keywords
from drift_bot.block.schema.keywords import ONE_SCHEMA, SCHEMA_LIST, SCHEMA_MAP, WELL_FORMED
from drift_bot.block.schema.values import identity

UNRESOLVED = "$unresolved"
"""Stands in a Schema for a reference that is remote, dynamic or dangling."""
LOGIC = keywords.COMBINATORS | {"not", "if", "dependentSchemas", UNRESOLVED}
"""The keywords whose subschemas judge the value itself, and not its members."""

_UNEVALUATED = {"unevaluatedProperties": "additionalProperties", "unevaluatedItems": "items"}


class Schema(dict[str, Json]):
    """The keywords that can reject a value. Subschemas are Schemas, and `$ref` is an `allOf`."""

    # Graphs have cycles, so nothing may compare them by value.
    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__
    __ne__ = object.__ne__

    def __init__(self, raw: Json = True, pointer: str = "", /, **assertions: Json) -> None:
        self.update(assertions)
        self.raw = raw
        self.pointer = pointer
        """Where it was written, from the root of the input schema."""
        self.notes: dict[str, Json] = {}
        """The keywords that reject nothing: annotations, and unknown or malformed ones."""

    @property
    def is_false(self) -> bool:
        """Whether it plainly accepts nothing, as the schema `false` does."""
        return self.get("type") == []

    @cached_property
    def choices(self) -> frozenset[Hashable]:
        """The identities of the values in its `enum`."""
        return frozenset(map(identity, self["enum"]))

    def children(self) -> Iterator[tuple[str, str | None, "Schema"]]:
        """Give each subschema, after its keyword and, in a map, its name."""
        for keyword, value in self.items():
            if keyword in ONE_SCHEMA:
                yield keyword, None, value
            elif keyword in SCHEMA_LIST:
                for child in value:
                    yield keyword, None, child
            elif keyword in SCHEMA_MAP:
                for name, child in value.items():
                    yield keyword, name, child


def reachable(starts: Iterable[Schema], through: Container[str] | None = None) -> list[Schema]:
    """List the schemas and all below them, outermost first. `through` limits the keywords."""
    schemas = list(dict.fromkeys(starts))
    seen = set(schemas)
    for schema in schemas:
        for keyword, _, child in schema.children():
            if child not in seen and (through is None or keyword in through):
                seen.add(child)
                schemas.append(child)
    return schemas


class Document:
    """A tool's input schema, loaded. Start from `root`."""

    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        raw = True if tool.schema is None else tool.schema
        stated = value_at(raw, "$schema")
        self.draft = "2020-12"
        if tool.has_typed_schema:
            self.draft = "gemini"
        elif isinstance(stated, str) and "/draft-0" in stated:
            self.draft = "draft-07"  # Drafts 04 to 06 are read as this one too.
        self.schemas: dict[str, Schema] = {}
        """By pointer; unused definitions too."""
        self.dangling: list[tuple[Schema, str]] = []
        """Each schema whose local `$ref` leads nowhere, with that reference."""
        self.malformed: list[tuple[Schema, str]] = []
        """Each schema with a keyword whose value is of the wrong form, with that keyword."""
        self._named: dict[str, Schema] = {}  # by `$id` or anchor
        self._references: list[tuple[Schema, str, str]] = []  # holder, `$ref` and base address
        self.root = self._named[""] = self._load(raw, "", "")
        for schema, reference, base in self._references:  # The list grows as it is read.
            self._link(schema, reference, base)

    def _load(self, raw: Json, where: str, base: str) -> Schema:
        """Load the schema at a pointer, once. Its references are relative to the address `base`."""
        if where in self.schemas:
            return self.schemas[where]
        schema = self.schemas[where] = Schema(raw, where)
        if raw is False:
            schema["type"] = []
        if not isinstance(raw, dict):
            return schema
        if isinstance(raw.get("$id"), str):
            name = _joined(base, raw["$id"]).rstrip("#")
            self._named[name] = schema
            base = name.partition("#")[0]
        for keyword in raw.keys() & {"$anchor", "$dynamicAnchor"}:
            self._named[f"{base}#{raw[keyword]}"] = schema
        self._fill(schema, base)
        _simplify(schema)
        if self.draft == "gemini" and schema.notes.pop("nullable", None) is True:
            branches = [Schema(True, where, **schema), Schema(True, where, type=["null"])]
            schema.clear()
            schema["anyOf"] = branches
        return schema

    def _fill(self, schema: Schema, base: str) -> None:
        """Sort each written keyword into the schema's assertions or its notes."""
        modern, renamed = keywords.modernise(schema.raw, self.draft == "gemini")
        for keyword, value in modern.items():
            written = renamed.get(keyword, keyword)
            where = f"{schema.pointer}/{written}"
            # Draft-07 ignores the later drafts' keywords, and whatever stands beside a `$ref`.
            is_beside_ref = "$ref" in modern and keyword != "$ref"
            is_ignored = self.draft == "draft-07" and (is_beside_ref or written in keywords.NEWER)
            if keyword in keywords.DEFINITIONS and isinstance(value, dict):
                self._subschemas("properties", value, where, base)
            elif keyword not in WELL_FORMED or is_ignored:
                schema.notes[keyword] = value
            elif not WELL_FORMED[keyword](value):
                schema.notes[keyword] = value
                self.malformed.append((schema, written))
            elif keyword == "$ref":
                schema[UNRESOLVED] = value  # until `_link` finds its target
                self._references.append((schema, value, base))
            elif keyword in ("$dynamicRef", "$recursiveRef"):
                schema[UNRESOLVED] = None  # Its target depends on how the schema was reached.
            elif keyword in keywords.SUBSCHEMA_KEYWORDS:
                schema[keyword] = self._subschemas(keyword, value, where, base)
            else:
                schema[keyword] = value

    def _subschemas(self, keyword: str, value: Json, where: str, base: str) -> Json:
        if keyword in ONE_SCHEMA:
            return self._load(value, where, base)
        if keyword in SCHEMA_LIST:
            return [self._load(item, f"{where}/{index}", base) for index, item in enumerate(value)]
        return {key: self._load(item, where + pointer(key), base) for key, item in value.items()}

    def _link(self, schema: Schema, reference: str, base: str) -> None:
        """Turn a `$ref` into an `allOf` of its target, if it has one in this document."""
        address, _, fragment = _joined(base, reference).partition("#")
        target = self._find(address, unquote(fragment))
        # Gemini's `nullable` has moved the schema's keywords into its first branch.
        holder = schema if UNRESOLVED in schema else schema["anyOf"][0]
        if target is not None:
            holder["allOf"] = [target, *holder.get("allOf", ())]
            if schema.raw.keys().isdisjoint(("$dynamicRef", "$recursiveRef")):
                del holder[UNRESOLVED]
        elif address in self._named or "://" not in address:
            self.dangling.append((schema, reference))

    def _find(self, address: str, fragment: str) -> Schema | None:
        """Find a reference's target by its anchor or pointer. It may be under any keyword."""
        if fragment and not fragment.startswith("/"):
            return self._named.get(f"{address}#{fragment}")
        if (start := self._named.get(address)) is None:
            return None
        raw = start.raw
        for step in fragment.split("/")[1:]:
            if isinstance(raw, list):
                raw = {str(index): item for index, item in enumerate(raw)}
            raw = value_at(raw, step.replace("~1", "/").replace("~0", "~"))
        if not isinstance(raw, dict | bool):
            return None
        return self._load(raw, start.pointer + fragment, address)


def _joined(base: str, reference: str) -> str:
    try:
        return base + reference if reference.startswith("#") else urljoin(base, reference)
    except ValueError:
        return reference


def _simplify(schema: Schema) -> None:
    """Rewrite a few spellings as the ones that the rest of this package expects."""
    if isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"]]
    if "not" in schema and not schema["not"]:  # `{"not": {}}` accepts nothing.
        del schema["not"]
        schema["type"] = []
    # With no other subschema to evaluate members, `unevaluated*` means its simpler relative.
    for keyword, simpler in _UNEVALUATED.items():
        if keyword in schema and schema.keys().isdisjoint({*LOGIC, "contains"} - {"not"}):
            schema.setdefault(simpler, schema.pop(keyword))
