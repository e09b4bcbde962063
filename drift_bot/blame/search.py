"""Finding the units behind a drift, by trying mixes. Only measurements convict or clear."""

from collections.abc import Callable, Mapping, Sequence

Mix = frozenset[str]
"""The units that are at head. All others are at base."""
Trial = Callable[[Mix], object]
"""What a mix sends, or None where that is no evidence."""

# How many other cuts to try where the middle one is no evidence.
_DETOURS = 4


class Search:
    """Bisects the units, again and again, until holding the culprits back leaves no drift.

    The `units` come likeliest first, and the first `likely` of them are far more likely than the
    rest. `forces` gives those that must be at head whenever one is.
    """

    def __init__(
        self, units: Sequence[str], forces: Mapping[str, Mix], trial: Trial, likely: int = 0
    ) -> None:
        self.culprits: list[str] = []
        self.suspects: list[str] = []
        self.confirmed = False
        """With `held` at base and the rest at head, the outcome is base's."""
        self._forces, self._trial = forces, trial
        self._seen: dict[Mix, object] = {}
        # Each unit comes after those that it forces, so that every prefix is a consistent mix.
        ordered: list[str] = []
        for unit in units:
            ordered += sorted({unit, *forces[unit]}, key=lambda one: (len(forces[one]), one))
        self._order = list(dict.fromkeys(ordered))
        # Before any halving, try the likeliest alone, and then the likely ones if they are few.
        few = likely if 2 * likely < len(units) else 0
        self._guesses = [len(self._mix_of(units[:count])) for count in (1, few)]

    @property
    def held(self) -> Mix:
        """The culprits, and the units that cannot be at head without them."""
        return frozenset(unit for unit in self._order if self._mix_of([unit]) & {*self.culprits})

    def run(self) -> "Search":
        """Fill in the culprits, and the suspects if the search cannot be finished."""
        base = self._try([])
        while not self.confirmed:
            held = self.held
            rest = [unit for unit in self._order if unit not in held]
            outcome = self._try(rest)
            if outcome == base:
                self.confirmed = True
            elif outcome is None or not self._explain(rest, outcome):
                # Only the largest mix that was seen to change nothing is cleared.
                cleared = max((mix for mix in self._seen if self._seen[mix] == base), key=len)
                decided = cleared.union(self.culprits)
                self.suspects = [unit for unit in self._order if unit not in decided]
                break
        return self

    def _explain(self, candidates: list[str], wanted: object) -> bool:
        """Convict, last first, the units without which `candidates` do not give `wanted`."""
        needed: list[str] = []
        while self._try(needed) != wanted:
            length = self._shortest_prefix(candidates, needed, wanted)
            if not length:
                return False
            *candidates, culprit = candidates[:length]
            needed.append(culprit)
            self.culprits.append(culprit)
        return True

    def _shortest_prefix(self, candidates: list[str], kept: list[str], wanted: object) -> int:
        """Bisect for how many of `candidates` it takes, beside `kept`, to give `wanted`.

        The answer is 0 if the mixes that would show it do not run.
        """
        low, high = 0, len(candidates)
        guesses, self._guesses = self._guesses, []
        while high - low > 1:
            middle = (low + high) / 2
            nearest = sorted(range(low + 1, high), key=lambda cut: abs(cut - middle))
            for cut in [guess for guess in guesses if low < guess < high] + nearest[: _DETOURS + 1]:
                outcome = self._try(kept + candidates[:cut])
                if outcome is not None:
                    low, high = (low, cut) if outcome == wanted else (cut, high)
                    break
            else:
                return 0
            guesses = guesses[1:]
        # A conviction needs the mix without the unit to have been seen, too.
        return 0 if self._try(kept + candidates[:low]) is None else high

    def _mix_of(self, units: Sequence[str]) -> Mix:
        return frozenset(units).union(*(self._forces[unit] for unit in units))

    def _try(self, units: Sequence[str]) -> object:
        mix = self._mix_of(units)
        if mix not in self._seen:
            self._seen[mix] = self._trial(mix)
        return self._seen[mix]
