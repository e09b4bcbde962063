"""Checking one target: observe both sides, compare them, find the cause, name the culprits."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from drift_bot.core.config.model import Config
from drift_bot.core.errors import Broken, InputError
from drift_bot.ecosystems.failures import stale_note
from drift_bot.ecosystems.launchers.commands import runs_fetched_program
from drift_bot.measure import evidence, runs, unmeasured
from drift_bot.measure.cause import Attribution, CauseFinder
from drift_bot.measure.change import Change, dependency_digest
from drift_bot.measure.culprits import find_culprits
from drift_bot.measure.difference import ObservedSides
from drift_bot.measure.entries import Difference, side_of, target_report
from drift_bot.measure.mixes import Mixer
from drift_bot.measure.observation import Observation, Observer
from drift_bot.measure.plans import PlannedSides, Plans, entry_name
from drift_bot.report.model import Coverage, Failure, PackageChange, TargetReport
from drift_bot.report.phrases import series

_MOST_NAMED = 6
_UNREAD = "Head was not run: base's install, build and program read none of the changed files."
# pydantic-settings names the field, and reads the variable of that name in any case.
_MISSING_FIELD = r"validation errors? for \w*(?:Settings|Config)\n(\w+)\n +Field required"
# What comes before the name in `os.environ["NAME"]`, `os.getenv("NAME")` and `process.env.NAME`.
_READS_VARIABLE = r"(?i:environ|getenv|\benv)\W{1,3}(get\W{1,3}|var\W{1,3})?"


class TargetChecker(Struct, frozen=True):
    """Checks one target, and writes its entries of the report."""

    observer: Observer
    config: Config
    """Base's, which decides verdicts."""
    blame: bool = True
    transcripts: Sequence[Path] = ()
    pricing: Config | None = None
    """Head's, where prices play no part in the gate."""

    def check(self, planned: PlannedSides, plans: Plans) -> list[TargetReport]:
        """Observe both sides of a change, and judge them."""
        observer, change = self.observer, planned.change
        base, head = runs.observe_sides(observer, planned)
        # The runs may have read a changed file that the target's `inputs` do not name.
        read = set(base.read or ())
        if head and head.read:
            read |= head.read
        if unforeseen := (read & plans.changed) - change.source - change.dependency_files:
            change = plans.change(observer.name, unforeseen)
        if head is None and change != planned.change:
            base, head = runs.observe_sides(observer, replace(planned, change=change))
        observer.discard(base)
        if head is None:
            coverage = replace(_coverage(base, base, None), not_compared=(_UNREAD,))
            return [unmeasured.skipped_report(observer.name, base.plan.target, coverage)]
        observer.discard(head)

        if missed := evidence.missed_update(base, head, change):
            head = replace(head, stage="install", error=missed, renderings=None)
            change = replace(change, only_updates=True)  # so that it cannot pass as an edit
        # A project that this target's own commands install is watched, though it has no target.
        if head.plan.target.install or head.plan.target.build:
            opened = head.plan.inputs.dependency_files if head.read is None else head.read
            plans.read_by_commands.update(opened)
        return self.entries(base, head, change)

    def entries(self, base: Observation, head: Observation, change: Change) -> list[TargetReport]:
        """Judge two observed sides. The target has an entry, and so has each further agent."""
        if isinstance(head.error, InputError) and not base.renderings:
            raise head.error
        sides = ObservedSides(base, head, change, self.config)
        differences = sides.differences(base, head)

        mixer = Mixer(self.observer, sides)
        finder = CauseFinder(mixer, differences)
        causes = {label: finder.cause_of(label) for label in differences}
        blames = find_culprits(mixer, causes) if self.blame else {}

        entries = []
        for label, difference in differences.items():
            entry = self._entry(sides, label, difference, causes[label])
            if blame := blames.get(label):
                culprits = tuple(culprit.name for culprit in blame.culprits)
                entry = replace(entry, blame=blame, culprits=culprits)
            if entry.coverage or head.contained is not None:
                coverage = _coverage(base, head, entry.coverage)
                entry = replace(entry, coverage=replace(coverage, agents=len(differences)))
            entries.append(entry)
        entries[0] = replace(entries[0], notes=tuple(self._notes(sides, entries)))
        entries[0] = evidence.unless_cut_short(entries, sides)
        return entries

    def _entry(
        self, sides: ObservedSides, label: str, found: Difference, why: Attribution
    ) -> TargetReport:
        """Write the entry for one agent or server."""
        base, head = sides.base, sides.head
        target = head.plan.target
        config = self.pricing or self.config
        if not self.pricing:  # the price is part of the gate, so head has no say in it
            target = replace(target, model=base.plan.target.model, traffic=base.plan.target.traffic)
        old = side_of(base, found.base_rendering, found.base)
        new = side_of(head, found.head_rendering, found.head)
        replayed = None
        if self.transcripts and found.base and found.head:
            from drift_bot.history.survey import replay

            progress = self.observer.progress
            replayed = replay(self.transcripts, found.base, found.head, config.history, progress)
        # An MCP server of the project's own, with no model, is for other people's agents.
        is_ours = not (target.remote_url or runs_fetched_program(target))
        is_published = target.source[0] == "mcp" and is_ours and not (target.model or config.model)
        packages = [
            PackageChange(name, sides.base_inventory.label(name), sides.head_inventory.label(name))
            for name in sorted(sides.changed_packages)
        ]
        name = entry_name(self.observer.name, label)
        return replace(
            target_report(name, target, config, found, why.cause, (old, new)),
            parent=self.observer.name if label else None,
            dependency_effect=why.effect,
            dependency_digest=dependency_digest(head.plan, sides.change),
            failures=tuple(_failures(sides, label)),
            packages=tuple(packages),
            replay=replayed,
            edited=sides.edited_files if why.cause in ("source", "both") else (),
            audience="published" if is_published else "own",
        )

    def _notes(self, sides: ObservedSides, entries: Sequence[TargetReport]) -> Iterator[str]:
        """Make the remarks on the whole target, which go in its first entry."""
        base, head, change = sides.base, sides.head, sides.change
        packages, inventory = sides.changed_packages, sides.head_inventory
        # A reader who sees a crash beside an update would suspect the update.
        causes = {entry.cause for entry in entries} - {None}
        if causes == {"source"} and packages and any(entry.failures for entry in entries):
            names = series([f"`{name}`" for name in sorted(packages)], _MOST_NAMED)
            yield f"The update to {names} is not the cause: it was tried apart from the edit."
        # A lock that this change leaves behind its manifest is an error instead.
        if inventory.unmet and not evidence.newly_unmet(base, head):
            yield stale_note(head.plan.recipe.lock, inventory.unmet)
        if inventory.runtime_gap and not head.error:
            yield inventory.runtime_gap
        has_same_packages = not (head.error or packages or base.lacks_program)
        if has_same_packages and (absent := evidence.never_installed(base, head, change)):
            names = series(sorted(absent), _MOST_NAMED)
            yield f"This target does not install {names}. If it should, set `extras` or `groups`."
        # Any such file may be why head failed. Otherwise only the changed ones matter.
        pointers = self.observer.bench.repository.missing_lfs_files
        if not head.error:
            pointers = pointers & {*change.source, *change.vendored}
        if pointers:
            yield (
                f"Git LFS could not give the content of {series(sorted(pointers), _MOST_NAMED)}. "
                "If the program reads that, run `git lfs pull` first "
                "(actions/checkout: `lfs: true`)."
            )


