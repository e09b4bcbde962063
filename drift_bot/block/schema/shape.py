"""A schema's meaning in one form, however it was spelled: some listed values, and some cases.

The shape of `{"anyOf": [{"type": "string", "maxLength": 3}, {"enum": [1, null]}]}` has the listed
values 1 and null, and one case: strings of up to three characters.
"""

import math
from collections import defaultdict
from collections.abc import Hashable
from fractions import Fraction
from functools import cached_property
from itertools import chain, product
from typing import NamedTuple

from drift_bot.block import Json
from drift_bot.block.schema.document import UNRESOLVED, Schema
from drift_bot.block.schema.evaluate import KINDS, Evaluator, member_schemas
from drift_bot.block.schema.keywords import COMBINATORS
from drift_bot.block.schema.patterns import distinguish
from drift_bot.block.schema.values import CannotTell, Exact, exact, identity

Term = tuple[Schema, ...]
"""Schemas that all apply to one value. The empty term accepts everything."""

NOTHING = Schema(type=[])
STRINGS = Schema(type=["string"])
OBJECTS = Schema(type=["object"])
SIZE_NOUNS = {"string": "Length", "array": "Items", "object": "Properties"}
"""What follows "min" and "max" in the keywords that limit each kind's size."""

_OPEN_KINDS = ("string", "number", "object", "array")
_FIXED_VALUES: dict[str, list[Json]] = {"boolean": [True, False], "null": [None]}
# What a search over patterns costs a comparison's budget, and what it costs if it gives up.
_PATTERN_STEPS = 200
_HARD_PATTERN_STEPS = 20_000


def refuses_all(term: Term) -> bool:
    return any(schema.is_false for schema in term)


class Bound(NamedTuple):
    """A lower bound. An upper one is the lower bound of the negated numbers."""

    value: Exact
    exclusive: bool


