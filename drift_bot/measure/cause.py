"""Whether a difference comes from the dependencies or from the project's own source.

The gate is lenient with `source`, so that answer needs proof: either both sides installed the same
bytes, or a mix showed that the dependencies did nothing. Without proof the answer is `both`, and
the whole difference counts.
"""

import re
from collections.abc import Hashable
from functools import cached_property

from msgspec import Struct

from drift_bot.measure import versions
from drift_bot.measure.entries import Difference
from drift_bot.measure.mixes import Mixer
from drift_bot.measure.observation import Observation
from drift_bot.report.model import Cause, DependencyEffect

_ADDITIONS = ("tool-added", "agent-added", "server-added")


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
        self._mixer, self._differences = mixer, differences
        self._base, self._head = mixer.base, mixer.head
        has_edits = mixer.edited_files or mixer.change.source_fields
        self._is_edited = has_edits and not mixer.change.only_updates

    def cause_of(self, label: str) -> Attribution:
        """Decide what caused one entry's difference, running a mix only if both may have."""
        mixer, base = self._mixer, self._base
        change = mixer.change
        if self._differences[label].verdict == "clean":
            return Attribution(None)
        if not mixer.can_mix:
            return Attribution(self._without_experiment())
        if change.only_updates:
            return Attribution("dependencies", base)
        # A lock says nothing but what to install, so a change to it is never the source's doing.
        recipe = self._head.plan.recipe
        is_lock_alone = not self._is_edited and recipe.has_lock and recipe.lock in change.listings
        if not (mixer.dependencies_differ or is_lock_alone):
            return Attribution("source")
        if not self._is_edited:
            answer = Attribution("dependencies", base)
        elif base.renderings and self._differences[label].verdict != "error":
            answer = self._by_experiment(label)
        else:
            return Attribution("both")
        if answer.cause == "source" and change.source_fields:
            # Head's config may look at less than base's, as when it lowers `requests`.
            after = self._old_source_on_new_packages
            if after and after.renderings and self._drifting(base, after):
                return Attribution("both")
        if answer.before and self._only_quotes_versions(answer.before, label):
            return Attribution("source")
        return answer

    def _without_experiment(self) -> Cause:
        """Decide from the changed files, where a side stopped before it had all its packages."""
        if self._base.lacks_program:
            return "both"
        if self._mixer.change.touches_dependencies:
            return "both" if self._is_edited else "dependencies"
        early = [side for side in (self._base, self._head) if side.stage != "render"]
        is_own_build = all(side.stage == "build" and side.crashed for side in early)
        return "source" if is_own_build else "both"

    def _by_experiment(self, label: str) -> Attribution:
        """Decide by running mixes, where both the source and the dependencies changed."""
        head, before = self._head, self._new_source_on_old_packages
        if before and before.renderings:
            return self._told_apart(label, before)
        if head.renderings:
            # The new source needs the new packages. A feature may; a port is part of the update.
            only_adds = all(found.rule in _ADDITIONS for found in self._differences[label].changes)
            may_be_source = only_adds or bool(self._added_units) or not self._mixer.packages
        else:
            # Head crashes. It must do so in the same way on the old packages.
            crash = kind_of_crash(before) if before and before.stage == head.stage else None
            may_be_source = crash == kind_of_crash(head)
        if may_be_source:
            after = self._old_source_on_new_packages
            if after and not self._drifting(self._base, after):
                return Attribution("source")
        return Attribution("both")

    def _told_apart(self, label: str, before: Observation) -> Attribution:
        """Split the difference at `before`, which is head's source on base's packages.

        From base to `before` is the edit's doing. From there to head is the dependencies'.
        """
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
        old, units = self._mixer.old.packages.keys(), self._mixer.update_from(self._base).units
        return frozenset(name for name in units if old.isdisjoint(units[name].members))

    @cached_property
    def _new_source_on_old_packages(self) -> Observation | None:
        """Run that mix. It keeps the added packages, if they do nothing to base's source."""
        mixer, base, held = self._mixer, self._base, self._mixer.packages
        if self._added_units:
            moved = mixer.update_from(base).held_packages(self._added_units)
            added = mixer.packages - moved - mixer.old.packages.keys()
            with_added = mixer.with_packages(base, added, "base with the added packages")
            if with_added and not self._drifting(base, with_added):
                if not (moved or mixer.unlisted.touches_dependencies):
                    return self._head
                held = moved
        return mixer.with_dependencies(self._head, held, "head's source on base's dependencies")

    @cached_property
    def _old_source_on_new_packages(self) -> Observation | None:
        """Run that mix. It keeps the dropped packages, if base's source crashes without them."""
        mixer, description = self._mixer, "base's source on head's dependencies"
        after = mixer.with_dependencies(self._base, mixer.packages, description)
        kept = mixer.packages & mixer.new.packages.keys()
        if after and after.crashed and kept != mixer.packages:
            return mixer.with_dependencies(self._base, kept, description)
        return after

    def _only_quotes_versions(self, before: Observation, label: str) -> bool:
        """Whether the versions that moved are mere text, as in a description's "Server 1.2"."""
        unlisted, old, new = self._mixer.unlisted, before.renderings, self._head.renderings
        if self._mixer.packages or unlisted.vendored or unlisted.dependency_fields:
            return False
        if not (old and new and new.stable and label in old.blocks and label in new.blocks):
            return False
        moves = []
        for path in unlisted.with_versions:
            if versions.is_code(path) or versions.is_version_file(path):
                texts = (side.plan.revision.text(path) for side in (before, self._head))
                moves += versions.moves(path, *texts)
        documents = [side.blocks[label].samples[0].document for side in (old, new)]
        had, has = (versions.without_versions(document, moves) for document in documents)
        verdict = self._mixer.differences(before, self._head)[label].verdict
        return bool(moves) and had == has and verdict in ("cosmetic", "interface")

    def _drifting(self, old: Observation, new: Observation) -> dict[str, Difference]:
        by_label = self._mixer.differences(old, new)
        return {label: by_label[label] for label in by_label if by_label[label].verdict != "clean"}


def kind_of_crash(side: Observation, label: str = "") -> Hashable:
    """Tell crashes apart by the type of their last exception. Return None for no crash.

    The wording is left out, since an innocent package may change it.
    """
    error = side.error_in(label)
    if error is None:
        return None
    exceptions = re.findall(r"\b\w*(?:Error|Exception)\b", error.output)
    return "crash", *exceptions[-1:]