def _coverage(base: Observation, head: Observation, compared: Coverage | None) -> Coverage:
    """Add how the runs went to what was `compared`, if anything was."""
    nothing = Coverage(sees="requests" if head.plan.target.sees_requests else "tools", samples=0)
    ended_early = head.renderings and head.renderings.ending
    return replace(
        compared or nothing,
        contained=head.contained,
        refused=tuple(sorted({*base.refused, *head.refused})),
        partial=bool(ended_early and base.plan.target.partial and not base.lacks_program),
    )


def _failures(sides: ObservedSides, label: str) -> Iterator[Failure]:
    by_name: dict[Literal["base", "head"], Observation] = {"base": sides.base, "head": sides.head}
    for name, side in by_name.items():
        if error := side.error_in(label):
            yield Failure(
                side=name,
                stage=side.stage,
                message=error.message,
                output=error.output,
                own_fault=isinstance(error, Broken),
                missing_setting=_missing_setting(side, error.output, sides.change),
            )


def _missing_setting(side: Observation, output: str, change: Change) -> str | None:
    """Find a variable that the end of a crash names, and that the source takes from outside."""
    if field := re.search(_MISSING_FIELD, output):
        return field[1].upper()
    files = change.source.union(side.read or ())
    for name in reversed(re.findall(r"\b[A-Z][A-Z0-9_]{2,}\b", output[-600:])):
        use = re.compile(rf"{_READS_VARIABLE}{name}\b")
        is_used = any(use.search(side.plan.revision.text(path)) for path in files)
        if is_used and name not in side.plan.target.env:
            return str(name)
    return None