class Case:
    """The values of one kind that satisfy all of `parts`, whose unions are already chosen.

    In its attributes, a dict of None stands for a set that keeps its order.
    """

    def __init__(self, kind: str, parts: Term, shapes: "Shapes") -> None:
        self.kind = kind
        self.parts = parts
        self.shapes = shapes
        self._members: dict[str | int, Term] = {}
        self.required = self._names("required") if kind == "object" else {}
        self.key_term: Term = (*self.all("propertyNames"), STRINGS)
        """What each key must fit."""
        self.limits_keys = len(self.key_term) > 1

    def all(self, keyword: str) -> list[Json]:
        """List the keyword's value in each part that has it."""
        return [part[keyword] for part in self.parts if keyword in part]

    def _names(self, keyword: str) -> dict[str, None]:
        return dict.fromkeys(chain(*self.all(keyword)))

    @cached_property
    def step(self) -> Exact | None:
        """What every number is a multiple of."""
        steps = [exact(step) for step in self.all("multipleOf")]
        if any("number" not in names for names in self.all("type")):  # integers only
            steps.append(1)
        if not steps:
            return None
        numerator = math.lcm(*(step.numerator for step in steps))
        return Fraction(numerator, math.gcd(*(step.denominator for step in steps)))

    @cached_property
    def low(self) -> Bound | None:
        return self._bound(1, "minimum", "exclusiveMinimum")

    @cached_property
    def high(self) -> Bound | None:
        """Negated, so that on both ends the greater Bound is the tighter one."""
        return self._bound(-1, "maximum", "exclusiveMaximum")

    def _bound(self, sign: int, closed_keyword: str, open_keyword: str) -> Bound | None:
        bounds = [Bound(sign * exact(value), False) for value in self.all(closed_keyword)]
        bounds += [Bound(sign * exact(value), True) for value in self.all(open_keyword)]
        if not bounds or self.step is None:
            return max(bounds, default=None)
        # Move it in to the first multiple of the step, so that `> 0` is `>= 1` for integers.
        value, exclusive = max(bounds)
        multiple = value // self.step
        if exclusive or value % self.step:
            multiple += 1
        return Bound(multiple * self.step, False)

    @cached_property
    def min_size(self) -> int:
        """The smallest length, or number of members."""
        return int(max([len(self.required), *self.all(f"min{SIZE_NOUNS[self.kind]}")]))

    @cached_property
    def max_size(self) -> float:
        """The greatest length, or number of members. Closed tuples and objects have one too."""
        sizes: list[float] = [math.inf, *map(int, self.all(f"max{SIZE_NOUNS[self.kind]}"))]
        if self.kind == "array":
            sizes += [i for i in range(self.tuple_length + 1) if refuses_all(self.member(i))]
        elif self.kind == "object" and self.is_closed:
            sizes.append(len(self.parameters))
        return min(sizes)

    @property
    def formats(self) -> list[str]:
        return sorted({str(part.notes["format"]) for part in self.parts if "format" in part.notes})

    @property
    def tuple_length(self) -> int:
        return max(map(len, self.all("prefixItems")), default=0)

    @cached_property
    def declared(self) -> dict[str, None]:
        """The keys under `properties`, and those that `propertyNames` lists."""
        return self._names("properties") | dict.fromkeys(self.only_keys or ())

    @cached_property
    def parameters(self) -> dict[str, None]:
        """The declared keys that can have a value."""
        return {name: None for name in self.declared if not refuses_all(self.member(name))}

    @cached_property
    def named(self) -> set[str]:
        """The parameters under `properties`, as against the keys that a map is limited to."""
        return self.parameters.keys() & self._names("properties")

    @property
    def key_patterns(self) -> dict[str, None]:
        return self._names("patternProperties")

    @property
    def only_keys(self) -> list[str] | None:
        """The keys that it can have, if `propertyNames` limits them to a list."""
        if not self.limits_keys or self.shapes.of(self.key_term).cases:
            return None
        return list(self.shapes.of(self.key_term).values.values())

    @property
    def is_closed(self) -> bool:
        """Whether it refuses every key that it does not declare."""
        return all(refuses_all(self.others(pattern)) for pattern in (None, *self.key_patterns))

    def member(self, key: str | int) -> Term:
        """Give what applies to one property or item."""
        if key not in self._members:
            term: list[Schema] = []
            for part in self.parts:
                term += [schema for _, schema in member_schemas(part, key, self.shapes.matcher)]
            is_limited = self.limits_keys and isinstance(key, str)
            if is_limited and not self.shapes.accepts(self.key_term, key):
                term = [NOTHING]
            self._members[key] = tuple(term)
        return self._members[key]

    def others(self, pattern: str | None, *, at_worst: bool = False) -> Term:
        """Give what surely applies to an undeclared key that matches `pattern`, or matches none.

        Such a key may match other patterns too; `at_worst` adds what then applies.
        """
        if self.only_keys is not None:
            return (NOTHING,)
        term: list[Schema] = []
        for part in self.parts:
            by_pattern = part.get("patternProperties", {})
            fallback = [part["additionalProperties"]] if "additionalProperties" in part else []
            if pattern is None:
                term += fallback
            elif pattern in by_pattern:
                term.append(by_pattern[pattern])
            elif wider := [s for key, s in by_pattern.items() if self._no_key((pattern,), key)]:
                term += wider  # These patterns take in every key that matches ours.
            elif at_worst or all(self._no_key((pattern, key), None) for key in by_pattern):
                term += fallback
        return tuple(term)

    def _no_key(self, matching: tuple[str, ...], failing: str | None) -> bool:
        """Try to prove that no key matches the first patterns and fails the other."""
        self.shapes.budget.spend(_PATTERN_STEPS)
        return self.shapes.distinguish(matching, failing) is False

    @cached_property
    def tags(self) -> dict[str, frozenset[Hashable]]:
        """The required properties that take only listed values, as a tagged union's do."""
        shapes = {name: self.shapes.of(self.member(name)) for name in self.required}
        return {name: frozenset(each.values) for name, each in shapes.items() if not each.cases}

    @property
    def is_empty(self) -> bool:
        """Whether its limits plainly contradict each other."""
        if self.kind != "number":
            no_size_fits = self.min_size > 0 and self.min_size > self.max_size
            return no_size_fits or any(refuses_all(self.member(name)) for name in self.required)
        if self.low is None or self.high is None:
            return False
        overlap = -self.high.value - self.low.value
        return overlap < 0 or (overlap == 0 and (self.low.exclusive or self.high.exclusive))

    def is_disjoint(self, other: "Case") -> bool:
        """Try to prove that two cases share no value."""
        if self.kind != other.kind:
            return True
        for name, values in self.tags.items():
            if values.isdisjoint(other.tags.get(name, values)):
                return True
        both = Case(self.kind, self.parts + other.parts, self.shapes)
        return both.is_empty or any(self.shapes.of(both.member(n)).is_empty for n in both.required)


