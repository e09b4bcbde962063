"""Values to try as witnesses, the plausible ones first. Only a validator makes one a witness."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from drift_bot.block.encoding import Json
from drift_bot.block.schema import scalar_examples, scalars, syntax
from drift_bot.block.schema.document import Schema
from drift_bot.block.schema.inclusion import UNMODELLED, OtherKeys
from drift_bot.block.schema.shape import Case, Shapes, Term
from drift_bot.block.schema.values import identity

_MOST_MEMBERS = 10_001
_VARIATIONS = 8
_TRIES = 600
_KEYS = ("extra", "Extra-1", "x", "1", "_")


class Examples:
    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes
        self._building: list[Case] = []

    def of(self, term: Term, count: int) -> list[Json]:
        """Up to `count` different values that the term accepts."""
        shape = self._shapes.of(term)
        # A case that is already being built would lead a recursive schema round for ever.
        cases = [case for case in shape.cases if case not in self._building]
        listed = list(islice(shape.values.values(), count + 1))
        found = {identity(value): value for value in listed if value is not None}
        for case in cases:
            if len(found) >= count:
                break
            self._building.append(case)
            try:
                share = math.ceil(count / len(cases))
                valid = self._valid(term, self.of_case(case))
                found.update((identity(value), value) for value in islice(valid, share))
            finally:
                self._building.pop()
        if None in shape.values:  # last, since null makes a poor example
            found[None] = None
        return list(found.values())[:count]

    def _valid(self, term: Term, values: Iterable[Json]) -> Iterator[Json]:
        seen = set()
        for value in islice(values, _TRIES):
            if (key := identity(value)) not in seen and self._shapes.accepts(term, value):
                seen.add(key)
                yield value

    def of_case(self, case: Case) -> Iterator[Json]:
        if case.kind == "number":
            yield from scalar_examples.numbers(case)
        elif case.kind == "string":
            yield from scalar_examples.strings(case)
        elif case.kind == "array":
            for size in (max(case.min_size, 1), case.min_size, case.min_size + 2):
                yield from self._array(case, size, {})
            for member in self.of(case.member(0), _VARIATIONS):
                yield from self._array(case, max(case.min_size, 1), {0: member})
        else:
            yield from self._objects(case, {})
            for name in [*case.parameters, *islice(self.keys(case, case, OtherKeys(None)), 1)]:
                for member in self.of(case.member(name), _VARIATIONS):
                    yield from self._object(case, {name: member}, ())

    def some(self, case: Case) -> Iterator[Json]:
        return islice(self.of_case(case), 2 * _VARIATIONS)

    def probes(self, old: Case, new: Case, keyword: str) -> Iterator[Json]:
        """Values of `old` that may fail one keyword of `new`."""
        if keyword in UNMODELLED:
            yield from self._around(old, new, keyword)
        elif old.kind == "number":
            yield from scalar_examples.near_bounds(old, new, keyword)
        elif keyword.startswith("min"):
            yield from self._sized(old, max(new.min_size - 1, old.min_size))
        elif keyword.startswith("max"):
            yield from self._sized(old, max(int(new.max_size) + 1, old.min_size))
        elif keyword == "uniqueItems":
            for member in self.of(old.member(0) + old.member(1), _VARIATIONS):
                yield from self._array(old, max(old.min_size, 2), {0: member, 1: member})
        elif keyword == "propertyNames":
            for key in self.keys(old, old, OtherKeys(None)):
                for member in self.of(old.member(key), 1):
                    yield from self.holding(old, key, member)
        yield from islice(self.of_case(old), _TRIES)
        if old.kind == "string":
            yield from scalars.string_probes(old, new, keyword)

    def holding(self, case: Case, key: str | int, member: Json) -> Iterator[Json]:
        if isinstance(key, str):
            return self._objects(case, {key: member})
        return self._array(case, max(case.min_size, key + 1), {key: member})

    def keys(self, old: Case, new: Case, others: OtherKeys) -> Iterator[str]:
        """Keys that neither case declares."""
        patterns = [others.pattern] if others.pattern is not None else []
        for key in chain(*map(syntax.samples, patterns), _KEYS, self._named_keys(old), ["k" * 256]):
            if key not in old.declared and key not in new.declared:
                yield key

    def _named_keys(self, case: Case) -> Iterator[str]:
        yield from self.of(case.key_term, 2 * _VARIATIONS)
        yield from chain(*map(syntax.samples, case.key_patterns))

    def _around(self, old: Case, new: Case, keyword: str) -> Iterator[Json]:
        """Values of `old` that also fit the subschemas of a keyword, one or two at a time."""
        for argument in new.all(keyword):
            if keyword.startswith("dependent"):
                for name in argument:
                    for member in self.of(old.member(name), 1):
                        yield from self.holding(old, name, member)
                continue
            branches: list[Schema] = argument if isinstance(argument, list) else [argument]
            for index, branch in enumerate(branches):
                for also in [(), *((other,) for other in branches[:index])]:
                    yield from self.of((*old.parts, branch, *also), 4 * _VARIATIONS)

    def _sized(self, case: Case, size: int) -> Iterator[Json]:
        if case.kind == "array":
            yield from self._array(case, size, {})
        elif case.kind == "string":
            yield from scalar_examples.stretched(case, size)
        elif size <= _MOST_MEMBERS:
            names = [*case.required, *case.parameters, *(f"extra{i}" for i in range(size))]
            yield from self._object(case, {}, list(dict.fromkeys(names))[:size])

    def _objects(self, case: Case, given: dict[str, Json]) -> Iterator[Json]:
        yield from self._object(case, given, ())
        if case.min_size > len(case.required):
            yield from (value | given for value in self._sized(case, case.min_size))
        yield from self._object(case, given, case.parameters)

    def _object(self, case: Case, given: dict[str, Json], wanted: Iterable[str]) -> Iterator[Json]:
        dependencies = case.all("dependentRequired")
        needs = [name for each in dependencies for key in given for name in each.get(key, ())]
        value = {}
        for name in (*case.required, *needs, *wanted):
            self._shapes.budget.spend()
            if name in given:
                value[name] = given[name]
            elif name not in value and (found := self.of(case.member(name), 1)):
                value[name] = found[0]
            elif name not in value and name in case.required:
                return
        yield value | given

    def _array(self, case: Case, size: int, given: dict[int, Json]) -> Iterator[Json]:
        if size > _MOST_MEMBERS:
            return
        unique = any(case.all("uniqueItems"))
        used = set(map(identity, given.values()))
        value = []
        for index in range(size):
            self._shapes.budget.spend()
            term = case.member(index) + tuple(case.all("contains") if index == size - 1 else ())
            options = [given[index]] if index in given else self.of(term, size if unique else 1)
            if unique and index not in given:
                options = [option for option in options if identity(option) not in used]
                used.update(map(identity, options[:1]))
            if not options:
                return
            value.append(options[0])
        yield value
