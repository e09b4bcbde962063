"""From a value that tells two subschemas apart to a whole call that tells two tools apart.

Such a call is a witness: base accepts it and head rejects it. No narrowing is reported without one.
"""

import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from drift_bot.block.encoding import Json
from drift_bot.block.schema.document import Schema, reachable
from drift_bot.block.schema.examples import Examples
from drift_bot.block.schema.inclusion import OtherKeys
from drift_bot.block.schema.shape import Case, Shapes, Term
from drift_bot.block.schema.values import CannotTell

_CANDIDATES = 2000
_CALLS_PER_VALUE = 32
_VALUES_PLACED = 12
_per_thread = threading.local()


@dataclass(frozen=True)
class Place:
    """Where a pair of subschemas stands in the arguments."""

    old: Term
    new: Term
    pointer: str = ""
    parent: "Place | None" = None
    parent_cases: tuple[Case, Case] | None = None
    """The old and new cases that it is a member of."""
    key: str | int | OtherKeys = ""

    @cached_property
    def label(self) -> str:
        """Such as `rows[].name`; empty for the arguments themselves."""
        if self.parent is None or self.parent_cases is None:
            return ""
        outer = self.parent.label
        if isinstance(self.key, int):
            in_tuple = self.key < max(case.tuple_length for case in self.parent_cases)
            return f"{outer}[{self.key}]" if in_tuple else f"{outer}[]"
        name = "*" if isinstance(self.key, OtherKeys) else self.key
        return f"{outer}.{name}" if outer else name


class Witnesses:
    def __init__(self, old: Schema, new: Schema, shapes: Shapes) -> None:
        self._old, self._new = old, new
        self._shapes = shapes
        self.examples = Examples(shapes)

    def find(self, place: Place, values: Iterable[Json]) -> dict[str, Json] | None:
        """A confirmed call that holds, at `place`, one of the values that only base accepts."""
        with suppress(CannotTell):
            tried = islice(values, _CANDIDATES)
            lost = (value for value in tried if self._separates(place.old, place.new, value))
            for value in islice(lost, _VALUES_PLACED):
                for call in islice(self._calls(place, value), _CALLS_PER_VALUE):
                    if self._separates((self._old,), (self._new,), call) and self._confirmed(call):
                        return dict(call)
        return None

    def _separates(self, old: Term, new: Term, value: Json) -> bool:
        return self._shapes.accepts(old, value) and not self._shapes.accepts(new, value)

    def _calls(self, place: Place, value: Json) -> Iterator[Json]:
        """Arguments that hold the value at that place, built from the inside out."""
        if place.parent is None or place.parent_cases is None:
            yield value
            return
        if isinstance(place.key, OtherKeys):
            keys: Iterable[str | int] = self.examples.keys(*place.parent_cases, place.key)
        else:
            keys = [place.key]
        for key in keys:
            for holder in self.examples.holding(place.parent_cases[0], key, value):
                if self._shapes.accepts(place.parent.old, holder):
                    yield from self._calls(place.parent, holder)

    @cached_property
    def _can_confirm(self) -> bool:
        """With both of these keywords, jsonschema matches the patterns with no time limit."""
        used = set().union(*reachable([self._old, self._new]))
        return not {"unevaluatedProperties", "patternProperties"} <= used

    def _confirmed(self, call: Json) -> bool:
        if not self._can_confirm:
            return False
        if not hasattr(_per_thread, "validator"):  # it is slow to import and to build
            from drift_bot.block.schema.confirm import WitnessValidator

            _per_thread.validator = WitnessValidator()
        return bool(_per_thread.validator.confirms(self._old, self._new, call))
