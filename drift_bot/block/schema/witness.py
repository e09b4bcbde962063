"""From a value that tells two subschemas apart to a whole call that tells two tools apart.

Such a call is a witness: base accepts it and head rejects it. No narrowing is reported without one,
and jsonschema, which had no part in finding it, must agree.
"""

import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import islice
from typing import Any

from drift_bot.block.encoding import Json
from drift_bot.block.schema.document import Schema, reachable
from drift_bot.block.schema.evaluate import member_schemas
from drift_bot.block.schema.examples import Examples
from drift_bot.block.schema.inclusion import OtherKeys
from drift_bot.block.schema.patterns import Matcher
from drift_bot.block.schema.place import Place
from drift_bot.block.schema.shape import Term
from drift_bot.block.schema.values import GAVE_UP, Budget, CannotTell

_CANDIDATES = 2000
_CALLS_PER_VALUE = 32
_VALUES_PLACED = 12
_STEPS_TO_CONFIRM = 20_000


class Witnesses(Examples):
    def __init__(self, old: Schema, new: Schema, steps: int) -> None:
        super().__init__(steps)
        self._old, self._new = old, new

    def find(self, place: Place, values: Iterable[Json]) -> Json:
        """A confirmed call that holds, at `place`, one of the values that only base accepts."""
        with suppress(CannotTell):
            tried = islice(values, _CANDIDATES)
            lost = (value for value in tried if self._separates(place.old, place.new, value))
            for value in islice(lost, _VALUES_PLACED):
                for call in islice(self._calls(place, value), _CALLS_PER_VALUE):
                    if self._is_witness(call):
                        return call
        return None

    def _is_witness(self, call: Json) -> bool:
        is_lost = self._separates((self._old,), (self._new,), call)
        return is_lost and self._can_confirm and _jsonschema().confirms(self._old, self._new, call)

    def _separates(self, old: Term, new: Term, value: Json) -> bool:
        return self.shapes.accepts(old, value) and not self.shapes.accepts(new, value)

    def _calls(self, place: Place, value: Json) -> Iterator[Json]:
        """Arguments that hold the value at that place, built from the inside out."""
        if place.parent is None:
            yield value
            return
        (old, new), key = place.parent_cases, place.key
        for name in self.keys(old, new, key.pattern) if isinstance(key, OtherKeys) else [key]:
            for holder in self.holding(old, name, value):
                if self.shapes.accepts(place.parent.old, holder):
                    yield from self._calls(place.parent, holder)

    @cached_property
    def _can_confirm(self) -> bool:
        """With both of these keywords, jsonschema matches the patterns with no time limit."""
        used = set().union(*reachable([self._old, self._new]))
        return not {"unevaluatedProperties", "patternProperties"} <= used


class _Jsonschema(threading.local):
    """jsonschema, with bounded versions of the keywords on which it can take for ever.

    A Schema holds no `$ref`, so there is nothing for it to fetch. Each keyword yields errors, and
    to descend into the schema `False` is the short way to make one.
    """

    def __init__(self) -> None:
        from jsonschema import Draft202012Validator, validators  # It is slow to load.

        # The search read patterns as ECMA-262, so a witness holds for validators of both families.
        self._matcher = Matcher(as_python=True)
        bounded: dict[str, Any] = {"pattern": self._pattern, "allOf": self._all_of}
        for keyword in ("properties", "patternProperties", "additionalProperties"):
            bounded[keyword] = partial(self._members, keyword)
        self._validator = validators.extend(Draft202012Validator, bounded)  # type: ignore[no-untyped-call]

    def confirms(self, old: Schema, new: Schema, call: Json) -> bool:
        self._budget = Budget(_STEPS_TO_CONFIRM)
        self._fits: dict[tuple[Schema, int], bool] = {}
        with suppress(OverflowError, *GAVE_UP):
            return self._validator(old).is_valid(call) and not self._validator(new).is_valid(call)
        return False

    def _pattern(self, validator: Any, pattern: str, value: Json, _: Schema) -> Iterator[Any]:
        if isinstance(value, str):
            yield from validator.descend(value, self._matcher.search(pattern, value))

    def _members(self, own: str, validator: Any, _: Any, value: Json, schema: Schema) -> Any:
        for key in value if isinstance(value, dict) else ():
            for keyword, subschema in member_schemas(schema, key, self._matcher):
                if keyword == own:
                    yield from validator.descend(value[key], subschema)

    def _all_of(self, validator: Any, parts: list[Schema], value: Json, _: Schema) -> Iterator[Any]:
        for part in parts:
            self._budget.spend()  # Every reference passes through here.
            if (key := (part, id(value))) not in self._fits:
                self._fits[key] = next(validator.descend(value, part), None) is None
            yield from validator.descend(value, self._fits[key])


_jsonschema = cache(_Jsonschema)
