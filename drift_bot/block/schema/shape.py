"""A schema's meaning in one form, however it was spelled: some listed values, and some cases.

The shape of `{"anyOf": [{"type": "string", "maxLength": 3}, {"enum": [1, null]}]}` has the listed
values 1 and null, and one case: strings of up to three characters.
"""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import chain, product
from typing import NamedTuple

from drift_bot.block.encoding import Json
from drift_bot.block.schema.document import UNRESOLVED, Schema
from drift_bot.block.schema.evaluate import first_failure, member_schemas
from drift_bot.block.schema.pattern_search import distinguish
from drift_bot.block.schema.patterns import Matcher
from drift_bot.block.schema.values import Budget, CannotTell, Exact, exact, identity

Term = tuple[Schema, ...]
"""Schemas that all apply to one value. The empty term accepts everything."""

SIZE_KEYWORDS = {
    "string": ("minLength", "maxLength"),
    "array": ("minItems", "maxItems"),
    "object": ("minProperties", "maxProperties"),
}
HARD_PATTERN_STEPS = 20_000
"""What a search over patterns costs a comparison's budget if it gives up."""
_PATTERN_STEPS = 200
_KINDS = ("string", "number", "object", "array")


def schema_of(**assertions: Json) -> Schema:
    schema = Schema()
    schema.update(assertions)
    return schema


NOTHING = schema_of(type=[])
STRINGS = schema_of(type=["string"])
OBJECTS = schema_of(type=["object"])


def refuses_all(term: Term) -> bool:
    return any(schema.is_false for schema in term)


class Bound(NamedTuple):
    """A lower bound. An upper one is the lower bound of the negated numbers."""

    value: Exact
    exclusive: bool


class Case:
    """The values of one kind that satisfy all of `parts`, whose unions are already chosen."""

    def __init__(self, kind: str, parts: Term, shapes: "Shapes") -> None:
        self.kind = kind
        self.parts = parts
        self.shapes = shapes
        self._members: dict[str | int, Term] = {}

    def all(self, keyword: str) -> list[Json]:
        """The keyword's value in each part that has it."""
        return [part[keyword] for part in self.parts if keyword in part]

    @cached_property
    def step(self) -> Exact | None:
        """What every number is a multiple of."""
        steps = [exact(step) for step in self.all("multipleOf")]
        if any("number" not in names for names in self.all("type")):  # integers only
            steps.append(1)
        if len(steps) < 2:
            return steps[0] if steps else None
        numerator = math.lcm(*(step.numerator for step in steps))
        return Fraction(numerator, math.gcd(*(step.denominator for step in steps)))

    def bound(self, sign: int) -> Bound | None:
        """The lower bound for 1; for -1, the upper bound, negated."""
        return self._bounds[sign]

    @cached_property
    def _bounds(self) -> dict[int, Bound | None]:
        lower = self._bound(1, "minimum", "exclusiveMinimum")
        upper = self._bound(-1, "maximum", "exclusiveMaximum")
        return {1: lower, -1: upper}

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
        return int(max([len(self.required), *self.all(SIZE_KEYWORDS[self.kind][0])]))

    @cached_property
    def max_size(self) -> float:
        sizes: list[float] = [math.inf, *map(int, self.all(SIZE_KEYWORDS[self.kind][1]))]
        if self.kind == "array":
            sizes += [i for i in range(self.tuple_length + 1) if refuses_all(self.member(i))]
        elif self.kind == "object" and self.is_closed:
            sizes.append(len(self.parameters))
        return min(sizes)

    @cached_property
    def formats(self) -> list[str]:
        return sorted({str(part.notes["format"]) for part in self.parts if "format" in part.notes})

    @cached_property
    def tuple_length(self) -> int:
        return max(map(len, self.all("prefixItems")), default=0)

    @cached_property
    def required(self) -> dict[str, None]:
        """Here and below, a dict stands for a set that keeps its order."""
        return dict.fromkeys(chain(*self.all("required"))) if self.kind == "object" else {}

    @cached_property
    def declared(self) -> dict[str, None]:
        """The keys under `properties`, and those that `propertyNames` lists."""
        return dict.fromkeys(chain(*self.all("properties"), self.only_keys or ()))

    @cached_property
    def parameters(self) -> dict[str, None]:
        """The declared keys that can have a value."""
        return {name: None for name in self.declared if not refuses_all(self.member(name))}

    @cached_property
    def named(self) -> set[str]:
        """The parameters under `properties`, as against the keys that a map is limited to."""
        return {name for name in chain(*self.all("properties")) if name in self.parameters}

    @cached_property
    def key_patterns(self) -> dict[str, None]:
        return dict.fromkeys(chain(*self.all("patternProperties")))

    @cached_property
    def key_term(self) -> Term:
        return (*self.all("propertyNames"), STRINGS)

    @cached_property
    def only_keys(self) -> list[str] | None:
        """The keys that it can have, if `propertyNames` limits them to a list."""
        if len(self.key_term) == 1:
            return None
        keys = self.shapes.of(self.key_term)
        return None if keys.cases else list(keys.values.values())

    @property
    def is_closed(self) -> bool:
        return all(refuses_all(self.others(pattern)) for pattern in (None, *self.key_patterns))

    def member(self, key: str | int) -> Term:
        """What applies to one property or item."""
        if key not in self._members:
            self._members[key] = self._member(key)
        return self._members[key]

    def _member(self, key: str | int) -> Term:
        limits_keys = isinstance(key, str) and len(self.key_term) > 1
        if limits_keys and not self.shapes.accepts(self.key_term, key):
            return (NOTHING,)
        term: list[Schema] = []
        for part in self.parts:
            term += [schema for _, schema in member_schemas(part, key, self.shapes.matcher)]
        return tuple(term)

    def others(self, pattern: str | None, *, at_worst: bool = False) -> Term:
        """What surely applies to an undeclared key that matches `pattern`, or that matches none.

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
                term += wider
            elif at_worst or all(self._no_key((pattern, key), None) for key in by_pattern):
                term += fallback
        return tuple(term)

    def _no_key(self, matching: tuple[str, ...], failing: str | None) -> bool:
        """Whether surely no key matches the first patterns and fails the other."""
        found = distinguish(matching, failing)
        self.shapes.budget.spend(HARD_PATTERN_STEPS if found is True else _PATTERN_STEPS)
        return found is False

    @cached_property
    def tags(self) -> dict[str, frozenset[Hashable]]:
        """The required properties that take only listed values, as a tagged union's do."""
        shapes = {name: self.shapes.of(self.member(name)) for name in self.required}
        return {name: frozenset(each.values) for name, each in shapes.items() if not each.cases}

    @property
    def is_empty(self) -> bool:
        if self.kind != "number":
            no_size_fits = self.min_size > 0 and self.min_size > self.max_size
            return no_size_fits or any(refuses_all(self.member(name)) for name in self.required)
        low, high = self.bound(1), self.bound(-1)
        if low is None or high is None:
            return False
        overlap = -high.value - low.value
        return overlap < 0 or (overlap == 0 and (low.exclusive or high.exclusive))


