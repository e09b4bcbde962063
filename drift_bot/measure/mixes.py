"""Real trees that have some packages from base and the rest from head, for blame to try."""

import re
import time
from collections.abc import Hashable

from drift_bot.blame.inventory import INTERPRETER
from drift_bot.blame.investigation import Outcome
from drift_bot.blame.search import OutOfTime
from drift_bot.blame.units import Update
from drift_bot.core.config.model import Config
from drift_bot.core.errors import Broken, DriftBotError
from drift_bot.measure.difference import between_sides
from drift_bot.measure.install import Installed, install, runtime_of
from drift_bot.measure.measured import Measured
from drift_bot.measure.side import Measurer
from drift_bot.render.rendering import Renderings
from drift_bot.render.sampling import needs_samples, sample_fully, sample_once

_EXCEPTION = re.compile(r"\b\w*(?:Error|Exception)\b")


class Mixer:
    """A mix is a fresh install of head, with the held packages grafted in from one of base."""

    def __init__(
        self, measurer: Measurer, base: Measured, head: Measured, update: Update, config: Config
    ) -> None:
        assert base.renderings
        self.renders = 0
        self._measurer, self._update, self._config = measurer, update, config
        self._base, self._head, self._before = base, head, base.renderings
        self._deadline = time.monotonic() + config.blame_seconds
        self._donors: dict[str | None, Installed] = {}
        self._needs_samples = bool(head.renderings and needs_samples(self._before, head.renderings))

    def head_outcome(self) -> Outcome:
        if self._head.renderings:
            return self._outcome(self._head.renderings)
        assert self._head.error
        return _crashed(self._head.error)

    def trial(self, held: frozenset[str]) -> Outcome | None:
        if time.monotonic() > self._deadline:
            raise OutOfTime
        if not self._donors and self._head.installed:
            self._head.installed.keep_bytecode()
        units = self._update.units.values()
        moved = sum(not unit.members <= held for unit in units)
        step = f"{self._measurer.name}: try {moved} of {len(units)} updates"
        with self._measurer.progress.step(step):
            try:
                mix, donor = self._install(held)
            except (DriftBotError, OSError):
                return None
            try:
                return self._try(mix, donor, held)
            finally:
                self._measurer.bench.discard(mix.context.folder)

    def _install(self, held: frozenset[str]) -> tuple[Installed, Installed]:
        donor_plan, plan, python = self._base.plan, self._head.plan, None
        if INTERPRETER in self._update.units:
            python = str(runtime_of(donor_plan if INTERPRETER in held else plan))
            donor_plan, plan = donor_plan.on_python(python), plan.on_python(python)
        if python not in self._donors:
            self._donors[python] = install(self._measurer.bench, donor_plan)
        return install(self._measurer.bench, plan), self._donors[python]

    def _try(self, mix: Installed, donor: Installed, held: frozenset[str]) -> Outcome | None:
        try:
            mix.graft(donor, held)
        except (DriftBotError, OSError):
            return None
        try:
            mix.build()
            if mix.context.target.build and self._was_undone(mix, held):
                return None
            renderings = self._render(mix)
        except (DriftBotError, OSError) as error:
            # Where head runs, a crash shows only that these versions do not go together.
            return _crashed(error) if isinstance(error, Broken) and self._head.crashed else None
        if self._head.renderings is None:
            return self._outcome(renderings)
        expected = {*self._before.failures, *self._head.renderings.failures}
        return self._outcome(renderings) if renderings.failures.keys() <= expected else None

    def _was_undone(self, mix: Installed, held: frozenset[str]) -> bool:
        """A build that installs, as `npm ci && tsc` does, may have put head's versions back."""
        now, head = mix.inventory(), self._update.head
        both = held & self._update.base.packages.keys() & head.packages.keys()
        return bool(both) and all(now.label(name) == head.label(name) for name in both)

    def _render(self, mix: Installed) -> Renderings:
        self.renders += 1
        if not self._needs_samples:
            return sample_once(mix.tree, mix.context.target)
        renderings = sample_fully(mix.tree, mix.context.target, parallel=True)
        self.renders += renderings.renders - 1
        return renderings

    def _outcome(self, renderings: Renderings) -> Outcome:
        drift: dict[str, Hashable] = {}
        fields = set()
        model = self._base.plan.target.model
        for label, found in between_sides(self._before, renderings, self._config, model).items():
            fields |= {(label, one.digest) for one in found.findings if one.rule == "mcp-field"}
            if label in self._before.failures or found.verdict == "clean":
                continue
            if label in renderings.failures:
                drift[label] = _kind_of_crash(renderings.failures[label].output)
            else:
                changes = frozenset(one.digest for one in found.findings if one.verdict != "clean")
                drift[label] = found.head and found.head.fingerprint, changes
        return Outcome(frozenset(drift.items()), frozenset(fields))


def _crashed(error: DriftBotError) -> Outcome:
    return Outcome(frozenset({("", _kind_of_crash(error.output))}))


def _kind_of_crash(output: str) -> Hashable:
    """Not its wording, which an innocent package may change."""
    return "crash", *_EXCEPTION.findall(output)[-1:]
