"""The one experiment behind both cause and blame: one side's source on the other's packages."""

import json
from collections.abc import Collection

from msgspec.structs import replace

from drift_bot.blame.inventory import INTERPRETER, changed_names, told_apart
from drift_bot.blame.units import Update, group
from drift_bot.core.config.keys import SOURCES, field_name
from drift_bot.core.errors import DriftBotError, Undetermined
from drift_bot.ecosystems.registry import range_rule
from drift_bot.git.revision import join, parent
from drift_bot.measure import versions
from drift_bot.measure.change import Change
from drift_bot.measure.difference import ObservedSides
from drift_bot.measure.install import Installed, install
from drift_bot.measure.observation import Observation, Observer, Sampler
from drift_bot.measure.workbench import Plan


class Mixer:
    """Runs mixes of a target's two sides.

    A mix is a fresh install of the `source` side, with packages copied in from the `other` side. A
    mix that cannot be made as it was asked for is None, since running something else would mislead.
    """

    def __init__(self, observer: Observer, sides: ObservedSides) -> None:
        self.observer, self.sides = observer, sides
        base, head, change = sides.base, sides.head, sides.change
        # An update that breaks head's build can be tried too, if its packages are known.
        fails_to_build = head.stage == "build" and head.inventory and change.touches_dependencies
        self.can_mix = base.stage == "render" and (head.stage == "render" or fails_to_build)
        self._donors: dict[tuple[bool, str | None], Installed] = {}
        """The installs that packages are copied from, by side and by interpreter."""

    def update_from(self, before: Observation) -> Update:
        """Sort the packages that differ between `before` and head into units."""
        assert before.inventory
        head = self.sides.head_inventory
        return group(before.inventory, head, range_rule(head), nests=head.nests)

    def with_dependencies(
        self, source: Observation, packages: Collection[str], description: str
    ) -> Observation | None:
        """Run `source` on the other side's `packages`, and on its other dependencies too."""
        sides, other = self.sides, self._other(source)
        if plan := self._taking(source.plan, other.plan, sides.other_dependencies):
            mix = self.with_packages(source, packages, description, plan=plan)
            if mix or sides.changed_packages != set(packages):
                return mix
        # What is compiled in, or installed by a build, cannot be copied. To move every package,
        # we can still install from the other side's own files.
        plan = self._taking(replace(source.plan, launches=()), other.plan, sides.change)
        if plan is None:
            return None
        mix = self.observer.observe(plan, description)
        self.observer.discard(mix)
        if not mix.inventory or mix.versions != other.versions:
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
        assert source.inventory and other.inventory
        donor_plan, python = other.plan, None
        if INTERPRETER in self.sides.changed_packages:
            # Compiled packages fit one interpreter, so both installs must be on the mix's own.
            runner = other if INTERPRETER in packages else source
            python = str(runner.plan.runtime())
            plan = plan.with_settings(python=python)
            donor_plan = donor_plan.with_settings(python=python)
        tree = install(bench, plan, only_runs=True)
        names = set(packages) - {INTERPRETER}
        if plan.revision is not source.plan.revision or plan.target != source.plan.target:
            # What it took from the other side may have brought some of them already.
            names &= set(changed_names(*told_apart(tree.inventory(), other.inventory)))
        if not names:
            return tree

        if not (source.inventory.can_swap(names) and other.inventory.can_swap(names)):
            raise Undetermined("not all of these packages can be swapped")
        key = other is self.sides.base, python
        if key not in self._donors:
            self._donors[key] = install(bench, donor_plan, only_runs=True)
        donor = self._donors[key]
        if donor.has_build:
            before_build = donor.inventory()
            if any(before_build.versions(name) != other.inventory.versions(name) for name in names):
                raise Undetermined("the other side's build installs some of these packages")
        tree.graft(donor, names)
        return tree

    def _was_undone(self, source: Observation, mix: Observation, packages: Collection[str]) -> bool:
        """Whether a build that installs, as `npm ci && tsc` does, put its own versions back."""
        had, wanted = source.inventory, self._other(source).inventory
        if not (had and wanted and mix.inventory):
            return True
        for name in had.packages.keys() & mix.inventory.packages.keys() & set(packages):
            before, now = had.packages[name], mix.inventory.packages[name]
            has_old_files = before.contents and now.contents == before.contents
            given_up = set(before.versions).difference(wanted.versions(name))
            if has_old_files or given_up.intersection(now.versions):
                return True
        return False

    def _other(self, side: Observation) -> Observation:
        return self.sides.head if side is self.sides.base else self.sides.base

    def _taking(self, source: Plan, other: Plan, part: Change) -> Plan | None:
        """Give `source` this part of the change as `other` has it. None if that cannot be done."""
        if not (part.dependency_files or part.dependency_fields):
            return source
        if source.target.folder != other.target.folder:
            return None
        bench = self.observer.bench
        whole_files = {*part.package_lists, *part.vendored}
        # A local package that only the other side has cannot be installed from its manifest alone.
        manifests = tuple(f"/{name}" for name in other.recipe.ecosystem.manifests)
        for path in part.package_lists & other.inputs.dependency_files:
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
        if "source" in fields:  # it stands for whichever of `import`, `mcp` and so on is set
            fields.remove("source")
            fields.update(map(field_name, SOURCES))
        if join(source.target.folder, source.target.source[1]) in part.package_lists:
            fields.add("servers")  # they are names in that file
        try:
            plan = source.with_settings(**{name: getattr(other.target, name) for name in fields})
        except ValueError:  # settings that do not go together
            return None
        if part is self.sides.change:  # with all of the other side's files comes its installer
            plan = replace(plan, recipe=other.recipe)
        return bench.amended(plan, files)
