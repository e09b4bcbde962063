"""Checks a witness with jsonschema, which had no part in finding it."""

from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators

from drift_bot.block.encoding import Json
from drift_bot.block.schema.document import UNRESOLVED, Schema
from drift_bot.block.schema.patterns import Matcher
from drift_bot.block.schema.values import Budget, CannotTell, bounded_depth

_STEPS = 20_000


class WitnessValidator:
    """Holds no `$ref` by the time it sees a schema, so it has nothing to fetch."""

    def __init__(self) -> None:
        self._matcher = Matcher()
        self._budget = Budget(_STEPS)
        self._valid: dict[tuple[Schema, int], bool] = {}
        # jsonschema's own versions of these keywords have no bound on time.
        bounded = {
            "properties": self._properties,
            "pattern": self._pattern,
            "patternProperties": self._pattern_properties,
            "additionalProperties": self._additional_properties,
            "allOf": self._all_of,
            UNRESOLVED: self._unresolved,
        }
        self._validator = validators.extend(Draft202012Validator, bounded)  # type: ignore[no-untyped-call]

    def confirms(self, old: Schema, new: Schema, arguments: Json) -> bool:
        self._budget, self._valid = Budget(_STEPS), {}
        try:
            return self._accepts(old, arguments) and not self._accepts(new, arguments)
        except (CannotTell, OverflowError):
            return False

    @bounded_depth
    def _accepts(self, schema: Schema, arguments: Json) -> bool:
        return bool(self._validator(schema).is_valid(arguments))

    def _matches(self, pattern: str, text: str) -> bool:
        # The search read it as ECMA-262, so a witness holds for validators of both families.
        return self._matcher.search(pattern, text, as_python=True)

    def _properties(self, validator: Any, by: Json, value: Json, _: Schema) -> Iterator[Any]:
        # Over the call's few keys, since a tool with many parameters may need as many witnesses.
        for key in value if isinstance(value, dict) else ():
            if key in by:
                yield from validator.descend(value[key], by[key])

    def _pattern(self, _: Any, pattern: str, value: Json, __: Schema) -> Iterator[Any]:
        if isinstance(value, str) and not self._matches(pattern, value):
            yield ValidationError("does not match")

    def _pattern_properties(
        self, validator: Any, by: Json, value: Json, _: Schema
    ) -> Iterator[Any]:
        for key in value if isinstance(value, dict) else ():
            for pattern, subschema in by.items():
                if self._matches(pattern, key):
                    yield from validator.descend(value[key], subschema)

    def _additional_properties(
        self, validator: Any, subschema: Schema, value: Json, schema: Schema
    ) -> Iterator[Any]:
        for key in value if isinstance(value, dict) else ():
            patterned = any(self._matches(p, key) for p in schema.get("patternProperties", ()))
            if not patterned and key not in schema.get("properties", ()):
                yield from validator.descend(value[key], subschema)

    def _all_of(self, validator: Any, parts: list[Schema], value: Json, _: Schema) -> Iterator[Any]:
        for part in parts:
            self._budget.spend()  # every reference passes through here
            if (key := (part, id(value))) not in self._valid:
                self._valid[key] = not any(True for _ in validator.descend(value, part))
            if not self._valid[key]:
                yield ValidationError("does not fit")

    def _unresolved(self, *_: Any) -> Iterator[Any]:
        raise CannotTell("a reference leads outside the schema")
