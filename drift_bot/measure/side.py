"""Installing and rendering one side of a target."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial

import msgspec

from drift_bot.core.errors import DriftBotError, Undetermined
from drift_bot.core.progress import Progress
from drift_bot.ecosystems import environment
from drift_bot.ecosystems.strays import stray_packages
from drift_bot.measure import base_crashes, stored
from drift_bot.measure.install import install, sharing_key
from drift_bot.measure.measured import Measured
from drift_bot.measure.workbench import Plan, Workbench
from drift_bot.render.rendering import Renderings
from drift_bot.render.sample import Crashed
from drift_bot.render.sampling import sample_fully


@dataclass(frozen=True)
class Measurer:
    bench: Workbench
    progress: Progress
    name: str
    installs: dict[Hashable, Measured] | None = None
    """Where the targets that share a lock find each other's trees."""
    keep_trees: bool = False
    """A later target needs them."""

    def measure_side(self, plan: Plan, description: str) -> Measured:
        return self.render_fully(self.set_up(plan, description), description)

    def measure_base(self, plan: Plan) -> Measured:
        return self.finish_base(self.render_fully(self.set_up_base(plan), "base"))

    def remembered(self, plan: Plan) -> Measured | None:
        found = self.load(plan)
        return None if found and (found.outdated or found.sampled_once) else found

    def confirm_base(self, base: Measured, head: Measured) -> Measured:
        """Base measured afresh, if it came from the cache and head differs from it."""
        return self.measure_base(base.plan) if base.cached and not base.agrees_with(head) else base

    def set_up_base(self, plan: Plan) -> Measured:
        """Only this side's code has been reviewed, so only it may leave files for later runs."""
        return self.set_up(plan, "base", reviewed=True)

    def set_up(self, plan: Plan, description: str, *, reviewed: bool = False) -> Measured:
        """Installed and built."""
        if self.installs is None:
            return self._install(plan, description, reviewed)
        key = reviewed, sharing_key(plan)
        if key not in self.installs:
            self.installs[key] = self._install(plan, description, reviewed)
            return self.installs[key]
        first = self.installs[key]
        installed = first.installed.for_target(plan.target) if first.installed else None
        return replace(first, plan=plan, installed=installed)

    def _install(self, plan: Plan, description: str, reviewed: bool) -> Measured:
        side = Measured(plan)
        try:
            with self.progress.step(f"{self.name}: install {description}"):
                installed = install(self.bench, plan, reviewed=reviewed)
                side = replace(side, installed=installed, stage="build")
                try:
                    installed.build()
                finally:
                    # Only now, since a build may install packages too.
                    side = replace(side, inventory=installed.inventory())
        except (DriftBotError, OSError) as error:
            return _failed(side, error)
        return replace(side, stage="render")

    def render_fully(self, side: Measured, description: str) -> Measured:
        """With as many samples as it takes to judge its stability, counting those it has."""
        sample = partial(sample_fully, parallel=True, begun=side.renderings)
        return self.render(side, description, sample)

    def render(
        self, side: Measured, description: str, sample: Callable[..., Renderings]
    ) -> Measured:
        """`sample` takes a tree and a target."""
        if side.error or not side.installed:
            return side
        try:
            with self.progress.step(f"{self.name}: render {description}"):
                renderings = sample(side.installed.tree, side.plan.target)
        except (DriftBotError, OSError) as error:
            return _failed(replace(side, strays=stray_packages(side.installed.tree)), error)
        strays = side.strays if side.renderings else stray_packages(side.installed.tree)
        return replace(side, renderings=_redacted(renderings), strays=strays)

    def finish_base(self, base: Measured) -> Measured:
        self.save(base)
        if base.installed and not self.keep_trees:
            self.bench.discard(base.installed.context.folder, first=base.installed.keep_bytecode)
        return base_crashes.judged_alone(replace(base, installed=None))

    def discard(self, side: Measured) -> None:
        if side.installed and not self.keep_trees:
            self.bench.discard(side.installed.context.folder)

    def clear_trees(self) -> None:
        for side in self.installs.values() if self.installs else ():
            if side.installed and side.installed.context.reviewed:
                self.bench.discard(side.installed.context.folder, side.installed.keep_bytecode)
        self.bench.clear_trees()

    def save(self, side: Measured) -> None:
        if side.renderings and side.inventory:
            stored.save(self.bench, side.plan, side.renderings, side.inventory, side.strays)

    def load(self, plan: Plan) -> Measured | None:
        try:
            found = stored.load(self.bench, plan)
        except Undetermined:  # no interpreter: measuring will say so
            return None
        if found is None:
            return None
        renderings = found.renderings
        return Measured(
            plan,
            "render",
            inventory=found.inventory,
            renderings=renderings,
            strays=found.strays,
            cached=True,
            outdated=found.occasion != stored.occasion(self.bench, plan)
            or renderings.reached_outside
            or any(rendering.shows_date for rendering in renderings.blocks.values()),
        )


def _failed(side: Measured, error: DriftBotError | OSError) -> Measured:
    if isinstance(error, OSError):
        error = Undetermined(f"{error.strerror or error}")
    reached_outside = error.reached_outside if isinstance(error, Crashed) else None
    error = type(error)(environment.redact(error.message), environment.redact(error.output))
    return replace(side, error=error, crash_reached_outside=reached_outside, renderings=None)


def _redacted(renderings: Renderings) -> Renderings:
    failures = {
        label: msgspec.structs.replace(
            failed,
            message=environment.redact(failed.message),
            output=environment.redact(failed.output),
        )
        for label, failed in renderings.failures.items()
    }
    return msgspec.structs.replace(renderings, failures=failures)