class Shape:
    """All the values that a term accepts: those that it lists, and those of its cases."""

    def __init__(self) -> None:
        self.values: dict[Hashable, Json] = {}
        """By identity. They come from `enum`, `const`, and the types boolean and null."""
        self.cases: list[Case] = []
        self.by_kind: dict[str, list[Case]] = defaultdict(list)
        self.impossible: list[Case] = []
        """The objects that declare parameters, but that no value fits."""

    @property
    def is_empty(self) -> bool:
        return not self.values and not self.cases

    def lists_a_value_of(self, case: Case) -> bool:
        of_its_kind = (value for value in self.values.values() if KINDS[type(value)] == case.kind)
        return any(case.shapes.accepts(case.parts, value) for value in of_its_kind)

    def overlapping(self, case: Case) -> list[Case]:
        """List its cases that may share a value with another, or its only one of that kind."""
        alike = self.by_kind[case.kind]
        if len(alike) < 2:
            return alike
        # Trying each branch of a wide tagged union on each other would take quadratic time.
        for name, values in case.tags.items():
            if len(values) == 1 and name in self._by_tag:
                alike = min(alike, self._by_tag[name][next(iter(values))], key=len)
        case.shapes.budget.spend(len(alike) // 8)
        return [other for other in alike if not case.is_disjoint(other)]

    @cached_property
    def _by_tag(self) -> dict[str, dict[Hashable, list[Case]]]:
        """For each tag that all of its objects have, the cases that take each value."""
        objects = self.by_kind["object"]
        index: dict[str, dict[Hashable, list[Case]]] = {}
        for name in set.intersection(*(set(case.tags) for case in objects)):
            index[name] = defaultdict(list)
            for case in objects:
                for value in case.tags[name]:
                    index[name][value].append(case)
        return index


class Shapes(Evaluator):
    """Works out the shapes of one comparison, each once, within its budget."""

    def __init__(self, steps: int) -> None:
        super().__init__(steps)
        self._shapes: dict[Term, Shape] = {}
        self._alternatives: dict[Schema, list[Term] | None] = {}

    def accepts(self, term: Term, value: Json) -> bool:
        return not any(self.first_failure(each, value) for each in term)

    def distinguish(self, matching: tuple[str, ...], failing: str | None) -> str | bool:
        """Call `patterns.distinguish`, and charge the budget if that search gives up."""
        text = distinguish(matching, failing)
        if text is True:
            self.budget.spend(_HARD_PATTERN_STEPS)
        return text

    def of(self, term: Term) -> Shape:
        if term not in self._shapes:
            shape = Shape()
            for parts in self._product([self._choose(schema) for schema in term]):
                listed, kinds = _split(parts)
                shape.values.update((identity(v), v) for v in listed if self.accepts(term, v))
                for kind in kinds:
                    case = Case(kind, parts, self)
                    if not case.is_empty:
                        shape.cases.append(case)
                        shape.by_kind[kind].append(case)
                    elif kind == "object" and case.declared:
                        shape.impossible.append(case)
            self._shapes[term] = shape
        return self._shapes[term]

    def _choose(self, schema: Schema) -> list[Term]:
        """List each way to take one branch of every union that applies in place."""
        if UNRESOLVED in schema:
            raise CannotTell("a reference cannot be followed")
        if COMBINATORS.isdisjoint(schema):
            return [(schema,)]
        if schema not in self._alternatives:
            self._alternatives[schema] = None  # To meet it again before the end is a cycle.
            factors: list[list[Term]] = [[(schema,)], *map(self._choose, schema.get("allOf", ()))]
            for keyword in ("anyOf", "oneOf"):
                if keyword in schema:
                    factors.append(list(chain(*map(self._choose, schema[keyword]))))
            self._alternatives[schema] = self._product(factors)
        if (terms := self._alternatives[schema]) is None:
            raise CannotTell("references go round in a circle, or cannot be followed")
        return terms

    def _product(self, factors: list[list[Term]]) -> list[Term]:
        """Join one term of every factor, in each way that can be done, without repeats."""
        terms: list[Term] = [()]
        for factor in factors:
            self.budget.spend(len(terms) * (len(factor) + sum(map(len, factor))))
            joined = (tuple(dict.fromkeys(a + b)) for a, b in product(terms, factor))
            terms = list(dict.fromkeys(joined))
        return terms


def _split(parts: Term) -> tuple[list[Json], list[str]]:
    """Give the values that `parts` may list, and the kinds that it leaves open."""
    kinds = [*_OPEN_KINDS, *_FIXED_VALUES]
    for part in parts:
        if "const" in part:
            return [part["const"]], []
        if "enum" in part:
            return part["enum"], []
        if "type" in part:
            allowed = [name.replace("integer", "number") for name in part["type"]]
            kinds = [kind for kind in kinds if kind in allowed]
    listed = chain(*(_FIXED_VALUES.get(kind, ()) for kind in kinds))
    return list(listed), [kind for kind in kinds if kind in _OPEN_KINDS]
