"""Checking one target: observe both sides, compare them, find the cause, name the culprits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from drift_bot.blame.inventory import changed_names, told_apart
from drift_bot.core.config.model import Config, Target
from drift_bot.core.errors import Broken, InputError
from drift_bot.ecosystems.failures import stale_note
from drift_bot.ecosystems.launchers.commands import runs_fetched_program
from drift_bot.history.model import Replay
from drift_bot.measure import culprits, endings, uninstalled
from drift_bot.measure.cause import Attribution, Attributor, edited_files, without_experiment
from drift_bot.measure.change import Change, dependency_digest
from drift_bot.measure.difference import differences
from drift_bot.measure.entries import Difference, entry_name, side_of, target_report, unread_report
from drift_bot.measure.mixes import Mixer
from drift_bot.measure.observation import Observation, Observer
from drift_bot.measure.plans import Pair
from drift_bot.measure.sides import observe_sides
from drift_bot.report.model import (
    Blame,
    Coverage,
    DependencyEffect,
    Failure,
    PackageChange,
    TargetReport,
)


@dataclass(frozen=True)
class TargetChecker:
    observer: Observer
    config: Config
    """Base's, which decides verdicts."""
    blame: bool = True
    transcripts: Sequence[Path] = ()
    pricing: Config | None = None
    """Head's, where prices play no part in the gate."""

    def check(self, pair: Pair, change: Change) -> list[TargetReport]:
        base, head = observe_sides(self.observer, pair, change)
        if base:
            self.observer.discard(base)
        if head is None:
            assert base
            return [unread_report(self.observer.name, base)]
        self.observer.discard(head)
        if base and (missed := uninstalled.missed_update(base, head, change)):
            head = replace(head, stage="install", error=missed, renderings=None)
            change = replace(change, only_updates=True)
        if head.plan.target.install or head.plan.target.build:
            opened = head.plan.inputs.dependency_files if head.read is None else head.read
            self.observer.bench.opened_by_commands.update(opened)
        return self.entries(base, head, change)

    def entries(
        self, base: Observation | None, head: Observation, change: Change
    ) -> list[TargetReport]:
        """The target's own entry, and one for each further agent or server."""
        if isinstance(head.error, InputError) and not (base and base.renderings):
            raise head.error
        if base and base.inventory and head.inventory and change.touches_dependencies:
            old, new = told_apart(base.inventory, head.inventory)
            base, head = replace(base, inventory=old), replace(head, inventory=new)
        found = differences(base, head, self.config, (base or head).plan.target.model)
        drifting = [label for label in found if found[label].verdict != "clean"]

        mixer = None
        causes = dict.fromkeys(drifting, Attribution("both"))
        if base and _can_be_mixed(base, head, change):
            mixer = Mixer(self.observer, base, head, change)
            attributor = Attributor(mixer, change, self.config, found)
            causes = {label: attributor.attribute(label) for label in drifting}
        elif base:
            causes = dict.fromkeys(drifting, Attribution(without_experiment(base, head, change)))
        blames = self._blames(mixer, causes) if mixer and self.blame else {}

        entries = []
        for label, difference in found.items():
            cause = causes.get(label, Attribution(None))
            entry = self._entry(label, base, head, difference, cause, blames.get(label))
            entries.append(_with_context(entry, base, head, change, agents=len(found)))
        notes = (*_cleared(entries), *self._notes(base, head, change))
        entries[0] = msgspec.structs.replace(entries[0], notes=notes)
        if mixer:
            entries[0] = endings.unless_cut_short(entries, mixer, self.config)
        return entries

    def _blames(self, mixer: Mixer, causes: dict[str, Attribution]) -> dict[str, Blame]:
        base, head = mixer.base, mixer.head
        blamed = [label for label in causes if causes[label].cause != "source"]
        if not (blamed and base.renderings and (head.renderings or head.crashed)):
            return {}
        for label in blamed:
            if before := causes[label].before:
                return culprits.blame(mixer, before, self.config, blamed)
        return dict.fromkeys(blamed, culprits.unseparated(base, head))

    def _entry(
        self,
        label: str,
        base: Observation | None,
        head: Observation,
        found: Difference,
        attribution: Attribution,
        blame: Blame | None,
    ) -> TargetReport:
        # With no `pricing`, the price is part of the gate, and so head has no say in it.
        target = head.plan.target
        if base and not self.pricing:
            old = base.plan.target
            target = msgspec.structs.replace(target, model=old.model, traffic=old.traffic)
        report = target_report(
            entry_name(self.observer.name, label),
            target,
            self.pricing or self.config,
            found,
            cause=attribution.cause,
            sides=(
                side_of(base, found.base_rendering, found.base),
                side_of(head, found.head_rendering, found.head),
            ),
            packages=_package_changes(base, head),
            culprits=tuple(culprit.name for culprit in (blame or Blame()).culprits),
            replay=self._replay(found),
        )
        effect = None
        if one := attribution.effect:
            effect = DependencyEffect(verdict=one.verdict, findings=one.findings, fix=one.fix)
        return msgspec.structs.replace(
            report,
            parent=self.observer.name if label else None,
            dependency_effect=effect,
            failures=found.failures or _failures(base, head),
            blame=blame,
            audience="published" if self._is_published(target) else "own",
        )

    def _is_published(self, target: Target) -> bool:
        """Whether other people's agents use these tools, so that we know no model or traffic."""
        is_others = target.remote_url or runs_fetched_program(target)
        has_model = target.model or (self.pricing or self.config).model
        return target.source[0] == "mcp" and not is_others and not has_model

    def _replay(self, found: Difference) -> Replay | None:
        if not (self.transcripts and found.base and found.head):
            return None
        from drift_bot.history.survey import replay

        settings = (self.pricing or self.config).history
        return replay(self.transcripts, found.base, found.head, settings, self.observer.progress)

    def _notes(self, base: Observation | None, head: Observation, change: Change) -> Iterator[str]:
        old = base.inventory if base else None
        new = head.inventory
        if new and new.unmet and not (old and uninstalled.newly_unmet(old, new)):
            yield stale_note(head.plan.recipe.lock, new.unmet)
        if new and new.runtime_gap and not head.error:
            yield new.runtime_gap
        if base and not head.error and not _package_changes(base, head):
            absent = uninstalled.first_few(uninstalled.never_installed(base, head, change))
            if absent:
                remedy = "If it should, set `extras` or `groups`."
                yield f"This target does not install {absent}. {remedy}"
        missing = self.observer.bench.repository.missing_lfs_files
        pointers = sorted(missing if head.error else missing & (change.source | change.vendored))
        if pointers:
            yield (
                f"Git LFS could not give the content of {uninstalled.first_few(pointers)}. If the "
                "program reads that, run `git lfs pull` first (actions/checkout: `lfs: true`)."
            )


