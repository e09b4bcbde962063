"""Counts the distinct calls in logs, in a temporary SQLite database so that memory stays flat."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from drift_bot.core.config.tables import History
from drift_bot.core.errors import Undetermined
from drift_bot.core.progress import Progress
from drift_bot.history.classify import CallOutcome, Classifier
from drift_bot.history.extract import Extracted, Extractor, Sending
from drift_bot.history.hidden_calls import trace_key
from drift_bot.history.model import BadRecord, Origin, Tally
from drift_bot.history.reader import all_records
from drift_bot.history.walker import Context

_BATCH = 100
_LOCATED = 100
_HELD = 10_000
"""Rows between writes."""
_RERUNS: tuple[Origin, ...] = ("retry", "replay")

# A live call is one row, dated by its first sending. A retry or a replay runs the call again, so
# there each day has a row: `repeat` is 0 for live rows and the day for the others.
# `traced` has each `trace_key` that a call fits. A tool's own span, or a hidden call, whose
# `unless` is among them or among the hashed ids tells of a call that is already counted.
_SCHEMA = """
CREATE TABLE uses (
    key INT, source TEXT, repeat INT, day INT, conversation INT, outcome INT, id INT,
    PRIMARY KEY (key, source, repeat)
) WITHOUT ROWID;
CREATE TABLE conversations (conversation INTEGER PRIMARY KEY, started INT);
CREATE TABLE traces (trace INTEGER PRIMARY KEY, conversation INT);
CREATE TABLE traced (call INTEGER PRIMARY KEY);
CREATE TABLE tool_runs (key INT, unless INT);
CREATE TABLE old_outcomes (outcome INTEGER PRIMARY KEY);
CREATE TABLE hidden (record INT, file INT, line INT, problem BLOB, unless INT);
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
_ADD_HIDDEN = "INSERT INTO hidden VALUES (?, ?, ?, ?, ?)"
_SETTLE = """
DELETE FROM uses WHERE key IN (SELECT key FROM tool_runs WHERE unless IN traced);
DELETE FROM hidden WHERE unless IN traced OR unless IN (SELECT id FROM uses);
INSERT OR REPLACE INTO conversations
SELECT trace, started FROM traces JOIN conversations USING (conversation);
"""
_COUNT_CALLS = "SELECT outcome, count(*) FROM (SELECT outcome FROM uses GROUP BY key) GROUP BY 1"
_COUNT_USES = """
SELECT source, day, max(0, day - started), outcome IN old_outcomes, count(*)
FROM uses LEFT JOIN conversations USING (conversation) GROUP BY 1, 2, 3, 4
"""
_COUNT_BAD_RECORDS = "SELECT count(DISTINCT record) FROM hidden"
_FIRST_BAD_RECORDS = """
SELECT file, line, problem, min(rowid) FROM hidden GROUP BY record ORDER BY 4 LIMIT ?
"""


class Uses(NamedTuple):
    """How many calls have all of these in common."""

    source: Origin
    day: int | None
    age: int | None
    """Of the conversation on that day."""
    is_old: bool
    calls: int


@dataclass
class CallCounts:
    outcomes: Counter[CallOutcome] = field(default_factory=Counter)
    """How many distinct calls had each."""
    uses: list[Uses] = field(default_factory=list)
    sendings: int = 0
    days_with_data: set[tuple[Origin, int]] = field(default_factory=set)
    old_last_sent: int = 0
    """The last day on which any request held a legacy call, new or re-sent."""
    old_last_unsure: int = 0
    """The same, for calls of which a re-sending cannot be told from a new call."""
    bad_count: int = 0
    """The records that may hide a call."""
    bad: list[BadRecord] = field(default_factory=list)
    """The first of them."""


@contextmanager
def temporary_database() -> Iterator[sqlite3.Connection]:
    try:
        # The empty name gives a private file that is deleted even if we are killed.
        with closing(sqlite3.connect("")) as database:
            database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -65536")
            yield database
    except sqlite3.OperationalError as error:
        raise Undetermined(f"cannot keep count of calls in a temporary file: {error}.") from error


def count_calls(
    paths: Sequence[Path], classifier: Classifier, settings: History, progress: Progress
) -> CallCounts:
    extractor = Extractor(settings, classifier)
    records = all_records(paths, progress)
    with temporary_database() as database:
        store = _CallStore(database, classifier)
        # Each step is quicker when it runs on several records in a row.
        while batch := list(islice(records, _BATCH)):
            store.add([(file, line, extractor.extract(record)) for file, line, record in batch])
        return store.finish(paths)


