"""The report: everything that a run found out. Every output is a view of it.

Format 1 only ever gains fields, and each new field has a default, so old reports stay readable.
"""

from typing import Literal

import msgspec

from drift_bot.block import DialectName, Finding, Instability, Span, Verdict
from drift_bot.block.offsets import Divergence
from drift_bot.history.model import Replay
from drift_bot.impact.model import Impact

Cause = Literal["dependencies", "source", "both"]
Fix = Literal["cures-instability", "mends-rule"]
Waiver = Literal["source", "security", "fix", "fail-on", "tolerated", "pinned", "accepted"]


class Commits(msgspec.Struct, frozen=True):
    base: str | None = None
    head: str | None = None
    pr_head: str | None = None


class Side(msgspec.Struct, frozen=True, kw_only=True):
    """One side's block."""

    fingerprint: str
    bytes: int
    stable: bool | None = None
    """None where only one sample exists, as in `diff`."""
    content_fingerprint: str | None = None
    dialect: DialectName | None = None
    offset_map: tuple[Span, ...] = ()
    samples: int = 1
    instabilities: tuple[Instability, ...] = ()
    runtime: str | None = None
    """Such as "python 3.12.1"."""
    lock: str | None = None
    package_ecosystem: str | None = None
    """What Dependabot's config calls the kind of lock that was installed."""
    locked: bool = True
    """False when the installer chose some versions at the time of the run."""
    cached: bool = False
    parts: dict[str, str] = {}
    """A digest of each compared part beside the tools, such as the system prompt."""
    digest: str | None = None
    """Of the tools and `parts` together. With no parts, it is the fingerprint."""
    depth: int = 0
    """How far the script could go: 3 in a run that reaches nothing, 2 in one with a `network`, 1 in
    one that is not contained. 0 where there was no script."""
    first_request: dict[str, str] = {}
    """Like `parts`, for what is the same at any depth."""


class Coverage(msgspec.Struct, frozen=True, kw_only=True):
    """What was compared, counted on head."""

    sees: Literal["tools", "requests"]
    """`tools` where the source shows the tool definitions and nothing else of a request."""
    agents: int = 1
    """How many entries the configured target has in the report, this one included."""
    tools: int = 0
    requests: int = 0
    samples: int = 1
    not_compared: tuple[str, ...] = ()
    """Whole sentences on what was seen or expected, and not compared."""
    contained: bool | None = None
    """Whether the runs were in a sandbox. None where nothing was run."""
    refused: tuple[str, ...] = ()
    """What either side tried to reach and could not, as `host:port`."""
    partial: bool = False
    """Both sides ended early, and the target's `partial` setting excused that."""


class PackageChange(msgspec.Struct, frozen=True):
    """A version is None on the side that lacks the package."""

    name: str
    base: str | None
    head: str | None


class Culprit(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    base: str | None
    head: str | None
    moves_with: tuple[str, ...] = ()
    """Packages that it pins exactly, or that came or went with it."""
    via: tuple[str, ...] = ()
    """The direct dependencies that pull it in; empty when it is one itself."""
    held_with: tuple[str, ...] = ()
    """Packages that did no harm, and whose version bounds keep them back with it."""
    bound: str | None = None
    """The range that is known to leave the drift out, such as "<2.12"."""


class Blame(msgspec.Struct, frozen=True, kw_only=True):
    culprits: tuple[Culprit, ...] = ()
    suspects: tuple[str, ...] = ()
    """Neither convicted nor cleared, for the reason in `note`."""
    innocent: int = 0
    confirmed: bool = False
    """Head with the culprits held back was seen to give base's bytes."""
    hold: str | None = None
    """The command or constraint that holds the culprits back."""
    held: tuple[str, ...] = ()
    """Every package that stays behind when the culprits are held back."""
    field_culprits: tuple[str, ...] = ()
    """The packages behind a change to MCP fields that the model is not sent."""
    renders: int = 0
    note: str | None = None


class Failure(msgspec.Struct, frozen=True, kw_only=True):
    side: Literal["base", "head"]
    stage: Literal["checkout", "install", "build", "render"]
    message: str
    output: str = ""
    own_fault: bool = False
    """The side itself is broken, so that running it again would not help."""
    missing_setting: str | None = None
    """A variable that the program asked for, and that the target's `env` does not set."""


class DependencyEffect(msgspec.Struct, frozen=True, kw_only=True):
    """Head's source on base's dependencies, against head: what the gate judges in a mixed PR."""

    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    fix: Fix | None = None


class FirstDrift(msgspec.Struct, frozen=True, kw_only=True):
    """A bisection of one culprit's releases. Drift can revert: others were not measured."""

    name: str
    first_drifting: str | None = None
    newest_safe: str | None = None
    """Measured to change nothing. Only `unmeasured` releases lie between it and the first."""
    safe: tuple[str, ...] = ()
    drifting: tuple[str, ...] = ()
    unmeasured: tuple[str, ...] = ()
    note: str | None = None


class Forecast(msgspec.Struct, frozen=True, kw_only=True):
    bisections: tuple[FirstDrift, ...] = ()
    free: tuple[PackageChange, ...] = ()
    """Updates that were measured, together, to change nothing."""


class TargetReport(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    verdict: Verdict
    """Base against head, whatever caused the difference."""
    label: str | None = None
    passes: bool = False
    waiver: Waiver | None = None
    """Why the gate passes a target that is neither clean nor new."""
    cause: Cause | None = None
    """None when nothing differs. `source` means that the dependencies did nothing."""
    skipped: bool = False
    path: str = "."
    base: Side | None = None
    head: Side | None = None
    divergence: Divergence | None = None
    findings: tuple[Finding, ...] = ()
    fix: Fix | None = None
    dependency_effect: DependencyEffect | None = None
    """Set when source and dependencies both changed and could be told apart."""
    dependency_digest: str | None = None
    """Of head's dependency files: what an acceptance is bound to when head has no block."""
    pinned: bool = False
    """This change updates the pin file, and the pin matches head's block."""
    failures: tuple[Failure, ...] = ()
    packages: tuple[PackageChange, ...] = ()
    culprits: tuple[str, ...] = ()
    blame: Blame | None = None
    canonical_absorbs: bool | None = None
    """Whether both blocks have one canonical form; None when there is no drift."""
    impact: Impact | None = None
    replay: Replay | None = None
    forecast: Forecast | None = None
    not_measured: tuple[str, ...] = ()
    """Dependency or runtime files that changed and that the install does not read."""
    edited: tuple[str, ...] = ()
    """Where the source is a cause: the changed source files that the program read."""
    unwatched: bool = False
    """It stands for an updated project that talks to a model, and that no target runs on."""
    notes: tuple[str, ...] = ()
    coverage: Coverage | None = None
    parent: str | None = None
    """For an entry named TARGET/LABEL, such as a second agent: the configured target."""
    audience: Literal["own", "published"] = "own"
    """`published` is an MCP server with no `model`: other people's agents pay for its cache."""

    @property
    def configured_name(self) -> str:
        return self.parent or self.name

    @property
    def sees_requests(self) -> bool:
        return self.coverage is not None and self.coverage.sees == "requests"


class Report(msgspec.Struct, frozen=True, kw_only=True):
    format: Literal[1]
    verdict: Verdict
    commits: Commits
    targets: tuple[TargetReport, ...]
    version: str | None = None
    """Of the drift-bot that measured."""