def _cleared(entries: Sequence[TargetReport]) -> Iterator[str]:
    """A reader who sees a crash beside an update would suspect the update."""
    causes = {entry.cause for entry in entries} - {None}
    if causes == {"source"} and entries[0].packages and any(one.failures for one in entries):
        names = uninstalled.first_few([f"`{package.name}`" for package in entries[0].packages])
        yield f"The update to {names} is not the cause: it was tried apart from the edit."


def _can_be_mixed(base: Observation, head: Observation, change: Change) -> bool:
    """A build that fails may have stopped before it installed all its packages."""
    if base.stage == head.stage == "render":
        return True
    has_lists = base.stage == "render" and head.stage == "build" and head.inventory
    return bool(has_lists and change.touches_dependencies)


def _with_context(
    entry: TargetReport, base: Observation | None, head: Observation, change: Change, agents: int
) -> TargetReport:
    """With what holds for the whole target."""
    coverage = entry.coverage
    if coverage is None and head.contained is not None:
        coverage = Coverage(
            sees="requests" if head.plan.target.sees_requests else "tools", samples=0
        )
    if coverage:
        ending = head.renderings.ending if head.renderings else None
        coverage = msgspec.structs.replace(
            coverage,
            agents=agents,
            contained=head.contained,
            refused=tuple(sorted({*head.refused, *(base.refused if base else ())})),
            partial=bool(ending and base and base.plan.target.partial),
        )
    edited: list[str] = []
    if base and entry.cause in ("source", "both"):
        edited = sorted(edited_files(base, head, change))
    failures = []
    for failure in entry.failures:
        side = head if failure.side == "head" or not base else base
        setting = endings.missing_setting(side, failure.output, change.source)
        failures.append(msgspec.structs.replace(failure, missing_setting=setting))
    return msgspec.structs.replace(
        entry,
        coverage=coverage,
        edited=tuple(edited),
        failures=tuple(failures),
        dependency_digest=dependency_digest(head.plan, change),
    )


def _package_changes(base: Observation | None, head: Observation) -> tuple[PackageChange, ...]:
    if not (base and base.inventory and head.inventory):
        return ()
    old, new = base.inventory, head.inventory
    return tuple(
        PackageChange(one, old.label(one), new.label(one)) for one in changed_names(old, new)
    )


def _failures(base: Observation | None, head: Observation) -> tuple[Failure, ...]:
    failures = []
    for side in (base, head):
        if side and side.error:
            failure = Failure(
                side="head" if side is head else "base",
                stage=side.stage,
                message=side.error.message,
                output=side.error.output,
                own_fault=isinstance(side.error, Broken),
            )
            failures.append(failure)
    return tuple(failures)
