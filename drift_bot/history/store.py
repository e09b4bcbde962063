"""Counts the distinct calls in logs, in a temporary SQLite database so that memory stays flat."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import count, islice
from operator import itemgetter
from pathlib import Path

from drift_bot.core.config.tables import History
from drift_bot.core.errors import Undetermined
from drift_bot.core.progress import Progress
from drift_bot.history.classify import Classifier, Judgement
from drift_bot.history.extract import Extracted, Extractor, Sending
from drift_bot.history.hidden_calls import trace_key
from drift_bot.history.model import BadRecord
from drift_bot.history.reader import all_records
from drift_bot.history.timeline import NO_CALLS, Share, Timeline

_BATCH = 100
_ROWS_BETWEEN_WRITES = 10_000
_RERUNS = ("retry", "replay")

# A live call is one row, dated by its first sending. A retry or a replay runs the call again, so
# there each day has a row: `repeat` is 0 for live rows and the day for the others.
# `traced` has each `trace_key` that a call fits. A tool's own span, or a hidden call, whose
# `unless` is among them or among the hashed ids tells of a call that is already counted.
_SCHEMA = """
CREATE TABLE uses (
    key INT, source TEXT, repeat INT, day INT, conversation INT, outcome INT, is_old INT,
    id INT, unless INT, PRIMARY KEY (key, source, repeat)
) WITHOUT ROWID;
CREATE TABLE conversations (conversation INTEGER PRIMARY KEY, started INT);
CREATE TABLE traced (call INTEGER PRIMARY KEY);
CREATE TABLE hidden (record INT, file INT, line INT, problem BLOB, unless INT);
"""
_ADD_USE = """INSERT INTO uses VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (key, source, repeat)
DO UPDATE SET day = excluded.day, conversation = excluded.conversation
WHERE excluded.day < day OR day IS NULL"""
_ADD_CONVERSATION = """INSERT INTO conversations VALUES (?, ?)
ON CONFLICT (conversation) DO UPDATE SET started = min(started, excluded.started)"""
_ADD_HIDDEN = "INSERT INTO hidden VALUES (?, ?, ?, ?, ?)"
_ADD_TRACED = "INSERT OR IGNORE INTO traced VALUES (?)"
ADD_TRACE = "INSERT OR IGNORE INTO traces VALUES (?, ?)"
# This has to wait for the end, since the spans of a trace come in any order.
_JOIN_TRACES = """
DELETE FROM uses WHERE key IN (SELECT key FROM uses WHERE unless IN traced);
DELETE FROM hidden WHERE unless IN traced OR unless IN (SELECT id FROM uses);
REPLACE INTO conversations SELECT trace, started FROM traces JOIN conversations USING (conversation)
"""
_COUNT_CALLS = "SELECT outcome, count(*) FROM (SELECT outcome FROM uses GROUP BY key) GROUP BY 1"
_COUNT_USES = """SELECT source, day, max(0, day - started), count(*), sum(is_old)
FROM uses LEFT JOIN conversations USING (conversation) GROUP BY 1, 2, 3"""
_FIRST_BAD = "SELECT file, line, problem, min(rowid) FROM hidden GROUP BY record LIMIT 100"


@contextmanager
def temporary_database(schema: str) -> Iterator[sqlite3.Connection]:
    """Open a database with the given tables and `traces`, which has each trace's conversation."""
    try:
        # The empty name gives a private file that is deleted even if we are killed.
        with closing(sqlite3.connect("")) as database:
            database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -65536")
            database.executescript(schema)
            database.execute("CREATE TABLE traces (trace INTEGER PRIMARY KEY, conversation INT)")
            yield database
    except sqlite3.OperationalError as error:
        raise Undetermined(f"cannot keep count of calls in a temporary file: {error}.") from error


