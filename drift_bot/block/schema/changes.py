"""Every change between two input schemas, found by walking both in step.

The walk locates and words the changes. Whether the schemas are the same is the Prover's to say, so
a difference that the walk cannot locate is still reported, as undecided.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

from drift_bot.block.encoding import Json, pointer
from drift_bot.block.finding import Finding
from drift_bot.block.schema import describe
from drift_bot.block.schema.annotations import Texts, annotation_changes, behaviour_below
from drift_bot.block.schema.document import Document
from drift_bot.block.schema.inclusion import OPAQUE, Others, Prover, Slot, newly_declared, slots
from drift_bot.block.schema.shape import OBJECTS, Case, Shapes, refuses_all
from drift_bot.block.schema.spelling import respelling
from drift_bot.block.schema.values import Budget, CannotTell
from drift_bot.block.schema.witness import Place, Witnesses

_STEPS = 200_000
_STEPS_PER_SCHEMA = 100
# Decimal and its kin are "a number or a string", and this is a string that they do parse.
_NUMERIC_TEXTS = ("1e3", "1.5", "-1")
_Settled = tuple[bool, bool]
"""Whether something that encloses a place is shown to lose nothing, and to gain nothing."""


def schema_changes(old: Document, new: Document, texts: Texts) -> list[Finding]:
    """Pointers are from the root of the schema, and no finding names its tool yet."""
    root = Place((old.root, OBJECTS), (new.root, OBJECTS))
    walk = _Walk(old, new, texts)
    try:
        walk.visit(root, (False, False))
        walk.finish(root)
    except (CannotTell, RecursionError):
        walk.undecided(root, "too intricate to compare in full")
    return walk.findings


class _Walk:
    def __init__(self, old: Document, new: Document, texts: Texts) -> None:
        steps = _STEPS + _STEPS_PER_SCHEMA * (len(old.schemas) + len(new.schemas))
        self._shapes = Shapes(Budget(steps))
        self._prover = Prover(self._shapes)
        # A search that runs out of steps must not take the rest of the walk down with it.
        self._witnesses = Witnesses(old.root, new.root, Shapes(Budget(steps)))
        self._examples = self._witnesses.examples
        self._texts = texts
        self._visited: set[object] = set()
        self.findings: list[Finding] = []

    def visit(self, place: Place, settled: _Settled) -> None:
        optional = place.holders and [place.key in case.required for case in place.holders]
        if (key := (place.old, place.new, settled, str(optional))) in self._visited:
            return
        self._visited.add(key)
        self._shapes.budget.spend()
        keeps = settled[0] or self._prover.keeps(place.old, place.new)
        adds_nothing = settled[1] or self._prover.keeps(place.new, place.old)
        self.findings += annotation_changes(place, self._texts)
        before = len(self.findings)
        members: list[tuple[Place, _Settled]] = []
        try:
            if any(place.old) or any(place.new):
                members = list(self._compare(place, (keeps, adds_nothing)))
        except CannotTell as reason:
            if not (keeps and adds_nothing) or _behaviour_differs(place):
                self.undecided(place, str(reason))
        if len(self.findings) == before and (members or (keeps and adds_nothing)):
            self.findings += respelling(place)
        for member in members:
            self.visit(*member)

    def finish(self, root: Place) -> None:
        verdicts = {"breaking" if each.undecided else each.verdict for each in self.findings}
        if "breaking" not in verdicts and not self._prover.keeps(root.old, root.new):
            cases = self._shapes.of(root.old).cases
            values = chain.from_iterable(map(self._examples.of_case, cases))
            self._narrowed(root, "accepts fewer calls", values, *_both(root))
        elif verdicts <= {"cosmetic"} and not self._prover.keeps(root.new, root.old):
            self.undecided(root, "may accept more calls")

    def undecided(self, place: Place, reason: str) -> None:
        self._add("undecided", place.pointer, describe.about(place, reason), *_both(place))

    def _compare(self, place: Place, settled: _Settled) -> Iterator[tuple[Place, _Settled]]:
        old, new = self._shapes.of(place.old), self._shapes.of(place.new)
        pairs = dict.fromkeys(
            [(a, b) for a in old.cases if (b := self._partner(a, new.cases))]
            + [
                (a, b)
                for b in new.cases[: len(new.cases) * (len(new.cases) > 1)]
                if (a := self._twin(b, old.cases))
            ]
        )
        if not settled[0]:
            self._lost(place, [a for a in old.cases if all(a is not each for each, _ in pairs)])
        if not settled[1]:
            self._gained(place, [b for b in new.cases if all(b is not each for _, each in pairs)])
        paired = {case for pair in pairs for case in pair}
        stray = any(
            c not in paired and c.kind in ("object", "array") for c in old.cases + new.cases
        )
        opaque = any(_has_opaque(case) for case in paired)
        if all(settled) and (stray or opaque) and _behaviour_differs(place):
            self.undecided(place, "a default, format or flag changed in a branch")
        for a, b in pairs:
            keeps = settled[0] or self._prover.keeps_case(a, place.new)
            adds_nothing = settled[1] or self._prover.keeps_case(b, place.old)
            self._limits(place, a, b, (keeps, adds_nothing))
            for slot in slots(a, b):
                member = _member(place, a, b, slot)
                if a.kind != "object" or self._parameter(member, slot, a, b, keeps, adds_nothing):
                    yield member, (keeps, adds_nothing)

    def _partner(self, case: Case, others: list[Case]) -> Case | None:
        """The case that this one most likely became."""
        rivals = self._prover.rivals(case, others)
        if len(rivals) < 2:
            return rivals[0] if rivals else None
        covers = self._prover.covers
        return max(rivals, key=lambda b: (covers(case, b), covers(b, case), _likeness(case, b)))

    def _twin(self, case: Case, others: list[Case]) -> Case | None:
        """A case that this one is a part of, as when a branch is split or repeated."""
        found = self._partner(case, others)
        return found if found and self._prover.covers(case, found) else None

    def _lost(self, place: Place, unpaired: list[Case]) -> None:
        listed = self._shapes.of(place.old).values
        values = [listed[key] for key in self._prover.lost_values(place.old, place.new)]
        cases = [case for case in unpaired if not self._prover.keeps_case(case, place.new)]
        if values or cases:
            remaining = self._shapes.of(place.new)
            what = f"no longer accepts {describe.listing(values, cases)}"
            if (
                not values
                and {c.kind for c in cases} == {"string"}
                and remaining.values.keys() - {None}
            ):
                what = "now accepts only listed values"
            message = (
                describe.closure(place, True) if remaining.is_empty else describe.about(place, what)
            )
            candidates = chain(*map(self._examples.of_case, cases))
            self._narrowed(
                place,
                message,
                chain(values, candidates) if not cases else chain(candidates, values),
                *_both(place),
            )

    def _gained(self, place: Place, unpaired: list[Case]) -> None:
        listed = self._shapes.of(place.new).values
        values = [listed[key] for key in self._prover.lost_values(place.new, place.old)]
        cases = [case for case in unpaired if not self._prover.keeps_case(case, place.old)]
        if values or cases:
            message = describe.about(place, f"now accepts {describe.listing(values, cases)}")
            if self._shapes.of(place.old).is_empty:
                message = describe.closure(place, False)
            self._add("widened", place.pointer, message, *_both(place))

    def _limits(self, place: Place, old: Case, new: Case, settled: _Settled) -> None:
        tighter = dict.fromkeys(() if settled[0] else self._prover.gaps(old, new))
        looser = dict.fromkeys(() if settled[1] else self._prover.gaps(new, old))
        for keyword in tighter | looser:
            if keyword == "required":
                self._required(place, old, new, settled)
                continue
            holder = next((p for p in new.parts + old.parts if keyword in p), None)
            where = holder.pointer + pointer(keyword) if holder else place.pointer
            message = describe.limit_change(place, keyword, old, new, keyword in tighter)
            sides = describe.limit(old, keyword), describe.limit(new, keyword)
            if keyword not in tighter:
                self._add("widened", where, message, *sides)
                continue
            values = self._examples.probes(old, new, keyword)
            if keyword == "pattern" and any(
                c.kind == "number" for c in self._shapes.of(place.old).cases
            ):
                values = chain(_NUMERIC_TEXTS, values)
            self._narrowed(place, message, values, *sides, where=where)

    def _required(self, place: Place, old: Case, new: Case, settled: _Settled) -> None:
        for name in new.required | old.required:
            member = _member(place, old, new, Slot(name, old.member(name), new.member(name)))
            if name not in old.required and not settled[0]:
                without = (v for v in self._examples.of_case(old) if name not in v)
                message = describe.about(member, "now required")
                self._narrowed(place, message, without, '"optional"', '"required"', member.pointer)
            elif name not in new.required and not settled[1] and name in new.parameters:
                message = describe.about(member, "no longer required")
                self._add("widened", member.pointer, message, '"required"', '"optional"')

    def _parameter(
        self, place: Place, slot: Slot, old: Case, new: Case, keeps: bool, adds_nothing: bool
    ) -> bool:
        """Report a parameter that came or went, and say whether there is more to compare."""
        if slot.key in old.parameters and slot.key not in new.parameters:
            assert place.parent
            rivals = self._prover.rivals(old, self._shapes.of(place.parent.new).cases)
            if not keeps and not any(slot.key in rival.parameters for rival in rivals):
                message = describe.about(place, "parameter removed")
                self._add(
                    "parameter-removed", place.pointer, message, describe.written(slot.old), None
                )
            return False
        if slot.key in new.parameters and slot.key not in old.parameters:
            if not adds_nothing:
                message = describe.about(place, "parameter added")
                self._add(
                    "parameter-added", place.pointer, message, None, describe.written(slot.new)
                )
            return not newly_declared(slot, old, new) and not refuses_all(slot.old)
        return True

    def _narrowed(
        self,
        place: Place,
        message: str,
        values: Iterable[Json],
        old: str | None,
        new: str | None,
        where: str | None = None,
    ) -> None:
        witness = self._witnesses.find(place, values)
        rule = "undecided" if witness is None else "narrowed"
        self._add(rule, place.pointer if where is None else where, message, old, new, witness)

    def _add(
        self,
        rule: str,
        where: str,
        message: str,
        old: str | None,
        new: str | None,
        witness: Json = None,
    ) -> None:
        self.findings.append(
            Finding(
                rule=rule,
                verdict="breaking" if rule in ("narrowed", "parameter-removed") else "interface",
                message=message,
                pointer=where,
                old=old,
                new=new,
                witness=witness,
                undecided=rule == "undecided",
            )
        )


def _member(place: Place, old: Case, new: Case, slot: Slot) -> Place:
    if isinstance(slot.key, Others):
        unwritten = "/additionalProperties"
    else:
        unwritten = "/items" if isinstance(slot.key, int) else pointer("properties", slot.key)
    own = (
        slot.old + slot.new
        if slot.key in old.declared.keys() - new.declared.keys()
        else slot.new + slot.old
    )
    where = next((schema.pointer for schema in own if schema.pointer), place.pointer + unwritten)
    return Place(slot.old, slot.new, where, place, (old, new), slot.key)


def _both(place: Place) -> tuple[str | None, str | None]:
    old, new = (tuple(s for s in term if s is not OBJECTS) for term in (place.old, place.new))
    return describe.written(old), describe.written(new)


def _likeness(one: Case, other: Case) -> int:
    if one.kind == "object":
        return 2 * len(one.parameters.keys() & other.parameters.keys()) - len(
            one.parameters.keys() ^ other.parameters.keys()
        )
    return sum(a.raw == b.raw for a in one.parts for b in other.parts)


def _has_opaque(case: Case) -> bool:
    return any(
        k in OPAQUE or k == "propertyNames" for part in case.parts for k in part if k != "oneOf"
    )


def _behaviour_differs(place: Place) -> bool:
    return behaviour_below(place.old) != behaviour_below(place.new)
