"""What stored calls say about a block. Counts and names only, never an argument's value."""

import datetime
from typing import Literal

import msgspec

Origin = Literal["live", "retry", "replay", "other"]
"""`other` is a value that `[history.sources]` does not name."""
SOURCES: tuple[Origin, ...] = ("live", "retry", "replay")
LegacyReason = Literal["removed", "deprecated", "replaced"]
TrafficEvidence = Literal["usage", "bodies", "messages"]
"""What tells of the requests in a log, best first."""


class Tally(msgspec.Struct, frozen=True, kw_only=True):
    """Calls to one tool that share one problem."""

    tool: str
    reason: str
    """A plain sentence fragment, made from the schemas alone."""
    calls: int


class Replay(msgspec.Struct, frozen=True, kw_only=True):
    """Stored calls tried on head's tools."""

    calls: int
    """Each counted once, however many turns re-sent it."""
    rejected: int
    """Calls that base accepted and head does not."""
    legacy: int = 0
    """Calls that use a removed or deprecated field or tool, accepted or not; hybrids apart."""
    hybrid: int = 0
    """Calls that carry a legacy field and its replacement. They can be silently wrong."""
    already_rejected: int = 0
    """Calls that neither side accepts, calls to unknown tools included."""
    unchecked: int = 0
    """Calls that could not be judged. Any of them may be rejected."""
    bad_records: int = 0
    """Records that could not be read, or that name a tool and hold no call in a known form."""
    rejections: tuple[Tally, ...] = ()
    """The commonest reasons behind `rejected`."""


class BadRecord(msgspec.Struct, frozen=True, kw_only=True):
    file: str
    line: int
    """In a database, the rowid."""
    problem: str


class LegacyField(msgspec.Struct, frozen=True, kw_only=True):
    tool: str
    field: str | None
    """A dotted name; None when the whole tool is legacy."""
    why: LegacyReason
    replaced_by: tuple[str, ...]
    calls: int


class Day(msgspec.Struct, frozen=True, kw_only=True):
    """One source on one UTC day. A day without data has no row."""

    date: datetime.date
    source: Origin
    calls: int
    legacy: int
    """Here and in `Age`, with hybrids, and calls that fit the old tools and not the new ones."""


class Age(msgspec.Struct, frozen=True, kw_only=True):
    """Live calls made when their conversation was this many days old."""

    from_days: int
    to_days: int | None
    calls: int
    legacy: int


class Rebound(msgspec.Struct, frozen=True, kw_only=True):
    """A source whose legacy rate went back up."""

    source: Origin
    dates: tuple[datetime.date, ...]
    period_days: int | None


class SourceStatus(msgspec.Struct, frozen=True, kw_only=True):
    """Whether a source has stopped sending legacy calls."""

    source: Origin
    state: Literal["quiet", "waiting", "sending", "no-data", "absent"]
    last_legacy: datetime.date | None = None
    quiet_on: datetime.date | None = None
    """When its quiet period ended or, unless it is `quiet`, an estimate of when it will."""
    detail: str = ""


class Retirement(msgspec.Struct, frozen=True, kw_only=True):
    safe: bool
    date: datetime.date | None = None
    """When it became safe or, if it is not, an estimate of when it will."""
    blockers: tuple[str, ...] = ()


class Survey(msgspec.Struct, frozen=True, kw_only=True):
    """What `drift-bot history` finds. Format 1 only ever gains fields."""

    format: Literal[1]
    calls: int
    """The sum of the five kinds that follow."""
    valid: int
    rejected: int
    legacy: int
    hybrid: int
    unchecked: int
    resent: int
    """Further sendings of calls that are already counted."""
    refused: int
    """All that the new tools reject: `rejected`, and some legacy and hybrid calls."""
    newly_refused: int | None
    """Of those, what the old tools accepted; None if they were not given."""
    rejections: tuple[Tally, ...]
    fields: tuple[LegacyField, ...]
    days: tuple[Day, ...]
    undated: int
    ages: tuple[Age, ...]
    rebounds: tuple[Rebound, ...]
    quiet_days: int
    sources: tuple[SourceStatus, ...]
    retirement: Retirement | None
    """None when no field, tool or call is of the old shape."""
    bad_records: int
    first_bad_records: tuple[BadRecord, ...]
    notes: tuple[str, ...]


class MeasuredTraffic(msgspec.Struct, frozen=True, kw_only=True):
    """What `drift-bot history --traffic` finds."""

    format: Literal[1]
    traffic: dict[str, float]
    """By the keys of `[traffic]`."""
    left_out: tuple[str, ...]
    evidence: TrafficEvidence
    requests: int
    undated: int
    conversations: int
    minutes: float
    lifetime_seconds: int
    """Of the cache, which decides how long a conversation stays open."""
    bad_records: int