class CallCounts:
    """Reads the logs, and keeps what they add up to."""

    def __init__(
        self, paths: Sequence[Path], classifier: Classifier, settings: History, progress: Progress
    ) -> None:
        self.sendings = 0
        self.timeline = Timeline(settings.quiet_days)
        self.outcomes: Counter[Judgement] = Counter()
        """How many distinct calls had each."""
        self.bad: list[BadRecord] = []
        """The first of the records that may hide a call. `bad_count` has the number of all."""
        self._classifier = classifier
        self._outcome_ids: dict[Judgement, int] = {}
        self._recent: dict[int, tuple[Judgement, int]] = {}  # by key, as calls are sent many times
        self._waiting: dict[str, dict[tuple[object, ...], None]] = defaultdict(dict)
        """By statement, the distinct rows that are still to be written."""
        extract = Extractor(settings, classifier).extract
        records = all_records(paths, progress)
        numbers = count()
        with temporary_database(_SCHEMA) as database:
            # Each step is quicker when it runs on several records in a row.
            while batch := list(islice(records, _BATCH)):
                extracted = [(file, line, extract(record)) for file, line, record in batch]
                for file, line, found in extracted:
                    self._add_record((next(numbers), file, line), found)
                if sum(map(len, self._waiting.values())) >= _ROWS_BETWEEN_WRITES:
                    self._write(database)
            self._write(database)
            self._add_up(database, paths)

    def _add_up(self, database: sqlite3.Connection, paths: Sequence[Path]) -> None:
        database.executescript(_JOIN_TRACES)
        outcomes = list(self._outcome_ids)
        self.outcomes.update({outcomes[id_]: n for id_, n in database.execute(_COUNT_CALLS)})
        for source, day, age, calls, legacy in database.execute(_COUNT_USES):
            self.timeline.add(source, day, age, Share(legacy, calls))
        [[self.bad_count]] = database.execute("SELECT count(DISTINCT record) FROM hidden")
        for file, line, text, _ in database.execute(_FIRST_BAD):
            self.bad.append(BadRecord(file=str(paths[file]), line=line, problem=text.decode()))

    def _add_record(self, where: tuple[int, int, int], found: Extracted) -> None:
        """Queue a record's rows. `where` is its number among all, its file's index and its line."""
        # The wrapper of a request that names its own source is of that source too. A wrapper comes
        # before what it holds, so the contexts are read from the last.
        rerun = None
        for context in reversed(found.contexts):
            if context.source in _RERUNS:
                rerun = context
            source = context.source
            if source is None and rerun and rerun.time == context.time:
                source = rerun.source
            if context.day:
                self.timeline.series[source or "live"].setdefault(context.day, NO_CALLS)
        for context in found.contexts + found.spans:
            if context.conversation and (first_day := context.started or context.day):
                self._waiting[_ADD_CONVERSATION][hash(context.conversation), first_day] = None
            if context.conversation and context.trace:
                self._waiting[ADD_TRACE][hash(context.trace), hash(context.conversation)] = None
        for sending in found.sendings:
            self._add_call(sending)
        for problem, unless, _ in found.hidden:
            encoded = problem.encode(errors="backslashreplace")  # A name may hold half a surrogate.
            self._waiting[_ADD_HIDDEN][*where, encoded, unless] = None

    def _add_call(self, sending: Sending) -> None:
        """Judge a call, and queue its row of `uses` and its rows of `traced`."""
        if sending.key not in self._recent:
            outcome = self._classifier.outcome(sending.call)
            outcome_id = self._outcome_ids.setdefault(outcome, len(self._outcome_ids))
            self._recent[sending.key] = outcome, outcome_id
        outcome, outcome_id = self._recent[sending.key]
        context = sending.context
        day = context.day
        source = context.source or "live"
        self.sendings += 1
        if day and outcome.is_old:
            self.timeline.last_sent = max(self.timeline.last_sent, day)
            if sending.unsure:
                self.timeline.last_unsure = max(self.timeline.last_unsure, day)
        unless: int | None = 0  # It stands for none, as sqlite3 is slow to bind None.
        if trace := context.trace:
            same_call = trace_key(trace, outcome.tool, outcome.is_old)
            traced = self._waiting[_ADD_TRACED]
            traced[trace_key(trace),] = None
            if sending.call.ran:  # A tool's span counts only if its trace lacks the model's call.
                unless = same_call
            else:
                traced[trace_key(trace, outcome.tool),] = traced[same_call,] = None
        repeat = day if day and source in _RERUNS else 0
        # A trace stands for its conversation, which another of its spans may name.
        when = sending.key, source, repeat, day, hash(context.conversation or context.trace)
        what = outcome_id, int(outcome.is_old), hash(str(sending.call.id)), unless
        self._waiting[_ADD_USE][when + what] = None

    def _write(self, database: sqlite3.Connection) -> None:
        for statement, rows in self._waiting.items():
            database.executemany(statement, sorted(rows, key=itemgetter(0)))  # in the index's order
        self._waiting.clear()
        self._recent.clear()
