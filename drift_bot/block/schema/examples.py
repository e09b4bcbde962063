"""Values that a schema may accept, the plausible ones first, and the search for a witness.

A witness is a call that base accepts and head rejects. No narrowing is reported without one, and
jsonschema, which had no part in finding it, must agree.
"""

import math
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cache, cached_property, partial
from itertools import chain, islice, product
from typing import Any

from drift_bot.block import Json, Tool, as_object
from drift_bot.block.schema.document import Document, Schema, reachable
from drift_bot.block.schema.evaluate import member_schemas
from drift_bot.block.schema.inclusion import UNMODELLED, OtherKeys, string_outside, unmet_by_strings
from drift_bot.block.schema.patterns import Matcher, samples
from drift_bot.block.schema.place import Place
from drift_bot.block.schema.shape import Case, Shapes, Term
from drift_bot.block.schema.values import GAVE_UP, Budget, CannotTell, Exact, exact, identity, plain

# Every search here has a bound. docs/verdicts.md states those that users can run into.
_STEPS = 200_000
_MOST_MEMBERS = 10_001
_LONGEST_STRING = 131_073
_VARIATIONS = 8
_TRIES = 600
_CANDIDATES = 2000
_CALLS_PER_VALUE = 32
_VALUES_PLACED = 12
_STEPS_TO_CONFIRM = 20_000

_KEYS = ("extra", "Extra-1", "x", "1", "_")
_UUID = "123e4567-e89b-42d3-a456-426614174000"
_TIMES = ("T09:30:00Z", "T09:30:00+02:00", "T09:30Z", "t09:30:00z")
# After a typical value come those that a pattern generated for the format tends to refuse.
_FORMATTED = {
    "date": ["2025-01-15", "2024-02-29"],
    "date-time": [f"2025-01-15{time}" for time in _TIMES],
    "time": ["09:30:00Z", "09:30:00+02:00", "09:30:00"],
    "duration": ["P1D", "PT1H30M", "P1W"],
    "email": ["ada@example.com", "ada+x@example.com", "a=b@example.com", "ada@localhost"],
    "hostname": ["example.com", "localhost"],
    "ipv4": ["192.0.2.1"],
    "ipv6": ["2001:db8::1", "::ffff:192.0.2.1"],
    "uri": ["https://example.com/a", "mailto:ada@example.com"],
    "uuid": [_UUID, _UUID.upper(), "12345678-1234-0234-1234-123456789012"],
}
_TEXTS = ("example", "Two words", "a", "A", "1", "a-1", "a_b", "a.b", "a/b", "é", "", " ", "a\nb")


def example_of(tool: Tool, prefer: Callable[[Json], Json] = lambda value: value) -> Json:
    """Make up a value that the tool's schema accepts. Gives None if none is found.

    `prefer` may rewrite the value. Its result is used if the schema accepts that too.
    """
    examples, term = Examples(_STEPS), (Document(tool).root,)
    with suppress(*GAVE_UP):
        for value in examples.of(term, 1):
            preferred = prefer(value)
            return preferred if examples.shapes.accepts(term, preferred) else value
    return None


