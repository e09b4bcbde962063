"""Whether a difference comes from the dependencies or from the project's own source.

The gate is lenient with `source`, so that answer needs proof: either both sides installed the same
bytes, or a mix showed that the dependencies did nothing. Without proof the answer is `both`, and
the whole difference counts.
"""

from dataclasses import dataclass
from functools import cached_property

from drift_bot.blame.units import Update
from drift_bot.core.config.model import Config
from drift_bot.core.errors import Broken
from drift_bot.measure import versions
from drift_bot.measure.change import Change
from drift_bot.measure.culprits import kind_of_crash, update_between
from drift_bot.measure.difference import differences
from drift_bot.measure.entries import Difference
from drift_bot.measure.mixes import Mixer
from drift_bot.measure.observation import Observation
from drift_bot.report.model import Cause

_ADDITIONS = ("tool-added", "agent-added", "server-added")


@dataclass(frozen=True)
class Attribution:
    cause: Cause | None
    before: Observation | None = None
    """Head's source on base's dependencies, where that runs. Blame starts from it."""
    effect: Difference | None = None
    """What the dependencies did, where the source changed something too."""


def edited_files(base: Observation, head: Observation, change: Change) -> frozenset[str]:
    """The changed source files that could have had an effect."""
    if change.only_updates:
        return frozenset()
    if base.read is None or head.read is None:
        return change.source
    on_both_sides = base.plan.revision.files.keys() & head.plan.revision.files.keys()
    unopened = on_both_sides - base.read - head.read
    return change.source - unopened


def without_experiment(base: Observation, head: Observation, change: Change) -> Cause:
    """For sides of which one has no final list of its packages, since it stopped too early."""
    if change.touches_dependencies:
        is_edited = edited_files(base, head, change) or change.source_fields
        return "both" if is_edited and not change.only_updates else "dependencies"
    failed = [side for side in (base, head) if side.error and side.stage != "render"]
    is_own_build = all(side.stage == "build" and isinstance(side.error, Broken) for side in failed)
    return "source" if is_own_build else "both"


