"""Blame: real mixed trees for the search, and its answer in the report's terms."""

import re
import time
from collections.abc import Hashable

from drift_bot.blame.inventory import INTERPRETER
from drift_bot.blame.ranking import likeliest_first
from drift_bot.blame.search import Mix, OutOfTime, Search, search
from drift_bot.blame.units import Update, group
from drift_bot.core.errors import Broken, DriftBotError
from drift_bot.ecosystems.protocol import Hold
from drift_bot.measure.difference import between
from drift_bot.measure.install import Installed, install, runtime_of
from drift_bot.measure.side import Measured, Measurer
from drift_bot.render.sample import render_once
from drift_bot.render.stability import Rendering, assess, sample_side, worse_than
from drift_bot.report.model import Blame, Culprit

_EXCEPTION = re.compile(r"\b\w*(?:Error|Exception)\b")


def update_between(base: Measured, head: Measured) -> Update:
    assert base.inventory and head.inventory and head.installed
    parts = head.installed.parts
    rules = next((part for part in parts if part.nests), parts[0])
    return group(base.inventory, head.inventory, rules.accepts, nests=rules.nests)


def blame(measurer: Measurer, base: Measured, head: Measured, seconds: float) -> Blame:
    """`base` has head's source, so that only packages differ."""
    update = update_between(base, head)
    if not update.units:
        return Blame(note="No installed package differs: the cause is in the files themselves.")
    mixer = _Mixer(measurer, base, head, update, time.monotonic() + seconds)
    assert base.rendering and head.installed
    loaded = {
        name for side in (base, head) if side.rendering for name in side.rendering.samples[0].loaded
    }
    found = search(
        likeliest_first(update, head.installed.providers_of(loaded)),
        {name: unit.forces for name, unit in update.units.items()},
        mixer.trial,
        base=mixer.outcome(base.rendering),
        head=mixer.outcome(head.rendering or head.error),
    )
    return _as_reported(found, update, head.installed, mixer.renders, seconds)


def unseparated(base: Measured, head: Measured) -> Blame:
    """Where head's source needs head's dependencies, no mix can be tried."""
    leads = (lead for unit in update_between(base, head).units.values() for lead in unit.leads)
    note = "The new source does not run on the old dependencies, so neither could be cleared."
    return Blame(suspects=tuple(leads), note=note)


class _Mixer:
    """A mix is a fresh install of head, with the held packages grafted in from one of base."""

    def __init__(
        self, measurer: Measurer, base: Measured, head: Measured, update: Update, deadline: float
    ) -> None:
        assert base.rendering
        self.renders = 0
        self._measurer, self._update, self._deadline = measurer, update, deadline
        self._base, self._head, self._before = base, head, base.rendering
        self._donors: dict[str | None, Installed] = {}
        # One sample cannot show an instability, nor mask a value that changes on every run.
        self._needs_samples = head.rendering is not None and (
            bool(worse_than(head.rendering, base.rendering))
            or any(one.every_run for one in head.rendering.instabilities)
        )

    def trial(self, moved: Mix) -> Hashable | None:
        if time.monotonic() > self._deadline:
            raise OutOfTime
        if not self.renders and self._head.installed:
            self._head.installed.keep_bytecode()
        step = f"{self._measurer.name}: try {len(moved)} of {len(self._update.units)} updates"
        with self._measurer.progress.step(step):
            try:
                mix = self._mix(self._update.held_packages(moved))
            except (DriftBotError, OSError):
                return None
            try:
                return self.outcome(self._render(mix))
            except (DriftBotError, OSError) as error:
                # Where head runs, a crash shows only that these versions do not go together.
                crashed = isinstance(error, Broken) and self._head.crashed
                return self.outcome(error) if crashed else None
            finally:
                self._measurer.bench.discard(mix.context.folder)

    def outcome(self, result: Rendering | Exception | None) -> Hashable:
        if isinstance(result, Rendering):
            found = between(self._before, result)
            assert found.head
            changes = frozenset(f.digest for f in found.findings if f.verdict != "clean")
            return found.head.fingerprint, changes
        # The kind of crash, and not its wording, which an innocent package may change.
        assert isinstance(result, DriftBotError)
        return "crash", *_EXCEPTION.findall(result.output)[-1:]

    def _mix(self, held: frozenset[str]) -> Installed:
        donor_plan, plan, python = self._base.plan, self._head.plan, None
        if INTERPRETER in self._update.units:
            python = str(runtime_of(donor_plan if INTERPRETER in held else plan))
            donor_plan, plan = donor_plan.on_python(python), plan.on_python(python)
        if python not in self._donors:
            self._donors[python] = install(self._measurer.bench, donor_plan)
        mix = install(self._measurer.bench, plan)
        mix.graft(self._donors[python], held)
        return mix

    def _render(self, mix: Installed) -> Rendering:
        self.renders += 1
        mix.build()
        if not self._needs_samples:
            return assess([render_once(mix.tree, mix.context.target)])
        rendering = sample_side(mix.tree, mix.context.target, parallel=True)
        self.renders += len(rendering.samples) - 1
        return rendering


def _as_reported(
    found: Search, update: Update, installed: Installed, renders: int, seconds: float
) -> Blame:
    def leads(units: tuple[str, ...]) -> list[str]:
        return sorted(lead for unit in units for lead in update.units[unit].leads)

    base, head = update.base, update.head
    culprits = tuple(
        Culprit(
            name=lead,
            base=base.label(lead),
            head=head.label(lead),
            moves_with=tuple(sorted((unit.members | unit.followers) - {lead})),
            via=(head if lead in head.packages else base).pulled_in_by(lead),
        )
        for unit in (update.units[name] for name in sorted(found.culprits))
        for lead in unit.leads
    )
    held_back = update.held_packages(frozenset(update.units) - found.held)
    note = None
    if not found.confirmed:
        stopped = f"The search ran out of its {seconds:g} s (`blame-seconds`)."
        note = stopped if found.out_of_time else "Some mixes could not be installed or run."
    return Blame(
        culprits=culprits,
        suspects=tuple(leads(found.suspects)),
        innocent=len(leads(tuple(update.units.keys() - {*found.culprits, *found.suspects}))),
        confirmed=found.confirmed,
        hold=installed.hold(_holds(update, found.held)) if found.confirmed else None,
        held=tuple(sorted(held_back)) if found.confirmed else (),
        renders=renders,
        note=note,
    )


def _holds(update: Update, held: Mix) -> list[Hold]:
    old = update.base.packages
    return sorted(
        Hold(name, old[name].versions[-1], name in update.head.direct, name not in unit.leads)
        for unit in (update.units[lead] for lead in held)
        for name in unit.members & old.keys()
    )
