"""Which packages did it: the search in `blame/`, run on real mixes and worded for the report.

To hold a package back is to run head with base's version of it. `blame/units.py` says what units
and their leads are.
"""

import shlex
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from drift_bot.blame.inventory import WITHIN
from drift_bot.blame.search import Search
from drift_bot.blame.units import Update
from drift_bot.measure.cause import Attribution
from drift_bot.measure.mixes import Mixer
from drift_bot.measure.observation import Observation
from drift_bot.render.sampling import needs_samples, sample_fully, sample_once
from drift_bot.report.model import Blame, Culprit

_MOST_LEADS_TRIED = 6
_UNMIXED = "The new source could not be run on the old dependencies, so neither could be cleared."
_NOT_PACKAGES = "Holding every package back does not undo it: look at the other changed files."
_NOT_SWAPPABLE = "These packages cannot be swapped one by one, so they were not tried apart."


class Outcome(Struct, frozen=True):
    """How a tree differs from base. Base's own is empty."""

    drift: dict[str, object] = {}
    """For each label whose block differs, what tells that difference from any other."""
    fields: set[object] = set()
    """Changes to MCP fields, which no model is sent."""

    def drift_in(self, label: str) -> object:
        return self.drift.get(label, ())


Trial = Callable[[frozenset[str]], Outcome | None]
"""What head gives with these packages as base has them. None if that is no evidence."""


def find_culprits(mixer: Mixer, causes: dict[str, Attribution]) -> dict[str, Blame]:
    """Name the packages behind each difference that the dependencies may have caused."""
    sides = mixer.sides
    base, head = sides.base, sides.head
    labels = [label for label in causes if causes[label].cause in ("dependencies", "both")]
    if not (labels and mixer.can_mix and base.renderings and (head.renderings or head.crashed)):
        return {}
    # `before` has head's source, so that only dependencies differ.
    before = next(filter(None, (causes[label].before for label in labels)), None)
    start = before or base
    update = replace(mixer.update_from(start), loaded=start.loaded | head.loaded)
    if before is None:
        return dict.fromkeys(labels, Blame(suspects=update.suspects(update.units), note=_UNMIXED))
    if not update.units:
        note = "No installed package differs: the cause is in the files themselves."
        return dict.fromkeys(labels, Blame(note=note))

    # No mix holds back a submodule, a patch, a setting or an update bot's edit to the source.
    old, new = base.plan.target, head.plan.target
    is_edited = sides.change.only_updates and sides.change.source
    others = sides.other_dependencies.dependency_files or sides.other_dependencies.dependency_fields
    differs_otherwise = is_edited or others or (old.env, old.build) != (new.env, new.build)
    trials = _Trials(mixer, before, update)
    seconds = sides.config.blame_seconds
    investigation = Investigation(update, trials.outcome(head), trials.holding, seconds)
    blames = investigation.blames(labels, check_first=bool(differs_otherwise))
    for label, blame in blames.items():
        hold = None if new.install else blame.hold  # we cannot edit what a command installs
        blames[label] = replace(blame, hold=hold, renders=trials.renders)
    return blames


class _Trials:
    """Runs the mixes that an investigation asks for, and tells how each differs from `before`."""

    def __init__(self, mixer: Mixer, before: Observation, update: Update) -> None:
        self._mixer, self._before, self._update = mixer, before, update
        self.renders = 0

    def holding(self, held: frozenset[str]) -> Outcome | None:
        """Run head with the `held` packages as base has them."""
        head, units = self._mixer.sides.head, self._update.units.values()
        old, new = self._before.renderings, head.renderings
        assert old
        moved = sum(not unit.members <= held for unit in units)
        # One run is enough, unless the difference is in how the runs vary.
        is_subtle = new and needs_samples(old, new)
        sample = partial(sample_fully, parallel=True) if is_subtle else sample_once
        mix = self._mixer.with_packages(head, held, f"{moved} of {len(units)} updates", sample)
        if mix is None:
            return None
        # A failure that neither side has shows only that these versions do not go together.
        if not mix.renderings:
            self.renders += mix.stage == "render"
            return self.outcome(mix) if mix.crashed and head.crashed else None
        self.renders += mix.renderings.renders
        if new and not mix.renderings.failures.keys() <= {*old.failures, *new.failures}:
            return None
        return self.outcome(mix)

    def outcome(self, side: Observation) -> Outcome:
        """Say how a side or a mix differs from `before`."""
        outcome = Outcome()
        for label, difference in self._mixer.sides.differences(self._before, side).items():
            for finding in difference.findings:
                if finding.rule == "mcp-field":
                    outcome.fields.add((label, finding.digest))
            if difference.verdict == "clean" or self._before.error_in(label):
                continue
            changes = {finding.digest for finding in difference.changes}
            fingerprint = difference.head and difference.head.fingerprint
            outcome.drift[label] = side.crash_in(label) or (fingerprint, changes)
        return outcome


