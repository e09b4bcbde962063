"""Every distinct call, in a temporary SQLite database, so that memory does not grow with them."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from operator import itemgetter
from typing import NamedTuple

from drift_bot.core.errors import Undetermined
from drift_bot.history.classify import CallOutcome
from drift_bot.history.context import Context
from drift_bot.history.dialects import StoredCall
from drift_bot.history.doubts import trace_key
from drift_bot.history.extract import Extracted
from drift_bot.history.model import Origin
from drift_bot.history.sendings import Sending

_HELD = 10_000
"""Rows between writes."""
_RERUNS: tuple[Origin, ...] = ("retry", "replay")

# A live call is one row, dated by its first sending. A retry or a replay runs the call again, so
# there each day has a row: `repeat` is 0 for live rows and the day for the others.
# `traced` has each `trace_key` that a call fits. A tool's own span, or a doubt, whose `unless` is
# among them or among the hashed ids tells of a call that is already counted.
_SCHEMA = """
CREATE TABLE uses (
    key INT, source TEXT, repeat INT, day INT, conversation INT, outcome INT, id INT,
    PRIMARY KEY (key, source, repeat)
) WITHOUT ROWID;
CREATE TABLE conversations (conversation INTEGER PRIMARY KEY, started INT);
CREATE TABLE traces (trace INTEGER PRIMARY KEY, conversation INT);
CREATE TABLE traced (call INTEGER PRIMARY KEY);
CREATE TABLE tool_runs (key INT, unless INT);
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
_ADD_TOOL_RUN = "INSERT INTO tool_runs VALUES (?, ?)"
_ADD_DOUBT = "INSERT INTO doubts VALUES (?, ?, ?, ?, ?)"
_SETTLE = """
DELETE FROM uses WHERE key IN (SELECT key FROM tool_runs WHERE unless IN traced);
DELETE FROM doubts WHERE unless IN traced OR unless IN (SELECT id FROM uses);
INSERT OR REPLACE INTO conversations
SELECT trace, started FROM traces JOIN conversations USING (conversation);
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
        self._recent: dict[int, CallOutcome] = {}
        self._records = 0
        self._started: dict[int, int] = {}
        self._uses: dict[tuple[object, ...], None] = {}
        self._database = database
        database.executescript(_SCHEMA)

    def add(self, records: list[tuple[int, int, Extracted]]) -> None:
        """Each after its file's index and its line."""
        for _, _, found in records:
            for sending in found.sendings:
                if sending.key not in self._recent:
                    self._recent[sending.key] = self._classify(sending.call)
        for file, line, found in records:
            self._add_record(file, line, found)
        if len(self._uses) + len(self._started) >= _HELD:
            self._flush()

    def _add_record(self, file: int, line: int, found: Extracted) -> None:
        self._records += 1
        rerun = None
        for context in reversed(found.contexts):
            if context.source in _RERUNS:
                rerun = context
            # The wrapper of a request that names its own source is of that source too.
            source = (rerun if rerun and rerun.time == context.time else context).source
            if context.day:
                self.days_with_data.add((context.source or source or "live", context.day))
            if context.conversation:
                self._add_conversation(context)
        for context in found.spans:
            if context.conversation:
                self._add_conversation(context)
                self._database.execute(
                    _ADD_TRACE, (hash(context.trace), hash(context.conversation))
                )
        for sending in found.sendings:
            self._add_call(sending)
        for problem, unless in found.doubts:
            encoded = problem.encode(errors="backslashreplace")
            self._database.execute(_ADD_DOUBT, (self._records, file, line, encoded, unless))

    def _add_conversation(self, context: Context) -> None:
        key, first = hash(context.conversation), context.started or context.day
        if first and first <= self._started.get(key, first):
            self._started[key] = first

    def _add_call(self, sending: Sending) -> None:
        key, context = sending.key, sending.context
        day, source, trace = context.day, context.source or "live", context.trace
        outcome = self._recent[key]
        self.sendings += 1
        if day and outcome.is_old:
            self.old_last_sent = max(self.old_last_sent, day)
            if sending.unsure:
                self.old_last_unsure = max(self.old_last_unsure, day)
        if trace:
            self._add_to_trace(trace, outcome, sending)
        repeat = (day or 0) if source in _RERUNS else 0
        number = self._ids.setdefault(outcome, len(self._ids))
        conversation = conversation_key(context)
        self._uses[key, source, repeat, day, conversation, number, hash(sending.unique_id)] = None

    def _add_to_trace(self, trace: str, outcome: CallOutcome, sending: Sending) -> None:
        own = trace_key(trace, outcome.tool, outcome.is_old)
        keys = [trace_key(trace)]
        if sending.call.ran:
            self._database.execute(_ADD_TOOL_RUN, (sending.key, own))
        else:
            keys += [trace_key(trace, outcome.tool), own]
        self._database.executemany(_ADD_TRACED, [(key,) for key in keys])

    def _flush(self) -> None:
        self._database.executemany(
            _ADD_USE, sorted(self._uses, key=itemgetter(0))
        )  # in the index's order
        self._database.executemany(_ADD_CONVERSATION, self._started.items())
        self._uses, self._started, self._recent = {}, {}, {}

    def finish(self) -> None:
        """After the last record, since a trace's spans come in any order."""
        self._flush()
        self._database.executescript(_SETTLE)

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
