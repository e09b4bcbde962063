"""Whether a difference comes from the dependencies or from the source.

The gate lets `source` through, so that answer needs proof: both sides' packages listed and equal
with nothing else in doubt, or a third render that takes one side's source with the other's
dependencies. Without proof the answer is `both`, and the whole difference counts.
"""

from dataclasses import dataclass
from functools import cached_property

from drift_bot.core.config.model import Config
from drift_bot.ecosystems.dependency_files import names_dependencies
from drift_bot.git.revision import join
from drift_bot.measure import versions
from drift_bot.measure.difference import differences
from drift_bot.measure.measured import Measured
from drift_bot.measure.scope import Scope, with_dependencies_of
from drift_bot.measure.side import Measurer
from drift_bot.measure.target_report import Difference
from drift_bot.report.model import Cause, PackageChange


@dataclass(frozen=True)
class Attribution:
    cause: Cause | None
    before: Measured | None = None
    """Head's source on base's dependencies, where there is such a thing and it runs."""
    effect: Difference | None = None
    """That against head, where the source changed something too."""


def package_changes(base: Measured | None, head: Measured) -> tuple[PackageChange, ...]:
    if not (base and base.inventory and head.inventory):
        return ()
    old, new = base.inventory, head.inventory
    names = sorted(old.packages.keys() | new.packages.keys())
    changes = (PackageChange(name, old.label(name), new.label(name)) for name in names)
    return tuple(change for change in changes if change.base != change.head)


def stray_changes(base: Measured, head: Measured) -> tuple[PackageChange, ...]:
    """Those that moved, or took another's place.

    One that only came or only went may belong to a feature, or to a render that got further.
    """
    old, new = base.strays, head.strays
    replaced = old.keys() - new.keys() and new.keys() - old.keys()
    names = sorted(old.keys() | new.keys() if replaced else old.keys() & new.keys())
    changes = (PackageChange(name, old.get(name), new.get(name)) for name in names)
    return tuple(change for change in changes if change.base != change.head)


def _all_changes(one: Measured, other: Measured) -> tuple[PackageChange, ...]:
    return package_changes(one, other) + stray_changes(one, other)


def _only_adds(base: Measured, head: Measured) -> bool:
    """Whether head has all that base had. A further copy of a package, nested, is an addition."""
    assert base.inventory and head.inventory
    for name, old in base.inventory.packages.items():
        new = head.inventory.packages.get(name)
        if not (new and new.origin == old.origin and set(old.versions) <= set(new.versions)):
            return False
    return not stray_changes(base, head)


