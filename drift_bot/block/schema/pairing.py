"""Lining up the branches of two unions, and the members of two branches."""

from drift_bot.block.encoding import pointer
from drift_bot.block.schema.inclusion import Others, Prover, Slot
from drift_bot.block.schema.shape import Case
from drift_bot.block.schema.witness import Place


def pair_cases(old: list[Case], new: list[Case], prover: Prover) -> list[tuple[Case, Case]]:
    """Each old case with the one that it most likely became, and with any split off from it."""
    pairs = [(a, b) for a in old if (b := _partner(a, new, prover))]
    taken = {b for _, b in pairs}
    for b in new:
        if b not in taken and (a := _partner(b, old, prover)) and prover.covers(b, a):
            pairs.append((a, b))
    return pairs


def member_place(place: Place, old: Case, new: Case, slot: Slot) -> Place:
    if isinstance(slot.key, Others):
        unwritten = "/additionalProperties"
    else:
        unwritten = "/items" if isinstance(slot.key, int) else pointer("properties", slot.key)
    removed = slot.key in old.declared and slot.key not in new.declared
    schemas = slot.old if removed else slot.new + slot.old
    where = next((each.pointer for each in schemas if each.pointer), place.pointer + unwritten)
    return Place(slot.old, slot.new, where, place, (old, new), slot.key)


def _partner(case: Case, others: list[Case], prover: Prover) -> Case | None:
    rivals = prover.rivals(case, others)
    if len(rivals) < 2:
        return rivals[0] if rivals else None
    covers = prover.covers
    return max(rivals, key=lambda b: (covers(case, b), covers(b, case), _likeness(case, b)))


def _likeness(one: Case, other: Case) -> tuple[int, int, int]:
    had, has = one.parameters.keys(), other.parameters.keys()
    same_parts = sum(a.raw == b.raw for a in one.parts for b in other.parts)
    return len(had & has), -len(had ^ has), same_parts
