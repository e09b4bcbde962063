"""What `drift-bot batch` found out. Like a report, format 1 only ever gains fields."""

from typing import Literal

import msgspec

from drift_bot.core.config.tables import Batch
from drift_bot.github.update_bots import FullLimit
from drift_bot.report.model import Report


class Queued(msgspec.Struct):
    """A pull request, or a local branch, that waits for a batch."""

    number: int
    title: str
    head: str
    age_days: float
    """Counted from the first pull request that it replaced."""
    branch: str | None = None
    """Set for a local branch, whose `number` is only its place in the list."""
    left_out: str | None = None
    """Why it is not part of the batch."""
    measurement_failed: bool = False
    report: Report | None = None
    """Of this pull request alone, against the default branch."""
    cancelled_out: bool = False
    """It changes the block alone, and none of those changes is in the batch's block."""

    @property
    def name(self) -> str:
        return self.branch or f"#{self.number}"


class DeployCost(msgspec.Struct, frozen=True, kw_only=True):
    cold_windows: int
    """How many deploys would empty the prompt cache."""
    one_off_usd: float | None
    per_miss_usd: float | None
    """Summed over the cold windows."""


class Grouping(msgspec.Struct, frozen=True, kw_only=True):
    """Settings that make an update bot group the packages seen to drift."""

    packages: tuple[str, ...]
    dependabot: str
    renovate: str


class Release(msgspec.Struct, kw_only=True):
    dry_run: bool
    schedule: Batch
    due: str | None = None
    """Why the batch is due; None if it is not."""
    released: list[int] = []
    kept_back: dict[int, str] = {}
    failures: list[str] = []


class BatchReport(msgspec.Struct, kw_only=True):
    """Filled in step by step: the members alone, then together, then the figures and release."""

    format: Literal[1]
    repository: str
    branch: str
    pulls: list[Queued] = []
    combined: Report | None = None
    """Of all the members together; None when there are none."""
    separately: DeployCost | None = None
    together: DeployCost | None = None
    saving_usd: float | None = None
    grouping: Grouping | None = None
    full_limits: list[FullLimit] = []
    release: Release | None = None

    @property
    def members(self) -> list[Queued]:
        return [pull for pull in self.pulls if pull.left_out is None]