class Investigation:
    """All that blame asks about one target, answered from one shared set of mixes."""

    def __init__(self, update: Update, head: Outcome, trial: Trial, seconds: float) -> None:
        self._update, self._head, self._trial = update, head, trial
        self._deadline = time.monotonic() + seconds
        self._out_of_time = f"The search ran out of its {seconds:g} s (`blame-seconds`)."
        self._everything = update.held_packages(frozenset())
        self._seen: dict[frozenset[str], Outcome | None] = {frozenset(): head}
        """The outcome of each mix, by the packages that it holds back."""
        self._seen[self._everything] = Outcome()
        self._at_fault: dict[str, Sequence[str]] = {}
        """For each unit that is a culprit, those of its leads that are to blame."""
        self._guessed: list[str] = []
        """Those of them that are only the likeliest, since their unit would not run in parts."""

    def blames(self, labels: Sequence[str], *, check_first: bool = False) -> dict[str, Blame]:
        """Find each label's own culprits. The hold is for them all, or the update stays held.

        The search assumes that holding every package back gives base. `check_first` tries that.
        """
        update = self._update
        units = update.likeliest_first(update.units)
        stuck = update.unmixable()  # these stay at head in every mix
        if check_first and not stuck:
            if time.monotonic() > self._deadline:
                return dict.fromkeys(labels, self._blame(units, self._out_of_time))
            all_held = self._trial(self._everything)
            if all_held and all_held.drift:
                # If that changes nothing at all, every package is innocent.
                suspects = () if all_held == self._head else units
                return dict.fromkeys(labels, self._blame(suspects, _NOT_PACKAGES))
        if len(units) == 1:
            stuck = frozenset()  # it is the culprit without any mix
        if stuck and self._holding(update.held_packages(stuck)) != Outcome():
            held = stuck if len(stuck) == len(units) else ()
            return dict.fromkeys(labels, self._blame(units, _NOT_SWAPPABLE, held))
        return self._searched(labels, [unit for unit in units if unit not in stuck], stuck)

    def _searched(
        self, labels: Sequence[str], units: list[str], harmless: frozenset[str]
    ) -> dict[str, Blame]:
        """Search `units` for the culprits, with the `harmless` ones left at head."""
        update = self._update
        search = self._search(units, harmless, lambda outcome: outcome.drift)
        note = ""
        if not search.confirmed and time.monotonic() > self._deadline:
            note = self._out_of_time
        elif not search.confirmed:
            note = "Some mixes could not be installed or run."
        by_label = self._culprits_by_label(search)
        for unit in search.culprits:
            self._find_leads_at_fault(unit)
        if self._guessed and not note:
            note = (
                f"{' and '.join(self._guessed)} could not be tried apart from the packages that "
                "version bounds tie to it, and is the likeliest of them."
            )

        # Changes to MCP fields most often come from the same package, whose mixes are known.
        units.sort(key=lambda unit: unit not in search.culprits)
        fields = self._search(units, harmless, lambda outcome: outcome.fields)
        field_culprits: list[str] = []
        for unit in sorted(fields.culprits):
            field_culprits += self._at_fault.get(unit, update.units[unit].leads)

        not_innocent = {*search.held, *search.suspects, *fields.culprits, *fields.suspects}
        held = search.held if search.confirmed else ()
        whole = replace(
            self._blame(search.suspects, note, held),
            innocent=len(update.leads(update.units.keys() - not_innocent)),
            confirmed=search.confirmed,
            field_culprits=tuple(field_culprits),
        )
        # Where a label's own culprits are not known, those of the whole target are its suspects.
        suspects = update.suspects(search.suspects + search.culprits)
        blames = dict.fromkeys(labels, replace(whole, suspects=suspects))
        for label in by_label.keys() & labels:
            blames[label] = replace(whole, culprits=tuple(self._described(by_label[label])))
        return blames

    def _holding(self, packages: frozenset[str]) -> Outcome | None:
        """Run a mix once. When time is up a new mix is no evidence, and so every search ends."""
        if packages not in self._seen and time.monotonic() <= self._deadline:
            self._seen[packages] = self._trial(packages)
        return self._seen.get(packages)

    def _search(
        self, units: Sequence[str], at_head: frozenset[str], aspect: Callable[[Outcome], object]
    ) -> Search:
        """Search `units` for one `aspect` of the outcome. The units `at_head` stay there."""

        def trial(moved: frozenset[str]) -> object:
            outcome = self._holding(self._update.held_packages(moved | at_head))
            return None if outcome is None else aspect(outcome)

        forces = {unit: self._update.units[unit].forces - at_head for unit in units}
        return Search(units, forces, trial, likely=sum(map(self._update.is_loaded, units))).run()

    def _culprits_by_label(self, search: Search) -> dict[str, list[str]]:
        """Find the units behind each label's drift. A label is left out if they are not known."""
        labels = sorted(self._head.drift)
        if len(labels) == 1 or (search.confirmed and len(search.culprits) == 1):
            return dict.fromkeys(labels, search.culprits)
        if not search.confirmed:
            return {}
        held = sorted(search.held, key=lambda unit: (unit not in search.culprits, unit))
        harmless = frozenset(self._update.units) - search.held
        by_label = {}
        for label in labels:
            narrower = self._search(held, harmless, partial(Outcome.drift_in, label=label))
            if narrower.confirmed:
                by_label[label] = narrower.culprits
        return by_label

    def _find_leads_at_fault(self, unit: str) -> None:
        """Try apart the leads of a culprit unit, which version bounds tie together.

        Bounds are promises, and a mix that breaks one often runs all the same.
        """
        update = self._update
        leads = self._at_fault[unit] = update.likeliest_leads(unit)
        if len(leads) == 1:
            return
        added = update.units[unit].followers - update.base.packages.keys()
        has_a_part: dict[str, bool] = {}
        swappable = [lead for lead in leads if update.can_swap(update.pinned_by(lead, unit))]
        for lead in swappable[:_MOST_LEADS_TRIED]:
            packages = update.pinned_by(lead, unit)
            # Hold it back alone. If that does not run, update it alone.
            if held := self._holding(packages):
                has_a_part[lead] = held.drift != self._head.drift
                if not held.drift:
                    break
            elif alone := self._holding(self._everything - packages - added):
                has_a_part[lead] = bool(alone.drift)
                if alone.drift == self._head.drift:
                    break
        guilty = [lead for lead in has_a_part if has_a_part[lead]]
        untried = [lead for lead in leads if lead not in has_a_part]
        # If each can be held back to no effect, any of them is enough.
        self._at_fault[unit] = guilty or untried[:1] or leads
        if not guilty and len(untried) > 1:
            self._guessed.append(untried[0])

    def _blame(self, suspects: Sequence[str], note: str, held: Collection[str] = ()) -> Blame:
        """Word a result, with the command that keeps the `held` units back."""
        update = self._update
        names = sorted(set().union(*self._at_fault.values())) or update.leads(held)
        # No manifest can keep back a package that is new, or a launched package's own dependency.
        can_hold = all(name in update.base.packages and WITHIN not in name for name in names)
        return Blame(
            suspects=update.suspects(suspects),
            innocent=len(update.leads(update.units.keys() - set(suspects))),
            hold=shlex.join(["drift-bot", "hold", *names]) if held and can_hold else None,
            held=tuple(sorted(update.undone_by_holding(frozenset(held)))),
            note=note or None,
        )

    def _described(self, units: Collection[str]) -> Iterator[Culprit]:
        """Describe each lead that is at fault in these units."""
        update = self._update
        for key in sorted(units):
            unit = update.units[key]
            needing = [other for other in update.units if key in update.units[other].forces]
            tied = set(update.leads([key, *needing])).difference(*self._at_fault.values())
            for name in sorted(self._at_fault.get(key, unit.leads)):
                side = update.head if name in update.head.packages else update.base
                yield Culprit(
                    name=name,
                    base=update.base.label(name),
                    head=update.head.label(name),
                    moves_with=tuple(sorted((unit.members | unit.followers) - set(unit.leads))),
                    via=side.pulled_in_by(name),
                    held_with=tuple(sorted(tied - {name})),
                )
