"""Installing and running one side of a target, and what is seen on the way."""

from collections.abc import Callable, Hashable
from functools import partial
from posixpath import basename
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from drift_bot.blame.inventory import Inventory
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.progress import Progress
from drift_bot.core.secrets import redact
from drift_bot.git.revision import join
from drift_bot.measure import stored
from drift_bot.measure.install import Installed, install, sharing_key
from drift_bot.measure.workbench import Plan, Workbench
from drift_bot.render.rendering import Failed, RenderError, Renderings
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

    @property
    def crashed(self) -> bool:
        """Whether it installed, and then failed by its own fault."""
        return isinstance(self.error, Broken) and self.stage != "install"

    @property
    def lacks_program(self) -> bool:
        """Whether it only stands in for a base whose source has no such program."""
        return not (self.error or self.inventory)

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
            return (Broken if failed.broken else Undetermined)(failed.message, failed.output)
        return self.error

    def agrees_with(self, head: "Observation") -> bool:
        return bool(self.renderings and head.renderings and agree(self.renderings, head.renderings))


class Observer(Struct, frozen=True):
    """Makes the observations of one target."""

    bench: Workbench
    progress: Progress
    name: str
    shared: dict[Hashable, Observation] | None = None
    """Where targets on one lock find each other's trees."""

    def observe(self, plan: Plan, description: str) -> Observation:
        """Install, build and run a side. A failure is part of the observation."""
        return self.run(self.set_up(plan, description), description)

    def observe_base(self, plan: Plan) -> Observation:
        """Observe a side that has been merged, and keep it in the cache."""
        base = self.run(self.set_up(plan, "base", reviewed=True), "base")
        self.remember(base)
        return base

    def set_up(self, plan: Plan, description: str, *, reviewed: bool = False) -> Observation:
        """Install and build a side. Only a `reviewed` one may leave files for later checks."""
        key = None if self.shared is None else (reviewed, sharing_key(plan))
        if self.shared and (first := self.shared.get(key)):
            installed = first.installed.for_target(plan.target) if first.installed else None
            return replace(first, plan=plan, installed=installed)
        with self.progress.step(f"{self.name}: install {description}"):
            try:
                installed = install(self.bench, plan, reviewed=reviewed, only_runs=True)
            except (DriftBotError, OSError) as error:
                side = _failed(Observation(plan), error)
            else:
                side = self.build(plan, installed)
        if self.shared is not None:
            self.shared[key] = side
        return side

    def build(self, plan: Plan, installed: Installed) -> Observation:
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
        """Run a side that is set up. By default, do so until its stability can be judged."""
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
        if installed.launchers.launches != launched or installed.launchers.not_fetched:
            plan = replace(side.plan, launches=installed.launchers.launches)
            side = replace(side, plan=plan, inventory=installed.inventory())
        if isinstance(outcome, RenderError):
            return _failed(side, outcome)
        failures = {
            label: Failed(redact(failed.message), redact(failed.output), failed.broken)
            for label, failed in outcome.failures.items()
        }
        return replace(side, renderings=replace(outcome, failures=failures))

    def discard(self, side: Observation) -> None:
        """Delete its tree while the check goes on, unless other targets may need it."""
        if side.installed and self.shared is None:
            self.bench.discard(side.installed.context.folder)

    def remember(self, side: Observation) -> None:
        if side.renderings and side.inventory and not side.cached:
            stored.save(self.bench, side.plan, side.renderings, side.inventory, side.read)

    def recall(self, plan: Plan) -> Observation | None:
        """Look up what an earlier check saw of the same files."""
        entry = stored.load(self.bench, plan)
        if entry is None:
            return None
        return Observation(
            replace(plan, launches=entry.launches),
            "render",
            inventory=entry.inventory,
            renderings=entry.renderings,
            read=entry.read,
            contained=entry.renderings.contained,
            refused=entry.renderings.refused,
            cached=True,
            outdated=entry.is_outdated(self.bench),
        )


def _failed(side: Observation, error: DriftBotError | OSError) -> Observation:
    """Record an error, with any secret in it hidden."""
    if isinstance(error, OSError):
        error = Undetermined(f"{error.strerror or error}")
    error = type(error)(redact(error.message), redact(error.output))
    return replace(side, error=error, renderings=None)
