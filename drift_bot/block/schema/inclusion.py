"""Proving that one schema accepts every call that another does. A failed proof shows nothing."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from drift_bot.block import Json, first
from drift_bot.block.schema.document import UNRESOLVED, Schema
from drift_bot.block.schema.keywords import ONE_SCHEMA, SCHEMA_LIST, SCHEMA_MAP, SUBSCHEMA_KEYWORDS
from drift_bot.block.schema.shape import SIZE_NOUNS, Case, Shapes, Term
from drift_bot.block.schema.values import Budget, CannotTell, identity, plain

UNMODELLED = {
    **dict.fromkeys(("oneOf", "not", "if"), "any"),
    "contentSchema": "string",
    **dict.fromkeys(("contains", "unevaluatedItems"), "array"),
    **dict.fromkeys(("dependentRequired", "dependentSchemas", "unevaluatedProperties"), "object"),
}
"""The keywords that a Case does not model, with the kind of value that each applies to."""

FAMILIES = {
    "minimum": ("minimum", "exclusiveMinimum"),
    "maximum": ("maximum", "exclusiveMaximum"),
    "multipleOf": ("multipleOf", "type"),
    "if": ("if", "then", "else"),
    "contains": ("contains", "minContains", "maxContains"),
}
"""The keywords that are compared and shown together with others."""

_FEW_NUMBERS = 256
_COUNTED_LENGTH = 300
"""The longest limit on a string's length that is worth writing as a pattern."""

_Pair = tuple[Schema, Schema]


class OtherKeys(NamedTuple):
    """The undeclared keys that match a pattern, or that match none."""

    pattern: str | None


Key = str | int | OtherKeys


def member_pairs(old: Case, new: Case) -> Iterator[tuple[Key, Term, Term]]:
    """Give each property or item of two cases of one kind, with what each side asks of it."""
    if old.kind == "array":
        # The first item past the tuples stands for all the rest.
        count = min(max(old.tuple_length, new.tuple_length) + 1, old.max_size, new.max_size)
        for index in range(int(count)):
            yield index, old.member(index), new.member(index)
    elif old.kind == "object":
        for name in new.declared | old.declared | new.required | old.required:
            yield name, old.member(name), new.member(name)
        for pattern in (None, *(old.key_patterns | new.key_patterns)):
            yield OtherKeys(pattern), old.others(pattern), new.others(pattern, at_worst=True)


def is_newly_declared(key: Key, old: Case, new: Case) -> bool:
    """Say whether only `new` mentions the key. Nobody sent it, so declaring it narrows nothing."""
    if not isinstance(key, str) or key in old.declared or key in old.required:
        return False
    return key in new.parameters and not any(old.member(key))


