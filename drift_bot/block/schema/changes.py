"""Every change between two input schemas, found by walking both in step.

The walk locates and words the changes. The Prover decides whether the schemas are the same, so
a difference that the walk cannot locate is still reported, as undecided.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from drift_bot.block.encoding import Json, pointer
from drift_bot.block.finding import Finding
from drift_bot.block.schema import describe
from drift_bot.block.schema.annotations import (
    BEHAVIOUR,
    annotation_changes,
    behaviour_differs,
    in_place,
    moved_between,
)
from drift_bot.block.schema.describe import Sides, Statement
from drift_bot.block.schema.document import UNRESOLVED, Document, reachable
from drift_bot.block.schema.inclusion import (
    UNMODELLED,
    MemberPair,
    OtherKeys,
    Prover,
    are_disjoint,
    member_pairs,
    newly_declared,
)
from drift_bot.block.schema.keywords import SUBSCHEMA_KEYWORDS
from drift_bot.block.schema.shape import OBJECTS, Case, Shape, Shapes, Term, refuses_all
from drift_bot.block.schema.spelling import respelling
from drift_bot.block.schema.values import Budget, CannotTell, bounded_depth
from drift_bot.block.schema.witness import Place, Witnesses
from drift_bot.block.wording import Wording

_BREAKING = ("narrowed", "parameter-removed")
_STEPS = 200_000
_STEPS_PER_SCHEMA = 100
_UNWALKED = {*UNMODELLED, "propertyNames"} - {"oneOf"}
_MEMBER_KEYWORDS = (SUBSCHEMA_KEYWORDS | {UNRESOLVED}) - {"allOf", "anyOf", "oneOf"}
_PLAIN_OBJECT = {"type", "properties", "required", "additionalProperties", "allOf"}
# A decimal is "a number or a string", and these are strings that its parser takes.
_NUMERIC_TEXTS = ("1e3", "1.5", "-1", "1.23456789", "123456789012")


class _Proved(NamedTuple):
    """What is proved of a place, or of something that encloses it."""

    loses_nothing: bool = False
    gains_nothing: bool = False


def schema_changes(old: Document, new: Document, wording: Wording) -> list[Finding]:
    """Pointers are from the root of the schema, and no finding names its tool yet."""
    root = Place((old.root, OBJECTS), (new.root, OBJECTS))
    walk = _SchemaWalk(old, new, wording)
    try:
        walk.run(root)
    except CannotTell:
        walk.undecided(root, "too intricate to compare in full")
    return walk.findings


def _all_cosmetic(findings: list[Finding]) -> bool:
    return all(each.verdict == "cosmetic" for each in findings)


def _has_members(place: Place) -> bool:
    """Whether it has members to line up, or branches with a default, format or flag."""
    whole = place.old + place.new
    return any(
        not _MEMBER_KEYWORDS.isdisjoint(each)
        or (not BEHAVIOUR.isdisjoint(each.notes) and each not in whole)
        for each in in_place(whole)
    )


def _can_enter(case: Case) -> bool:
    return all(_UNWALKED.isdisjoint(part) for part in case.parts)


def _declared(term: Term) -> set[str]:
    return set().union(*(schema.get("properties", ()) for schema in reachable(term)))


def _formats(cases: list[Case]) -> set[str]:
    return set().union(*(case.formats for case in cases))


class _SchemaWalk:
    def __init__(self, old: Document, new: Document, wording: Wording) -> None:
        steps = _STEPS + _STEPS_PER_SCHEMA * (len(old.schemas) + len(new.schemas))
        self._shapes = Shapes(Budget(steps))
        self._prover = Prover(self._shapes)
        # A search that runs out of steps must not end the walk, so it has its own budget.
        witnesses = Witnesses(old.root, new.root, Shapes(Budget(steps // 2)))
        self._examples = witnesses.examples
        self._wording = wording
        self._one_draft = old.draft == new.draft
        self._witnesses = witnesses
        self.findings: list[Finding] = []

    @bounded_depth
    def run(self, root: Place) -> None:
        """Breadth first, so that a shared definition is reported by its shortest path."""
        queue, visited = [(root, _Proved())], set()
        for place, proved in queue:
            required = tuple(place.key in case.required for case in place.parent_cases or ())
            key = place.old, place.new, proved, required
            if key in visited:
                continue
            visited.add(key)
            self._shapes.budget.spend()
            # The same text can mean something else in another draft, or once it is required.
            same_setting = self._one_draft and len(set(required)) == 1
            if not (same_setting and self._prover.layouts.untouched(place.old, place.new)):
                queue += self._visit(place, proved)
        self._report_unlocated(root)

    def _report_unlocated(self, root: Place) -> None:
        """Report a difference that the Prover sees and the walk did not find."""
        findings = self.findings
        if any(each.undecided or each.verdict == "breaking" for each in findings):
            return
        prover = self._prover
        if prover.keeps(root.old, root.new) and _all_cosmetic(findings):
            prover.keeps(root.new, root.old)
            if prover.met_new_parameter:  # none was added, so one branch stood in for another
                prover = Prover(self._shapes, allow_new_parameters=False)
        if not prover.keeps(root.old, root.new):
            calls = chain(*map(self._examples.of_case, self._shapes.of(root.old).cases))
            statement = describe.about(root, "the accepted calls changed")
            self._narrowed(root, calls, "", statement, describe.sides(root))
        elif _all_cosmetic(findings) and not prover.keeps(root.new, root.old):
            self.undecided(root, "may accept more calls")

    def _visit(self, place: Place, enclosing: _Proved) -> list[tuple[Place, _Proved]]:
        """Report what changed at one place, and give the members that are to be visited."""
        proved = _Proved(
            enclosing.loses_nothing or self._prover.keeps(place.old, place.new),
            enclosing.gains_nothing or self._prover.keeps(place.new, place.old),
        )
        before = len(self.findings)
        self.findings += annotation_changes(place, self._wording)
        members = []
        try:
            if (plain := self._plain_members(place)) is not None:
                members = [(member, proved) for member in plain]
            elif not all(proved) or _has_members(place):
                members = list(self._compare(place, proved))
        except CannotTell as reason:
            if not all(proved) or behaviour_differs(place):
                self.undecided(place, str(reason))
        if _all_cosmetic(self.findings[before:]):
            self.findings += respelling(place, same_members=all(proved))
        return members

    def _plain_members(self, place: Place) -> list[Place] | None:
        """A short cut for the commonest change: annotations alone, in an object with no unions."""
        if not self._prover.layouts.same(place.old, place.new):
            return None
        sides = [tuple(in_place(term)) for term in (place.old, place.new)]
        keywords = set().union(*sides[0])
        if "properties" not in keywords or not keywords <= _PLAIN_OBJECT:
            return None
        old, new = (Case("object", parts, self._shapes) for parts in sides)
        return [_member_place(place, old, new, pair) for pair in member_pairs(old, new)]

    def _compare(self, place: Place, proved: _Proved) -> Iterator[tuple[Place, _Proved]]:
        """Line up the cases of both sides, report how they differ, and give their members."""
        old_shape, new_shape = self._shapes.of(place.old), self._shapes.of(place.new)
        old, new = old_shape.cases, new_shape.cases
        pairs = _pair_cases(old_shape, new_shape, self._prover)
        paired = set(chain(*pairs))
        if not proved.loses_nothing:
            self._lost(place, [case for case in old if case not in paired])
        if not proved.gains_nothing:
            self._gained(place, [case for case in new if case not in paired])
        # Closed objects that a generator intersects accept nothing, yet models fill them in.
        if (
            old_shape.is_empty
            and new_shape.is_empty
            and _declared(place.old) != _declared(place.new)
        ):
            self.undecided(place, "accepts no value, and its parameters changed")
        # The walk does not enter a case that has no partner, nor keywords such as `not` and `if`.
        enters_all = all(case in paired and _can_enter(case) for case in old + new)
        if all(proved) and not enters_all and behaviour_differs(place):
            self.undecided(place, "a default, format or flag changed in a branch")
        moved = moved_between(pairs)
        strings = [(a, b) for a, b in pairs if a.kind == "string"]
        if _formats(old) == _formats(new) and any(a.formats != b.formats for a, b in strings):
            moved["format"] = "format-changed"
        for keyword, rule in moved.items():
            statement = describe.about(place, f"{keyword} moved to another branch")
            self._add(rule, place.pointer, statement, describe.sides(place))
        for a, b in pairs:
            of_cases = _Proved(
                proved.loses_nothing or self._prover.keeps_case(a, place.new),
                proved.gains_nothing or self._prover.keeps_case(b, place.old),
            )
            self._limits(place, a, b, of_cases)
            for pair in member_pairs(a, b):
                member = _member_place(place, a, b, pair)
                if not isinstance(pair.key, str) or self._parameter(member, pair, of_cases):
                    yield member, of_cases

    def _missing(self, old: Term, new: Term, unpaired: list[Case]) -> tuple[list[Json], list[Case]]:
        cases = [case for case in unpaired if not self._prover.keeps_case(case, new)]
        return self._prover.lost_values(old, new), cases

    def _lost(self, place: Place, unpaired: list[Case]) -> None:
        values, cases = self._missing(place.old, place.new, unpaired)
        if values or cases:
            statement = describe.loss(place, values, cases, self._shapes.of(place.new))
            typical = chain(*(self._examples.some(case) for case in cases), values)
            candidates = chain(typical, *map(self._examples.of_case, cases))
            self._narrowed(place, candidates, place.pointer, statement, describe.sides(place))

    def _gained(self, place: Place, unpaired: list[Case]) -> None:
        values, cases = self._missing(place.new, place.old, unpaired)
        if values or cases:
            statement = describe.gain(place, values, cases, self._shapes.of(place.old))
            self._add("widened", place.pointer, statement, describe.sides(place))

    def _limits(self, place: Place, old: Case, new: Case, proved: _Proved) -> None:
        """Report the keywords, such as `maxLength`, that one case has tighter than the other."""
        tighter = dict.fromkeys(
            () if proved.loses_nothing else self._prover.unmet_keywords(old, new)
        )
        looser = dict.fromkeys(
            () if proved.gains_nothing else self._prover.unmet_keywords(new, old)
        )
        for keyword in tighter | looser:
            if keyword == "required":
                self._required(place, old, new, proved)
                continue
            holder = next((part for part in new.parts + old.parts if keyword in part), None)
            where = place.pointer if holder is None else holder.pointer + pointer(keyword)
            statement = describe.limit_change(place, keyword, old, new, keyword in tighter)
            sides = describe.limit(old, keyword), describe.limit(new, keyword)
            if keyword in tighter:
                kinds = {case.kind for case in self._shapes.of(place.old).cases}
                numeric = _NUMERIC_TEXTS if keyword == "pattern" and "number" in kinds else ()
                values = chain(numeric, self._examples.probes(old, new, keyword))
                self._narrowed(place, values, where, statement, sides)
            else:
                self._add("widened", where, statement, sides)

    def _required(self, place: Place, old: Case, new: Case, proved: _Proved) -> None:
        for name in new.required | old.required:
            member = _member_place(
                place, old, new, MemberPair(name, old.member(name), new.member(name))
            )
            where = member.pointer if name in new.named else place.pointer + pointer(name)
            removed = name in old.named and name not in new.parameters
            if name not in old.required and not proved.loses_nothing:
                without = (value for value in self._examples.of_case(old) if name not in value)
                statement = describe.about(member, "now required")
                self._narrowed(place, without, where, statement, ('"optional"', '"required"'))
            elif name not in new.required and not proved.gains_nothing and not removed:
                statement = describe.about(member, "no longer required")
                self._add("widened", where, statement, ('"required"', '"optional"'))

    def _parameter(self, place: Place, pair: MemberPair, proved: _Proved) -> bool:
        """Report a parameter that came or went, and say whether there is more to compare."""
        assert place.parent and place.parent_cases
        old, new = place.parent_cases
        if pair.key in old.named and pair.key not in new.parameters:
            overlapping = self._prover.overlapping(old, self._shapes.of(place.parent.new))
            if proved.loses_nothing or any(pair.key in other.parameters for other in overlapping):
                return False
            statement = describe.about(place, "parameter removed")
            sides = describe.written(pair.old), None
            self._add("parameter-removed", place.pointer, statement, sides)
            return False
        if pair.key in new.named and pair.key not in old.parameters:
            if not proved.gains_nothing:
                statement = describe.about(place, "parameter added")
                added = None, describe.written(pair.new)
                self._add("parameter-added", place.pointer, statement, added)
            return not newly_declared(pair, old, new) and not refuses_all(pair.old)
        return True

    def undecided(self, place: Place, reason: str) -> None:
        self._add("undecided", place.pointer, describe.about(place, reason), describe.sides(place))

    def _narrowed(
        self, place: Place, values: Iterable[Json], where: str, statement: Statement, sides: Sides
    ) -> None:
        """Try `values` at `place`. If none gives a witness, the change is undecided."""
        witness = self._witnesses.find(place, values)
        self._add("undecided" if witness is None else "narrowed", where, statement, sides, witness)

    def _add(
        self, rule: str, where: str, statement: Statement, sides: Sides, witness: Json = None
    ) -> None:
        finding = Finding(
            rule=rule,
            verdict="breaking" if rule in _BREAKING else "interface",
            message=statement.message,
            parameter=statement.parameter,
            pointer=where,
            old=sides[0],
            new=sides[1],
            witness=witness,
            undecided=rule == "undecided",
            extra_keys_only=rule == "narrowed" and statement.extra_keys_only,
        )
        self.findings.append(finding)


def _pair_cases(old_shape: Shape, new_shape: Shape, prover: Prover) -> list[tuple[Case, Case]]:
    """Each old case with the one that it most likely became, and with any split off from it."""
    old, new = old_shape.cases, new_shape.cases
    if len(old) == len(new) == 1 and old[0].kind == new[0].kind:
        return [(old[0], new[0])]
    pairs = []
    for a in old:
        partner = _partner(a, new_shape, prover)
        # The only cases of their kind are each other's partners even when they share no value.
        if partner and (len(old_shape.by_kind[a.kind]) == 1 or not are_disjoint(a, partner)):
            pairs.append((a, partner))
    taken = {b for _, b in pairs}
    for b in new:
        if b not in taken and (whole := _partner(b, old_shape, prover)) and prover.covers(b, whole):
            pairs.append((whole, b))
    return pairs


def _member_place(place: Place, old: Case, new: Case, pair: MemberPair) -> Place:
    if isinstance(pair.key, OtherKeys):
        unwritten = "/additionalProperties"
    elif isinstance(pair.key, int):
        unwritten = "/items"
    else:
        unwritten = pointer("properties", pair.key)
    # Point at where the member is written, in head if possible. Failing that, where it would be.
    removed = pair.key in old.declared and pair.key not in new.declared
    schemas = pair.old if removed else pair.new + pair.old
    where = next((each.pointer for each in schemas if each.pointer), place.pointer + unwritten)
    return Place(pair.old, pair.new, where, place, (old, new), pair.key)


def _partner(case: Case, others: Shape, prover: Prover) -> Case | None:
    overlapping = prover.overlapping(case, others)
    if len(overlapping) < 2:
        return overlapping[0] if overlapping else None
    if twins := [each for each in overlapping if prover.layouts.same(case.parts, each.parts)]:
        return max(twins, key=lambda twin: _likeness(case, twin))
    covers = prover.covers
    return max(overlapping, key=lambda b: (covers(case, b), covers(b, case), _likeness(case, b)))


def _likeness(one: Case, other: Case) -> tuple[int, ...]:
    """Greater for cases that are more alike."""
    had, has = one.parameters.keys(), other.parameters.keys()
    innermost_first = zip(one.parts[::-1], other.parts[::-1], strict=False)
    same_parts = sum(a.raw == b.raw for a, b in innermost_first)
    return len(had & has), -len(had ^ has), one.formats == other.formats, same_parts
