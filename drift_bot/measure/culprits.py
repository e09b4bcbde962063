"""Blame for one target: the search in `blame/`, run on real mixes and worded for the report."""

import re
import shlex
import time
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import partial
from itertools import chain

import msgspec

from drift_bot.blame import ranking
from drift_bot.blame.inventory import WITHIN
from drift_bot.blame.investigation import Investigation, Outcome, investigate
from drift_bot.blame.search import OutOfTime
from drift_bot.blame.units import Update, group
from drift_bot.core.config.model import Config
from drift_bot.ecosystems.registry import range_rule
from drift_bot.measure.difference import between_sides
from drift_bot.measure.mixes import Mixer
from drift_bot.measure.observation import Observation
from drift_bot.render.sampling import needs_samples, sample_fully, sample_once
from drift_bot.report.model import Blame, Culprit

_EXCEPTION = re.compile(r"\b\w*(?:Error|Exception)\b")


def update_between(base: Observation, head: Observation) -> Update:
    assert base.inventory and head.inventory
    accepts = range_rule(head.inventory)
    return group(base.inventory, head.inventory, accepts, nests=head.inventory.nests)


def kind_of_crash(output: str) -> Hashable:
    """Not its wording, which an innocent package may change."""
    return "crash", *_EXCEPTION.findall(output)[-1:]


def blame(
    mixer: Mixer, before: Observation, config: Config, labels: Sequence[str]
) -> dict[str, Blame]:
    """`before` has head's source, so that only dependencies differ.

    Each label has its own culprits. The hold is the whole target's: one that cured a single agent
    would still leave the update held.
    """
    head = mixer.head
    update = update_between(before, head)
    if not update.units:
        note = "No installed package differs: the cause is in the files themselves."
        return dict.fromkeys(labels, Blame(note=note))
    trials, loaded = _Trials(mixer, before, update, config), before.loaded | head.loaded
    result = investigate(
        update,
        loaded,
        trials.outcome(head),
        trials.holding,
        check_first=not (update.unmixable() or _only_packages_differ(mixer)),
    )
    found = result.found
    held = found.held if found.confirmed or result.unmixable else frozenset()
    not_innocent = {*found.held, *found.suspects, *result.field_culprits, *result.field_suspects}
    field_culprits = [result.leads_at_fault(update, unit) for unit in sorted(result.field_culprits)]
    whole = Blame(
        suspects=_likeliest(update, found.suspects, loaded),
        innocent=len(_leads(update, update.units.keys() - not_innocent)),
        confirmed=found.confirmed,
        hold=_hold_command(update, head, held, _at_fault(result)),
        held=tuple(sorted(update.undone_by_holding(held))),
        field_culprits=tuple(chain.from_iterable(field_culprits)),
        renders=trials.renders,
        note=_note(result, config),
    )
    blames = {}
    for label in labels:
        if label in result.by_label:
            culprits: list[Culprit] = []
            for unit in sorted(result.by_label[label]):
                names = sorted(result.leads_at_fault(update, unit))
                culprits += [_culprit(update, result, unit, name) for name in names]
            blames[label] = msgspec.structs.replace(whole, culprits=tuple(culprits))
        else:
            suspects = _likeliest(update, {*found.suspects, *found.culprits}, loaded)
            blames[label] = msgspec.structs.replace(whole, suspects=suspects)
    return blames


def unseparated(base: Observation, head: Observation) -> Blame:
    """Where head's source does not run on base's dependencies, no mix can be tried."""
    update = update_between(base, head)
    note = "The new source could not be run on the old dependencies, so neither could be cleared."
    return Blame(suspects=_likeliest(update, update.units, base.loaded | head.loaded), note=note)


