"""Whether a schema accepts a value.

jsonschema confirms every witness, but it bounds neither patterns nor shared references, and is too
slow for a search or for a million stored calls. Property tests hold the two to the same answers.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from drift_bot.block.encoding import Json
from drift_bot.block.schema.document import UNRESOLVED, Schema
from drift_bot.block.schema.patterns import Matcher
from drift_bot.block.schema.values import Budget, CannotTell, bounded_depth, exact, identity

FailedKeyword: TypeAlias = tuple[str, Schema]
"""A keyword that rejects the value, and the schema that holds it."""

_TYPE_NAMES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    dict: "object",
    list: "array",
    type(None): "null",
}


def type_of(value: Json) -> str:
    return _TYPE_NAMES[type(value)]


def _has_type(value: Json, names: list[str]) -> bool:
    name = _TYPE_NAMES[type(value)]
    if name in names:
        return True
    if name == "integer":
        return "number" in names
    return name == "number" and "integer" in names and value.is_integer()


def _is_multiple(value: float, step: float) -> bool:
    return (type(value) is int or math.isfinite(value)) and exact(value) % exact(step) == 0


def _at_least(value: Json, count: int) -> bool:
    return len(value) >= count


def _at_most(value: Json, count: int) -> bool:
    return len(value) <= count


def _has_dependents(value: dict[str, Json], needs: dict[str, list[str]]) -> bool:
    return all(value.keys() >= set(names) for key, names in needs.items() if key in value)


_Tests = dict[str, Callable[[Json, Json], bool]]
_ANY: _Tests = {"type": _has_type, "const": lambda value, only: identity(value) == identity(only)}
_NUMBER: _Tests = {
    **_ANY,
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
    "multipleOf": _is_multiple,
}
_TESTS: dict[type, _Tests] = {
    int: _NUMBER,
    float: _NUMBER,
    str: {**_ANY, "minLength": _at_least, "maxLength": _at_most},
    list: {
        **_ANY,
        "minItems": _at_least,
        "maxItems": _at_most,
        "uniqueItems": lambda value, on: not on or len(set(map(identity, value))) == len(value),
    },
    dict: {
        **_ANY,
        "minProperties": _at_least,
        "maxProperties": _at_most,
        "required": lambda value, names: all(name in value for name in names),
        "dependentRequired": _has_dependents,
    },
}
"""By the value's type: the keywords that need no subschema, each as a test of value and limit."""
_LOGIC = frozenset({"allOf", "anyOf", "oneOf", "not", "if", "dependentSchemas", UNRESOLVED})


def member_schemas(schema: Schema, key: str | int, matcher: Matcher) -> list[tuple[str, Schema]]:
    """The subschemas, with their keywords, that apply to one property or item."""
    if isinstance(key, int):
        if key < len(schema.get("prefixItems", ())):
            return [("prefixItems", schema["prefixItems"][key])]
        return [("items", schema["items"])] if "items" in schema else []
    found = []
    if key in schema.get("properties", ()):
        found.append(("properties", schema["properties"][key]))
    for pattern, subschema in schema.get("patternProperties", {}).items():
        if matcher.search(pattern, key):
            found.append(("patternProperties", subschema))
    if not found and "additionalProperties" in schema:
        found.append(("additionalProperties", schema["additionalProperties"]))
    return found


@bounded_depth
def first_failure(
    schema: Schema, value: Json, matcher: Matcher, budget: Budget | None = None
) -> FailedKeyword | None:
    return _Evaluation(matcher, budget).failure(schema, value)


class _Evaluation:
    def __init__(self, matcher: Matcher, budget: Budget | None) -> None:
        self._budget = budget
        self._matcher = matcher
        # Without this, definitions that each use the next twice take exponential time.
        self._known: dict[tuple[Schema, int], FailedKeyword | None] = {}

    def failure(self, schema: Schema, value: Json) -> FailedKeyword | None:
        if self._budget:
            self._budget.spend()
        kind = type(value)
        tests = _TESTS.get(kind, _ANY)
        for keyword, argument in schema.items():
            if keyword in tests and not tests[keyword](value, argument):
                return keyword, schema
        if "enum" in schema and identity(value) not in schema.choices:
            return "enum", schema
        if kind is str:
            if "pattern" in schema and not self._matcher.search(schema["pattern"], value):
                return "pattern", schema
        elif (kind is dict or kind is list) and (found := self._members(schema, value)):
            return found
        if _LOGIC.isdisjoint(schema):
            return None
        if (key := (schema, id(value))) not in self._known:
            self._known[key] = self._logic(schema, value)
        return self._known[key]

    def _passes(self, schema: Schema, value: Json) -> bool:
        return self.failure(schema, value) is None

    def _members(self, schema: Schema, value: Json) -> FailedKeyword | None:
        is_object = type(value) is dict
        for key, member in value.items() if is_object else enumerate(value):
            for keyword, subschema in member_schemas(schema, key, self._matcher):
                if found := self.failure(subschema, member):
                    return (keyword, schema) if subschema.is_false else found
        if is_object and "propertyNames" in schema:
            if not all(self._passes(schema["propertyNames"], key) for key in value):
                return "propertyNames", schema
        elif not is_object and "contains" in schema:
            count = sum(self._passes(schema["contains"], item) for item in value)
            if not schema.get("minContains", 1) <= count <= schema.get("maxContains", count):
                return "contains", schema
        keyword = _unevaluated_keyword(value)
        if keyword in schema:
            left = set(_keys(value)).difference(self._evaluated(schema, value))
            if not all(self._passes(schema[keyword], value[key]) for key in left):
                return keyword, schema
        return None

    def _logic(self, schema: Schema, value: Json) -> FailedKeyword | None:
        for subschema in self._demanded(schema, value):
            if found := self.failure(subschema, value):
                return found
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
        """The subschemas that the value itself must fit."""
        yield from schema.get("allOf", ())
        if "if" in schema:
            branch = "then" if self._passes(schema["if"], value) else "else"
            if branch in schema:
                yield schema[branch]
        if "dependentSchemas" in schema and type(value) is dict:
            yield from (sub for key, sub in schema["dependentSchemas"].items() if key in value)

    def _evaluated(self, start: Schema, value: Json) -> Iterator[Json]:
        """The keys or indices that some subschema has judged, which `unevaluated*` leaves alone."""
        applied = [start]
        for schema in applied:
            if schema is not start and _unevaluated_keyword(value) in schema:
                yield from _keys(value)
            yield from (key for key in _keys(value) if member_schemas(schema, key, self._matcher))
            if "contains" in schema and type(value) is list:
                yield from (i for i in _keys(value) if self._passes(schema["contains"], value[i]))
            optional = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
            if "if" in schema:
                optional.append(schema["if"])
            passing = [each for each in optional if self._passes(each, value)]
            for each in (*self._demanded(schema, value), *passing):
                if each not in applied:
                    applied.append(each)


def _keys(value: Json) -> Iterable[Json]:
    return value.keys() if isinstance(value, dict) else range(len(value))


def _unevaluated_keyword(value: Json) -> str:
    return "unevaluatedProperties" if type(value) is dict else "unevaluatedItems"
