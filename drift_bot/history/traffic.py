"""The `[traffic]` table that logs show. What they cannot show is left out."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, get_args

from drift_bot.core.config.cost import History
from drift_bot.core.errors import InputError
from drift_bot.core.progress import Progress
from drift_bot.history.activity import Activity, ActivityReader
from drift_bot.history.context import Context
from drift_bot.history.model import MeasuredTraffic, TrafficEvidence, Unreadable
from drift_bot.history.store import conversation_key, temporary_database
from drift_bot.history.transcripts import all_records

_SHORTEST_LOG_SECONDS = 60
_LONG_LIFETIME_SECONDS = 3600
# A log may give the usage of only some requests, as when the others were streamed.
_ENOUGH_COVERAGE = 0.8
# The log may start in the middle of some conversations, and a few requests may have no tools.
_PREFIX_QUANTILE = 0.1

_SCHEMA = """
CREATE TABLE events (
    key INT UNIQUE, evidence TEXT, conversation INT, is_named INT, time REAL,
    size INT, prefix INT, from_model INT, first_token REAL
);
CREATE TABLE traces (trace INTEGER PRIMARY KEY, conversation INT);
"""
_ADD_EVENT = """
INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (key) DO UPDATE SET time = excluded.time WHERE excluded.time < time OR time IS NULL
"""
_ADD_TRACE = "INSERT OR IGNORE INTO traces VALUES (?, ?)"
# A run of messages from the model is one request, whose input is all the messages before it.
_TO_REQUESTS = """
UPDATE events SET conversation = (SELECT conversation FROM traces WHERE trace = events.conversation)
WHERE NOT is_named;
CREATE TABLE requests AS
SELECT evidence, conversation, time, size, prefix, first_token, rowid AS serial
FROM events WHERE evidence != 'messages'
UNION ALL
SELECT evidence, conversation, time, iif(conversation, earlier, NULL), 0, NULL, serial FROM (
    SELECT *, rowid AS serial, sum(size) OVER turns - size AS earlier,
        lag(from_model) OVER turns AS follows_model
    FROM events WHERE evidence = 'messages'
    WINDOW turns AS (PARTITION BY conversation ORDER BY time, rowid)
) WHERE from_model AND follows_model IS NOT 1;
"""
_COUNT = "SELECT evidence, count(*) FROM requests GROUP BY evidence"
_TOTALS = """
SELECT count(time), max(time) - min(time), count(DISTINCT conversation), avg(first_token)
FROM requests WHERE evidence = ?
"""
_IN_ORDER = """
SELECT conversation, time, size, prefix FROM requests
WHERE evidence = ? AND conversation IS NOT NULL ORDER BY conversation, time, serial
"""


class _TimedRequest(NamedTuple):
    conversation: int
    time: float | None
    size: int | None
    prefix: int | None


class _Mean:
    def __init__(self) -> None:
        self._total = 0.0
        self.weight = 0.0

    def add(self, value: float, weight: float = 1) -> None:
        self._total += value * weight
        self.weight += weight

    @property
    def value(self) -> float | None:
        return self._total / self.weight if self.weight else None


def measure_traffic(
    paths: Sequence[Path],
    settings: History,
    progress: Progress,
    *,
    lifetime_seconds: int,
    bytes_per_token: float,
) -> MeasuredTraffic:
    with temporary_database() as database:
        unread = _store_requests(database, all_records(paths, progress), ActivityReader(settings))
        counts = dict(database.execute(_COUNT).fetchall())
        if not counts:
            raise InputError(
                f"{', '.join(map(str, paths[:3]))}: no live model request found. Give stored "
                "requests, replies with their usage, messages or traces."
            )
        enough = _ENOUGH_COVERAGE * max(counts.values())
        evidence = next(each for each in get_args(TrafficEvidence) if counts.get(each, 0) >= enough)
        dated, seconds, conversations, first_token = database.execute(
            _TOTALS, [evidence]
        ).fetchone()
        turns = _Conversations(lifetime_seconds)
        turns.read(map(_TimedRequest._make, database.execute(_IN_ORDER, [evidence])))
    per_token = 1 if evidence == "usage" else bytes_per_token
    seconds = seconds or 0
    has_rates = seconds >= _SHORTEST_LOG_SECONDS
    has_pauses = has_rates and turns.open_seconds > 0
    has_long_pauses = has_pauses and lifetime_seconds < _LONG_LIFETIME_SECONDS < seconds
    figures = {
        "requests-per-minute": _rounded(60 * (dated - 1) / seconds) if has_rates else None,
        "seconds-to-first-token": first_token and _rounded(first_token),
        # Stored messages hold neither the tools nor, as a rule, the system prompt.
        "prefix-tokens": _tokens(turns.prefix, per_token) if evidence != "messages" else None,
        "open-conversations": round(turns.open_seconds / seconds) if has_pauses else None,
        "history-tokens": _tokens(turns.history, per_token),
        "tokens-per-turn": _tokens(turns.growth.value, per_token),
        "pause-share": _rounded(turns.long_pauses / dated) if has_long_pauses else None,
    }
    return MeasuredTraffic(
        format=1,
        traffic={key: value for key, value in figures.items() if value is not None},
        left_out=tuple(key for key, value in figures.items() if value is None),
        evidence=evidence,
        requests=counts[evidence],
        undated=counts[evidence] - dated,
        conversations=conversations,
        minutes=round(seconds / 60, 1),
        lifetime_seconds=lifetime_seconds,
        bad_records=unread,
    )


class _Conversations:
    """What consecutive requests of a conversation show."""

    def __init__(self, lifetime_seconds: int) -> None:
        self._lifetime = lifetime_seconds
        self._openings: list[int] = []
        self._stated_prefix = _Mean()
        self._while_open, self._at_each_turn = _Mean(), _Mean()
        self.growth = _Mean()
        self.open_seconds = 0.0
        """The sum of the pauses that the cache outlasts, in which a deploy would cost a miss."""
        self.long_pauses = 0

    def read(self, requests: Iterable[_TimedRequest]) -> None:
        earlier = None
        for request in requests:
            if request.prefix is not None:
                self._stated_prefix.add(request.prefix)
            if earlier and earlier.conversation == request.conversation:
                self._add_turn(earlier, request)
            elif request.size:
                self._openings.append(request.size)
            earlier = request

    def _add_turn(self, earlier: _TimedRequest, later: _TimedRequest) -> None:
        pause = later.time - earlier.time if earlier.time and later.time else 0
        open_for = pause if pause <= self._lifetime else 0
        self.open_seconds += open_for
        self.long_pauses += self._lifetime < pause <= _LONG_LIFETIME_SECONDS
        if earlier.size is not None:
            self._at_each_turn.add(earlier.size)
            self._while_open.add(earlier.size, open_for)
            # One that shrinks was summarised, or is another agent's.
            if later.size is not None and later.size > earlier.size:
                self.growth.add(later.size - earlier.size)

    @property
    def prefix(self) -> float | None:
        """Where only totals are known, the size of a small first request stands for it."""
        if self._stated_prefix.weight or not self._openings:
            return self._stated_prefix.value
        return sorted(self._openings)[int(_PREFIX_QUANTILE * len(self._openings))]

    @property
    def history(self) -> float | None:
        """What a conversation has cached at a random moment, beyond the prefix."""
        cached = self._while_open.value or self._at_each_turn.value
        return None if cached is None else max(0, cached - (self.prefix or 0))


def _store_requests(
    database: sqlite3.Connection, records: Iterator[tuple[int, int, object]], reader: ActivityReader
) -> int:
    """Gives the number of records that could not be read."""
    database.executescript(_SCHEMA)
    unread = 0
    for _, _, record in records:
        if isinstance(record, Unreadable):
            unread += 1
            continue
        try:
            for found in reader.read(record):
                _store(database, found)
        except RecursionError:
            unread += 1
    database.executescript(_TO_REQUESTS)
    return unread


def _store(database: sqlite3.Connection, found: Activity | Context) -> None:
    if isinstance(found, Context):
        if found.trace and found.conversation:
            database.execute(_ADD_TRACE, (hash(found.trace), hash(found.conversation)))
    elif found.context.source in (None, "live"):
        key, evidence, context, *measures = found
        where = conversation_key(context), bool(context.conversation), context.time
        database.execute(_ADD_EVENT, (key, evidence, *where, *measures))


def _tokens(size: float | None, per_token: float) -> int | None:
    return None if size is None else round(size / per_token)


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