class Attributor:
    """For one target. Its further renders serve all of the target's entries."""

    def __init__(
        self,
        measurer: Measurer,
        base: Measured,
        head: Measured,
        scope: Scope,
        config: Config,
        found: dict[str, Difference],
    ) -> None:
        self._measurer, self._base, self._head = measurer, base, head
        self._config, self._found = config, found
        self._changes = _all_changes(base, head)
        self._complete = all(side.inventory and side.inventory.complete for side in (base, head))
        # If packages differ and no dependency file has changed, some other file must name them.
        unexplained = not scope.dependencies_changed
        if not self._complete or (unexplained and self._changes):
            scope = scope.counting(scope.possible_files)
        if unexplained and base.strays != head.strays:
            scope = scope.counting(scope.data_files)
        self._scope = scope

    def attribute(self, label: str) -> Attribution:
        found = self._attribute(label)
        if found.before and self._only_quotes_versions(found.before, label):
            return Attribution("source")
        return found

    def _attribute(self, label: str) -> Attribution:
        verdict, scope = self._found[label].verdict, self._scope
        if verdict == "clean":
            return Attribution(None)
        if not scope.source_changed:
            return Attribution("dependencies", self._base)
        # A side that stopped earlier has no final list of its packages.
        both_built = self._base.stage == self._head.stage == "render"
        if not scope.dependencies_changed:
            return Attribution("source" if both_built and not self._changes else "both")
        if not self._base.renderings or verdict == "error":
            return Attribution("both")
        only_added = both_built and _only_adds(self._base, self._head)
        if only_added and self._changes and self._inert_on_old_source:
            return Attribution("source")
        if self._before:
            return self._separated(label, self._before)
        same_packages = both_built and not self._changes
        if same_packages and (self._inert_on_old_source or self._is_only_repackaged):
            return Attribution("source")
        return Attribution("both")

    def _separated(self, label: str, before: Measured) -> Attribution:
        drifting = {name for name, one in self._effects.items() if one.verdict != "clean"}
        if not drifting <= self._found.keys():
            return Attribution("both")  # no entry would show what the dependencies did
        if label not in drifting:
            return Attribution("source")
        edited = {name for name, one in self._edits.items() if one.verdict != "clean"}
        if label in edited or (edited and self._head.error):
            return Attribution("both", before, self._effects[label])
        return Attribution("dependencies", before)

    def _only_quotes_versions(self, before: Measured, label: str) -> bool:
        """Whether the versions that moved in the code are mere text, as in "Server 1.2".

        They are if nothing was fetched, and head sends what `before` does but for those very words.
        """
        scope, old, new = self._scope, before.renderings, self._head.renderings
        in_doubt = scope.by_update_bot or scope.dependency_fields or self._changes
        if in_doubt or not all(map(names_dependencies, scope.dependency_files)):
            return False
        if not (old and new and label in old.blocks.keys() & new.blocks.keys()):
            return False
        if old.reached_outside or new.reached_outside or not new.stable:
            return False
        moved = [
            move
            for path in scope.version_files
            if versions.is_code(path) or versions.is_version_file(path)
            for move in versions.moves(
                path, before.plan.revision.text(path), self._head.plan.revision.text(path)
            )
        ]
        sent = (side.blocks[label].samples[0].document for side in (old, new))
        alike = len({versions.without_versions(document, moved) for document in sent}) == 1
        if not (moved and alike):
            return False
        return self._differences(before, self._head)[label].verdict in ("cosmetic", "interface")

    @cached_property
    def _before(self) -> Measured | None:
        return self._mixed(self._head, self._base, "head's source on base's dependencies")

    @cached_property
    def _effects(self) -> dict[str, Difference]:
        return self._differences(self._before, self._head)

    @cached_property
    def _edits(self) -> dict[str, Difference]:
        assert self._before
        return self._differences(self._base, self._before)

    @cached_property
    def _after(self) -> Measured | None:
        return self._mixed(self._base, self._head, "base's source on head's dependencies")

    @cached_property
    def _inert_on_old_source(self) -> bool:
        """New code needs its new package. The old code shows what that package does besides."""
        if self._after is None:
            return False
        found = self._differences(self._base, self._after)
        return all(one.verdict == "clean" for one in found.values())

    @property
    def _is_only_repackaged(self) -> bool:
        """As when a module is renamed: each side's manifest then fits only its own source.

        The equal lists of packages are the proof, if the project's own manifest and lock are all
        that is in doubt.
        """
        scope, own = self._scope, set[str | None]()
        for recipe in (self._base.plan.recipe, self._head.plan.recipe):
            own.add(recipe.lock)
            own.update(join(recipe.project, name) for name in recipe.ecosystem.MANIFESTS.FILES)
        in_doubt = scope.dependency_files - own or scope.version_files or scope.dependency_fields
        return self._complete and not in_doubt and self._after is None

    def _mixed(self, source: Measured, other: Measured, description: str) -> Measured | None:
        plan = with_dependencies_of(self._measurer.bench, source.plan, other.plan, self._scope)
        if plan is None:
            return None
        mixed = self._measurer.measure_side(plan, description)
        # If its packages are not the other side's, some version came from a file that we missed.
        scripts_left = self._scope.data_files - self._scope.dependency_files
        missed = _all_changes(other, mixed) or (scripts_left and mixed.strays != other.strays)
        return mixed if mixed.renderings and not missed else None

    def _differences(self, base: Measured | None, head: Measured) -> dict[str, Difference]:
        return differences(base, head, self._config, self._base.plan.target.model)
