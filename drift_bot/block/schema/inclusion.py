"""Proving that one schema keeps every call of another. A failed proof shows nothing."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from drift_bot.block.encoding import Json
from drift_bot.block.schema import scalars
from drift_bot.block.schema.document import Schema
from drift_bot.block.schema.layout import Layouts
from drift_bot.block.schema.shape import SIZE_KEYWORDS, Case, Shape, Shapes, Term, schema_of
from drift_bot.block.schema.values import CannotTell

UNMODELLED = {
    "oneOf": None,
    "not": None,
    "if": None,
    "contentSchema": "string",
    "contains": "array",
    "unevaluatedItems": "array",
    "dependentRequired": "object",
    "dependentSchemas": "object",
    "unevaluatedProperties": "object",
}
"""The keywords that a Case does not model, with the only kind that each applies to."""


class OtherKeys(NamedTuple):
    """The undeclared keys that match a pattern, or that match none."""

    pattern: str | None


class Slot(NamedTuple):
    key: str | int | OtherKeys
    old: Term
    new: Term


def slots(old: Case, new: Case) -> Iterator[Slot]:
    """What each of two cases of one kind asks of each member."""
    if old.kind == "array":
        for index in range(
            int(min(max(old.tuple_length, new.tuple_length) + 1, old.max_size, new.max_size))
        ):
            yield Slot(index, old.member(index), new.member(index))
    elif old.kind == "object":
        for name in new.declared | old.declared | new.required | old.required:
            yield Slot(name, old.member(name), new.member(name))
        for pattern in (None, *(old.key_patterns | new.key_patterns)):
            yield Slot(OtherKeys(pattern), old.others(pattern), new.others(pattern, at_worst=True))


def newly_declared(slot: Slot, old: Case, new: Case) -> bool:
    """Nobody sends a key that an open object never mentioned, so declaring it narrows nothing."""
    unheard_of = slot.key not in old.declared and slot.key not in old.required
    return unheard_of and slot.key in new.parameters and not any(slot.old)


def are_disjoint(one: Case, other: Case) -> bool:
    """Whether two cases surely share no value."""
    if one.kind != other.kind:
        return True
    if any(tag.isdisjoint(other.tags.get(name, tag)) for name, tag in one.tags.items()):
        return True
    both = Case(one.kind, one.parts + other.parts, one.shapes)
    return both.is_empty or any(one.shapes.of(both.member(n)).is_empty for n in both.required)


class Prover:
    """`new` keeps `old` when it accepts all of its values and still declares all its parameters."""

    def __init__(self, shapes: Shapes, *, allow_new_parameters: bool = True) -> None:
        self._shapes = shapes
        self._allow_new_parameters = allow_new_parameters
        self.met_new_parameter = False
        """Some proof may rest on `newly_declared`, and so not hold for every value."""
        self.layouts = Layouts(shapes.budget)
        self._held: dict[tuple[Term, Term], None] = {}
        self._failed: set[tuple[Term, Term]] = set()
        self._exclusive: dict[Schema, bool] = {}

    def keeps(self, old: Term, new: Term) -> bool:
        old, new = tuple(filter(None, old)), tuple(filter(None, new))
        if (old, new) in self._held or self.layouts.same(old, new):
            return True
        if (old, new) in self._failed:
            return False
        # Recursion: assume the claim while proving it, and withdraw what rested on it if it fails.
        assumed = len(self._held)
        self._held[old, new] = None
        if self._proves(old, new):
            return True
        while len(self._held) > assumed:
            self._held.popitem()
        self._failed.add((old, new))
        return False

    def _proves(self, old: Term, new: Term) -> bool:
        try:
            self._shapes.budget.spend()
            shape = self._shapes.of(old)
            return not self.lost_values(old, new) and all(
                self.keeps_case(case, new) for case in shape.cases
            )
        except CannotTell:
            return False

    def lost_values(self, old: Term, new: Term) -> list[Json]:
        listed = self._shapes.of(new).values
        return [
            value
            for key, value in self._shapes.of(old).values.items()
            if key not in listed and not self._shapes.accepts(new, value)
        ]

    def keeps_case(self, old: Case, new: Term) -> bool:
        shape = self._shapes.of(new)
        if any(self.covers(old, case) for case in self.overlapping(old, shape)):
            return True
        if old.kind == "number" and (numbers := scalars.few_numbers(old)) is not None:
            return all(self._shapes.accepts(new, number) for number in numbers)
        return old.kind == "string" and scalars.is_listed(old, shape)

    def overlapping(self, case: Case, others: Shape) -> list[Case]:
        """The cases of `others` that may share a value with it, or the only one of its kind."""
        if len(others.by_kind[case.kind]) < 2:
            return others.by_kind[case.kind]
        alike = others.alike(case)
        self._shapes.budget.spend(len(alike) // 8)
        return [other for other in alike if not are_disjoint(case, other)]

    def covers(self, old: Case, new: Case) -> bool:
        self._shapes.budget.spend()
        if next(self.gaps(old, new), None):
            return False
        if old.kind == "object" and not old.named <= new.parameters.keys():
            return False
        return all(self._keeps_member(slot, old, new) for slot in slots(old, new))

    def _keeps_member(self, slot: Slot, old: Case, new: Case) -> bool:
        if self._allow_new_parameters and old.kind == "object" and newly_declared(slot, old, new):
            self.met_new_parameter = True
            return True
        return self.keeps(slot.old, slot.new)

    def gaps(self, old: Case, new: Case) -> Iterator[str]:
        """The keywords of `new`, its members' aside, that `old` is not shown to satisfy."""
        if old.kind == "number":
            yield from scalars.number_gaps(old, new)
        elif old.kind == "string":
            yield from scalars.string_gaps(old, new)
        else:
            yield from self._container_gaps(old, new)
        for part in new.parts:
            for keyword in part:
                applies = keyword in UNMODELLED and UNMODELLED[keyword] in (None, old.kind)
                if applies and not self._satisfies(old, keyword, part):
                    yield keyword

    def _container_gaps(self, old: Case, new: Case) -> Iterator[str]:
        min_keyword, max_keyword = SIZE_KEYWORDS[old.kind]
        if old.min_size < max(new.all(min_keyword), default=0):
            yield min_keyword
        # A size that only follows from an object being closed is reported through its members.
        is_stated = old.kind == "array" or new.max_size in new.all(max_keyword)
        if old.max_size > new.max_size and is_stated:
            yield max_keyword
        if old.kind == "array":
            if any(new.all("uniqueItems")) and not any(old.all("uniqueItems")) and old.max_size > 1:
                yield "uniqueItems"
            return
        if not new.required.keys() <= old.required.keys():
            yield "required"
        limits_keys = len(new.key_term) > 1 and new.only_keys is None
        if limits_keys and not old.is_closed and not self.keeps(old.key_term, new.key_term):
            yield "propertyNames"

    def _satisfies(self, case: Case, keyword: str, holder: Schema) -> bool:
        if keyword == "oneOf" and (self._is_exclusive(holder) or self._fits_one(case, holder)):
            return True
        if keyword == "dependentRequired":
            return all(
                name in case.required or any(name in had.get(key, ()) for had in case.all(keyword))
                for key, names in holder[keyword].items()
                for name in names
            )
        if any(self._same(keyword, part, holder) for part in case.parts if keyword in part):
            return True
        return keyword == "not" and self._excludes(case, holder["not"])

    def _is_exclusive(self, holder: Schema) -> bool:
        """Whether no value fits two branches, which makes `oneOf` an `anyOf`."""
        if holder not in self._exclusive:
            self._exclusive[holder] = all(
                self._share_nothing((one,), (other,))
                for one, other in combinations(holder["oneOf"], 2)
            )
        return self._exclusive[holder]

    def _fits_one(self, case: Case, holder: Schema) -> bool:
        """Whether all but one branch are ruled out for a case, however the others overlap."""
        return sum(not self._excludes(case, branch) for branch in holder["oneOf"]) <= 1

    def _excludes(self, case: Case, schema: Schema) -> bool:
        shape = self._shapes.of((schema,))
        self._shapes.budget.spend(len(shape.cases))
        listed = any(self._shapes.accepts(case.parts, value) for value in shape.values.values())
        return not listed and all(are_disjoint(case, other) for other in shape.cases)

    def _share_nothing(self, one: Term, other: Term) -> bool:
        first, second = self._shapes.of(one), self._shapes.of(other)
        self._shapes.budget.spend(1 + len(first.cases) * len(second.cases))
        return (
            not any(self._shapes.accepts(other, value) for value in first.values.values())
            and not any(self._shapes.accepts(one, value) for value in second.values.values())
            and all(are_disjoint(a, b) for a in first.cases for b in second.cases)
        )

    def _equal(self, one: Schema | None, other: Schema | None) -> bool:
        a, b = (() if schema is None else (schema,) for schema in (one, other))
        return self.keeps(a, b) and self.keeps(b, a)

    def _same(self, keyword: str, one: Schema, other: Schema) -> bool:
        a, b = one[keyword], other[keyword]
        if keyword == "oneOf":
            left = list(b)
            for branch in a:
                twin = next((each for each in left if self._equal(branch, each)), None)
                if twin is None:
                    return False
                left.remove(twin)
            return not left
        if keyword == "if":
            return all(self._equal(one.get(k), other.get(k)) for k in ("if", "then", "else"))
        if keyword == "dependentSchemas":
            return all(self._equal(a.get(name), b.get(name)) for name in a | b)
        if keyword.startswith("unevaluated"):
            # A type evaluates no member, and the case has its own.
            untyped = ({k: v for k, v in each.items() if k != "type"} for each in (one, other))
            return self.layouts.same(*([schema_of(**each)] for each in untyped))
        counts = [(s.get("minContains", 1), s.get("maxContains")) for s in (one, other)]
        return (keyword == "not" or counts[0] == counts[1]) and self._equal(a, b)
