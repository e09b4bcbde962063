"""Every distinct call, in a temporary SQLite database, so that memory does not grow with them."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from drift_bot.history.classify import CallOutcome
from drift_bot.history.context import Context
from drift_bot.history.dialects import Call
from drift_bot.history.extract import Sending
from drift_bot.history.model import Origin

_BATCH = 20_000
_REMEMBERED = 100_000

# A live call is one row, dated by its first sending. A retry or a replay runs the call again, so
# there each day has a row: `repeat` is 0 for live rows and the day for the others.
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -65536;
CREATE TABLE uses (
    key INT, source TEXT, repeat INT, day INT, conversation INT, outcome INT,
    PRIMARY KEY (key, source, repeat)
) WITHOUT ROWID;
CREATE TABLE conversations (conversation INTEGER PRIMARY KEY, started INT);
"""
_ADD_USE = """
INSERT INTO uses VALUES (?, ?, ?, ?, ?, ?)
ON CONFLICT (key, source, repeat) DO UPDATE
SET day = excluded.day, conversation = excluded.conversation
WHERE excluded.day < day OR day IS NULL
"""
_ADD_CONVERSATION = """
INSERT INTO conversations VALUES (?, ?)
ON CONFLICT (conversation) DO UPDATE SET started = min(started, excluded.started)
"""
_COUNT_CALLS = "SELECT outcome, count(*) FROM (SELECT outcome FROM uses GROUP BY key) GROUP BY 1"
_COUNT_USES = """
SELECT source, day, max(0, day - started), outcome IN old_outcomes, count(*)
FROM uses LEFT JOIN conversations USING (conversation) GROUP BY 1, 2, 3, 4
"""


class Uses(NamedTuple):
    source: Origin
    day: int | None
    age: int | None
    """Of the conversation on that day."""
    is_old: bool
    calls: int


class CallStore:
    def __init__(self, classify: Callable[[Call], CallOutcome]) -> None:
        self.sendings = 0
        self.days_with_data: set[tuple[Origin, int]] = set()
        self.old_last_sent = 0
        """The last day on which any request held a legacy call, new or re-sent."""
        self.old_last_unsure = 0
        """The same, for calls of which a re-sending cannot be told from a new call."""
        self._classify = classify
        self._ids: dict[CallOutcome, int] = {}
        self._recent: dict[int, tuple[int, bool, Context]] = {}
        self._uses: list[tuple[object, ...]] = []
        self._started: dict[int, int] = {}
        # The empty name gives a private file that is deleted even if we are killed.
        self._database = sqlite3.connect("")
        self._database.executescript(_SCHEMA)

    def close(self) -> None:
        self._database.close()

    def add(self, calls: Iterable[Sending], contexts: Iterable[Context]) -> None:
        for context in contexts:
            if context.day:
                self.days_with_data.add((context.source or "live", context.day))
            if context.conversation and (first := context.started or context.day):
                key = hash(context.conversation)
                if first <= self._started.get(key, first):
                    self._started[key] = first
        for sent in calls:
            self._add_call(*sent)
        if len(self._uses) + len(self._started) >= _BATCH:
            self._flush()

    def _add_call(self, key: int, unsure: bool, call: Call, context: Context) -> None:
        if recent := self._recent.get(key):
            number, is_old, last_context = recent
        else:
            outcome = self._classify(call)
            number, is_old = self._ids.setdefault(outcome, len(self._ids)), outcome.is_old
        self.sendings += 1
        if recent and last_context == context:
            return
        if len(self._recent) >= _REMEMBERED:
            self._recent.clear()
        self._recent[key] = number, is_old, context
        day, source = context.day, context.source or "live"
        if is_old and day:
            self.old_last_sent = max(self.old_last_sent, day)
            self.old_last_unsure = max(self.old_last_unsure, day if unsure else 0)
        repeat = (day or 0) if source in ("retry", "replay") else 0
        conversation = hash(context.conversation) if context.conversation else None
        self._uses.append((key, source, repeat, day, conversation, number))

    def _flush(self) -> None:
        self._database.executemany(_ADD_USE, self._uses)
        self._database.executemany(_ADD_CONVERSATION, self._started.items())
        self._uses, self._started = [], {}

    def outcomes(self) -> Counter[CallOutcome]:
        """How many distinct calls had each."""
        self._flush()
        known = list(self._ids)
        return Counter({known[id_]: count for id_, count in self._database.execute(_COUNT_CALLS)})

    def uses(self) -> list[Uses]:
        self._flush()
        old = [(number,) for outcome, number in self._ids.items() if outcome.is_old]
        self._database.execute("CREATE TABLE old_outcomes (outcome INTEGER PRIMARY KEY)")
        self._database.executemany("INSERT INTO old_outcomes VALUES (?)", old)
        return [Uses(*row) for row in self._database.execute(_COUNT_USES)]
