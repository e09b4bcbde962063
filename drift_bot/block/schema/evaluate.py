"""Whether a schema accepts a value.

jsonschema confirms every witness, but it bounds neither patterns nor shared references, and is too
slow for a search or for a million stored calls. Property tests hold the two to the same answers.
"""

import math
import operator
from collections.abc import Callable, Iterator

from drift_bot.block import Json
from drift_bot.block.schema.document import LOGIC, UNRESOLVED, Schema
from drift_bot.block.schema.patterns import Matcher
from drift_bot.block.schema.values import Budget, CannotTell, exact, identity

FailedKeyword = tuple[str, Schema]
"""A keyword that rejects a value, and the schema that holds it."""

KINDS = {str: "string", int: "number", float: "number", dict: "object", list: "array"}
KINDS |= {bool: "boolean", type(None): "null"}
_UNEVALUATED = {"object": "unevaluatedProperties", "array": "unevaluatedItems"}


def _is_multiple(value: float, step: float) -> bool:
    return (type(value) is int or math.isfinite(value)) and exact(value) % exact(step) == 0


def _is_unique(items: list[Json], is_demanded: bool) -> bool:
    return not is_demanded or len(set(map(identity, items))) == len(items)


def _has_dependents(value: dict[str, Json], needs: dict[str, list[str]]) -> bool:
    for key, names in needs.items():
        if key in value and not value.keys() >= set(names):
            return False
    return True


_TESTS: dict[str, tuple[str, Callable[[Json, Json], bool]]] = {
    "minimum": ("number", operator.ge),
    "maximum": ("number", operator.le),
    "exclusiveMinimum": ("number", operator.gt),
    "exclusiveMaximum": ("number", operator.lt),
    "multipleOf": ("number", _is_multiple),
    "minLength": ("string", lambda value, count: len(value) >= count),
    "maxLength": ("string", lambda value, count: len(value) <= count),
    "minItems": ("array", lambda value, count: len(value) >= count),
    "maxItems": ("array", lambda value, count: len(value) <= count),
    "uniqueItems": ("array", _is_unique),
    "minProperties": ("object", lambda value, count: len(value) >= count),
    "maxProperties": ("object", lambda value, count: len(value) <= count),
    "required": ("object", lambda value, names: all(map(value.__contains__, names))),
    "dependentRequired": ("object", _has_dependents),
}
"""The keywords that need no subschema: the kind of value that each applies to, and its test."""


def member_schemas(schema: Schema, key: str | int, matcher: Matcher) -> list[tuple[str, Schema]]:
    """List the subschemas, with their keywords, that apply to one property or item."""
    if isinstance(key, int):
        if key < len(schema.get("prefixItems", ())):
            return [("prefixItems", schema["prefixItems"][key])]
        return [("items", schema["items"])] if "items" in schema else []
    applying = []
    if key in schema.get("properties", ()):
        applying.append(("properties", schema["properties"][key]))
    for pattern in schema.get("patternProperties", ()):
        if matcher.search(pattern, key):
            applying.append(("patternProperties", schema["patternProperties"][pattern]))
    if not applying and "additionalProperties" in schema:
        applying.append(("additionalProperties", schema["additionalProperties"]))
    return applying


