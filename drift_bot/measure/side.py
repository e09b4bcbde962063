"""Installing and rendering one side, and both at once."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Literal

from drift_bot.blame.inventory import Inventory
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.progress import Progress
from drift_bot.ecosystems import environment
from drift_bot.git.revision import Revision
from drift_bot.measure import stored
from drift_bot.measure.install import Installed, install
from drift_bot.measure.workbench import Plan, Workbench
from drift_bot.render.stability import Rendering, confirmed, sample_side

Stage = Literal["install", "build", "render"]


@dataclass(frozen=True)
class Measured:
    """A side with a rendering, or with the error that stopped it at `stage`."""

    plan: Plan
    stage: Stage = "install"
    error: DriftBotError | None = None
    inventory: Inventory | None = None
    rendering: Rendering | None = None
    installed: Installed | None = None
    """None for base, whose tree goes as soon as it has been rendered."""
    cached: bool = False
    borrowed: bool = False
    """Cached at another commit, which had the same inputs."""

    @property
    def crashed(self) -> bool:
        """It installed, and then failed by its own fault."""
        return isinstance(self.error, Broken) and self.stage != "install"


@dataclass(frozen=True)
class Measurer:
    bench: Workbench
    progress: Progress
    name: str

    def measure_base(self, plan: Plan, *, alone: Callable[[], bool] = lambda: True) -> Measured:
        """Only this side's code has been reviewed, so only it may leave bytecode for later runs."""
        found = self.measure_side(plan, "base", reviewed=True, alone=alone)
        if found.installed and found.rendering:
            self.bench.discard(found.installed.context.folder, first=found.installed.keep_bytecode)
        return replace(found, installed=None)

    def measure_side(
        self,
        plan: Plan,
        description: str,
        *,
        reviewed: bool = False,
        after: Revision | None = None,
        alone: Callable[[], bool] = lambda: True,
    ) -> Measured:
        """`after` is the revision whose manifest this side's lock must have kept up with.

        `alone` says, when it is time to render, whether the other cores are free.
        """
        found = Measured(plan)
        try:
            with self.progress.step(f"{self.name}: install {description}"):
                installed = install(self.bench, plan, reviewed=reviewed)
                found = replace(found, installed=installed, inventory=installed.inventory())
                if after:
                    installed.require_current_lock(after)
                found = replace(found, stage="build")
                installed.build()
            found = replace(found, stage="render")
            with self.progress.step(f"{self.name}: render {description}"):
                rendering = sample_side(installed.tree, plan.target, parallel=alone())
        except DriftBotError as error:
            return replace(found, error=_redacted(error))
        except OSError as error:
            return replace(found, error=Undetermined(f"{error.strerror or error}"))
        assert found.inventory
        stored.save(self.bench, plan, rendering, found.inventory)
        return replace(found, rendering=rendering)

    def discard(self, side: Measured) -> None:
        if side.installed:
            self.bench.discard(side.installed.context.folder)

    def measure_pair(self, base: Plan, head: Plan) -> tuple[Measured, Measured]:
        with ThreadPoolExecutor(1) as pool:
            pending = pool.submit(
                lambda: self._stored(base) or self.measure_base(base, alone=lambda: False)
            )
            new = self.measure_side(head, "head", after=base.revision, alone=pending.done)
        old = pending.result()
        if old.cached and isinstance(new.error, Broken):
            # The failure is head's own only if the cached base still works on this machine.
            old = self.measure_base(base)
        elif old.borrowed and not _agree(old, new):
            # The program may read more than its inputs, so the difference may be older than head.
            old = self.measure_base(base)
        return old, _cure_confirmed(old, new)

    def remembered(self, plan: Plan) -> Measured | None:
        found = self._stored(plan)
        return None if found and found.borrowed else found

    def _stored(self, plan: Plan) -> Measured | None:
        try:
            found = stored.load(self.bench, plan)
        except Undetermined:  # no interpreter: measuring will say so
            return None
        return found and Measured(
            plan,
            "render",
            rendering=found.rendering,
            inventory=found.inventory,
            cached=True,
            borrowed=found.origin != stored.origin(self.bench, plan),
        )


def _agree(base: Measured, head: Measured) -> bool:
    if not (base.rendering and head.rendering):
        return False
    samples = (*base.rendering.samples, *head.rendering.samples)
    return len({(sample.document, sample.path) for sample in samples}) == 1


def _cure_confirmed(base: Measured, head: Measured) -> Measured:
    """Curing an instability passes the gate, and two seeds can agree by chance."""
    if not (base.rendering and head.rendering and head.installed):
        return head
    if base.rendering.stable or not head.rendering.stable:
        return head
    try:
        rendering = confirmed(head.installed.tree, head.plan.target, head.rendering)
    except DriftBotError as error:
        return replace(head, rendering=None, error=_redacted(error))
    return replace(head, rendering=rendering)


def _redacted(error: DriftBotError) -> DriftBotError:
    return type(error)(environment.redact(error.message), environment.redact(error.output))
