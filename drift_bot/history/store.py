"""Every distinct call, in a temporary SQLite database, so that memory does not grow with them."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from drift_bot.core.errors import Undetermined
from drift_bot.history.classify import CallOutcome
from drift_bot.history.context import Context
from drift_bot.history.dialects import StoredCall
from drift_bot.history.extract import Extracted, Sending
from drift_bot.history.model import Origin

_BATCH = 1000
"""Records between writes."""
_REMEMBERED = 100_000

# A live call is one row, dated by its first sending. A retry or a replay runs the call again, so
# there each day has a row: `repeat` is 0 for live rows and the day for the others.
# `traced` has a hash of each trace with each tool that the model called in it. A tool's own span,
# or a doubt, whose `unless` is among them tells of a call that is already counted.
_SCHEMA = """
CREATE TABLE uses (
    key INT, source TEXT, repeat INT, day INT, conversation INT, outcome INT, unless INT,
    PRIMARY KEY (key, source, repeat)
) WITHOUT ROWID;
CREATE TABLE conversations (conversation INTEGER PRIMARY KEY, started INT);
CREATE TABLE traces (trace INTEGER PRIMARY KEY, conversation INT);
CREATE TABLE traced (call INTEGER PRIMARY KEY);
CREATE TABLE doubts (record INT, file INT, line INT, problem BLOB, unless INT);
"""
_ADD_USE = """
INSERT INTO uses VALUES (?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (key, source, repeat) DO UPDATE
SET day = excluded.day, conversation = excluded.conversation
WHERE excluded.day < day OR day IS NULL
"""
_ADD_CONVERSATION = """
INSERT INTO conversations VALUES (?, ?)
ON CONFLICT (conversation) DO UPDATE SET started = min(started, excluded.started)
"""
_ADD_TRACE = "INSERT OR IGNORE INTO traces VALUES (?, ?)"
_ADD_TRACED = "INSERT OR IGNORE INTO traced VALUES (?)"
_ADD_DOUBT = "INSERT INTO doubts VALUES (?, ?, ?, ?, ?)"
_JOIN_TRACES = """
UPDATE uses SET conversation = (SELECT conversation FROM traces WHERE trace = uses.conversation)
WHERE conversation IN (SELECT trace FROM traces);
DELETE FROM uses WHERE unless IN traced;
DELETE FROM doubts WHERE unless IN traced;
"""
_COUNT_CALLS = "SELECT outcome, count(*) FROM (SELECT outcome FROM uses GROUP BY key) GROUP BY 1"
_COUNT_USES = """
SELECT source, day, max(0, day - started), outcome IN old_outcomes, count(*)
FROM uses LEFT JOIN conversations USING (conversation) GROUP BY 1, 2, 3, 4
"""
_COUNT_DOUBTED = "SELECT count(DISTINCT record) FROM doubts"
_FIRST_DOUBTED = (
    "SELECT file, line, problem, min(rowid) FROM doubts GROUP BY record ORDER BY 4 LIMIT ?"
)


class Uses(NamedTuple):
    source: Origin
    day: int | None
    age: int | None
    """Of the conversation on that day."""
    is_old: bool
    calls: int


@contextmanager
def temporary_database() -> Iterator[sqlite3.Connection]:
    try:
        # The empty name gives a private file that is deleted even if we are killed.
        with closing(sqlite3.connect("")) as database:
            database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -65536")
            yield database
    except sqlite3.OperationalError as error:
        raise Undetermined(f"cannot keep count of calls in a temporary file: {error}.") from error


def conversation_key(context: Context) -> int | None:
    """A trace stands for its conversation, which another of its spans may name."""
    name = context.conversation or context.trace
    return hash(name) if name else None


class CallStore:
    def __init__(
        self, database: sqlite3.Connection, classify: Callable[[StoredCall], CallOutcome]
    ) -> None:
        self.sendings = 0
        self.days_with_data: set[tuple[Origin, int]] = set()
        self.old_last_sent = 0
        """The last day on which any request held a legacy call, new or re-sent."""
        self.old_last_unsure = 0
        """The same, for calls of which a re-sending cannot be told from a new call."""
        self._classify = classify
        self._ids: dict[CallOutcome, int] = {}
        self._recent: dict[int, tuple[CallOutcome, object]] = {}
        self._records = 0
        statements = _ADD_USE, _ADD_CONVERSATION, _ADD_TRACE, _ADD_TRACED, _ADD_DOUBT
        self._rows: dict[str, list[tuple[object, ...]]] = {each: [] for each in statements}
        self._database = database
        database.executescript(_SCHEMA)

    def add(self, found: Extracted, file: int, line: int) -> None:
        self._records += 1
        for context in found.contexts:
            self._add_context(context)
        for sending in found.sendings:
            self._add_call(sending)
        for doubt in found.doubts:
            unless = hash((doubt.trace, doubt.tool)) if doubt.trace else None
            problem = doubt.problem.encode(errors="backslashreplace")
            self._rows[_ADD_DOUBT].append((self._records, file, line, problem, unless))
        if self._records % _BATCH == 0:
            self._flush()

    def _add_context(self, context: Context) -> None:
        if day := context.day:
            self.days_with_data.add((context.source or "live", day))
        if context.conversation and (first := context.started or day):
            self._rows[_ADD_CONVERSATION].append((hash(context.conversation), first))
        if context.conversation and context.trace:
            self._rows[_ADD_TRACE].append((hash(context.trace), hash(context.conversation)))

    def _add_call(self, sending: Sending) -> None:
        key, call, context = sending.key, sending.call, sending.context
        day, source = context.day, context.source or "live"
        occasion = day, source, context.conversation, context.trace, call.ran
        outcome, last_occasion = self._recent.get(key) or (self._classify(call), None)
        self.sendings += 1
        if occasion == last_occasion:
            return
        if len(self._recent) >= _REMEMBERED:
            self._recent.clear()
        self._recent[key] = outcome, occasion
        if day and outcome.is_old:
            self.old_last_sent = max(self.old_last_sent, day)
            self.old_last_unsure = max(self.old_last_unsure, day if sending.unsure else 0)
        in_trace = hash((context.trace, outcome.tool)) if context.trace else None
        if in_trace and not call.ran:
            self._rows[_ADD_TRACED].append((in_trace,))
        repeat = (day or 0) if source in ("retry", "replay") else 0
        number = self._ids.setdefault(outcome, len(self._ids))
        unless = in_trace if call.ran else None
        row = key, source, repeat, day, conversation_key(context), number, unless
        self._rows[_ADD_USE].append(row)

    def _flush(self) -> None:
        for statement, rows in self._rows.items():
            self._database.executemany(statement, dict.fromkeys(rows))
            rows.clear()

    def finish(self) -> None:
        """After the last record, since a trace's spans come in any order."""
        self._flush()
        self._database.executescript(_JOIN_TRACES)

    def outcomes(self) -> Counter[CallOutcome]:
        """How many distinct calls had each."""
        known = list(self._ids)
        return Counter({known[id_]: count for id_, count in self._database.execute(_COUNT_CALLS)})

    def uses(self) -> list[Uses]:
        old = [(number,) for outcome, number in self._ids.items() if outcome.is_old]
        self._database.execute("CREATE TABLE old_outcomes (outcome INTEGER PRIMARY KEY)")
        self._database.executemany("INSERT INTO old_outcomes VALUES (?)", old)
        return [Uses(*row) for row in self._database.execute(_COUNT_USES)]

    def doubted(self, most: int) -> tuple[int, list[tuple[int, int, str]]]:
        """How many records are in doubt, and the file, line and problem of the first of them."""
        [count] = self._database.execute(_COUNT_DOUBTED).fetchone()
        rows = self._database.execute(_FIRST_DOUBTED, (most,))
        return count, [(file, line, problem.decode()) for file, line, problem, _ in rows]
