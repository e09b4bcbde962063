"""Installing and running one side of a target, and what is seen on the way."""

import re
from collections.abc import Callable, Hashable
from functools import partial
from posixpath import basename
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace
from packaging.utils import canonicalize_name

from drift_bot.blame.inventory import Inventory
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.progress import Progress
from drift_bot.core.secrets import redact
from drift_bot.git.revision import join
from drift_bot.measure.install import Installed, install, sharing_key
from drift_bot.measure.workbench import Plan, Workbench
from drift_bot.render.rendering import RenderError, Renderings
from drift_bot.render.sampling import agree, sample_fully

Sampler = Callable[..., Renderings]
"""Runs a tree and a target, once or several times."""


class Observation(Struct, frozen=True):
    """One side, as far as it got: up to what it sent, or to the error that it met at `stage`."""

    plan: Plan
    stage: Literal["install", "build", "render"] = "install"
    error: DriftBotError | None = None
    inventory: Inventory | None = None
    """The runtime and the packages that were really installed."""
    renderings: Renderings | None = None
    """Each agent's requests or each server's tools, and how the runs ended."""
    read: frozenset[str] | None = None
    """The repository's files that the install, the build or the program opened, if known."""
    contained: bool | None = None
    refused: tuple[str, ...] = ()
    """The hosts that the program tried to reach, and could not."""
    installed: Installed | None = None
    """The tree, for as long as it exists."""
    cached: bool = False
    outdated: bool = False
    """It is cached, and something outside the tree, such as the date, may have changed since."""
    lacks_program: bool = False
    """It is a base whose source has no such program, and so has neither an error nor a result."""

    @property
    def crashed(self) -> bool:
        """Whether it installed, and then failed by its own fault."""
        return isinstance(self.error, Broken) and self.stage != "install"

    @property
    def versions(self) -> dict[str, tuple[str, ...]]:
        """The installed versions of each package, by its normalised name."""
        packages = self.inventory.packages if self.inventory else {}
        return {canonicalize_name(name): package.versions for name, package in packages.items()}

    @property
    def ran_once(self) -> bool:
        return self.renderings is not None and self.renderings.renders == 1

    @property
    def loaded(self) -> set[str]:
        """The packages that the program imported."""
        if not (self.inventory and self.renderings):
            return set()
        modules = set(self.renderings.loaded)
        packages = self.inventory.packages.items()
        # A package whose modules are not known counts as always loaded.
        return {name for name, each in packages if not each.modules or modules & {*each.modules}}

    def error_in(self, label: str) -> DriftBotError | None:
        """Return the whole side's error, or else that of one server among several."""
        if self.renderings and (failed := self.renderings.failures.get(label)):
            kind = Broken if failed.broken else Undetermined
            return kind(redact(failed.message), redact(failed.output))
        return self.error

    def crash_in(self, label: str) -> Hashable:
        """Tell one crash from another by its stage and its last exception. None for no crash.

        The wording is left out, since an innocent package may change it.
        """
        if error := self.error_in(label):
            return self.stage, *re.findall(r"\b\w*(?:Error|Exception)\b", error.output)[-1:]
        return None

    def agrees_with(self, head: "Observation") -> bool:
        return bool(self.renderings and head.renderings and agree(self.renderings, head.renderings))


class Observer(Struct, frozen=True):
    """Installs and runs the sides of the target `name`, and shows each step as progress."""

    bench: Workbench
    progress: Progress
    name: str
    shared_trees: dict[Hashable, Observation] | None = None
    """Where several targets can use one install: the sides that are installed and built."""

    def observe(
        self, plan: Plan, description: str, sample: Sampler | None = None, *, reviewed: bool = False
    ) -> Observation:
        """Install, build and run a side. A failure is part of the observation.

        Only a `reviewed` side, all of which has been merged, may leave files for later checks.
        """
        if self.shared_trees is None:
            return self.run(self._install(plan, description, reviewed), description, sample)
        key = reviewed, sharing_key(plan)
        if key not in self.shared_trees:
            self.shared_trees[key] = self._install(plan, description, reviewed)
        side = replace(self.shared_trees[key], plan=plan)
        if side.installed:
            side = replace(side, installed=side.installed.for_target(plan.target))
        return self.run(side, description, sample)

    def _install(self, plan: Plan, description: str, reviewed: bool) -> Observation:
        with self.progress.step(f"{self.name}: install {description}"):
            try:
                installed = install(self.bench, plan, reviewed=reviewed, only_runs=True)
            except (DriftBotError, OSError) as error:
                return _failed(Observation(plan), error)
            return self.build(plan, installed)

    def build(self, plan: Plan, installed: Installed) -> Observation:
        """Build an installed side, and list its packages even if the build fails."""
        side = Observation(plan, "build", installed=installed)
        if installed.bytecode and self.bench.cache:
            self.bench.trees[installed.context.folder] = installed.bytecode.catch_up
        try:
            try:
                installed.build()
            finally:
                # Only now, since a build may install packages too.
                side = replace(side, inventory=installed.inventory(), read=installed.files_read)
        except (DriftBotError, OSError) as error:
            return _failed(side, error)
        return replace(side, stage="render")

    def run(
        self, side: Observation, description: str, sample: Sampler | None = None
    ) -> Observation:
        """Run a side that is built. By default, do so until its stability can be judged."""
        if side.error or not side.installed:
            return side
        installed, launched = side.installed, side.installed.launchers.launches
        if installed.bytecode:
            installed.bytecode.catch_up()
        sample = sample or partial(sample_fully, parallel=True, begun=side.renderings)
        outcome: Renderings | RenderError
        try:
            with self.progress.step(f"{self.name}: render {description}"):
                outcome = installed.run(sample)
        except RenderError as error:
            outcome = error
        except (DriftBotError, OSError) as error:
            return _failed(side, error)

        read = None
        if not (side.read is None or outcome.read is None or installed.files_read is None):
            # drift-bot opens some files for a run. That happens outside it, where nothing watches.
            read = side.read | outcome.read
            read |= {path for path in side.plan.revision.files if ".env" in basename(path)}
            if side.plan.target.source[0] == "mcp-config":
                read |= {join(side.plan.target.folder, side.plan.target.source[1])}
        side = replace(side, contained=outcome.contained, refused=outcome.refused, read=read)
        # The program may have asked npx or uvx for more packages.
        if installed.launchers.launches != launched or installed.launchers.not_fetched:
            plan = replace(side.plan, launches=installed.launchers.launches)
            side = replace(side, plan=plan, inventory=installed.inventory())
        if isinstance(outcome, RenderError):
            return _failed(side, outcome)
        return replace(side, renderings=outcome)

    def discard(self, side: Observation) -> None:
        """Delete its tree while the check goes on, unless other targets may need it."""
        if side.installed and self.shared_trees is None:
            self.bench.discard(side.installed.context.folder)


def _failed(side: Observation, error: DriftBotError | OSError) -> Observation:
    """Record an error, with any secret in it hidden."""
    if isinstance(error, OSError):
        error = Undetermined(f"{error.strerror or error}")
    error = type(error)(redact(error.message), redact(error.output))
    return replace(side, error=error, renderings=None)
