"""Proving that one schema accepts every call that another does. A failed proof shows nothing."""

import math
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

from drift_bot.block.encoding import Json
from drift_bot.block.schema.document import UNRESOLVED, Schema
from drift_bot.block.schema.keywords import SCHEMA_LIST, SCHEMA_MAP, SUBSCHEMA_KEYWORDS
from drift_bot.block.schema.pattern_search import distinguish
from drift_bot.block.schema.shape import (
    HARD_PATTERN_STEPS,
    SIZE_KEYWORDS,
    Case,
    Shape,
    Shapes,
    Term,
    schema_of,
)
from drift_bot.block.schema.values import Budget, CannotTell, identity, plain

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

_FEW_NUMBERS = 256
_COUNTED_LENGTH = 300
"""The longest limit on a string's length that is worth writing as a pattern."""


class OtherKeys(NamedTuple):
    """The undeclared keys that match a pattern, or that match none."""

    pattern: str | None


class MemberPair(NamedTuple):
    """One property or item, with what each side asks of it."""

    key: str | int | OtherKeys
    old: Term
    new: Term


def member_pairs(old: Case, new: Case) -> Iterator[MemberPair]:
    """What each of two cases of one kind asks of each member."""
    if old.kind == "array":
        # The first item past the tuples stands for all the rest.
        count = min(max(old.tuple_length, new.tuple_length) + 1, old.max_size, new.max_size)
        for index in range(int(count)):
            yield MemberPair(index, old.member(index), new.member(index))
    elif old.kind == "object":
        for name in new.declared | old.declared | new.required | old.required:
            yield MemberPair(name, old.member(name), new.member(name))
        for pattern in (None, *(old.key_patterns | new.key_patterns)):
            yield MemberPair(
                OtherKeys(pattern), old.others(pattern), new.others(pattern, at_worst=True)
            )


def newly_declared(member: MemberPair, old: Case, new: Case) -> bool:
    """Nobody sends a key that an open object never mentioned, so declaring it narrows nothing."""
    unheard_of = member.key not in old.declared and member.key not in old.required
    return unheard_of and member.key in new.parameters and not any(member.old)


def are_disjoint(one: Case, other: Case) -> bool:
    """Whether two cases surely share no value."""
    if one.kind != other.kind:
        return True
    if any(tag.isdisjoint(other.tags.get(name, tag)) for name, tag in one.tags.items()):
        return True
    both = Case(one.kind, one.parts + other.parts, one.shapes)
    return both.is_empty or any(one.shapes.of(both.member(n)).is_empty for n in both.required)