class _Trials:
    """Runs the mixes that the search asks for, and tells it how each differs from `before`."""

    def __init__(self, mixer: Mixer, before: Observation, update: Update, config: Config) -> None:
        assert before.renderings
        self.renders = 0
        self._mixer, self._update, self._config = mixer, update, config
        self._before, self._head = before.renderings, mixer.head
        self._deadline = time.monotonic() + config.blame_seconds

    def holding(self, held: frozenset[str]) -> Outcome | None:
        if time.monotonic() > self._deadline:
            raise OutOfTime
        head, units = self._head, self._update.units.values()
        moved = sum(not unit.members <= held for unit in units)
        is_subtle = head.renderings and needs_samples(self._before, head.renderings)
        sample = partial(sample_fully, parallel=True) if is_subtle else sample_once
        mix = self._mixer.with_packages(head, held, f"{moved} of {len(units)} updates", sample)
        if mix is None:
            return None
        if not mix.renderings:
            self.renders += mix.stage == "render"
            # Where head runs, a crash shows only that these versions do not go together.
            return self.outcome(mix) if mix.crashed and head.crashed else None
        self.renders += mix.renderings.renders
        if head.renderings:
            expected = {*self._before.failures, *head.renderings.failures}
            if not mix.renderings.failures.keys() <= expected:
                return None
        return self.outcome(mix)

    def outcome(self, side: Observation) -> Outcome:
        if not side.renderings:
            assert side.error
            return Outcome(frozenset({("", kind_of_crash(side.error.output))}))
        drift: dict[str, Hashable] = {}
        fields = set()
        failures, model = side.renderings.failures, self._mixer.base.plan.target.model
        compared = between_sides(self._before, side.renderings, self._config, model)
        for label, found in compared.items():
            fields |= {(label, one.digest) for one in found.findings if one.rule == "mcp-field"}
            if label in self._before.failures or found.verdict == "clean":
                continue
            if label in failures:
                drift[label] = kind_of_crash(failures[label].output)
            else:
                changes = frozenset(one.digest for one in found.findings if one.verdict != "clean")
                drift[label] = found.head and found.head.fingerprint, changes
        return Outcome(frozenset(drift.items()), frozenset(fields))


def _only_packages_differ(mixer: Mixer) -> bool:
    """Not so where a submodule or a patch changed too, which no trial holds back."""
    base, head = mixer.base.plan, mixer.head.plan
    if mixer.unlisted.dependency_files or mixer.unlisted.dependency_fields:
        return False
    # What an update bot changed in the source counts as a dependency, and was not tried apart.
    return not (mixer.change.only_updates and mixer.change.source) and (
        (base.target.env, base.target.build) == (head.target.env, head.target.build)
    )


def _leads(update: Update, units: Iterable[str]) -> list[str]:
    return sorted(chain.from_iterable(update.units[unit].leads for unit in units))


def _likeliest(update: Update, units: Collection[str], loaded: set[str]) -> tuple[str, ...]:
    """Their leads, the likeliest first. If any was loaded, those that were not are left out."""
    ranked = [unit for unit in ranking.likeliest_first(update, loaded) if unit in units]
    used = [unit for unit in ranked if ranking.is_loaded(update.units[unit], loaded)]
    return tuple(chain.from_iterable(update.units[unit].leads for unit in used or ranked))


def _at_fault(result: Investigation) -> set[str]:
    return set().union(*result.causes.values())


def _culprit(update: Update, result: Investigation, unit_name: str, name: str) -> Culprit:
    base, head, unit = update.base, update.head, update.units[unit_name]
    needing = [other for other in update.units if unit_name in update.units[other].forces]
    tied = set(_leads(update, [unit_name, *needing]))
    return Culprit(
        name=name,
        base=base.label(name),
        head=head.label(name),
        moves_with=tuple(sorted((unit.members | unit.followers) - set(unit.leads))),
        via=(head if name in head.packages else base).pulled_in_by(name),
        held_with=tuple(sorted(tied - {name} - _at_fault(result))),
    )


def _note(result: Investigation, config: Config) -> str | None:
    if result.unmixable:
        return "These packages cannot be swapped one by one, so they were not tried apart."
    if result.beyond_packages:
        return "Holding every package back does not undo it: look at the other changed files."
    if result.found.out_of_time:
        return f"The search ran out of its {config.blame_seconds:g} s (`blame-seconds`)."
    if not result.found.confirmed:
        return "Some mixes could not be installed or run."
    if result.inseparable:
        return (
            f"{' and '.join(result.inseparable)} could not be tried apart from the packages that "
            "version bounds tie to it, and is the likeliest of them."
        )
    return None


def _hold_command(
    update: Update, head: Observation, held: Collection[str], culprits: set[str]
) -> str | None:
    if not held or head.plan.target.install:
        return None
    names = sorted(culprits) or _leads(update, held)
    for name in names:
        if name not in update.base.packages or WITHIN in name:
            return None  # no manifest can keep it back
    return shlex.join(["drift-bot", "hold", *names])
