"""The `[traffic]` table that logs show. What they cannot show is left out."""

import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

from drift_bot.block.encoding import Json
from drift_bot.core.config.tables import History
from drift_bot.core.errors import InputError
from drift_bot.core.progress import Progress
from drift_bot.history.model import MeasuredTraffic, TrafficEvidence, Unreadable
from drift_bot.history.reader import all_records
from drift_bot.history.requests import RequestFinder
from drift_bot.history.store import temporary_database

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
FROM requests
"""
# A turn is a request with the next one of its conversation. A deploy costs a miss only in a pause
# that the cache outlasts, so that pause is the weight of the request's size.
_TURNS = """
SELECT total(open_for), sum(pause > :lifetime AND pause <= :long_lifetime),
    coalesce(total(size * open_for) / total(iif(size IS NULL, 0, open_for)), avg(size)),
    avg(iif(next_size > size, next_size - size, NULL))  -- else summarised, or another agent's
FROM (
    SELECT *, iif(pause <= :lifetime, pause, 0) AS open_for FROM (
        SELECT size, lead(size) OVER turns AS next_size, lead(1) OVER turns AS has_next,
            coalesce(lead(time) OVER turns - time, 0) AS pause
        FROM requests WINDOW turns AS (PARTITION BY conversation ORDER BY time, serial)
    ) WHERE has_next
)
"""
_STATED_PREFIX = "SELECT avg(prefix) FROM requests"
_OPENINGS = """
SELECT size FROM (
    SELECT size, row_number() OVER (PARTITION BY conversation ORDER BY time, serial) AS number
    FROM requests
) WHERE number = 1 AND size ORDER BY size
"""


def measure_traffic(
    paths: Sequence[Path],
    settings: History,
    progress: Progress,
    *,
    lifetime_seconds: int,
    bytes_per_token: float,
) -> MeasuredTraffic:
    with temporary_database() as database:
        database.executescript(_SCHEMA)
        unread = _store_events(database, all_records(paths, progress), RequestFinder(settings))
        database.executescript(_TO_REQUESTS)
        counts = dict(database.execute(_COUNT).fetchall())
        if not counts:
            raise InputError(
                f"{', '.join(map(str, paths[:3]))}: no live model request found. Give stored "
                "requests, replies with their usage, messages or traces."
            )
        # Use one kind of evidence, so that no request counts twice: the best that covers enough.
        enough = _ENOUGH_COVERAGE * max(counts.values())
        evidence = next(each for each in get_args(TrafficEvidence) if counts.get(each, 0) >= enough)
        database.execute("DELETE FROM requests WHERE evidence != ?", [evidence])
        dated, seconds, conversations, first_token = database.execute(_TOTALS).fetchone()
        database.execute("DELETE FROM requests WHERE conversation IS NULL")
        limits = {"lifetime": lifetime_seconds, "long_lifetime": _LONG_LIFETIME_SECONDS}
        open_seconds, long_pauses, cached, growth = database.execute(_TURNS, limits).fetchone()
        prefix = _prefix_size(database)
    history = None if cached is None else max(0, cached - (prefix or 0))
    per_token = 1 if evidence == "usage" else bytes_per_token
    seconds = seconds or 0
    has_rates = seconds >= _SHORTEST_LOG_SECONDS
    has_pauses = has_rates and open_seconds > 0
    has_long_pauses = has_pauses and lifetime_seconds < _LONG_LIFETIME_SECONDS < seconds
    figures = {
        "requests-per-minute": _rounded(60 * (dated - 1) / seconds) if has_rates else None,
        "seconds-to-first-token": first_token and _rounded(first_token),
        # Stored messages hold neither the tools nor, as a rule, the system prompt.
        "prefix-tokens": _tokens(prefix, per_token) if evidence != "messages" else None,
        "open-conversations": round(open_seconds / seconds) if has_pauses else None,
        "history-tokens": _tokens(history, per_token),
        "tokens-per-turn": _tokens(growth, per_token),
        "pause-share": _rounded(long_pauses / dated) if has_long_pauses else None,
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


def _prefix_size(database: sqlite3.Connection) -> float | None:
    """Where only totals are known, the size of a small first request stands for it."""
    stated: float | None = database.execute(_STATED_PREFIX).fetchone()[0]
    if stated is not None:
        return stated
    openings = [size for [size] in database.execute(_OPENINGS)]
    return openings[int(_PREFIX_QUANTILE * len(openings))] if openings else None


def _store_events(
    database: sqlite3.Connection, records: Iterator[tuple[int, int, Json]], finder: RequestFinder
) -> int:
    """Gives the number of records that could not be read."""
    unread = 0
    for _, _, record in records:
        if isinstance(record, Unreadable) or not finder.walk(record):
            unread += 1
        for span in finder.spans:
            database.execute(_ADD_TRACE, (hash(span.trace), hash(span.conversation)))
        for key, evidence, context, *measures in finder.events:
            if context.source in (None, "live"):
                where = context.conversation_key, bool(context.conversation), context.time
                database.execute(_ADD_EVENT, (key, evidence, *where, *measures))
        finder.spans, finder.events = [], []
    return unread


def _tokens(size: float | None, per_token: float) -> int | None:
    return None if size is None else round(size / per_token)


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
