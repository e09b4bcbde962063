"""What a scan covers, finds and remembers, and the files that carry that between stages and scans.

Format 1 only ever gains fields that have defaults.
"""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from drift_bot.block import Verdict, compact, sha256
from drift_bot.core import files, limits
from drift_bot.core.config.model import Config
from drift_bot.report import codec
from drift_bot.report.model import Failure, Report, Side

MOST_SHARDS = 256  # GitHub's limit on the jobs of one matrix

T = TypeVar("T")
FleetVerdict = Literal[Verdict, "missing"]
ProblemKind = Literal["failure", "drift", "unstable", "pin", "forecast"]
NoForecast = Literal["no-dependencies", "own-install", "remote"]


class CurrentTarget(msgspec.Struct):
    """A target, or one more agent or server of it, as the default branch renders it today."""

    name: str
    parent: str | None = None
    """The configured target, where `name` is TARGET/LABEL."""
    side: Side | None = None
    failure: Failure | None = None
    broken: bool = False
    """The failure is the tree's own, and not a time-out or an outage."""
    pin_mismatch: str | None = None
    no_forecast: NoForecast | None = None
    requests: int = 0
    """How many model requests were compared. 0 where only the tools were seen."""
    keeps_missing: bool = False
    """Its own requests do not extend one another, so the cache misses with no update at all."""
    contained: bool | None = None
    refused: tuple[str, ...] = ()
    """Both as in a report's `coverage`."""

    @property
    def configured_name(self) -> str:
        return self.parent or self.name

    @property
    def can_be_forecast(self) -> bool:
        return self.side is not None and self.no_forecast is None


class Problem(msgspec.Struct, frozen=True):
    kind: ProblemKind
    verdict: FleetVerdict
    summary: str
    target: str | None = None
    passes: bool = False
    """It is allowed or accepted, its source alone caused it, or it could never be measured."""


class ForecastCost(msgspec.Struct, frozen=True, kw_only=True):
    """Of taking the forecast updates, summed over the targets that have each figure."""

    per_miss_usd: float | None = None
    one_off_usd: float | None = None
    monthly_growth_usd: float | None = None
    monthly_loss_usd: float | None = None
    """From caches that would keep missing."""
    unpriced: int = 0
    """Drifting targets with no dollar figure."""
    without_traffic: int = 0
    """Those with a price for a miss and none for the deploy."""


class RepositoryReport(msgspec.Struct):
    name: str
    verdict: FleetVerdict = "missing"
    passes: bool = False
    problems: list[Problem] = []
    cost: ForecastCost = ForecastCost()
    commit: str | None = None
    targets: list[CurrentTarget] = []
    forecast: Report | None = None
    drift: Report | None = None
    """The last scan against this one. It stays until the branch or the block moves again."""
    first_scan: bool = False
    """There was no earlier scan, so drift on the branch could not be looked for."""
    set_up_by_scan: str | None = None
    """Where it has no config, what the scan's own search saw, as in "2 of 3 agents"."""
    error: str | None = None
    """Why the scan of this repository did not finish."""
    output: str = ""
    issue_url: str | None = None


class PackageDrift(msgspec.Struct, frozen=True):
    name: str
    verdict: Verdict
    """The worst among the targets in which it is a culprit."""
    repositories: tuple[str, ...]


class Skipped(msgspec.Struct, frozen=True):
    name: str
    reason: str


class FleetReport(msgspec.Struct, kw_only=True):
    format: Literal[1]
    verdict: FleetVerdict
    repositories: tuple[RepositoryReport, ...]
    """Worst first."""
    packages: tuple[PackageDrift, ...] = ()
    cost: ForecastCost = ForecastCost()
    skipped: tuple[Skipped, ...] = ()
    issue_url: str | None = None
    version: str | None = None


class SeenTarget(msgspec.Struct, kw_only=True):
    """What a scan remembers of one target, agent or server."""

    side: Side
    block: str
    """The tools as JSON text, with the values that change on every run masked."""
    packages: dict[str, str] = {}
    parent: str | None = None
    whole: str | None = None
    """The same with its requests or instructions. None in the state of drift-bot 1.0."""
    cut_short: bool = False
    crashed: bool = False
    course: dict[str, object] = {}
    """The fields of a `Course`, which decide how many requests can be compared. Some states have
    only two of them, above."""
    remote: bool = False
    commit: str | None = None
    """Where it was seen, if the scans since then have failed on it or left it out."""


class FoundSetUp(msgspec.Struct, frozen=True):
    """What `init`'s search gave for a repository that has no config."""

    targets: dict[str, dict[str, Any]]
    seen: str


class Snapshot(msgspec.Struct, kw_only=True):
    """What the next scan of a repository compares with."""

    format: Literal[1]
    commit: str
    targets: dict[str, SeenTarget] = {}
    drift: Report | None = None
    found: FoundSetUp | None = None

    def by_label(self, target: str) -> dict[str, SeenTarget]:
        """Give a configured target's entries. Its first agent has the label ""."""
        entries = {}
        for name, seen in self.targets.items():
            if (seen.parent or name) == target:
                entries[name.removeprefix(target).removeprefix("/")] = seen
        return entries


class ScanResult(msgspec.Struct, kw_only=True):
    """What a measuring process hands back. It ran scanned code, so this is untrusted."""

    format: Literal[1]
    plan: str
    repository: RepositoryReport
    snapshot: Snapshot | None = None
    has_no_targets: bool = False
    """It has no config, and the scan could not set it up."""


class RepositoryAddress(msgspec.Struct, frozen=True):
    kind: Literal["github", "url", "path"]
    name: str
    """As reports show it: `owner/name`, a URL without credentials, or a path as it was given."""
    location: str

    @property
    def key(self) -> str:
        """A file name that is the same however the repository was spelled."""
        identity = self.location if self.kind == "path" else self.name.casefold()
        readable = re.sub(r"[^a-z0-9]+", "-", identity.lower())[-40:].strip("-")
        return f"{readable}-{sha256(compact(identity))[:12]}"


class ScanSettings(msgspec.Struct, frozen=True, kw_only=True):
    """How every repository is measured."""

    time_limit: float = limits.SCAN_SECONDS
    latest: bool = False
    blame: bool = True
    cache: bool = True
    names: tuple[str, ...] = ()
    keys: dict[str, Any] = {}


class PlannedRepository(msgspec.Struct, frozen=True):
    source: RepositoryAddress
    config: Config | None = None
    """For use if the repository is not set up."""
    named: bool = True
    """False if it is only here as part of an organisation."""


class ScanPlan(msgspec.Struct, frozen=True, kw_only=True):
    format: Literal[1]
    id: str
    """Results carry it, so that those of another run are never taken for this one's."""
    entries: Annotated[tuple[PlannedRepository, ...], msgspec.Meta(min_length=1)]
    settings: ScanSettings
    shards: Annotated[int, msgspec.Meta(ge=1, le=MOST_SHARDS)] = 1
    """Entry N belongs to shard N % shards."""
    skipped: tuple[Skipped, ...] = ()


class ScanJob(msgspec.Struct):
    """All that a measuring process is told. It holds no address and no credential."""

    format: Literal[1]
    plan: str
    name: str
    settings: ScanSettings
    config: Config | None = None
    previous: Snapshot | None = None
    fetch_error: str | None = None
    fetch_output: str = ""


def read(path: Path, kind: type[T]) -> T:
    return codec.load(path, kind, "scan")


def write(path: Path, document: msgspec.Struct) -> None:
    files.write_whole(path, codec.dump_report(document).encode())