def tallies(outcomes: dict[CallOutcome, int], most: int) -> tuple[Tally, ...]:
    """The commonest reasons for rejection."""
    counts: Counter[tuple[str, str]] = Counter()
    for outcome, calls in outcomes.items():
        if outcome.rejection:
            counts[outcome.tool, outcome.rejection] += calls
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:most]
    return tuple(Tally(tool=tool, reason=reason, calls=calls) for (tool, reason), calls in ranked)


class _CallStore:
    def __init__(self, database: sqlite3.Connection, classifier: Classifier) -> None:
        self._database = database
        self._classifier = classifier
        self._recent: dict[int, CallOutcome] = {}  # by key, since calls are sent many times
        self._counts = CallCounts()
        self._records = 0
        self._outcome_ids: dict[CallOutcome, int] = {}
        # Rows that wait to be written together.
        self._started: dict[int, int] = {}
        self._uses: dict[tuple[object, ...], None] = {}
        database.executescript(_SCHEMA)

    def add(self, records: list[tuple[int, int, Extracted]]) -> None:
        """Each after its file's index and its line."""
        for _, _, found in records:
            for sending in found.sendings:
                if sending.key not in self._recent:
                    self._recent[sending.key] = self._classifier.outcome(sending.call)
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
            source = context.source
            # The wrapper of a request that names its own source is of that source too.
            if source is None and rerun and rerun.time == context.time:
                source = rerun.source
            if context.day:
                self._counts.days_with_data.add((source or "live", context.day))
            if context.conversation:
                self._add_conversation(context)
        for span in found.spans:
            if span.conversation:
                self._add_conversation(span)
                self._database.execute(_ADD_TRACE, (hash(span.trace), hash(span.conversation)))
        for sending in found.sendings:
            self._add_call(sending)
        for problem, unless in found.hidden:
            encoded = problem.encode(errors="backslashreplace")  # a name may have half a surrogate
            self._database.execute(_ADD_HIDDEN, (self._records, file, line, encoded, unless))

    def _add_conversation(self, context: Context) -> None:
        key, first = hash(context.conversation), context.started or context.day
        if first and first <= self._started.get(key, first):
            self._started[key] = first

    def _add_call(self, sending: Sending) -> None:
        outcome, context, counts = self._recent[sending.key], sending.context, self._counts
        day, source = context.day, context.source or "live"
        counts.sendings += 1
        if day and outcome.is_old:
            counts.old_last_sent = max(counts.old_last_sent, day)
            if sending.unsure:
                counts.old_last_unsure = max(counts.old_last_unsure, day)
        if context.trace:
            self._add_to_trace(context.trace, outcome, sending)
        repeat = day if day and source in _RERUNS else 0
        outcome_id = self._outcome_ids.setdefault(outcome, len(self._outcome_ids))
        conversation, call_id = context.conversation_key, hash(sending.unique_id)
        self._uses[sending.key, source, repeat, day, conversation, outcome_id, call_id] = None

    def _add_to_trace(self, trace: str, outcome: CallOutcome, sending: Sending) -> None:
        own = trace_key(trace, outcome.tool, outcome.is_old)
        keys = [trace_key(trace)]
        if sending.call.ran:
            self._database.execute(_ADD_TOOL_RUN, (sending.key, own))
        else:
            keys += [trace_key(trace, outcome.tool), own]
        self._database.executemany(_ADD_TRACED, [(key,) for key in keys])

    def _flush(self) -> None:
        in_index_order = sorted(self._uses, key=itemgetter(0))
        self._database.executemany(_ADD_USE, in_index_order)
        self._database.executemany(_ADD_CONVERSATION, self._started.items())
        self._uses, self._started, self._recent = {}, {}, {}

    def finish(self, paths: Sequence[Path]) -> CallCounts:
        """Only now can traces be settled, since their spans come in any order."""
        database, counts = self._database, self._counts
        self._flush()
        database.executescript(_SETTLE)
        outcomes = list(self._outcome_ids)
        for id_, calls in database.execute(_COUNT_CALLS):
            counts.outcomes[outcomes[id_]] = calls
        old = [(id_,) for id_, outcome in enumerate(outcomes) if outcome.is_old]
        database.executemany("INSERT INTO old_outcomes VALUES (?)", old)
        counts.uses = [Uses(*row) for row in database.execute(_COUNT_USES)]
        [counts.bad_count] = database.execute(_COUNT_BAD_RECORDS).fetchone()
        for file, line, problem, _ in database.execute(_FIRST_BAD_RECORDS, (_LOCATED,)):
            counts.bad.append(BadRecord(file=str(paths[file]), line=line, problem=problem.decode()))
        return counts