class Examples:
    """Makes up values for the schemas of one tool, within a budget of steps."""

    def __init__(self, steps: int) -> None:
        self.shapes = Shapes(steps)
        self._building: list[Case] = []

    def of(self, term: Term, count: int) -> list[Json]:
        """Make up to `count` different values that the term accepts."""
        shape = self.shapes.of(term)
        # A case that is already being built would lead a recursive schema round for ever.
        cases = [case for case in shape.cases if case not in self._building]
        listed = list(islice(shape.values.values(), count + 1))
        examples = {identity(value): value for value in listed if value is not None}
        for case in cases:
            if len(examples) >= count:
                break
            examples |= self._fitting(term, case, math.ceil(count / len(cases)))
        if None in shape.values:  # Null comes last, since it makes a poor example.
            examples[None] = None
        return list(examples.values())[:count]

    def _fitting(self, term: Term, case: Case, count: int) -> dict[Hashable, Json]:
        """Take the first `count` suggestions for a case that the term accepts, by identity."""
        fitting: dict[Hashable, Json] = {}
        self._building.append(case)
        try:
            for value in islice(self.of_case(case), _TRIES):
                if identity(value) not in fitting and self.shapes.accepts(term, value):
                    fitting[identity(value)] = value
                if len(fitting) == count:
                    break
        finally:
            self._building.pop()
        return fitting

    def of_case(self, case: Case) -> Iterator[Json]:
        """Suggest values for a case, the plausible ones first. Not all of them fit it."""
        if case.kind == "number":
            yield from _numbers(case)
        elif case.kind == "string":
            yield from _strings(case)
        elif case.kind == "array":
            for size in (max(case.min_size, 1), case.min_size, case.min_size + 2):
                yield from self._array(case, size, {})
            for member in self.of(case.member(0), _VARIATIONS):
                yield from self._array(case, max(case.min_size, 1), {0: member})
        else:
            yield from self._objects(case, {})
            for name in [*case.parameters, *islice(self.keys(case, case), 1)]:
                for member in self.of(case.member(name), _VARIATIONS):
                    yield from self._object(case, {name: member}, ())

    def probes(self, old: Case, new: Case, keyword: str) -> Iterator[Json]:
        """Suggest values of `old` that may fail one keyword of `new`."""
        if keyword.startswith("dependent"):
            yield from self._with_each(old, chain(*new.all(keyword)))
        elif keyword in UNMODELLED:
            yield from self._in_branches(old, new.all(keyword))
        elif old.kind == "number":
            yield from _near_bounds(old, new, keyword)
        elif keyword.startswith("min"):
            yield from self._sized(old, max(new.min_size - 1, old.min_size))
        elif keyword.startswith("max"):
            yield from self._sized(old, max(int(new.max_size) + 1, old.min_size))
        elif keyword == "uniqueItems":
            for member in self.of(old.member(0) + old.member(1), _VARIATIONS):
                yield from self._array(old, max(old.min_size, 2), {0: member, 1: member})
        elif keyword == "propertyNames":
            yield from self._with_each(old, self.keys(old, old))
        yield from islice(self.of_case(old), _TRIES)
        if old.kind == "string":
            # These surely fail, but they come last since they are seldom pretty.
            for unmet, text in unmet_by_strings(old, new):
                if unmet == keyword and isinstance(text, str):
                    yield text

    def holding(self, case: Case, key: str | int, member: Json) -> Iterator[Json]:
        """Suggest objects or arrays of a case that have this member."""
        if isinstance(key, str):
            return self._objects(case, {key: member})
        return self._array(case, max(case.min_size, key + 1), {key: member})

    def keys(self, old: Case, new: Case, pattern: str | None = None) -> Iterator[str]:
        """Suggest keys that neither case declares, first those that match the pattern."""
        taken = old.declared | new.declared
        matching = () if pattern is None else samples(pattern)
        yield from (key for key in (*matching, *_KEYS) if key not in taken)
        # Then those that `propertyNames` and `patternProperties` allow, and a long one.
        allowed = chain(self.of(old.key_term, 2 * _VARIATIONS), *map(samples, old.key_patterns))
        yield from (key for key in (*allowed, "k" * 256) if key not in taken)

    def _with_each(self, case: Case, keys: Iterable[str]) -> Iterator[Json]:
        """For each key in turn, suggest objects of the case that have it."""
        for key in keys:
            for member in self.of(case.member(key), 1):
                yield from self.holding(case, key, member)

    def _in_branches(self, case: Case, subschemas: list[Json]) -> Iterator[Json]:
        """Suggest values of the case that also fit one or two of a keyword's subschemas."""
        for each in subschemas:
            branches = each if isinstance(each, list) else [each]
            for index, branch in enumerate(branches):
                yield from self.of((*case.parts, branch), 4 * _VARIATIONS)
                for other in branches[:index]:
                    yield from self.of((*case.parts, branch, other), 4 * _VARIATIONS)

    def _sized(self, case: Case, size: int) -> Iterator[Json]:
        """Suggest values with this length, or this many members."""
        if case.kind == "array":
            yield from self._array(case, size, {})
        elif case.kind == "string":
            yield from _stretched(case, size)
        elif size <= _MOST_MEMBERS:
            names = [*case.required, *case.parameters, *(f"extra{i}" for i in range(size))]
            yield from self._object(case, {}, list(dict.fromkeys(names))[:size])

    def _objects(self, case: Case, given: dict[str, Json]) -> Iterator[Json]:
        """Suggest objects with the given members, the smallest first and the fullest last."""
        yield from self._object(case, given, ())
        if case.min_size > len(case.required):
            yield from (value | given for value in self._sized(case, case.min_size))
        yield from self._object(case, given, case.parameters)

    def _object(self, case: Case, given: dict[str, Json], wanted: Iterable[str]) -> Iterator[Json]:
        """Build at most one object, of the given members, those needed and those wanted."""
        needs: list[str] = []
        for dependents, key in product(case.all("dependentRequired"), given):
            needs += dependents.get(key, ())
        value = {}
        for name in dict.fromkeys([*case.required, *needs, *wanted]):
            self.shapes.budget.spend()
            if name in given:
                value[name] = given[name]
            elif examples := self.of(case.member(name), 1):
                value[name] = examples[0]
            elif name in case.required:
                return
        yield value | given

    def _array(self, case: Case, size: int, given: dict[int, Json]) -> Iterator[Json]:
        """Build at most one array of that size, with the given items."""
        if size > _MOST_MEMBERS:
            return
        unique = any(case.all("uniqueItems"))
        used = set(map(identity, given.values()))
        value = []
        for index in range(size):
            self.shapes.budget.spend()
            if index in given:
                value.append(given[index])
                continue
            term = case.member(index)
            if index == size - 1:
                term += tuple(case.all("contains"))
            options = self.of(term, size if unique else 1)
            if unique:
                options = [option for option in options if identity(option) not in used]
                used.update(map(identity, options[:1]))
            if not options:
                return
            value.append(options[0])
        yield value


