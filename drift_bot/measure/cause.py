"""Whether a difference comes from the dependencies or from the project's own source.

The gate is lenient with `source`, so that answer needs proof: either both sides installed the same
bytes, or a mix showed that the dependencies did nothing. Without proof the answer is `both`, and
the whole difference counts.

Two mixes lie between base and head, and either can give that proof:

    before    head's source on base's dependencies: the change as it was before the update
    after     base's source on head's dependencies: base as it would be after the update
"""

from functools import cached_property

from msgspec import Struct

from drift_bot.measure import versions
from drift_bot.measure.entries import Difference
from drift_bot.measure.mixes import Mixer
from drift_bot.measure.observation import Observation
from drift_bot.report.model import Cause, DependencyEffect

_ADDITIONS = {"tool-added", "agent-added", "server-added"}


class Attribution(Struct, frozen=True):
    """The cause of one difference. It is None where nothing differs."""

    cause: Cause | None
    before: Observation | None = None
    """Head's source on base's dependencies, where that runs. Blame starts from it."""
    effect: DependencyEffect | None = None
    """What the dependencies did, where the source changed something too."""


class CauseFinder:
    """Finds the causes for one target. Each mix is run once, and serves all its entries."""

    def __init__(self, mixer: Mixer, differences: dict[str, Difference]) -> None:
        self._mixer, self._sides, self._differences = mixer, mixer.sides, differences
        self._base, self._head = mixer.sides.base, mixer.sides.head

    def cause_of(self, label: str) -> Attribution:
        """Decide what caused one entry's difference, running a mix only if both may have."""
        sides, base, head, change = self._sides, self._base, self._head, self._sides.change
        verdict = self._differences[label].verdict
        is_edited = (sides.edited_files or change.source_fields) and not change.only_updates
        if verdict == "clean":
            return Attribution(None)
        if base.lacks_program:
            return Attribution("both")
        if not self._mixer.can_mix:
            # A side stopped before it had all its packages, so only the changed files can tell.
            if change.touches_dependencies:
                return Attribution("both" if is_edited else "dependencies")
            is_own_build = all(side.stage == "render" or side.crashed for side in (base, head))
            return Attribution("source" if is_own_build else "both")
        if change.only_updates:
            return Attribution("dependencies", base)

        # A lock says nothing but what to install, so a change to it is never the source's doing.
        recipe = head.plan.recipe
        is_lock_alone = not is_edited and recipe.has_lock and recipe.lock in change.package_lists
        if not (sides.dependencies_differ or is_lock_alone):
            return Attribution("source")
        if not is_edited:
            answer = Attribution("dependencies", base)
        elif base.renderings and verdict != "error":
            answer = self._by_experiment(label)
        else:
            return Attribution("both")

        # Head's config may look at less than base's, as when it lowers `requests`.
        may_hide_drift = answer.cause == "source" and change.source_fields
        if may_hide_drift and self._after and self._after.renderings:
            return Attribution("both") if self._drifting(base, self._after) else answer
        if answer.before and self._only_quotes_versions(answer.before, label):
            return Attribution("source")
        return answer

    def _by_experiment(self, label: str) -> Attribution:
        """Decide by running mixes, where both the source and the dependencies changed."""
        head, before = self._head, self._before
        if before and before.renderings:
            return self._split_at(before, label)
        if head.renderings:
            # The new source needs the new packages. A feature may; a port is part of the update.
            only_adds = {found.rule for found in self._differences[label].changes} <= _ADDITIONS
            may_be_source = only_adds or bool(self._added_units) or not self._sides.changed_packages
        else:
            # Head crashes. It must do so in the same way on the old packages.
            may_be_source = before is not None and before.crash_in("") == head.crash_in("")
        if may_be_source and self._after and not self._drifting(self._base, self._after):
            return Attribution("source")
        return Attribution("both")

    def _split_at(self, before: Observation, label: str) -> Attribution:
        """From base to `before` is the edit's doing. From there to head is the dependencies'."""
        effects = self._drifting(before, self._head)
        if not effects.keys() <= self._differences.keys():
            return Attribution("both")  # no entry would show what the dependencies did
        if label not in effects:
            return Attribution("source")
        edits = self._drifting(self._base, before)
        if label in edits or (edits and self._head.error):
            part = effects[label]
            effect = DependencyEffect(verdict=part.verdict, findings=part.findings, fix=part.fix)
            return Attribution("both", before, effect)
        return Attribution("dependencies", before)

    @cached_property
    def _added_units(self) -> frozenset[str]:
        """The packages that the change adds, but for those that only come with a moved one."""
        old = self._sides.base_inventory.packages.keys()
        units = self._mixer.update_from(self._base).units
        return frozenset(name for name in units if old.isdisjoint(units[name].members))

    @cached_property
    def _before(self) -> Observation | None:
        """Head's source on base's dependencies, and on the added ones if those are harmless."""
        mixer, sides, base = self._mixer, self._sides, self._base
        held = sides.changed_packages
        if self._added_units:
            moved = mixer.update_from(base).held_packages(self._added_units)
            added = held - moved - sides.base_inventory.packages.keys()
            with_added = mixer.with_packages(base, added, "base with the added packages")
            if with_added and not self._drifting(base, with_added):
                if not (moved or sides.other_dependencies.touches_dependencies):
                    return self._head
                held = moved
        return mixer.with_dependencies(self._head, held, "head's source on base's dependencies")

    @cached_property
    def _after(self) -> Observation | None:
        """Base's source on head's dependencies, and on the dropped ones if it needs those."""
        packages, description = self._sides.changed_packages, "base's source on head's dependencies"
        after = self._mixer.with_dependencies(self._base, packages, description)
        not_dropped = packages & self._sides.head_inventory.packages.keys()
        if after and after.crashed and not_dropped != packages:
            return self._mixer.with_dependencies(self._base, not_dropped, description)
        return after

    def _only_quotes_versions(self, before: Observation, label: str) -> bool:
        """Whether the versions that moved are mere text, as in a description's "Server 1.2"."""
        others, head = self._sides.other_dependencies, self._head
        if self._sides.changed_packages or others.vendored or others.dependency_fields:
            return False
        old, new = before.renderings, head.renderings
        if not (old and new and new.stable and label in old.blocks and label in new.blocks):
            return False
        moves = []
        for path in others.with_versions:
            if versions.is_code(path) or versions.is_version_file(path):
                texts = before.plan.revision.text(path), head.plan.revision.text(path)
                moves += versions.moves(path, *texts)
        had = versions.without_versions(old.blocks[label].samples[0].document, moves)
        has = versions.without_versions(new.blocks[label].samples[0].document, moves)
        verdict = self._sides.differences(before, head)[label].verdict
        return bool(moves) and had == has and verdict in ("cosmetic", "interface")

    def _drifting(self, old: Observation, new: Observation) -> dict[str, Difference]:
        by_label = self._sides.differences(old, new)
        return {label: found for label, found in by_label.items() if found.verdict != "clean"}
