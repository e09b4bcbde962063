"""The one experiment behind both cause and blame: one side's source on the other's packages."""

import json
from collections.abc import Collection
from dataclasses import replace

import msgspec

from drift_bot.blame.inventory import INTERPRETER, Inventory, changed_names, told_apart
from drift_bot.core.config.keys import INSTALL_FIELDS, SOURCES, field_name
from drift_bot.core.errors import DriftBotError, Undetermined
from drift_bot.git.revision import TreeEntry, join, parent
from drift_bot.measure import versions
from drift_bot.measure.change import Change
from drift_bot.measure.install import Installed, install
from drift_bot.measure.observation import Observation, Observer, Sampler
from drift_bot.measure.workbench import Plan


class Mixer:
    """A mix is a fresh install of one side, with packages grafted in from the other side's."""

    def __init__(
        self, observer: Observer, base: Observation, head: Observation, change: Change
    ) -> None:
        assert base.inventory and head.inventory
        self.observer, self.base, self.head = observer, base, head
        self._old, self._new, self.change = base.inventory, head.inventory, change
        self._donors: dict[tuple[bool, str | None], Installed] = {}
        self.packages = frozenset(changed_names(self._old, self._new))
        """Those that differ between the two installs."""
        self.unlisted = self._unlisted()
        """What else changed that counts as a dependency. No list of packages shows it."""

    @property
    def dependencies_differ(self) -> bool:
        fetches_otherwise = self._old.not_fetched != self._new.not_fetched
        return bool(self.packages or self.unlisted.touches_dependencies or fetches_otherwise)

    def _unlisted(self) -> Change:
        change, base, head = self.change, self.base.plan, self.head.plan
        is_complete = self._old.complete and self._new.complete
        # A runtime is listed as a package only where the project names its version.
        runtime = (self._new.runtime or "").partition(" ")[0]
        is_other_runtime = self._old.runtime != self._new.runtime and runtime not in self.packages
        if not is_complete or is_other_runtime:
            return change
        files = set()
        for path in change.with_versions:
            # Code gets a package only by fetching it, which a run cannot do unseen.
            if versions.is_code(path) and not (base.target.network or head.target.network):
                continue
            moves = versions.moves(path, base.revision.text(path), head.revision.text(path))
            if not all(map(self._is_listed, moves)):
                files.add(path)
        fields = []
        for field in change.dependency_fields:
            moves = versions.moves_in_field(base.target, head.target, field)
            if field not in INSTALL_FIELDS and not all(map(self._is_listed, moves)):
                fields.append(field)
        return Change(
            listings=frozenset(filter(self._is_for_another_tool, change.listings)),
            vendored=change.vendored,
            with_versions=frozenset(files),
            dependency_fields=tuple(fields),
        )

    def _is_for_another_tool(self, listing: str) -> bool:
        """Such as the Cargo.lock of an extension that a Python project's build compiles."""
        sides = self.base, self.head
        is_ours = any(listing in side.plan.inputs.dependency_files for side in sides)
        if versions.is_code(listing) or (is_ours and not self.head.plan.target.install):
            return False
        return any(side.read is None or listing in side.read for side in sides)

    def _is_listed(self, move: versions.Move) -> bool:
        """Whether an installed package made that very move."""
        step = move.old[0].version, move.new[0].version
        return any((self._old.label(name), self._new.label(name)) == step for name in self.packages)

    def with_dependencies(
        self, source: Observation, packages: Collection[str], description: str
    ) -> Observation | None:
        """`source` on the other side's `packages`, and on all that is unlisted. None if unfit."""
        other = self._other(source)
        if plan := self._taking(source.plan, other.plan, self.unlisted):
            mix = self._grafted(source, plan, packages, description)
            if mix or self.packages != set(packages):
                return mix
        # What is compiled in, or installed by a build, must come from the other side's own files.
        plan = self._taking(replace(source.plan, launches=()), other.plan, self.change)
        if plan is None:
            return None
        mix = self.observer.observe(plan, description)
        self.observer.discard(mix)
        assert other.inventory
        if not mix.inventory or _versions(mix.inventory) != _versions(other.inventory):
            return None  # some version came from a file that we missed
        return mix

    def with_packages(
        self,
        source: Observation,
        packages: Collection[str],
        description: str,
        sample: Sampler | None = None,
    ) -> Observation | None:
        """`source`, with nothing but these packages as the other side has them."""
        return self._grafted(source, source.plan, packages, description, sample)

    def _grafted(
        self,
        source: Observation,
        plan: Plan,
        packages: Collection[str],
        description: str,
        sample: Sampler | None = None,
    ) -> Observation | None:
        observer = self.observer
        try:
            with observer.progress.step(f"{observer.name}: install {description}"):
                mix = observer.build(plan, self._install(source, plan, packages))
        except (DriftBotError, OSError):
            return None
        assert mix.installed
        try:
            if mix.installed.has_build and self._was_undone(source, mix, packages):
                return None
            launches = mix.installed.launchers.launches
            ran = observer.run(mix, description, sample)
            # A launch that it fetched only now has its own versions, and not the grafted ones.
            return ran if mix.installed.launchers.launches == launches else None
        finally:
            observer.bench.discard(mix.installed.context.folder)

    def _install(self, source: Observation, plan: Plan, packages: Collection[str]) -> Installed:
        other, bench = self._other(source), self.observer.bench
        donor_plan, python = other.plan, None
        if INTERPRETER in self.packages:
            # Compiled packages fit one interpreter, so both installs must be on the mix's own.
            python = str((other if INTERPRETER in packages else source).plan.runtime())
            plan, donor_plan = plan.on_python(python), donor_plan.on_python(python)
        installed = install(bench, plan, only_runs=True)
        assert source.inventory and other.inventory
        names = set(packages) - {INTERPRETER}
        if plan.revision is not source.plan.revision or plan.target != source.plan.target:
            # What it took from the other side may have brought some of them already.
            names &= set(changed_names(*told_apart(installed.inventory(), other.inventory)))
        if not names:
            return installed
        copies = [source.inventory.packages.get(name) for name in names]
        copies += [other.inventory.packages.get(name) for name in names]
        if not all(copy.swappable for copy in copies if copy):
            raise Undetermined("not all of these packages can be swapped")
        key = other is self.base, python
        if key not in self._donors:
            self._donors[key] = install(bench, donor_plan, only_runs=True)
        donor = self._donors[key]
        if donor.has_build:
            before_build, wanted = _versions(donor.inventory()), _versions(other.inventory)
            if any(before_build.get(name) != wanted.get(name) for name in names):
                raise Undetermined("the other side's build installs some of these packages")
        installed.graft(donor, names)
        return installed

    def _was_undone(self, source: Observation, mix: Observation, packages: Collection[str]) -> bool:
        """A build that installs, as `npm ci && tsc` does, may have put its own versions back."""
        other = self._other(source)
        if not (source.inventory and other.inventory and mix.inventory):
            return True
        for name in packages:
            own, now = source.inventory.packages.get(name), mix.inventory.packages.get(name)
            if not (own and now):
                continue
            wanted = other.inventory.packages.get(name)
            given_up = set(own.versions).difference(wanted.versions if wanted else ())
            has_own_files = own.contents and now.contents == own.contents
            if has_own_files or given_up.intersection(now.versions):
                return True
        return False

    def _other(self, side: Observation) -> Observation:
        return self.head if side is self.base else self.base

    def _taking(self, source: Plan, other: Plan, part: Change) -> Plan | None:
        """`source`, with this part of the change as `other` has it. None if that is no target."""
        if not (part.dependency_files or part.dependency_fields):
            return source
        if source.target.folder != other.target.folder:
            return None
        whole = part.listings | part.vendored | _local_packages_only_in(other, source, part)
        files = {path: other.revision.files.get(path) for path in whole}
        for path in part.with_versions:
            files[path] = self._with_versions_of(path, source, other)
        fields = set(part.dependency_fields)
        if "source" in fields:
            fields = fields.difference(["source"]).union(map(field_name, SOURCES))
        if join(source.target.folder, source.target.source[1]) in part.listings:
            fields.add("servers")  # they are names in that file
        values = {field: getattr(other.target, field) for field in fields}
        try:
            target = msgspec.structs.replace(source.target, **values)
        except ValueError:
            return None
        recipe = other.recipe if part is self.change else source.recipe
        return self.observer.bench.amended(replace(source, target=target, recipe=recipe), files)

    def _with_versions_of(self, path: str, source: Plan, other: Plan) -> TreeEntry:
        data = source.revision.read(path) or b""
        # Every other byte must stay as it is, whatever the file's encoding.
        codec = json.detect_encoding(data), "surrogateescape"
        text = versions.with_versions_of(path, data.decode(*codec), other.revision.text(path))
        mode = source.revision.files[path].mode
        return self.observer.bench.repository.store_bytes(text.encode(*codec), mode)


def _local_packages_only_in(plan: Plan, without: Plan, part: Change) -> set[str]:
    """Their files. Such a package cannot be installed from its manifest alone."""
    manifests = tuple(f"/{name}" for name in plan.recipe.ecosystem.files.manifests)
    files: set[str] = set()
    for path in part.listings & plan.inputs.dependency_files:
        if path.endswith(manifests) and not without.revision.below(parent(path)):
            files.update(plan.revision.below(parent(path)))
    return files


def _versions(inventory: Inventory) -> dict[str, tuple[str, ...]]:
    return {name: package.versions for name, package in inventory.packages.items()}