def _has_dependents(case: Case, needs: dict[str, list[str]]) -> bool:
    for key, names in needs.items():
        missing = set(names).difference(case.required)
        for own_needs in case.all("dependentRequired"):
            missing.difference_update(own_needs.get(key, ()))
        if missing:
            return False
    return True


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
            if self.lost_values(old, new):
                return False
            return all(self.keeps_case(case, new) for case in shape.cases)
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
        # No one case covers it. But if it has few values, they may each fit somewhere.
        if old.kind == "number" and (numbers := _few_numbers(old)) is not None:
            return all(self._shapes.accepts(new, number) for number in numbers)
        return old.kind == "string" and _is_listed(old, shape)

    def overlapping(self, case: Case, others: Shape) -> list[Case]:
        """The cases of `others` that may share a value with it, or the only one of its kind."""
        if len(others.by_kind[case.kind]) < 2:
            return others.by_kind[case.kind]
        alike = others.alike(case)
        self._shapes.budget.spend(len(alike) // 8)
        return [other for other in alike if not are_disjoint(case, other)]

    def covers(self, old: Case, new: Case) -> bool:
        """Whether one case, by itself, keeps another."""
        self._shapes.budget.spend()
        if next(self.unmet_keywords(old, new), None):
            return False
        if old.kind == "object" and not old.named <= new.parameters.keys():
            return False
        return all(self._keeps_member(member, old, new) for member in member_pairs(old, new))

    def _keeps_member(self, member: MemberPair, old: Case, new: Case) -> bool:
        if self._allow_new_parameters and old.kind == "object" and newly_declared(member, old, new):
            self.met_new_parameter = True
            return True
        return self.keeps(member.old, member.new)

    def unmet_keywords(self, old: Case, new: Case) -> Iterator[str]:
        """The keywords of `new`, its members' aside, that `old` is not shown to satisfy."""
        if old.kind == "number":
            yield from _unmet_by_numbers(old, new)
        elif old.kind == "string":
            for keyword, pattern in unmet_string_limits(old, new):
                if pattern is None or outside(old, pattern) is not False:
                    yield keyword
        else:
            yield from self._unmet_by_containers(old, new)
        for part in new.parts:
            for keyword in part:
                applies = keyword in UNMODELLED and UNMODELLED[keyword] in (None, old.kind)
                if applies and not self._satisfies(old, keyword, part):
                    yield keyword

    def _unmet_by_containers(self, old: Case, new: Case) -> Iterator[str]:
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
        """Whether every value of a case surely fits one of the UNMODELLED keywords of `holder`."""
        if keyword == "oneOf" and (self._is_exclusive(holder) or self._fits_one(case, holder)):
            return True
        if keyword == "dependentRequired":
            return _has_dependents(case, holder[keyword])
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
            and all(are_disjoint(a, b) for a, b in product(first.cases, second.cases))
        )

    def _equal(self, one: Schema | None, other: Schema | None) -> bool:
        a = () if one is None else (one,)
        b = () if other is None else (other,)
        return self.keeps(a, b) and self.keeps(b, a)

    def _same(self, keyword: str, one: Schema, other: Schema) -> bool:
        """Whether two schemas mean the same by one of the UNMODELLED keywords."""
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
            return self.layouts.same([_without_type(one)], [_without_type(other)])
        counts = [(s.get("minContains", 1), s.get("maxContains")) for s in (one, other)]
        return (keyword == "not" or counts[0] == counts[1]) and self._equal(a, b)


def _without_type(schema: Schema) -> Schema:
    copy = schema_of(**schema)
    copy.pop("type", None)
    return copy


def _unmet_by_numbers(old: Case, new: Case) -> Iterator[str]:
    for keyword, sign in (("minimum", 1), ("maximum", -1)):
        had, has = old.bound(sign), new.bound(sign)
        if has is not None and (had is None or had < has):
            yield keyword
    if new.step is not None and (old.step is None or old.step % new.step):
        yield "multipleOf"


