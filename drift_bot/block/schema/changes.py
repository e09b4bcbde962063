"""Every change between two input schemas, found by walking both in step.

The walk locates and words the changes. The Prover decides whether the schemas are the same, so
a difference that the walk cannot locate is still reported, as undecided.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from drift_bot.block import ABSENT, Finding, Json, Wording, pointer
from drift_bot.block.schema import annotations, inclusion
from drift_bot.block.schema.document import UNRESOLVED, Document
from drift_bot.block.schema.examples import Witnesses
from drift_bot.block.schema.inclusion import OtherKeys, Prover
from drift_bot.block.schema.keywords import COMBINATORS, SUBSCHEMA_KEYWORDS
from drift_bot.block.schema.place import Place, limit_change, listing, loss_text, written
from drift_bot.block.schema.shape import OBJECTS, Case, Shape, Shapes, Term, refuses_all
from drift_bot.block.schema.values import GAVE_UP, CannotTell

_STEPS = 200_000
_STEPS_PER_SCHEMA = 100
_TYPICAL_VALUES = 16
_UNWALKED = {*inclusion.UNMODELLED, "propertyNames"} - {"oneOf"}
_MEMBER_KEYWORDS = (SUBSCHEMA_KEYWORDS | {UNRESOLVED}) - COMBINATORS
# A decimal is "a number or a string", and these are strings that its parser takes.
_NUMERIC_TEXTS = ("1e3", "1.5", "-1", "1.23456789", "123456789012")


class _Proved(NamedTuple):
    """What is proved of a place, or of something that encloses it."""

    loses_nothing: bool = False
    gains_nothing: bool = False


_Members = Iterator[tuple[Place, _Proved]]


def schema_changes(old: Document, new: Document, wording: Wording) -> list[Finding]:
    """List every change. Pointers start at the schema's root, and no finding names its tool."""
    root = Place((old.root, OBJECTS), (new.root, OBJECTS))
    walk = _Walk(old, new, wording)
    try:
        walk.run(root)
        walk.report_unlocated(root)
    except GAVE_UP:
        walk.findings.append(root.finding("undecided", "too intricate to compare in full"))
    return walk.findings


