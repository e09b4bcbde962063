"""All that blame asks about one target, answered from one shared set of mixes."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from drift_bot.blame import ranking
from drift_bot.blame.search import Mix, OutOfTime, Search, search
from drift_bot.blame.units import Update

_MOST_TRIES_IN_A_UNIT = 6


@dataclass(frozen=True)
class Outcome:
    """How a tree differs from base. Base's own is empty."""

    drift: frozenset[tuple[str, Hashable]] = frozenset()
    """For each label whose block differs, what tells that difference from any other."""
    fields: frozenset[Hashable] = frozenset()
    """Changes to MCP fields, which no model is sent."""


TryHolding = Callable[[frozenset[str]], Outcome | None]
"""What head gives with these packages as base has them; None if that is no evidence."""


@dataclass(frozen=True)
class Investigation:
    found: Search
    """Of the whole target, in units."""
    by_label: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The culprit units behind each label's drift, where they are known."""
    causes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each culprit unit, those of its leads that are at fault."""
    inseparable: tuple[str, ...] = ()
    """Leads that were named as the likeliest of a unit that would not run in parts."""
    field_culprits: tuple[str, ...] = ()
    field_suspects: tuple[str, ...] = ()
    unmixable: bool = False
    """The suspects cannot be put into another tree, so they were not tried."""
    beyond_packages: bool = False
    """Head differs from base even with every package held back."""

    def leads_at_fault(self, update: Update, unit: str) -> tuple[str, ...]:
        return self.causes.get(unit, update.units[unit].leads)


def investigate(
    update: Update,
    loaded: Collection[str],
    head: Outcome,
    trial: TryHolding,
    *,
    check_first: bool = False,
) -> Investigation:
    """The search takes it that holding every package gives base. `check_first` tries that."""
    try:
        rest = trial(update.held_packages(frozenset())) if check_first else None
    except OutOfTime:
        return Investigation(Search((), tuple(update.units), frozenset(), False, out_of_time=True))
    if rest and rest.drift:
        suspects = () if rest == head else tuple(update.units)
        return Investigation(Search((), suspects, frozenset(), False), beyond_packages=True)
    return _Investigator(update, loaded, head, trial).run()


class _Investigator:
    def __init__(
        self, update: Update, loaded: Collection[str], head: Outcome, trial: TryHolding
    ) -> None:
        self._update, self._loaded, self._head, self._trial = update, loaded, head, trial
        self._order = ranking.likeliest_first(update, loaded)
        self._all = frozenset(self._order)
        self._everything = update.held_packages(frozenset())
        self._seen: dict[frozenset[str], Outcome | None] = {
            frozenset(): head,
            self._everything: Outcome(),
        }

    def run(self) -> Investigation:
        stuck = self._update.unmixable() if len(self._all) > 1 else frozenset()
        if stuck and not self._is_harmless(stuck):
            held = self._all if stuck == self._all else frozenset()
            return Investigation(Search((), tuple(self._order), held, False), unmixable=True)
        movable = [unit for unit in self._order if unit not in stuck]
        found = self._search(movable, stuck, lambda outcome: outcome.drift)
        result = Investigation(found, self._by_label(found))
        for unit in found.culprits:
            causes, measured = self._causes(unit)
            guessed = () if measured else causes
            result = replace(
                result,
                causes={**result.causes, unit: causes},
                inseparable=(*result.inseparable, *guessed),
            )
        if not self._head.fields:
            return result
        # Most often it is the same package, and then the mixes are known already.
        movable.sort(key=lambda unit: unit not in found.culprits)
        fields = self._search(movable, stuck, lambda outcome: outcome.fields)
        return replace(result, field_culprits=fields.culprits, field_suspects=fields.suspects)

    def _is_harmless(self, units: Mix) -> bool:
        try:
            return self._holding(self._update.held_packages(units)) == Outcome()
        except OutOfTime:
            return False

    def _search(
        self, units: Sequence[str], at_head: Mix, aspect: Callable[[Outcome], Hashable]
    ) -> Search:
        """Among `units`. The others are `at_head`, where they were seen to change nothing."""

        def trial(moved: Mix) -> Hashable | None:
            outcome = self._holding(self._update.held_packages(moved | at_head))
            return None if outcome is None else aspect(outcome)

        return search(
            units,
            {unit: self._update.units[unit].forces - at_head for unit in units},
            trial,
            base=aspect(Outcome()),
            head=aspect(self._head),
            likely=sum(ranking.is_loaded(self._update.units[unit], self._loaded) for unit in units),
        )

    def _by_label(self, found: Search) -> dict[str, tuple[str, ...]]:
        labels = sorted(label for label, _ in self._head.drift)
        if len(labels) == 1 or (found.confirmed and len(found.culprits) == 1):
            return dict.fromkeys(labels, found.culprits)
        if not found.confirmed:
            return {}
        held = sorted(found.held, key=lambda unit: (unit not in found.culprits, unit))
        searches = {
            label: self._search(held, self._all - found.held, _of(label)) for label in labels
        }
        return {label: one.culprits for label, one in searches.items() if one.confirmed}

    def _causes(self, unit: str) -> tuple[tuple[str, ...], bool]:
        """Which of the leads that version bounds tie together is at fault, and whether we saw it.

        Bounds are promises, and a mix that breaks one often runs all the same.
        """
        leads = ranking.likeliest_leads(self._update, self._update.units[unit], self._loaded)
        if len(leads) == 1:
            return tuple(leads), True
        limit = len(self._seen) + _MOST_TRIES_IN_A_UNIT
        guilty: list[str] = []
        cleared: list[str] = []
        try:
            for lead in leads:
                if len(self._seen) >= limit:
                    break
                is_guilty, explains_all = self._judge(lead, unit)
                if is_guilty is not None:
                    (guilty if is_guilty else cleared).append(lead)
                if explains_all:
                    break
        except OutOfTime:
            pass
        if guilty:
            return tuple(guilty), True
        # If each can be held back to no effect, any of them is enough.
        open_leads = [lead for lead in leads if lead not in cleared]
        return tuple(open_leads[:1] or leads), len(open_leads) <= 1

    def _judge(self, lead: str, unit: str) -> tuple[bool | None, bool]:
        """Whether it has a part in the drift, and whether it accounts for all of it."""
        own = self._update.pinned_by(lead, unit)
        if not all(map(self._update.is_swappable, own)):
            return None, False
        if (held := self._holding(own)) is not None:
            return held.drift != self._head.drift, not held.drift
        if (alone := self._holding(self._everything - own - self._added(unit))) is not None:
            return bool(alone.drift), alone.drift == self._head.drift
        return None, False

    def _added(self, unit: str) -> frozenset[str]:
        return self._update.units[unit].followers - self._update.base.packages.keys()

    def _holding(self, packages: frozenset[str]) -> Outcome | None:
        if packages not in self._seen:
            self._seen[packages] = self._trial(packages)
        return self._seen[packages]


def _of(label: str) -> Callable[[Outcome], Hashable]:
    return lambda outcome: frozenset(item for item in outcome.drift if item[0] == label)
