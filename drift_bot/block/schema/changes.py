"""Every change between two input schemas, found by walking both in step.

The walk locates and words the changes. The Prover decides whether the schemas are the same, so
a difference that the walk cannot locate is still reported, as undecided.
"""

from collections.abc import Iterator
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
from drift_bot.block.schema.document import UNRESOLVED, Document, reachable
from drift_bot.block.schema.findings import SchemaFindings
from drift_bot.block.schema.inclusion import UNMODELLED, Prover, Slot, newly_declared, slots
from drift_bot.block.schema.keywords import SUBSCHEMA_KEYWORDS
from drift_bot.block.schema.pairing import member_place, pair_cases
from drift_bot.block.schema.shape import OBJECTS, Case, Shapes, Term, refuses_all
from drift_bot.block.schema.spelling import respelling
from drift_bot.block.schema.values import Budget, CannotTell
from drift_bot.block.schema.witness import Place, Witnesses
from drift_bot.block.wording import Wording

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
        walk.report_unlocated(root)
    except (CannotTell, RecursionError):
        walk.findings.undecided(root, "too intricate to compare in full")
    return walk.findings.all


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


def _declared(term: Term) -> set[str]:
    return {name for schema in reachable(term) for name in schema.get("properties", ())}


def _formats(cases: list[Case]) -> set[str]:
    return {name for case in cases for name in case.formats}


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
        self.findings = SchemaFindings(witnesses)

    def run(self, root: Place) -> None:
        """Breadth first, so that a shared definition is reported by its shortest path."""
        queue, visited = [(root, _Proved())], set()
        for place, proved in queue:
            required = tuple(place.key in case.required for case in place.holders or ())
            if (key := (place.old, place.new, proved, required)) not in visited:
                visited.add(key)
                self._shapes.budget.spend()
                comparable = self._one_draft and len(set(required)) == 1
                if not (comparable and self._prover.layouts.untouched(place.old, place.new)):
                    queue += self._visit(place, proved)

    def report_unlocated(self, root: Place) -> None:
        """Report a difference that the Prover sees and the walk did not find."""
        findings = self.findings.all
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
            self.findings.narrowed(root, calls, "", statement, describe.sides(root))
        elif _all_cosmetic(findings) and not prover.keeps(root.new, root.old):
            self.findings.undecided(root, "may accept more calls")

    def _visit(self, place: Place, enclosing: _Proved) -> list[tuple[Place, _Proved]]:
        proved = _Proved(
            enclosing.loses_nothing or self._prover.keeps(place.old, place.new),
            enclosing.gains_nothing or self._prover.keeps(place.new, place.old),
        )
        findings = self.findings.all
        before = len(findings)
        findings += annotation_changes(place, self._wording)
        members = []
        try:
            if (plain := self._plain_members(place)) is not None:
                members = [(member, proved) for member in plain]
            elif not all(proved) or _has_members(place):
                members = list(self._compare(place, proved))
        except CannotTell as reason:
            if not all(proved) or behaviour_differs(place):
                self.findings.undecided(place, str(reason))
        if _all_cosmetic(findings[before:]):
            findings += respelling(place, same_members=all(proved))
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
        return [member_place(place, old, new, slot) for slot in slots(old, new)]

    def _compare(self, place: Place, proved: _Proved) -> Iterator[tuple[Place, _Proved]]:
        old_shape, new_shape = self._shapes.of(place.old), self._shapes.of(place.new)
        old, new = old_shape.cases, new_shape.cases
        pairs = pair_cases(old_shape, new_shape, self._prover)
        paired = {case for pair in pairs for case in pair}
        if not proved.loses_nothing:
            self._lost(place, [case for case in old if case not in paired])
        if not proved.gains_nothing:
            self._gained(place, [case for case in new if case not in paired])
        hidden = any(
            case not in paired or not all(map(_UNWALKED.isdisjoint, case.parts))
            for case in old + new
        )
        # Closed objects that a generator intersects accept nothing, yet models fill them in.
        if self._accepts_nothing(place) and _declared(place.old) != _declared(place.new):
            self.findings.undecided(place, "accepts no value, and its parameters changed")
        if all(proved) and hidden and behaviour_differs(place):
            self.findings.undecided(place, "a default, format or flag changed in a branch")
        moved = moved_between(pairs)
        strings = [(a, b) for a, b in pairs if a.kind == "string"]
        if _formats(old) == _formats(new) and any(a.formats != b.formats for a, b in strings):
            moved["format"] = "format-changed"
        for keyword, rule in moved.items():
            statement = describe.about(place, f"{keyword} moved to another branch")
            self.findings.add(rule, place.pointer, statement, describe.sides(place))
        for a, b in pairs:
            of_pair = _Proved(
                proved.loses_nothing or self._prover.keeps_case(a, place.new),
                proved.gains_nothing or self._prover.keeps_case(b, place.old),
            )
            self._limits(place, a, b, of_pair)
            for slot in slots(a, b):
                member = member_place(place, a, b, slot)
                if not isinstance(slot.key, str) or self._parameter(member, slot, of_pair):
                    yield member, of_pair

    def _accepts_nothing(self, place: Place) -> bool:
        return self._shapes.of(place.old).is_empty and self._shapes.of(place.new).is_empty

    def _missing(self, old: Term, new: Term, unpaired: list[Case]) -> tuple[list[Json], list[Case]]:
        cases = [case for case in unpaired if not self._prover.keeps_case(case, new)]
        return self._prover.lost_values(old, new), cases

    def _lost(self, place: Place, unpaired: list[Case]) -> None:
        values, cases = self._missing(place.old, place.new, unpaired)
        if values or cases:
            statement = describe.loss(place, values, cases, self._shapes.of(place.new))
            typical = chain(*(self._examples.some(case) for case in cases), values)
            candidates = chain(typical, *map(self._examples.of_case, cases))
            self.findings.narrowed(
                place, candidates, place.pointer, statement, describe.sides(place)
            )

    def _gained(self, place: Place, unpaired: list[Case]) -> None:
        values, cases = self._missing(place.new, place.old, unpaired)
        if values or cases:
            statement = describe.gain(place, values, cases, self._shapes.of(place.old))
            self.findings.add("widened", place.pointer, statement, describe.sides(place))

    def _limits(self, place: Place, old: Case, new: Case, proved: _Proved) -> None:
        tighter = dict.fromkeys(() if proved.loses_nothing else self._prover.gaps(old, new))
        looser = dict.fromkeys(() if proved.gains_nothing else self._prover.gaps(new, old))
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
                self.findings.narrowed(place, values, where, statement, sides)
            else:
                self.findings.add("widened", where, statement, sides)

    def _required(self, place: Place, old: Case, new: Case, proved: _Proved) -> None:
        for name in new.required | old.required:
            member = member_place(place, old, new, Slot(name, old.member(name), new.member(name)))
            where = member.pointer if name in new.named else place.pointer + pointer(name)
            removed = name in old.named and name not in new.parameters
            if name not in old.required and not proved.loses_nothing:
                without = (value for value in self._examples.of_case(old) if name not in value)
                statement = describe.about(member, "now required")
                self.findings.narrowed(
                    place, without, where, statement, ('"optional"', '"required"')
                )
            elif name not in new.required and not proved.gains_nothing and not removed:
                statement = describe.about(member, "no longer required")
                self.findings.add("widened", where, statement, ('"required"', '"optional"'))

    def _parameter(self, place: Place, slot: Slot, proved: _Proved) -> bool:
        """Report a parameter that came or went, and say whether there is more to compare."""
        assert place.parent and place.holders
        old, new = place.holders
        if slot.key in old.named and slot.key not in new.parameters:
            overlapping = self._prover.overlapping(old, self._shapes.of(place.parent.new))
            if proved.loses_nothing or any(slot.key in other.parameters for other in overlapping):
                return False
            statement = describe.about(place, "parameter removed")
            sides = describe.written(slot.old), None
            self.findings.add("parameter-removed", place.pointer, statement, sides)
            return False
        if slot.key in new.named and slot.key not in old.parameters:
            if not proved.gains_nothing:
                statement = describe.about(place, "parameter added")
                added = None, describe.written(slot.new)
                self.findings.add("parameter-added", place.pointer, statement, added)
            return not newly_declared(slot, old, new) and not refuses_all(slot.old)
        return True