class Evaluator:
    """Judges values offline and in bounded time. As in JSON Schema, `format` rejects nothing."""

    def __init__(self, steps: float = math.inf) -> None:
        self.budget = Budget(steps)
        self.matcher = Matcher()

    def first_failure(self, schema: Schema, value: Json) -> FailedKeyword | None:
        """Find the first keyword that rejects the value, or None if the schema accepts it.

        Raises CannotTell if a remote reference or a runaway pattern decides.
        """
        # Without this, definitions that each use the next twice take exponential time.
        self._known: dict[tuple[Schema, int], FailedKeyword | None] = {}
        try:
            return self._failure(schema, value)
        except RecursionError as error:
            raise CannotTell("references go round in a circle, or too deep") from error

    def _failure(self, schema: Schema, value: Json) -> FailedKeyword | None:
        self.budget.spend()
        kind = KINDS[type(value)]
        for keyword, limit in schema.items():
            if keyword == "type":
                fits = kind in limit or (kind == "number" and "integer" in limit and value % 1 == 0)
            elif keyword in _TESTS:
                applies_to, test = _TESTS[keyword]
                fits = kind != applies_to or test(value, limit)
            else:
                fits = keyword != "const" or identity(value) == identity(limit)
            if not fits:
                return keyword, schema
        if "enum" in schema and identity(value) not in schema.choices:
            return "enum", schema
        if kind == "string" and "pattern" in schema:
            if not self.matcher.search(schema["pattern"], value):
                return "pattern", schema
        elif kind in _UNEVALUATED and (failure := self._members_failure(schema, value, kind)):
            return failure
        if LOGIC.isdisjoint(schema):
            return None
        key = schema, id(value)
        if key not in self._known:
            self._known[key] = self._logic_failure(schema, value)
        return self._known[key]

    def _passes(self, schema: Schema, value: Json) -> bool:
        return self._failure(schema, value) is None

    def _members_failure(self, schema: Schema, value: Json, kind: str) -> FailedKeyword | None:
        """Judge the properties of an object, or the items of an array."""
        keys = value if kind == "object" else range(len(value))
        for key in keys:
            for keyword, subschema in member_schemas(schema, key, self.matcher):
                if failure := self._failure(subschema, value[key]):
                    return (keyword, schema) if subschema.is_false else failure
        if kind == "object" and "propertyNames" in schema:
            if not all(self._passes(schema["propertyNames"], key) for key in keys):
                return "propertyNames", schema
        elif kind == "array" and "contains" in schema:
            count = sum(self._passes(schema["contains"], item) for item in value)
            if not schema.get("minContains", 1) <= count <= schema.get("maxContains", count):
                return "contains", schema
        if (keyword := _UNEVALUATED[kind]) in schema:
            left = self._keys_left(schema, value, list(keys), keyword)
            if not all(self._passes(schema[keyword], value[key]) for key in left):
                return keyword, schema
        return None

    def _logic_failure(self, schema: Schema, value: Json) -> FailedKeyword | None:
        """Judge the value by the subschemas that apply to it as a whole."""
        for subschema in self._demanded(schema, value):
            if failure := self._failure(subschema, value):
                return failure
        if "anyOf" in schema and not any(self._passes(each, value) for each in schema["anyOf"]):
            return "anyOf", schema
        if "oneOf" in schema and sum(self._passes(each, value) for each in schema["oneOf"]) != 1:
            return "oneOf", schema
        if "not" in schema and self._passes(schema["not"], value):
            return "not", schema
        if UNRESOLVED in schema:
            raise CannotTell("a reference leads outside the schema")
        return None

    def _demanded(self, schema: Schema, value: Json) -> Iterator[Schema]:
        """Give the subschemas that the value itself must fit."""
        yield from schema.get("allOf", ())
        if "if" in schema:
            branch = "then" if self._passes(schema["if"], value) else "else"
            if branch in schema:
                yield schema[branch]
        if "dependentSchemas" in schema and type(value) is dict:
            for key, subschema in schema["dependentSchemas"].items():
                if key in value:
                    yield subschema

    def _keys_left(self, start: Schema, value: Json, keys: list[Json], keyword: str) -> list[Json]:
        """List the keys or indices that no subschema has judged, which are left to `keyword`."""
        applied = [start]
        for schema in applied:
            if schema is not start and keyword in schema:  # It has judged all that were left.
                return []
            keys = [key for key in keys if not member_schemas(schema, key, self.matcher)]
            if "contains" in schema and type(value) is list:
                keys = [key for key in keys if not self._passes(schema["contains"], value[key])]
            further = list(self._demanded(schema, value))
            for name, _, child in schema.children():
                if name in ("anyOf", "oneOf", "if") and self._passes(child, value):
                    further.append(child)
            applied += [each for each in further if each not in applied]
        return keys
