"""Finding the units behind a drift, by trying mixes. Only measurements convict or clear."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

Mix = frozenset[str]
"""The units that are at head. All others are at base."""

TryMix = Callable[[Mix], Hashable | None]
"""What a mix renders; None where it cannot be installed or says nothing."""

# How many other cuts to try where the middle one is no evidence.
_DETOURS = 4


class OutOfTime(Exception):
    """A trial raises this to end the search."""


@dataclass(frozen=True)
class Search:
    culprits: tuple[str, ...]
    suspects: tuple[str, ...]
    held: Mix
    """The culprits, and the units that cannot be at head without them."""
    confirmed: bool
    """With `held` at base and the rest at head, the outcome is base's."""
    out_of_time: bool = False


def search(
    likeliest_first: Sequence[str],
    forces: Mapping[str, frozenset[str]],
    trial: TryMix,
    *,
    base: Hashable,
    head: Hashable,
    likely: int = 0,
) -> Search:
    """`base` and `head` are the outcomes, already known, of moving no unit and every unit.

    The first `likely` units are far more likely than the rest.
    """
    searcher = _Searcher(likeliest_first, forces, trial, likely)
    searcher.seen = {frozenset(): base, frozenset(likeliest_first): head}
    confirmed = out_of_time = False
    try:
        confirmed = searcher.run(base)
    except OutOfTime:
        out_of_time = True
    culprits = tuple(searcher.culprits)
    uncleared = [] if confirmed else searcher.uncleared(base)
    suspects = tuple(unit for unit in uncleared if unit not in culprits)
    return Search(culprits, suspects, searcher.held(), confirmed, out_of_time)


class _Searcher:
    def __init__(
        self, units: Sequence[str], forces: Mapping[str, frozenset[str]], trial: TryMix, likely: int
    ) -> None:
        self.seen: dict[Mix, Hashable | None] = {}
        self.culprits: list[str] = []
        self._forces = forces
        self._trial = trial
        # Each unit comes after those that it forces, so that every prefix is a consistent mix.
        ordered: list[str] = []
        for unit in units:
            ordered += sorted({unit, *forces[unit]}, key=lambda one: (len(forces[one]), one))
        self._order = list(dict.fromkeys(ordered))
        # Before any halving, try the likeliest alone, and then the likely ones if they are few.
        groups = (units[:1], units[: likely if 2 * likely < len(units) else 0])
        self._guesses = [len(self._closure(group)) for group in groups]

    def run(self, base: Hashable) -> bool:
        """Explain what is left of the drift, until holding the culprits back leaves none."""
        while True:
            held = self.held()
            rest = [unit for unit in self._order if unit not in held]
            outcome = self._try(rest)
            if outcome == base:
                return True
            if outcome is None or not self._explain(rest, outcome):
                return False

    def held(self) -> Mix:
        return frozenset(
            unit for unit in self._order if {unit, *self._forces[unit]}.intersection(self.culprits)
        )

    def uncleared(self, base: Hashable) -> list[str]:
        """All but the largest mix that was seen to change nothing."""
        cleared = max((mix for mix, outcome in self.seen.items() if outcome == base), key=len)
        return [unit for unit in self._order if unit not in cleared]

    def _explain(self, candidates: list[str], wanted: Hashable) -> bool:
        """Convict, last first, the units without which `candidates` do not give `wanted`."""
        needed: list[str] = []
        while self._try(needed) != wanted:
            length = self._shortest_prefix(candidates, needed, wanted)
            if length is None:
                return False
            needed.append(candidates[length - 1])
            self.culprits.append(candidates[length - 1])
            candidates = candidates[: length - 1]
        return True

    def _shortest_prefix(
        self, candidates: list[str], kept: list[str], wanted: Hashable
    ) -> int | None:
        low, high = 0, len(candidates)
        guesses, self._guesses = self._guesses, []
        while high - low > 1:
            middle = (low + high) / 2
            nearest = sorted(range(low + 1, high), key=lambda cut: abs(cut - middle))
            for cut in [g for g in guesses if low < g < high] + nearest[: _DETOURS + 1]:
                outcome = self._try(kept + candidates[:cut])
                if outcome is not None:
                    low, high = (low, cut) if outcome == wanted else (cut, high)
                    break
            else:
                return None
            guesses = guesses[1:]
        # A conviction needs the mix without the unit to have been seen, too.
        return high if high and self._try(kept + candidates[:low]) is not None else None

    def _closure(self, units: Sequence[str]) -> Mix:
        return frozenset(units).union(*(self._forces[unit] for unit in units))

    def _try(self, units: Sequence[str]) -> Hashable | None:
        mix = self._closure(units)
        if mix not in self.seen:
            self.seen[mix] = self._trial(mix)
        return self.seen[mix]
