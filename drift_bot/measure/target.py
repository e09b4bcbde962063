"""One target's report: measure both sides, find the cause, name the culprits, price it."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from drift_bot.blame.inventory import changed_names
from drift_bot.core.config.model import Config
from drift_bot.core.errors import InputError
from drift_bot.history.model import Replay
from drift_bot.impact.prices import preload
from drift_bot.measure import culprits
from drift_bot.measure.describe import side_of
from drift_bot.measure.difference import difference
from drift_bot.measure.scope import Scope, dependency_digest, on_base_dependencies
from drift_bot.measure.side import Measured, Measurer
from drift_bot.measure.target_report import Difference, target_report
from drift_bot.measure.workbench import Plan
from drift_bot.report.model import (
    Blame,
    Cause,
    DependencyEffect,
    Failure,
    PackageChange,
    TargetReport,
)


@dataclass(frozen=True)
class _Attribution:
    cause: Cause | None
    before: Measured | None = None
    """Head's source on base's dependencies, where there is such a thing and it runs."""
    effect: Difference | None = None


@dataclass(frozen=True)
class TargetChecker:
    measurer: Measurer
    config: Config
    blame: bool = True
    transcripts: Sequence[Path] = ()

    def examine(self, base: Plan | None, head: Plan, scope: Scope) -> TargetReport:
        if self.config.model or head.target.model or head.target.sees_requests:
            threading.Thread(target=preload, daemon=True).start()
        if base is None:
            return self.report(None, self.measurer.measure_side(head, "head"), scope)
        return self.report(*self.measurer.measure_pair(base, head), scope)

    def report(self, base: Measured | None, head: Measured, scope: Scope) -> TargetReport:
        if isinstance(head.error, InputError) and not (base and base.rendering):
            raise head.error
        if not self.blame:
            self.measurer.discard(head)
        found = difference(base, head)
        packages = _package_changes(base, head)
        attribution = self._attribute(base, head, scope, found, bool(packages))
        effect = attribution.effect if attribution.cause == "both" else None
        blame = self._blame(base, head, attribution)
        report = target_report(
            self.measurer.name,
            head.plan.target,
            self.config,
            found,
            cause=attribution.cause,
            sides=(side_of(base, found.base), side_of(head, found.head)),
            packages=packages,
            culprits=tuple(culprit.name for culprit in blame.culprits) if blame else (),
            replay=self._replay(found),
        )
        return msgspec.structs.replace(
            report,
            dependency_effect=_as_reported(effect) if effect else None,
            dependency_digest=dependency_digest(head.plan),
            failures=_failures(base, head),
            blame=blame,
        )

    def _attribute(
        self, base: Measured | None, head: Measured, scope: Scope, found: Difference, moved: bool
    ) -> _Attribution:
        if found.verdict == "clean":
            return _Attribution(None)
        if not scope.dependencies_changed:
            # setup.py or `install` can take versions from a file that we did not know it reads.
            return _Attribution("both" if moved else "source")
        if not scope.source_changed:
            return _Attribution("dependencies", base)
        if not (base and base.rendering) or found.verdict == "error":
            return _Attribution("both")
        plan = on_base_dependencies(self.measurer.bench, base.plan, head.plan, scope)
        separated = plan and self.measurer.measure_side(
            plan, "head's source on base's dependencies"
        )
        if not (separated and separated.rendering) or _package_changes(base, separated):
            return _Attribution("both")
        effect = difference(separated, head)
        if effect.verdict == "clean":
            return _Attribution("source")
        source_is_clean = difference(base, separated).verdict == "clean"
        return _Attribution("dependencies" if source_is_clean else "both", separated, effect)

    def _blame(
        self, base: Measured | None, head: Measured, attribution: _Attribution
    ) -> Blame | None:
        measured = base and base.rendering and (head.rendering or head.crashed)
        if not (self.blame and base and measured and attribution.cause in ("dependencies", "both")):
            return None
        if attribution.before is None:
            return culprits.unseparated(base, head)
        return culprits.blame(self.measurer, attribution.before, head, self.config.blame_seconds)

    def _replay(self, found: Difference) -> Replay | None:
        if not (self.transcripts and found.base and found.head):
            return None
        from drift_bot.history.replay import replay

        settings, progress = self.config.history, self.measurer.progress
        return replay(self.transcripts, found.base, found.head, settings, progress)


def _as_reported(effect: Difference) -> DependencyEffect:
    return DependencyEffect(verdict=effect.verdict, findings=effect.findings, fix=effect.fix)


def _package_changes(base: Measured | None, head: Measured) -> tuple[PackageChange, ...]:
    if not (base and base.inventory and head.inventory):
        return ()
    old, new = base.inventory, head.inventory
    return tuple(
        PackageChange(name, old.label(name), new.label(name)) for name in changed_names(old, new)
    )


def _failures(base: Measured | None, head: Measured) -> tuple[Failure, ...]:
    return tuple(
        Failure(
            side="head" if side is head else "base",
            stage=side.stage,
            message=side.error.message,
            output=side.error.output,
        )
        for side in (base, head)
        if side and side.error
    )