def _numbers(case: Case) -> Iterator[float]:
    """Suggest one step, then the numbers around each bound, then fractions if the case has any."""
    step = case.step or 1
    edges = []
    if case.low:
        edges.append(case.low.value)
    if case.high:
        edges.append(-case.high.value)
    candidates = [step]
    for edge in edges:
        candidates += [edge, edge + step, edge - step]
    if case.step is None:
        half = Fraction(1, 2)
        candidates.append(1 + half)
        for edge in edges:
            candidates += [edge + half, edge - half]
        candidates.append(sum(edges) * half)
    yield from _finite([*candidates, 0, -step])
    # Then count away from a bound, for arrays that need many different numbers.
    start = (edges[0] // step) * step if edges else 0
    direction = -1 if case.high and not case.low else 1
    yield from _finite(start + direction * count * step for count in range(_TRIES))


def _near_bounds(old: Case, new: Case, keyword: str) -> Iterator[float]:
    """Suggest numbers that just miss the new case's minimum, maximum or step."""
    sign, had, has = 1, old.low, new.low
    if keyword != "minimum":
        sign, had, has = -1, old.high, new.high
    if keyword == "multipleOf" and new.step:
        half = Fraction(new.step, 2)
        yield from _finite(exact(number) + half for number in islice(_numbers(new), 8))
    elif has:
        step = old.step or 1
        edge = (has.value // step) * step
        near = [edge, edge - step, has.value]
        if had:
            near += [had.value, Fraction(had.value + has.value, 2)]
        yield from _finite(sign * number for number in near)


def _finite(numbers: Iterable[Exact]) -> Iterator[float]:
    """Keep the numbers that a float can hold, and give them as plain numbers."""
    return (plain(number) for number in numbers if -(10**308) < number < 10**308)


def _strings(case: Case) -> Iterator[str]:
    """Suggest what the format, the default and the patterns call for, then any strings."""
    for name in case.formats:
        yield from _FORMATTED.get(name, ())
    for part in case.parts:
        if isinstance(default := part.notes.get("default"), str):
            yield default
    for pattern in case.all("pattern"):
        yield from samples(pattern)
    yield from _TEXTS
    yield from _stretched(case, case.min_size)
    if case.max_size < math.inf:
        yield from _stretched(case, int(case.max_size))
    if case.all("pattern") and isinstance(matching := string_outside(case, None), str):
        yield matching
    yield from (f"item{number}" for number in range(_TRIES))


def _stretched(case: Case, size: int) -> Iterator[str]:
    """Make strings of one length from typical ones, by cutting or by repeating one character."""
    if size > _LONGEST_STRING:
        return
    typical: list[str] = []
    for pattern in case.all("pattern"):
        typical += samples(pattern)[:3]
    typical += [_FORMATTED[name][0] for name in case.formats if name in _FORMATTED]
    for text in (*typical, "a"):
        for index in reversed(range(min(len(text), 40))):
            padding = text[index] * (size - len(text))
            yield (text[:index] + padding + text[index:])[:size]


class Witnesses(Examples):
    """Turns a value that tells two subschemas apart into a call that tells two tools apart."""

    def __init__(self, old: Schema, new: Schema, steps: int) -> None:
        super().__init__(steps)
        self._old, self._new = old, new

    def find(self, place: Place, values: Iterable[Json]) -> Json:
        """Find a confirmed call that holds, at `place`, a value that only base accepts there."""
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
        """Build arguments that hold the value at that place, from the inside out."""
        if place.parent is None:
            yield value
            return
        old, new = place.parent_cases
        if isinstance(place.key, OtherKeys):
            names: Iterable[str | int] = self.keys(old, new, place.key.pattern)
        else:
            names = [place.key]
        for name in names:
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

    def _members(self, wanted: str, validator: Any, _: Any, value: Json, schema: Schema) -> Any:
        for key in as_object(value):
            for keyword, subschema in member_schemas(schema, key, self._matcher):
                if keyword == wanted:
                    yield from validator.descend(value[key], subschema)

    def _all_of(self, validator: Any, parts: list[Schema], value: Json, _: Schema) -> Iterator[Any]:
        for part in parts:
            self._budget.spend()  # Every reference passes through here.
            key = part, id(value)
            if key not in self._fits:
                self._fits[key] = next(validator.descend(value, part), None) is None
            yield from validator.descend(value, self._fits[key])


_jsonschema = cache(_Jsonschema)
