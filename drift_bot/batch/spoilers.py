"""Which members to leave out, when updates that are harmless alone are harmful together."""

import bisect
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def find_spoilers(
    members: Sequence[T], is_fit: Callable[[tuple[T, ...]], bool]
) -> dict[T, tuple[T, ...]]:
    """Each member to leave out, with a combination that it spoils. The rest are fit together.

    Every member must be fit alone. Where there is a choice, later members go. `is_fit` installs,
    so it is asked about few combinations.
    """
    kept = tuple(members)
    spoilers = {}
    while not is_fit(kept):
        spoiled = _first_unfit_prefix(kept, is_fit)
        cures = (member for member in reversed(spoiled) if is_fit(_without(kept, member)))
        spoiler = next(cures, spoiled[-1])
        spoilers[spoiler] = spoiled
        kept = _without(kept, spoiler)
    return spoilers


def _first_unfit_prefix(
    members: tuple[T, ...], is_fit: Callable[[tuple[T, ...]], bool]
) -> tuple[T, ...]:
    prefixes = [members[:count] for count in range(2, len(members) + 1)]
    return prefixes[bisect.bisect_left(prefixes, True, key=lambda prefix: not is_fit(prefix))]


def _without(members: tuple[T, ...], member: T) -> tuple[T, ...]:
    return tuple(other for other in members if other != member)