class _Walk:
    """Visits each place in the arguments once, and adds what changed there to `findings`."""

    def __init__(self, old: Document, new: Document, wording: Wording) -> None:
        steps = _STEPS + _STEPS_PER_SCHEMA * (len(old.schemas) + len(new.schemas))
        self._shapes = Shapes(steps)
        self._prover = Prover(self._shapes)
        # A search that runs out of steps must not end the walk, so it has its own budget.
        self._witnesses = Witnesses(old.root, new.root, steps // 2)
        self._wording = wording
        self._one_draft = old.draft == new.draft
        self.findings: list[Finding] = []
        self._report = self.findings.append

    def run(self, root: Place) -> None:
        """Walk breadth first, so that a shared definition is reported by its shortest path."""
        is_untouched = inclusion.Alike(self._shapes.budget, as_written=True)
        queue, visited = [(root, _Proved())], set()
        for place, proved in queue:
            key = place.old, place.new, place.is_optional, proved
            if key in visited:
                continue
            visited.add(key)
            self._shapes.budget.spend()
            # The same text can mean something else in another draft, or once it is required.
            same_setting = self._one_draft and len(set(place.is_optional)) == 1
            if not (same_setting and is_untouched(place.old, place.new)):
                queue += self._visit(place, proved)

    def report_unlocated(self, root: Place) -> None:
        """Report a difference that the Prover sees and the walk did not find."""
        if any(each.undecided or each.verdict == "breaking" for each in self.findings):
            return
        prover = self._prover
        is_cosmetic = _all_cosmetic(self.findings)
        # A proof may have taken a key for a new parameter, although the walk found none. Then one
        # branch of a union stood in for another, and the proof has to do without that allowance.
        if is_cosmetic and prover.met_new_parameter:
            prover = Prover(self._shapes, allow_new_parameters=False)
        if not prover.keeps(root.old, root.new):
            calls = chain(*map(self._witnesses.of_case, self._shapes.of(root.old).cases))
            self._try(root, calls, root.finding("undecided", "the accepted calls changed"))
        elif is_cosmetic and not prover.keeps(root.new, root.old):
            self._report(root.finding("undecided", "may accept more calls"))

    def _visit(self, place: Place, enclosing: _Proved) -> list[tuple[Place, _Proved]]:
        """Report what changed at one place, and give the members that are to be visited."""
        proved = _Proved(
            enclosing.loses_nothing or self._prover.keeps(place.old, place.new),
            enclosing.gains_nothing or self._prover.keeps(place.new, place.old),
        )
        before = len(self.findings)
        self.findings += annotations.annotation_changes(place, self._wording)
        members = []
        try:
            if not all(proved) or _has_members(place):
                members = list(self._compare(place, proved))
        except CannotTell as reason:
            if not all(proved) or annotations.behaviour_differs(place):
                self._report(place.finding("undecided", str(reason)))
        if _all_cosmetic(self.findings[before:]):
            self.findings += annotations.respelling(place, same_members=all(proved))
        return members

    def _compare(self, place: Place, proved: _Proved) -> _Members:
        """Line up the cases of both sides, report how they differ, and give their members."""
        old, new = self._shapes.of(place.old), self._shapes.of(place.new)
        pairs = _pair_cases(old, new, self._prover)
        paired = set(chain(*pairs))
        if not proved.loses_nothing:
            self._report_lost(place, paired)
        if not proved.gains_nothing:
            self._report_gained(place, paired)
        if all(proved):
            yield from self._compare_impossible(place, old.impossible, new.impossible)
        # The walk does not enter a case that has no partner, nor keywords such as `not` and `if`.
        enters_all = all(case in paired and _can_enter(case) for case in old.cases + new.cases)
        if all(proved) and not enters_all and annotations.behaviour_differs(place):
            text = "a default, format or flag changed in a branch"
            self._report(place.finding("undecided", text))
        for keyword in annotations.moved_between(pairs, old, new):
            rule = annotations.BEHAVIOUR[keyword]
            self._report(place.finding(rule, f"{keyword} moved to another branch"))
        for a, b in pairs:
            of_cases = _Proved(
                proved.loses_nothing or self._prover.keeps_case(a, place.new),
                proved.gains_nothing or self._prover.keeps_case(b, place.old),
            )
            self._report_limits(place, a, b, of_cases)
            for key, had, has in inclusion.member_pairs(a, b):
                member = place.member(a, b, key, had, has)
                if not isinstance(key, str) or self._report_parameter(place, member, of_cases):
                    yield member, of_cases

    def _compare_impossible(self, place: Place, old: list[Case], new: list[Case]) -> _Members:
        """Line up the parameters of objects that no value fits, as they are written.

        Closed objects that a generator intersects accept nothing, yet models fill them in.
        """
        for a, b in zip_longest(old, new):
            if not a or not b or (a.declared, a.required) != (b.declared, b.required):
                text = "accepts no value, and its parameters changed"
                self._report(place.finding("undecided", text))
                return
            for name in b.declared:
                yield place.member(a, b, name, _declared(name, a), _declared(name, b)), _Proved()

    def _missing(self, old: Term, new: Term, paired: set[Case]) -> tuple[list[Json], list[Case]]:
        """Give the listed values and the cases of `old` that have no counterpart in `new`."""
        unpaired = [case for case in self._shapes.of(old).cases if case not in paired]
        cases = [case for case in unpaired if not self._prover.keeps_case(case, new)]
        return self._prover.lost_values(old, new), cases

    def _report_lost(self, place: Place, paired: set[Case]) -> None:
        """Report the values and whole cases that head no longer accepts."""
        values, cases = self._missing(place.old, place.new, paired)
        if not values and not cases:
            return
        left = self._shapes.of(place.new)
        finding = place.finding("undecided", loss_text(values, cases, left))
        extra_keys_only = False
        if left.is_empty and place.parent and isinstance(place.key, OtherKeys):
            as_object = place._replace(label=place.parent.label)
            finding = as_object.finding("undecided", "closed to extra keys")
            # The undeclared keys of a map, such as a `dict` field, are its data.
            has_fields = place.parent.parent is None or bool(place.parent_cases[0].parameters)
            extra_keys_only = has_fields and not any(place.old)
        # A typical value of each case makes the most convincing witness, so those come first.
        typical = (islice(self._witnesses.of_case(case), _TYPICAL_VALUES) for case in cases)
        candidates = chain(*typical, values, *map(self._witnesses.of_case, cases))
        self._try(place, candidates, finding, extra_keys_only)

    def _report_gained(self, place: Place, paired: set[Case]) -> None:
        """Report the values and whole cases that only head accepts."""
        values, cases = self._missing(place.new, place.old, paired)
        if not values and not cases:
            return
        if not self._shapes.of(place.old).is_empty:
            text = f"now accepts {listing(values, cases)}"
        elif place.parent and isinstance(place.key, OtherKeys):
            place = place._replace(label=place.parent.label)
            text = "opened to extra keys"
        else:
            text = "accepts values again"
        self._report(place.finding("widened", text))

    def _report_limits(self, place: Place, old: Case, new: Case, proved: _Proved) -> None:
        """Report the keywords, such as `maxLength`, that one case has tighter than the other."""
        tighter = [] if proved.loses_nothing else list(self._prover.unmet_keywords(old, new))
        looser = [] if proved.gains_nothing else list(self._prover.unmet_keywords(new, old))
        for keyword in dict.fromkeys(tighter + looser):
            if keyword == "required":
                self._report_required(place, old, new, proved)
                continue
            holder = next((part for part in new.parts + old.parts if keyword in part), None)
            where = place.pointer if holder is None else holder.pointer + pointer(keyword)
            text, sides = limit_change(keyword, old, new, keyword in tighter)
            if keyword in tighter:
                values: Iterable[Json] = self._witnesses.probes(old, new, keyword)
                if keyword == "pattern" and self._shapes.of(place.old).by_kind["number"]:
                    values = chain(_NUMERIC_TEXTS, values)
                self._try(place, values, place.finding("undecided", text, sides, where))
            else:
                self._report(place.finding("widened", text, sides, where))

    def _report_required(self, place: Place, old: Case, new: Case, proved: _Proved) -> None:
        """Report each parameter that only one side requires."""
        sides = "optional", "required"
        for name in new.required | old.required:
            member = place.member(old, new, name, old.member(name), new.member(name))
            where = member.pointer if name in new.named else place.pointer + pointer(name)
            is_removed = name in old.named and name not in new.parameters
            if name not in old.required and not proved.loses_nothing:
                without = (value for value in self._witnesses.of_case(old) if name not in value)
                self._try(place, without, member.finding("undecided", "now required", sides, where))
            elif name not in new.required and not proved.gains_nothing and not is_removed:
                self._report(member.finding("widened", "no longer required", sides[::-1], where))

    def _report_parameter(self, parent: Place, place: Place, proved: _Proved) -> bool:
        """Report a parameter that came or went, and say whether there is more to compare."""
        old, new = place.parent_cases
        name = place.key
        if name in old.named and name not in new.parameters:
            others = self._shapes.of(parent.new).overlapping(old)
            if not proved.loses_nothing and not any(name in case.parameters for case in others):
                sides = written(place.old), ABSENT
                self._report(place.finding("parameter-removed", "parameter removed", sides))
            return False
        if name in new.named and name not in old.parameters:
            if not proved.gains_nothing:
                added = ABSENT, written(place.new)
                self._report(place.finding("parameter-added", "parameter added", added))
            return not inclusion.is_newly_declared(name, old, new) and not refuses_all(place.old)
        return True

    def _try(
        self, place: Place, values: Iterable[Json], finding: Finding, extra_keys_only: bool = False
    ) -> None:
        """Report an undecided finding, or a narrowing if one of the values gives a witness."""
        if (witness := self._witnesses.find(place, values)) is not None:
            finding = replace(finding, rule="narrowed", verdict="breaking", undecided=False)
            finding = replace(finding, witness=witness, extra_keys_only=extra_keys_only)
        self._report(finding)


def _all_cosmetic(findings: list[Finding]) -> bool:
    return all(each.verdict == "cosmetic" for each in findings)


def _has_members(place: Place) -> bool:
    """Say whether it has members to line up, or branches with a default, format or flag."""
    whole = place.old + place.new
    for each in annotations.in_place(whole):
        is_marked_branch = each not in whole and each.notes.keys() & annotations.BEHAVIOUR
        if is_marked_branch or not _MEMBER_KEYWORDS.isdisjoint(each):
            return True
    return False


def _can_enter(case: Case) -> bool:
    return all(map(_UNWALKED.isdisjoint, case.parts))


def _declared(name: str, case: Case) -> Term:
    """Give a parameter's own schemas, without the parts of the case that refuse it."""
    return tuple(each[name] for each in case.all("properties") if name in each)


def _pair_cases(old: Shape, new: Shape, prover: Prover) -> list[tuple[Case, Case]]:
    """Pair each old case with the one that it most likely became, and with any split off it."""
    pairs = []
    for a in old.cases:
        partner = _partner(a, new, prover)
        # The only cases of their kind are each other's partners even when they share no value.
        if partner and (len(old.by_kind[a.kind]) == 1 or not a.is_disjoint(partner)):
            pairs.append((a, partner))
    taken = {b for _, b in pairs}
    for b in new.cases:
        whole = None if b in taken else _partner(b, old, prover)
        if whole and prover.covers(b, whole):
            pairs.append((whole, b))
    return pairs


def _partner(case: Case, others: Shape, prover: Prover) -> Case | None:
    """Find the case on the other side that is most like this one, if any may share a value."""
    overlapping = others.overlapping(case)
    if len(overlapping) < 2:
        return next(iter(overlapping), None)
    if twins := [each for each in overlapping if prover.alike(case.parts, each.parts)]:
        return max(twins, key=lambda twin: _likeness(case, twin))
    covers = prover.covers
    return max(overlapping, key=lambda b: (covers(case, b), covers(b, case), _likeness(case, b)))


def _likeness(one: Case, other: Case) -> tuple[int, ...]:
    """Score two cases by their parameters, formats and text. More alike is greater."""
    had, has = one.parameters.keys(), other.parameters.keys()
    innermost_first = zip(one.parts[::-1], other.parts[::-1], strict=False)
    same_parts = sum(a.raw == b.raw for a, b in innermost_first)
    return len(had & has), -len(had ^ has), one.formats == other.formats, same_parts