class Attributor:
    """For one target. Each mix is run at most once, and serves all of the target's entries."""

    def __init__(
        self, mixer: Mixer, change: Change, config: Config, found: dict[str, Difference]
    ) -> None:
        self._mixer, self._base, self._head = mixer, mixer.base, mixer.head
        self._change, self._config, self._found = change, config, found

    def attribute(self, label: str) -> Attribution:
        base, head, change = self._base, self._head, self._change
        if change.only_updates:
            return Attribution("dependencies", base)
        is_edited = bool(edited_files(base, head, change) or change.source_fields)
        # A lock says nothing but what to install, so a change to it is never the source's doing.
        recipe = head.plan.recipe
        only_locked_anew = not is_edited and recipe.has_lock and recipe.lock in change.listings
        if not (self._mixer.dependencies_differ or only_locked_anew):
            return Attribution("source")
        if not is_edited:
            found = Attribution("dependencies", base)
        elif not base.renderings or self._found[label].verdict == "error":
            return Attribution("both")
        else:
            found = self._by_experiment(label)
            if found.cause == "source" and self._config_hides_an_effect():
                found = Attribution("both")
        if found.before and self._only_quotes_versions(found.before, label):
            return Attribution("source")
        return found

    def _by_experiment(self, label: str) -> Attribution:
        before = self._new_source_on_old_packages
        if before and before.renderings:
            return self._separated(label, before)
        if self._head.renderings:
            # The new source needs the new packages. A feature may; a port is part of the update.
            changes = [one for one in self._found[label].findings if one.verdict != "clean"]
            only_adds = all(finding.rule in _ADDITIONS for finding in changes)
            may_be_source = only_adds or bool(self._added_units) or not self._mixer.packages
        else:
            may_be_source = self._fails_like_head(before)
        after = self._old_source_on_new_packages if may_be_source else None
        if after and _are_clean(self._differences(self._base, after)):
            return Attribution("source")
        return Attribution("both")

    def _config_hides_an_effect(self) -> bool:
        """Head's config may look at less than base's, as when it lowers `requests`."""
        if not self._change.source_fields:
            return False
        after = self._old_source_on_new_packages
        if not (after and after.renderings):
            return False
        return not _are_clean(self._differences(self._base, after))

    def _separated(self, label: str, before: Observation) -> Attribution:
        effects = self._differences(before, self._head)
        drifting = {name for name, one in effects.items() if one.verdict != "clean"}
        if not drifting <= self._found.keys():
            return Attribution("both")  # no entry would show what the dependencies did
        if label not in drifting:
            return Attribution("source")
        edits = self._differences(self._base, before)
        edited = {name for name, one in edits.items() if one.verdict != "clean"}
        if label in edited or (edited and self._head.error):
            return Attribution("both", before, effects[label])
        return Attribution("dependencies", before)

    @cached_property
    def _update(self) -> Update:
        return update_between(self._base, self._head)

    @cached_property
    def _added_units(self) -> frozenset[str]:
        """The packages that the change adds, but for those that only come with a moved one."""
        old, units = self._update.base.packages.keys(), self._update.units
        return frozenset(name for name in units if old.isdisjoint(units[name].members))

    @cached_property
    def _new_source_on_old_packages(self) -> Observation | None:
        """With the packages that the change adds, if they do nothing to base's source."""
        mixer, description = self._mixer, "head's source on base's dependencies"
        if self._added_units:
            moved = self._update.held_packages(self._added_units)
            added = mixer.packages - moved - self._update.base.packages.keys()
            with_added = mixer.with_packages(self._base, added, "base with the added packages")
            if with_added and _are_clean(self._differences(self._base, with_added)):
                if not (moved or mixer.unlisted.touches_dependencies):
                    return self._head
                return mixer.with_dependencies(self._head, moved, description)
        return mixer.with_dependencies(self._head, mixer.packages, description)

    @cached_property
    def _old_source_on_new_packages(self) -> Observation | None:
        """With the packages that the change drops, if base's source cannot do without them."""
        mixer, description = self._mixer, "base's source on head's dependencies"
        assert self._head.inventory
        after = mixer.with_dependencies(self._base, mixer.packages, description)
        kept = mixer.packages & self._head.inventory.packages.keys()
        if after and after.crashed and kept != mixer.packages:
            return mixer.with_dependencies(self._base, kept, description)
        return after

    def _fails_like_head(self, mix: Observation | None) -> bool:
        ours, heads = mix.error if mix else None, self._head.error
        if not (mix and ours and heads) or mix.stage != self._head.stage:
            return False
        return kind_of_crash(ours.output) == kind_of_crash(heads.output)

    def _only_quotes_versions(self, before: Observation, label: str) -> bool:
        """Whether the versions that moved are mere text, as in a description's "Server 1.2"."""
        unlisted, old, new = self._mixer.unlisted, before.renderings, self._head.renderings
        if self._mixer.packages or unlisted.vendored or unlisted.dependency_fields:
            return False
        if not (old and new and label in old.blocks.keys() & new.blocks.keys()):
            return False
        if not new.stable:
            return False
        moves = []
        for path in unlisted.with_versions:
            if versions.is_code(path) or versions.is_version_file(path):
                texts = (side.plan.revision.text(path) for side in (before, self._head))
                moves += versions.moves(path, *texts)
        sent = {
            versions.without_versions(side.blocks[label].samples[0].document, moves)
            for side in (old, new)
        }
        verdict = self._differences(before, self._head)[label].verdict
        return bool(moves) and len(sent) == 1 and verdict in ("cosmetic", "interface")

    def _differences(self, old: Observation, new: Observation) -> dict[str, Difference]:
        return differences(old, new, self._config, self._base.plan.target.model)


def _are_clean(found: dict[str, Difference]) -> bool:
    return all(one.verdict == "clean" for one in found.values())
