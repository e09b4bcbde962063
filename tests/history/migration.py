"""A generated `days_back` migration, which keeps count of what it writes."""

import datetime
import json
import random
from collections import Counter
from dataclasses import dataclass, field

START = datetime.date(2026, 3, 3)  # a Tuesday
SECRET = "s3cret"
"""In every call's arguments, and so in no output."""

_COMMON = {"query": {"type": "string", "minLength": 1}, "limit": {"type": "integer", "maximum": 99}}
_DATE = {"type": "string", "pattern": r"^\d{4}-\d\d-\d\d$"}


def tools(name="search_logs", required=(), closed=False, **properties):
    schema = {"type": "object", "properties": properties, "required": [*required]}
    return [{"name": name, "input_schema": schema | {"additionalProperties": not closed}}]


OLD = tools(required=["query"], **_COMMON, days_back={"type": "integer"})
NEW = tools(required=["query"], **_COMMON, since=_DATE, until=_DATE)
CONFIG = """
[history.replacements]
days_back = ["since", "until"]

[retention]
session-days = 14
retry-days = 7
transcript-days = 30
"""
LIVE_ONLY = CONFIG + "[history.sources]\nretry = []\nreplay = []\n"


def anthropic(calls):
    blocks = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls]
    return {"messages": _turns({"role": "assistant", "content": [block]} for block in blocks)}


def chat(calls):
    made = [
        {"id": i, "type": "function", "function": {"name": n, "arguments": json.dumps(a)}}
        for i, n, a in calls
    ]
    return {"messages": _turns({"role": "assistant", "tool_calls": [call]} for call in made)}


def responses(calls):
    return {
        "input": _turns(
            {"type": "function_call", "call_id": i, "name": n, "arguments": json.dumps(a)}
            for i, n, a in calls
        )
    }


def gemini(calls):
    parts = [{"functionCall": {"name": name, "args": arguments}} for _, name, arguments in calls]
    return {"contents": _turns({"role": "model", "parts": [part]} for part in parts)}


def bedrock(calls):
    blocks = [{"toolUse": {"toolUseId": i, "name": n, "input": a}} for i, n, a in calls]
    return {"messages": _turns({"role": "assistant", "content": [block]} for block in blocks)}


def _turns(turns):
    return [{"role": "user", "content": "What failed?"}, *turns]


DIALECTS = (anthropic, chat, responses, gemini, bedrock)


def arguments_for(kind, serial):
    common = {"query": f"{SECRET} {serial}"}
    return (
        common
        | {
            "valid": {"since": "2026-03-01", "until": "2026-03-02"},
            "rejected": {"since": "2026-03-01", "limit": 100 + serial},
            "legacy": {"days_back": 1 + serial % 30},
            "hybrid": {"days_back": 7, "since": "2026-03-01"},
        }[kind]
    )


@dataclass
class _Conversation:
    name: str
    dialect: object
    imitates: bool
    last_day: int
    calls: list = field(default_factory=list)


@dataclass
class Migration:
    """Conversations that began before day 0 imitate their old calls until they expire, by day 13.

    Retries follow within three days. Each Monday a job replays the last 30 days' transcripts.
    """

    seed: int = 0
    days: int = 50
    records: list = field(default_factory=list)
    kinds: Counter = field(default_factory=Counter)
    legacy: Counter = field(default_factory=Counter)
    """By source and date."""

    def __post_init__(self):
        self._random = random.Random(self.seed)
        self._old_ids, self._retries, self._all = set(), [], []
        for serial in range(42):
            self._open(imitates=True, last_day=serial % 14)
        for day in range(self.days):
            self._live(day)
            for due, conversation, calls in self._retries:
                if due == day:
                    self._send(day, "retry", conversation, calls, fresh=calls)
            if date(day).weekday() == 0:
                for stored in self._all:
                    if day - 30 <= stored.last_day < day:
                        self._send(day, "replay", stored, stored.calls, fresh=stored.calls)

    @property
    def safe_on(self):
        return max(when for _, when in self.legacy) + datetime.timedelta(days=7)

    def _open(self, *, imitates, last_day):
        dialect = DIALECTS[len(self._all) % len(DIALECTS)]
        self._all.append(_Conversation(f"c{len(self._all)}", dialect, imitates, last_day))

    def _live(self, day):
        for _ in range(3):
            self._open(imitates=False, last_day=day + self._random.randrange(5))
        active = [conversation for conversation in self._all if conversation.last_day >= day]
        for conversation in active:
            kinds = ("legacy", "hybrid") if conversation.imitates else ("valid", "rejected")
            [kind] = self._random.choices(kinds, weights=(5, 1))
            serial = self.kinds.total()
            call = f"call_{serial:024}", "search_logs", arguments_for(kind, serial)
            self.kinds[kind] += 1
            if conversation.imitates:
                self._old_ids.add(call[0])
            conversation.calls.append(call)
            self._send(day, "live", conversation, conversation.calls, fresh=[call])
            if conversation is active[-1] or self._random.random() < 0.1:
                delay = 0 if conversation is active[-1] else self._random.randrange(4)
                self._retries.append((day + delay, conversation, [call]))

    def _send(self, day, source, conversation, calls, fresh):
        if old := sum(call[0] in self._old_ids for call in fresh):
            self.legacy[source, date(day)] += old
        self.records.append(
            {
                "timestamp": f"{date(day)}T12:00:00Z",
                "conversation_id": conversation.name,
                "source": source,
                "request": conversation.dialect(calls),
            }
        )


def date(day):
    return START + datetime.timedelta(days=day)


def records(**sources):
    """A character a day for each source: L a legacy call, 0 a valid call, a blank no record."""
    return [
        {"time": str(date(day)), "source": source}
        | anthropic([(f"toolu_{source}{day:016}", "search_logs", arguments_for(kind, day))])
        for source, marks in sources.items()
        for day, mark in enumerate(marks)
        if (kind := {"L": "legacy", "0": "valid"}.get(mark))
    ]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def save_inputs(folder):
    """Writes both tool lists and the config, and gives the flags that name them."""
    (folder / "new.json").write_text(json.dumps(NEW))
    (folder / "old.json").write_text(json.dumps(OLD))
    (folder / "drift-bot.toml").write_text(CONFIG)
    files = {"--tools": "new.json", "--old": "old.json", "--config": "drift-bot.toml"}
    return [part for flag, name in files.items() for part in (flag, str(folder / name))]