def _few_numbers(case: Case) -> Iterable[float] | None:
    """All the numbers of a case, if they are few enough to try one by one."""
    low, high = case.bound(1), case.bound(-1)
    if low is None or high is None:
        return None
    if low.value == -high.value:
        return [plain(low.value)]
    if case.step is None or (count := (-high.value - low.value) // case.step) >= _FEW_NUMBERS:
        return None
    # The highest comes early, since the ends are the likeliest to have been cut off.
    return (plain(low.value + index * case.step) for index in (count, *range(count)))


def _is_listed(old: Case, new: Shape) -> bool:
    """Whether every string that matches is one of the listed ones."""
    listed = [re.escape(value) for value in new.values.values() if isinstance(value, str)]
    if not listed or not old.all("pattern"):
        return False
    return outside(old, f"^(?:{'|'.join(listed)})$") is False


def outside(case: Case, pattern: str | None) -> str | bool:
    """A string of the case that fails `pattern`. Else, as `distinguish`, whether one may exist."""
    own = tuple(case.all("pattern"))
    found = distinguish(own, pattern)
    if isinstance(found, str) and not case.min_size <= len(found) <= case.max_size:
        most = case.max_size if case.max_size <= _COUNTED_LENGTH else math.inf
        found = distinguish((*own, _sized(min(case.min_size, _COUNTED_LENGTH), most)), pattern)
    if found is True:
        case.shapes.budget.spend(HARD_PATTERN_STEPS)
    return found


def unmet_string_limits(old: Case, new: Case) -> Iterator[tuple[str, str | None]]:
    """Each keyword of `new` that `old` does not plainly keep.

    The patterns of `old` may still imply it, so it comes with a pattern that says the same, if any.
    """
    patterns = old.all("pattern")
    if old.min_size < new.min_size:
        countable = patterns and new.min_size <= _COUNTED_LENGTH
        yield "minLength", _sized(new.min_size, math.inf) if countable else None
    if old.max_size > new.max_size:
        countable = patterns and new.max_size <= _COUNTED_LENGTH
        yield "maxLength", _sized(0, new.max_size) if countable else None
    for pattern in new.all("pattern"):
        if pattern not in patterns:
            yield "pattern", pattern


def _sized(least: int, most: float) -> str:
    """The pattern for any string of such a length."""
    upper = "" if most == math.inf else most
    return f"^[^]{{{least},{upper}}}$"


class Layouts:
    """Tells that schemas are the same from their arrangement, without knowing what they mean.

    That is far quicker than a proof, and settles most pairs. It remembers what it has compared.
    """

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._known: dict[tuple[Schema, Schema], bool] = {}

    def same(self, old: Sequence[Schema], new: Sequence[Schema]) -> bool:
        """Whether they have the same assertions in the same arrangement."""
        return len(old) == len(new) and all(map(self._same, old, new))

    def untouched(self, old: Sequence[Schema], new: Sequence[Schema]) -> bool:
        """Whether they are written the same, and so is all that they refer to."""
        if len(old) != len(new):
            return False
        pairs = list(zip(old, new, strict=True))
        seen = set(pairs)
        for a, b in pairs:
            self._budget.spend()
            if a.raw != b.raw or repr(a.raw) != repr(b.raw):  # `==` alone holds 1 equal to true
                return False
            if a.refers or a.raw is True:
                if (children := _children(a, b)) is None:
                    return False
                pairs += [pair for pair in children if pair not in seen]
                seen.update(children)
        return True

    def _same(self, old: Schema, new: Schema) -> bool:
        if (old, new) in self._known:
            return self._known[old, new]
        pairs = [(old, new)]
        parents: dict[tuple[Schema, Schema], tuple[Schema, Schema] | None] = {(old, new): None}
        for pair in pairs:
            self._budget.spend()
            children = None if self._known.get(pair) is False else _children(*pair)
            if children is None:  # they differ, and so do all the pairs that led here
                failed: tuple[Schema, Schema] | None = pair
                while failed:
                    self._known[failed] = False
                    failed = parents[failed]
                return False
            for child in children:
                if child not in parents and not self._known.get(child):
                    parents[child] = pair
                    pairs.append(child)
        self._known.update(dict.fromkeys(pairs, True))
        return True


def _children(old: Schema, new: Schema) -> list[tuple[Schema, Schema]] | None:
    """Their subschemas side by side; None when their own assertions differ."""
    if old.keys() != new.keys() or old.get(UNRESOLVED, "") is None:
        return None
    pairs: list[tuple[Schema, Schema]] = []
    for keyword, had in old.items():
        has = new[keyword]
        if keyword not in SUBSCHEMA_KEYWORDS:
            if repr(had) != repr(has) and _value(keyword, had) != _value(keyword, has):
                return None
        elif keyword in SCHEMA_MAP:
            if had.keys() != has.keys():
                return None
            pairs += [(child, has[name]) for name, child in had.items()]
        elif keyword not in SCHEMA_LIST:
            pairs.append((had, has))
        elif len(had) == len(has):
            pairs += zip(had, has, strict=True)
        else:
            return None
    return pairs


def _value(keyword: str, value: list[object]) -> Hashable:
    is_set = keyword in ("required", "enum", "type")
    return frozenset(map(identity, value)) if is_set else identity(value)
