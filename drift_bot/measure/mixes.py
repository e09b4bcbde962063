"""The one experiment behind both cause and blame: one side's source on the other's packages."""

import json
from collections.abc import Collection
from functools import cached_property

from msgspec.structs import replace

from drift_bot.blame.inventory import INTERPRETER, Inventory, changed_names, told_apart
from drift_bot.blame.units import Update, group
from drift_bot.core.config.keys import INSTALL_FIELDS, SOURCES, field_name
from drift_bot.core.config.model import Config
from drift_bot.core.errors import DriftBotError, Undetermined
from drift_bot.ecosystems.registry import range_rule
from drift_bot.git.revision import join, parent
from drift_bot.measure import versions
from drift_bot.measure.change import Change
from drift_bot.measure.difference import differences
from drift_bot.measure.entries import Difference
from drift_bot.measure.install import Installed, install
from drift_bot.measure.observation import Observation, Observer, Sampler
from drift_bot.measure.workbench import Plan


class Mixer:
    """The two observed sides of a target: what differs between them, and mixes of them.

    A mix is a fresh install of one side, with packages copied in from the other side's. A mix that
    cannot be made as it was asked for is None, since running something else would mislead.
    """

    def __init__(
        self,
        observer: Observer,
        base: Observation,
        head: Observation,
        change: Change,
        config: Config,
    ) -> None:
        self.observer, self.base, self.head = observer, base, head
        self.change, self.config = change, config
        self.old = base.inventory or Inventory({})
        self.new = head.inventory or Inventory({})
        self.packages: frozenset[str] = frozenset()
        """Those that differ between the two installs."""
        if base.inventory and head.inventory:
            self.packages = frozenset(changed_names(self.old, self.new))
        # A build that fails may have stopped before it installed all its packages.
        fails_to_build = head.stage == "build" and head.inventory and change.touches_dependencies
        self.can_mix = base.stage == "render" and (head.stage == "render" or bool(fails_to_build))
        self._donors: dict[tuple[bool, str | None], Installed] = {}

    def differences(self, old: Observation, new: Observation) -> dict[str, Difference]:
        return differences(old, new, self.config, self.base.plan.target.model)

    def update_from(self, before: Observation) -> Update:
        """Sort the packages that differ between `before` and head into units."""
        assert before.inventory
        return group(before.inventory, self.new, range_rule(self.new), nests=self.new.nests)

    @cached_property
    def edited_files(self) -> tuple[str, ...]:
        """The changed source files that could have had an effect."""
        base, head, files = self.base, self.head, self.change.source
        if self.change.only_updates or base.lacks_program:
            return ()
        if base.read is not None and head.read is not None:
            # A file that comes or goes can matter without being opened.
            on_both_sides = base.plan.revision.files.keys() & head.plan.revision.files.keys()
            files -= on_both_sides - base.read - head.read
        return tuple(sorted(files))

    @property
    def dependencies_differ(self) -> bool:
        fetches_otherwise = self.old.not_fetched != self.new.not_fetched
        return bool(self.packages or self.unlisted.touches_dependencies or fetches_otherwise)

    @cached_property
    def unlisted(self) -> Change:
        """What else changed that counts as a dependency. No list of packages shows it."""
        change, base, head = self.change, self.base.plan, self.head.plan
        # A runtime is listed as a package only where the project names its version.
        runtime = (self.new.runtime or "").partition(" ")[0]
        is_other_runtime = self.old.runtime != self.new.runtime and runtime not in self.packages
        if is_other_runtime or not (self.old.complete and self.new.complete):
            return change
        listed = {(self.old.label(name), self.new.label(name)) for name in self.packages}

        def are_listed(moves: list[versions.Move]) -> bool:
            return all((move.old[0].version, move.new[0].version) in listed for move in moves)

        files, fields = set(), []
        for path in change.with_versions:
            # Code gets a package only by fetching it, which a run cannot do without a network.
            can_fetch = base.target.network or head.target.network or not versions.is_code(path)
            old, new = base.revision.text(path), head.revision.text(path)
            if can_fetch and not are_listed(versions.moves(path, old, new)):
                files.add(path)
        for name in change.dependency_fields:
            moves = versions.moves_in_field(base.target, head.target, name)
            if name not in INSTALL_FIELDS and not are_listed(moves):
                fields.append(name)
        # Another tool may have read a listing, as Cargo does when a Python build compiles Rust.
        listings = {path for path in change.listings if not versions.is_code(path)}
        if not head.target.install:
            listings -= base.inputs.dependency_files | head.inputs.dependency_files
        if self.base.read is not None and self.head.read is not None:
            listings &= self.base.read | self.head.read
        return Change(listings, change.vendored, files, dependency_fields=tuple(fields))

    def with_dependencies(
        self, source: Observation, packages: Collection[str], description: str
    ) -> Observation | None:
        """Run `source` on the other side's `packages`, and on its unlisted dependencies too."""
        other = self._other(source)
        if plan := self._taking(source.plan, other.plan, self.unlisted):
            mix = self.with_packages(source, packages, description, plan=plan)
            if mix or self.packages != set(packages):
                return mix
        # What is compiled in, or installed by a build, must come from the other side's own files.
        plan = self._taking(replace(source.plan, launches=()), other.plan, self.change)
        if plan is None:
            return None
        mix = self.observer.observe(plan, description)
        self.observer.discard(mix)
        if not mix.inventory or _versions(mix.inventory) != _versions(other.inventory):
            return None  # some version came from a file that we missed
        return mix

    def with_packages(
        self,
        source: Observation,
        packages: Collection[str],
        description: str,
        sample: Sampler | None = None,
        plan: Plan | None = None,
    ) -> Observation | None:
        """Run `source` with nothing but these packages as the other side has them."""
        observer = self.observer
        plan = plan or source.plan
        try:
            with observer.progress.step(f"{observer.name}: install {description}"):
                tree = self._install(source, plan, packages)
                mix = observer.build(plan, tree)
        except (DriftBotError, OSError):
            return None
        try:
            if tree.has_build and self._was_undone(source, mix, packages):
                return None
            launches = tree.launchers.launches
            mix = observer.run(mix, description, sample)
            # A launch that it fetched only now has its own versions, and not the copied ones.
            return mix if tree.launchers.launches == launches else None
        finally:
            observer.bench.discard(tree.context.folder)

    def _install(self, source: Observation, plan: Plan, packages: Collection[str]) -> Installed:
        """Install `plan`, and copy the packages in from an install of the other side."""
        other, bench = self._other(source), self.observer.bench
        donor_plan, python = other.plan, None
        if INTERPRETER in self.packages:
            # Compiled packages fit one interpreter, so both installs must be on the mix's own.
            runner = other if INTERPRETER in packages else source
            python = str(runner.plan.runtime())
            plan = plan.with_settings(python=python)
            donor_plan = donor_plan.with_settings(python=python)
        tree = install(bench, plan, only_runs=True)
        names = set(packages) - {INTERPRETER}
        if plan.revision is not source.plan.revision or plan.target != source.plan.target:
            # What it took from the other side may have brought some of them already.
            assert other.inventory
            names &= set(changed_names(*told_apart(tree.inventory(), other.inventory)))
        if not names:
            return tree
        if not all(self.old.can_swap(name) and self.new.can_swap(name) for name in names):
            raise Undetermined("not all of these packages can be swapped")
        key = other is self.base, python
        if key not in self._donors:
            self._donors[key] = install(bench, donor_plan, only_runs=True)
        donor = self._donors[key]
        if donor.has_build:
            before_build, wanted = _versions(donor.inventory()), _versions(other.inventory)
            if any(before_build.get(name) != wanted.get(name) for name in names):
                raise Undetermined("the other side's build installs some of these packages")
        tree.graft(donor, names)
        return tree

    def _was_undone(self, source: Observation, mix: Observation, packages: Collection[str]) -> bool:
        """Whether a build that installs, as `npm ci && tsc` does, put its own versions back."""
        had, wanted = source.inventory, self._other(source).inventory
        if not (had and wanted and mix.inventory):
            return True
        for name in packages:
            before, now = had.packages.get(name), mix.inventory.packages.get(name)
            if before and now:
                has_old_files = before.contents and now.contents == before.contents
                given_up = set(before.versions).difference(wanted.versions(name))
                if has_old_files or given_up.intersection(now.versions):
                    return True
        return False

    def _other(self, side: Observation) -> Observation:
        return self.head if side is self.base else self.base

    def _taking(self, source: Plan, other: Plan, part: Change) -> Plan | None:
        """Give `source` this part of the change as `other` has it. None if that is no target."""
        if not (part.dependency_files or part.dependency_fields):
            return source
        if source.target.folder != other.target.folder:
            return None
        bench = self.observer.bench
        whole_files = {*part.listings, *part.vendored}
        # A local package that only the other side has cannot be installed from its manifest alone.
        manifests = tuple(f"/{name}" for name in other.recipe.ecosystem.manifests)
        for path in part.listings & other.inputs.dependency_files:
            if path.endswith(manifests) and not source.revision.below(parent(path)):
                whole_files.update(other.revision.below(parent(path)))
        files = {path: other.revision.files.get(path) for path in whole_files}
        for path in part.with_versions:
            # Only its versions move. Every other byte stays, whatever the file's encoding.
            data = source.revision.read(path) or b""
            mode = source.revision.files[path].mode
            codec = json.detect_encoding(data), "surrogateescape"
            text = versions.with_versions_of(path, data.decode(*codec), other.revision.text(path))
            files[path] = bench.repository.store_bytes(text.encode(*codec), mode)

        fields = set(part.dependency_fields)
        if "source" in fields:
            fields = fields.difference(["source"]).union(map(field_name, SOURCES))
        if join(source.target.folder, source.target.source[1]) in part.listings:
            fields.add("servers")  # they are names in that file
        try:
            plan = source.with_settings(**{name: getattr(other.target, name) for name in fields})
        except ValueError:
            return None
        recipe = other.recipe if part is self.change else source.recipe
        return bench.amended(replace(plan, recipe=recipe), files)


def _versions(inventory: Inventory | None) -> dict[str, tuple[str, ...]]:
    assert inventory
    return {name: package.versions for name, package in inventory.packages.items()}