class Prover:
    """`new` keeps `old` when it accepts all of its values and still declares all its parameters."""

    def __init__(self, shapes: Shapes, *, allow_new_parameters: bool = True) -> None:
        self._shapes = shapes
        self._allow_new_parameters = allow_new_parameters
        self.met_new_parameter = False
        """Some proof may rest on `is_newly_declared`, and so not hold for every value."""
        self.alike = Alike(shapes.budget)
        self._held: dict[tuple[Term, Term], None] = {}
        """The claims that are proved or being proved, the oldest first."""
        self._failed: set[tuple[Term, Term]] = set()
        self._unions: dict[Schema, Schema] = {}

    def keeps(self, old: Term, new: Term) -> bool:
        """Try to prove that `new` keeps `old`. False only means that no proof was found."""
        old, new = tuple(filter(None, old)), tuple(filter(None, new))
        if (old, new) in self._held or self.alike(old, new):
            return True
        if (old, new) in self._failed:
            return False
        # Recursion: assume the claim while proving it, and withdraw what rested on it if it fails.
        assumed = len(self._held)
        self._held[old, new] = None
        with suppress(CannotTell):
            self._shapes.budget.spend()
            cases = self._shapes.of(old).cases
            if not self.lost_values(old, new) and all(self.keeps_case(c, new) for c in cases):
                return True
        while len(self._held) > assumed:
            self._held.popitem()
        self._failed.add((old, new))
        return False

    def lost_values(self, old: Term, new: Term) -> list[Json]:
        """List the values that `old` lists and `new` rejects."""
        still_listed = self._shapes.of(new).values
        lost = []
        for key, value in self._shapes.of(old).values.items():
            if key not in still_listed and not self._shapes.accepts(new, value):
                lost.append(value)
        return lost

    def keeps_case(self, old: Case, new: Term) -> bool:
        """Try to prove that `new` keeps one case of the other side."""
        shape = self._shapes.of(new)
        if any(self.covers(old, case) for case in shape.overlapping(old)):
            return True
        # No one case covers it. But if it has few values, they may each fit somewhere.
        if old.kind == "number" and (numbers := _few_numbers(old)):
            return all(self._shapes.accepts(new, number) for number in numbers)
        if old.kind != "string" or not old.all("pattern"):
            return False
        listed = [re.escape(value) for value in shape.values.values() if isinstance(value, str)]
        return bool(listed) and string_outside(old, f"^(?:{'|'.join(listed)})$") is False

    def covers(self, old: Case, new: Case) -> bool:
        """Try to prove that one case, by itself, keeps another."""
        self._shapes.budget.spend()
        if any(self.unmet_keywords(old, new)):
            return False
        if old.kind == "object" and not old.named <= new.parameters.keys():
            return False
        for key, had, has in member_pairs(old, new):
            if self._allow_new_parameters and is_newly_declared(key, old, new):
                self.met_new_parameter = True
            elif not self.keeps(had, has):
                return False
        return True

    def unmet_keywords(self, old: Case, new: Case) -> Iterator[str]:
        """Name the keywords of `new` that `old` may fail. Its members are not looked at."""
        if old.kind == "number":
            yield from _unmet_by_numbers(old, new)
        elif old.kind == "string":
            yield from (keyword for keyword, _ in unmet_by_strings(old, new))
        else:
            yield from self._unmet_by_containers(old, new)
        for part in new.parts:
            for keyword in part:
                applies = UNMODELLED.get(keyword) in ("any", old.kind)
                if applies and not self._satisfies(old, new, keyword, part):
                    yield keyword

    def _unmet_by_containers(self, old: Case, new: Case) -> Iterator[str]:
        noun = SIZE_NOUNS[old.kind]
        if old.min_size < max(new.all(f"min{noun}"), default=0):
            yield f"min{noun}"
        # A size that only follows from an object being closed is reported through its members.
        is_stated = old.kind == "array" or new.max_size in new.all(f"max{noun}")
        if old.max_size > new.max_size and is_stated:
            yield f"max{noun}"
        if old.kind == "array":
            if any(new.all("uniqueItems")) and not any(old.all("uniqueItems")) and old.max_size > 1:
                yield "uniqueItems"
            return
        if not new.required.keys() <= old.required.keys():
            yield "required"
        # Keys that are limited to a list count as declared, and are compared as members.
        limits_keys = new.limits_keys and new.only_keys is None
        if limits_keys and not old.is_closed and not self.keeps(old.key_term, new.key_term):
            yield "propertyNames"

    def _satisfies(self, old: Case, new: Case, keyword: str, holder: Schema) -> bool:
        """Try to prove that `old` fits an UNMODELLED keyword of `holder`, a part of `new`."""
        if keyword == "oneOf":
            # It is an `anyOf` if no second branch takes a value of `old`. Those values are shown
            # elsewhere to be in `new`, so it is enough that either case overlaps only one branch.
            union = self._unions.setdefault(holder, Schema(anyOf=holder["oneOf"]))
            shape = self._shapes.of((union,))
            is_alone = any(len(shape.overlapping(case)) <= 1 for case in (new, old))
            if is_alone and not shape.lists_a_value_of(old):
                return True
        if keyword == "dependentRequired":
            for key, names in holder[keyword].items():
                implied = (needs.get(key, ()) for needs in old.all(keyword))
                if set(names).difference(old.required, *implied):
                    return False
            return True
        if any(self._same(keyword, part, holder) for part in old.parts if keyword in part):
            return True
        if keyword != "not":
            return False
        shape = self._shapes.of((holder["not"],))
        return not shape.lists_a_value_of(old) and all(map(old.is_disjoint, shape.overlapping(old)))

    def _same(self, keyword: str, one: Schema, other: Schema) -> bool:
        """Try to prove that two schemas mean the same by one of the UNMODELLED keywords."""
        if keyword.startswith("unevaluated"):
            # A type evaluates no member, and the case has its own, so the types may differ.
            return self.alike([Schema(**one | {"type": []})], [Schema(**other | {"type": []})])
        if keyword == "oneOf":  # The branches may stand in another order.
            left = list(other[keyword])
            for branch in one[keyword]:
                twin = first(each for each in left if self._equal(branch, each))
                if twin is None:
                    return False
                left.remove(twin)
            return not left
        pairs = _paired_children(_family(keyword, one), _family(keyword, other))
        return pairs is not None and all(self._equal(*pair) for pair in pairs)

    def _equal(self, one: Schema, other: Schema) -> bool:
        return self.keeps((one,), (other,)) and self.keeps((other,), (one,))


def _family(keyword: str, schema: Schema) -> Schema:
    """Cut a schema down to one keyword and those that bear on it, with their defaults."""
    names = FAMILIES.get(keyword, (keyword,))
    whole = {"then": Schema(), "else": Schema(), "minContains": 1, **schema}
    return Schema(**{name: whole[name] for name in names if name in whole})


def _unmet_by_numbers(old: Case, new: Case) -> Iterator[str]:
    for keyword, had, has in (("minimum", old.low, new.low), ("maximum", old.high, new.high)):
        if has is not None and (had is None or had < has):
            yield keyword
    if new.step is not None and (old.step is None or old.step % new.step):
        yield "multipleOf"


