"""What is known of one side of a target."""

from dataclasses import dataclass, field
from typing import Literal

from drift_bot.blame.inventory import Inventory
from drift_bot.core.errors import Broken, DriftBotError
from drift_bot.measure.install import Installed
from drift_bot.measure.workbench import Plan
from drift_bot.render.rendering import Renderings
from drift_bot.render.sampling import agree

Stage = Literal["install", "build", "render"]


@dataclass(frozen=True)
class Measured:
    """A side as far as it has got: up to its renderings, or to the error met at `stage`."""

    plan: Plan
    stage: Stage = "install"
    error: DriftBotError | None = None
    crash_reached_outside: bool | None = None
    """Whether the render that crashed had used anything outside its tree. None if unknown."""
    inventory: Inventory | None = None
    renderings: Renderings | None = None
    strays: dict[str, str] = field(default_factory=dict)
    """The versions of packages that were in the tree after a render, outside its install."""
    installed: Installed | None = None
    cached: bool = False
    outdated: bool = False
    """Cached, and something outside the tree may have changed since."""

    @property
    def crashed(self) -> bool:
        """It installed, and then failed by its own fault."""
        return isinstance(self.error, Broken) and self.stage != "install"

    @property
    def sampled_once(self) -> bool:
        return self.renderings is not None and self.renderings.renders == 1

    def agrees_with(self, head: "Measured") -> bool:
        return bool(self.renderings and head.renderings and agree(self.renderings, head.renderings))
