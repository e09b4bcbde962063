"""Lining up the branches of two unions, and the members of two branches."""

from drift_bot.block.encoding import pointer
from drift_bot.block.schema.inclusion import OtherKeys, Prover, Slot, are_disjoint
from drift_bot.block.schema.shape import Case, Shape
from drift_bot.block.schema.witness import Place


def pair_cases(old_shape: Shape, new_shape: Shape, prover: Prover) -> list[tuple[Case, Case]]:
    """Each old case with the one that it most likely became, and with any split off from it."""
    old, new = old_shape.cases, new_shape.cases
    if len(old) == len(new) == 1 and old[0].kind == new[0].kind:
        return [(old[0], new[0])]
    # The only cases of their kind are each other's partners even when they share no value.
    pairs = [
        (a, b)
        for a in old
        if (b := _partner(a, new_shape, prover))
        and (len(old_shape.by_kind[a.kind]) == 1 or not are_disjoint(a, b))
    ]
    taken = {b for _, b in pairs}
    for b in new:
        if b not in taken and (a := _partner(b, old_shape, prover)) and prover.covers(b, a):
            pairs.append((a, b))
    return pairs


def member_place(place: Place, old: Case, new: Case, slot: Slot) -> Place:
    if isinstance(slot.key, OtherKeys):
        unwritten = "/additionalProperties"
    else:
        unwritten = "/items" if isinstance(slot.key, int) else pointer("properties", slot.key)
    removed = slot.key in old.declared and slot.key not in new.declared
    schemas = slot.old if removed else slot.new + slot.old
    where = next((each.pointer for each in schemas if each.pointer), place.pointer + unwritten)
    return Place(slot.old, slot.new, where, place, (old, new), slot.key)


def _partner(case: Case, others: Shape, prover: Prover) -> Case | None:
    overlapping = prover.overlapping(case, others)
    if len(overlapping) < 2:
        return overlapping[0] if overlapping else None
    if twins := [each for each in overlapping if prover.layouts.same(case.parts, each.parts)]:
        return max(twins, key=lambda twin: _likeness(case, twin))
    covers = prover.covers
    return max(overlapping, key=lambda b: (covers(case, b), covers(b, case), _likeness(case, b)))


def _likeness(one: Case, other: Case) -> tuple[int, ...]:
    had, has = one.parameters.keys(), other.parameters.keys()
    innermost_first = zip(one.parts[::-1], other.parts[::-1], strict=False)
    same_parts = sum(a.raw == b.raw for a, b in innermost_first)
    return len(had & has), -len(had ^ has), one.formats == other.formats, same_parts