def _few_numbers(case: Case) -> Iterable[float] | None:
    """Give all the numbers of a case, if they are few enough to try one by one."""
    if case.low is None or case.high is None:
        return None
    low = case.low.value
    width = -case.high.value - low
    if width == 0:
        return [plain(low)]
    if case.step is None or (count := width // case.step) >= _FEW_NUMBERS:
        return None
    # The highest comes early, since the ends are the likeliest to have been cut off.
    return (plain(low + index * case.step) for index in (count, *range(count)))


def unmet_by_strings(old: Case, new: Case) -> Iterator[tuple[str, str | bool]]:
    """Name each keyword of `new` that a string of `old` may fail, with such a string or True."""
    patterns = old.all("pattern")
    demands: list[tuple[str, str | None]] = []
    # The old patterns may imply a limit on length, which shows once it is a pattern too.
    if old.min_size < new.min_size:
        is_countable = patterns and new.min_size <= _COUNTED_LENGTH
        demands.append(("minLength", _sized(new.min_size, math.inf) if is_countable else None))
    if old.max_size > new.max_size:
        is_countable = patterns and new.max_size <= _COUNTED_LENGTH
        demands.append(("maxLength", _sized(0, new.max_size) if is_countable else None))
    demands += [("pattern", each) for each in new.all("pattern") if each not in patterns]
    for keyword, pattern in demands:
        text = True if pattern is None else string_outside(old, pattern)
        if text is not False:
            yield keyword, text


def string_outside(case: Case, pattern: str | None) -> str | bool:
    """Find a string of the case that fails `pattern`. Failing that, say whether one may exist."""
    patterns = tuple(case.all("pattern"))
    text = case.shapes.distinguish(patterns, pattern)
    if isinstance(text, str) and not case.min_size <= len(text) <= case.max_size:
        return case.shapes.distinguish((*patterns, _sized(case.min_size, case.max_size)), pattern)
    return text


def _sized(least: int, most: float) -> str:
    """Write limits on length as a pattern. Those past _COUNTED_LENGTH are loosened."""
    upper = most if most <= _COUNTED_LENGTH else ""
    return f"^[^]{{{min(least, _COUNTED_LENGTH)},{upper}}}$"


class Alike:
    """Tells whether schemas have the same assertions in the same arrangement.

    That is far quicker than a proof, and settles most pairs. It remembers what it has compared.
    With `as_written`, they and all that they refer to must have the same text as well.
    """

    def __init__(self, budget: Budget, *, as_written: bool = False) -> None:
        self._budget, self._as_written = budget, as_written
        self._known: dict[_Pair, bool] = {}

    def __call__(self, old: Sequence[Schema], new: Sequence[Schema]) -> bool:
        return len(old) == len(new) and all(map(self._compare, old, new))

    def _compare(self, old: Schema, new: Schema) -> bool:
        if (old, new) in self._known:
            return self._known[old, new]
        # It goes breadth first and not by recursion, since references may form a long chain.
        pairs, seen = [(old, new)], {(old, new)}
        for pair in pairs:
            self._budget.spend()
            if self._known.get(pair) is False or (children := self._children(*pair)) is None:
                self._known[pair] = self._known[old, new] = False
                return False
            for child in children:
                if child not in seen and not self._known.get(child):
                    seen.add(child)
                    pairs.append(child)
        self._known.update(dict.fromkeys(pairs, True))
        return True

    def _children(self, old: Schema, new: Schema) -> list[_Pair] | None:
        """Pair up their subschemas. Gives None if they differ in themselves."""
        if self._as_written:
            if old.raw != new.raw or repr(old.raw) != repr(new.raw):  # `==` holds 1 equal to true.
                return None
        elif old.get(UNRESOLVED, "") is None:  # A dynamic reference may lead anywhere.
            return None
        return _paired_children(old, new)


def _paired_children(old: Schema, new: Schema) -> list[_Pair] | None:
    """Pair up the subschemas of two schemas. Gives None if these differ in anything else."""
    if old.keys() != new.keys():
        return None
    pairs: list[_Pair] = []
    for keyword, had in old.items():
        has = new[keyword]
        if keyword in SCHEMA_MAP and had.keys() == has.keys():
            pairs += [(child, has[name]) for name, child in had.items()]
        elif keyword in SCHEMA_LIST and len(had) == len(has):
            pairs += zip(had, has, strict=True)
        elif keyword in ONE_SCHEMA:
            pairs.append((had, has))
        elif keyword in SUBSCHEMA_KEYWORDS or not _same_value(keyword, had, has):
            return None
    return pairs


def _same_value(keyword: str, had: Json, has: Json) -> bool:
    if keyword in ("required", "enum", "type"):  # Their order means nothing.
        return set(map(identity, had)) == set(map(identity, has))
    return identity(had) == identity(has)
