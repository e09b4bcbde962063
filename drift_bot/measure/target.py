"""One target's entries in the report: measure both sides, find the cause, name the culprits."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from drift_bot.block.model import Block
from drift_bot.core.config.model import Config, Target
from drift_bot.core.errors import Broken, InputError
from drift_bot.ecosystems.failures import stale_note
from drift_bot.ecosystems.launchers.commands import runs_fetched_program
from drift_bot.history.model import Replay
from drift_bot.impact.prices import preload
from drift_bot.measure import culprits
from drift_bot.measure.attribution import Attribution, Attributor, package_changes, stray_changes
from drift_bot.measure.describe import entry_name, side_of
from drift_bot.measure.difference import differences
from drift_bot.measure.measured import Measured
from drift_bot.measure.pair import measure_pair
from drift_bot.measure.scope import Scope, dependency_digest
from drift_bot.measure.side import Measurer
from drift_bot.measure.target_report import Difference, target_report
from drift_bot.measure.unmet import (
    first_few,
    never_installed,
    newly_unmet,
    unmet_request,
    which_lock,
)
from drift_bot.measure.workbench import Plan
from drift_bot.render.rendering import Rendering
from drift_bot.report.model import Blame, DependencyEffect, Failure, Side, TargetReport


@dataclass(frozen=True)
class TargetChecker:
    measurer: Measurer
    config: Config
    """Base's, which decides verdicts."""
    blame: bool = True
    transcripts: Sequence[Path] = ()
    pricing: Config | None = None
    """Head's, where prices play no part in the gate."""

    def examine(self, base: Plan | None, head: Plan, scope: Scope) -> list[TargetReport]:
        if scope.other_locks:
            return self.reports(None, Measured(head, error=which_lock(head, scope)), scope)
        if (self.pricing or self.config).model or head.target.model or head.target.sees_requests:
            threading.Thread(target=preload, daemon=True).start()
        if base is None:
            return self.reports(None, self.measurer.measure_side(head, "head"), scope)
        old, new = measure_pair(self.measurer, base, head, scope)
        if error := unmet_request(old, new, scope):
            new = replace(new, stage="install", error=error, renderings=None)
        return self.reports(old, new, scope)

    def reports(self, base: Measured | None, head: Measured, scope: Scope) -> list[TargetReport]:
        """The target's own entry, and one for each further agent or server."""
        if isinstance(head.error, InputError) and not (base and base.renderings):
            raise head.error
        if not (self.blame or scope.source_changed):
            self.measurer.discard(head)
        found = differences(base, head, self.config, (base or head).plan.target.model)
        if base:
            attributor = Attributor(self.measurer, base, head, scope, self.config, found)
            causes = {label: attributor.attribute(label) for label in found}
        else:
            causes = dict.fromkeys(found, Attribution("both"))
        blames = self._blames(base, head, causes) if self.blame and base else {}
        digest = dependency_digest(head.plan, scope)

        entries: list[TargetReport] = []
        for label, difference in found.items():
            name = entry_name(self.measurer.name, label)
            cause, blame = causes[label], blames.get(label)
            entry = self._entry(name, base, head, difference, cause, blame, len(found))
            notes = () if entries else tuple(self._notes(base, head, scope))
            parent = self.measurer.name if label else None
            entries.append(
                msgspec.structs.replace(entry, parent=parent, dependency_digest=digest, notes=notes)
            )
        return entries

    def _entry(
        self,
        name: str,
        base: Measured | None,
        head: Measured,
        found: Difference,
        attribution: Attribution,
        blame: Blame | None,
        agents: int,
    ) -> TargetReport:
        # With no `pricing`, the price is part of the gate, and so head has no say in it.
        target = head.plan.target
        if base and not self.pricing:
            old = base.plan.target
            target = msgspec.structs.replace(target, model=old.model, traffic=old.traffic)
        report = target_report(
            name,
            target,
            self.pricing or self.config,
            found,
            cause=attribution.cause,
            sides=(
                _side(base, found.base_rendering, found.base),
                _side(head, found.head_rendering, found.head),
            ),
            packages=package_changes(base, head),
            culprits=tuple(culprit.name for culprit in blame.culprits) if blame else (),
            replay=self._replay(found),
            agents=agents,
        )
        effect = attribution.effect
        return msgspec.structs.replace(
            report,
            dependency_effect=_as_reported(effect) if effect else None,
            failures=found.failures or _failures(base, head),
            blame=blame,
            audience="published" if self._is_published(target) else "own",
        )

    def _is_published(self, target: Target) -> bool:
        """Whether other people's agents use these tools, so that we know no model or traffic."""
        own_server = target.source[0] == "mcp" and not (
            target.remote_url or runs_fetched_program(target)
        )
        return own_server and not (target.model or (self.pricing or self.config).model)

    def _blames(
        self, base: Measured, head: Measured, causes: dict[str, Attribution]
    ) -> dict[str, Blame]:
        if not (base.renderings and (head.renderings or head.crashed)):
            return {}
        blamed = {
            label: one.before
            for label, one in causes.items()
            if one.cause in ("dependencies", "both")
        }
        before = next(filter(None, blamed.values()), None)
        if before:
            return culprits.blame(self.measurer, before, head, self.config, list(blamed))
        return dict.fromkeys(blamed, culprits.unseparated(base, head)) if blamed else {}

    def _replay(self, found: Difference) -> Replay | None:
        if not (self.transcripts and found.base and found.head):
            return None
        from drift_bot.history.replay import replay

        settings = (self.pricing or self.config).history
        return replay(self.transcripts, found.base, found.head, settings, self.measurer.progress)

    def _notes(self, base: Measured | None, head: Measured, scope: Scope) -> Iterator[str]:
        if head.inventory and head.inventory.unmet and not newly_unmet(base, head):
            yield stale_note(head.plan.recipe.lock, head.inventory.unmet)
        if head.inventory and head.inventory.runtime_gap and not head.error:
            yield head.inventory.runtime_gap
        if base and not package_changes(base, head):
            yield from _where_versions_moved(base, head, scope)
        missing = self.measurer.bench.repository.missing_lfs_files
        changed = head.plan.revision.changed_from(base.plan.revision) if base else frozenset()
        if pointers := sorted(missing if head.error else missing & changed):
            yield (
                f"Git LFS could not give the content of {first_few(pointers)}. If the program "
                "reads that, run `git lfs pull` first (actions/checkout: `lfs: true`)."
            )


def _where_versions_moved(base: Measured, head: Measured, scope: Scope) -> Iterator[str]:
    """For a change in which no installed package moved."""
    if strays := stray_changes(base, head):
        moved = first_few(
            [f"{one.name} {one.base or 'absent'} → {one.head or 'absent'}" for one in strays]
        )
        yield f"Packages that are fetched outside the install moved: {moved}."
    elif names := never_installed(base, head, scope):
        absent = first_few(names)
        yield f"This target does not install {absent}. If it should, set `extras` or `groups`."


def _side(side: Measured | None, rendering: Rendering | None, block: Block | None) -> Side | None:
    return side_of(side, rendering, block) if side and rendering and block else None


def _as_reported(effect: Difference) -> DependencyEffect:
    return DependencyEffect(verdict=effect.verdict, findings=effect.findings, fix=effect.fix)


def _failures(base: Measured | None, head: Measured) -> tuple[Failure, ...]:
    return tuple(
        Failure(
            side="head" if side is head else "base",
            stage=side.stage,
            message=side.error.message,
            output=side.error.output,
            own_fault=isinstance(side.error, Broken),
        )
        for side in (base, head)
        if side and side.error
    )