@dataclass(frozen=True)
class Shape:
    values: dict[Hashable, Json]
    """By identity. They come from `enum`, `const`, and the types boolean and null."""
    cases: list[Case]

    @property
    def is_empty(self) -> bool:
        return not self.values and not self.cases

    @cached_property
    def by_kind(self) -> dict[str, list[Case]]:
        found: dict[str, list[Case]] = {kind: [] for kind in _KINDS}
        for case in self.cases:
            found[case.kind].append(case)
        return found

    def alike(self, case: Case) -> list[Case]:
        """Its cases of the same kind. Of a tagged union's many, only those with the same tag."""
        found = self.by_kind[case.kind]
        for name, values in case.tags.items():
            if len(values) == 1 and name in self._by_tag:
                found = min(found, self._by_tag[name].get(next(iter(values)), []), key=len)
        return found

    @cached_property
    def _by_tag(self) -> dict[str, dict[Hashable, list[Case]]]:
        """For each tag that all of its objects have, the cases that take each value."""
        objects = self.by_kind["object"]
        index: dict[str, dict[Hashable, list[Case]]] = {}
        for name in objects[0].tags if objects else ():
            if all(name in case.tags for case in objects):
                for case in objects:
                    for value in case.tags[name]:
                        index.setdefault(name, {}).setdefault(value, []).append(case)
        return index


class Shapes:
    """Works out the shapes of one comparison, each once, within its budget."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.matcher = Matcher()
        self._shapes: dict[Term, Shape] = {}
        self._alternatives: dict[Schema, list[Term] | None] = {}

    def accepts(self, term: Term, value: Json) -> bool:
        return not any(first_failure(each, value, self.matcher, self.budget) for each in term)

    def of(self, term: Term) -> Shape:
        if term not in self._shapes:
            shape = Shape({}, [])
            for parts in self._product([self._choose(schema) for schema in term]):
                listed, kinds = _split(parts)
                shape.values.update((identity(v), v) for v in listed if self.accepts(term, v))
                cases = (Case(kind, parts, self) for kind in kinds)
                shape.cases.extend(case for case in cases if not case.is_empty)
            self._shapes[term] = shape
        return self._shapes[term]

    def _choose(self, schema: Schema) -> list[Term]:
        """Each way to take one branch of every union that applies in place."""
        if UNRESOLVED in schema:
            raise CannotTell("a reference cannot be followed")
        if schema.keys().isdisjoint(("allOf", "anyOf", "oneOf")):
            return [(schema,)]
        if schema not in self._alternatives:
            self._alternatives[schema] = None  # meeting it again before the end is a cycle
            self._alternatives[schema] = self._product(list(self._factors(schema)))
        if (found := self._alternatives[schema]) is None:
            raise CannotTell("references go round in a circle, or cannot be followed")
        return found

    def _factors(self, schema: Schema) -> Iterator[list[Term]]:
        yield [(schema,)]
        yield from map(self._choose, schema.get("allOf", ()))
        for keyword in ("anyOf", "oneOf"):
            if keyword in schema:
                yield list(chain(*map(self._choose, schema[keyword])))

    def _product(self, factors: list[list[Term]]) -> list[Term]:
        """Each way to take one term of every factor, joined, without repeats."""
        terms: list[Term] = [()]
        for factor in factors:
            self.budget.spend(len(terms) * sum(1 + len(parts) for parts in factor))
            joined = (tuple(dict.fromkeys(a + b)) for a, b in product(terms, factor))
            terms = list(dict.fromkeys(joined))
        return terms


def _split(parts: Term) -> tuple[list[Json], list[str]]:
    """The values that `parts` may list, and the kinds that it leaves open."""
    kinds = [*_KINDS, "boolean", "null"]
    for part in parts:
        if "const" in part:
            return [part["const"]], []
        if "enum" in part:
            return part["enum"], []
        if "type" in part:
            allowed = [name.replace("integer", "number") for name in part["type"]]
            kinds = [kind for kind in kinds if kind in allowed]
    listed: list[Json] = []
    if "boolean" in kinds:
        listed += [True, False]
    if "null" in kinds:
        listed.append(None)
    return listed, [kind for kind in kinds if kind in _KINDS]
