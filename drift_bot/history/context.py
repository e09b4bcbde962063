"""When each object in a log was sent, in which conversation, and by which source.

Logs wrap requests in anything, so these may stand at any level of a record. Each object hands them
down to those inside it.
"""

import datetime
import re
from collections.abc import Collection
from functools import lru_cache

import msgspec

from drift_bot.block import value_at
from drift_bot.core.config.tables import History
from drift_bot.history.formats import SPAN_STARTS, Node
from drift_bot.history.model import SOURCES, Origin

METADATA_KEYS = ("metadata", "meta", "requestMetadata")
_TIME_KEYS = ["timestamp", "time", "ts", "@timestamp", *SPAN_STARTS]
_TIME_KEYS += ["updated_at", "updatedAt", "created_at", "createdAt", "created", "date"]
_CONVERSATION_KEYS = ["conversation_id", "conversationId", "session_id", "sessionId"]
_CONVERSATION_KEYS += ["thread_id", "threadId", "chat_id", "chatId"]
LABEL_KEYS = {"role", *_TIME_KEYS, *_CONVERSATION_KEYS}
"""These say when, where and by whom, and so hold no call."""

_CONVERSATION_PATHS = [*_CONVERSATION_KEYS, "conversation", "session", "gen_ai.conversation.id"]
_CONVERSATION_PATHS += ["conversation.id", "session.id", "configurable.thread_id"]
_TRACE_PATHS = [["traceId"], ["trace_id"], ["context", "trace_id"], ["spanContext", "traceId"]]
# MongoDB and Firestore export a time as an object.
_TIME_WRAPPERS = ("$date", "$numberLong", "seconds", "_seconds")

_DAY_SECONDS = 86_400
_EPOCH_DAY = datetime.date(1970, 1, 1).toordinal()
_YEAR_2000, _YEAR_2100 = 946_684_800, 4_102_444_800
_LONGEST_TIME_CHARS = 100
# Nine digits or more, but not 20260303010203; or a float as Python and JavaScript print one.
_UNIX = re.compile(r"(?!20\d{12}\Z)\d{9,}(\.\d*)?|\d(\.\d+)?e\+?\d+", re.ASCII)
# 03/04/2026 or 3.4.26, in which the day and the month may be either way round.
_THREE_NUMBERS = re.compile(r"(?<![\d:./-])(\d\d?)[./-](\d\d?)[./-](\d\d|\d{4})(?![\d.:/-])")
# Eight digits in a row, three numbers, or two numbers and a month's name.
_WHOLE_DATE = re.compile(r"\d{8}|\d+\D+\d+\D+\d|(?=.*[A-Za-z]{3})\D*\d+\D+\d")
# What dateutil misreads: JavaScript's "GMT+0100 (Name)", Go's "-0800 PST", and the first colon of
# "03/Mar/2026:01:02:03".
_MISLEADING = re.compile(r"(GMT|UTC)(?=[+-]\d)|\(.*\)|(?<=[+-]\d{4}) [A-Z]{3,4}\b|(?<=/\d{4}):")
# Those of RFC 2822, and others that mean one thing. "IST" and "BST" each name several zones.
_ZONE_HOURS = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8}
_ZONE_HOURS |= {"PDT": -7, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9}

Paths = list[list[str]]
"""Where a value may be, best first. Each path is a list of keys."""


class Context(msgspec.Struct, frozen=True, gc=False):
    """What is known of an object from itself and from those around it."""

    time: float | None = None
    """In seconds since 1970."""
    day: int | None = None
    """The UTC day of `time`, as an ordinal."""
    conversation: str | None = None
    started: int | None = None
    """The day on which the conversation began."""
    source: Origin | None = None
    trace: str | None = None
    """Often only one span of a trace names the conversation."""
    is_span: bool = False
    """The object that gave this context has a start time and a key for a trace."""


class ContextReader:
    """Looks where the config says, or else under the usual keys."""

    def __init__(self, settings: History) -> None:
        self._settings = settings
        self._paths = [
            _paths(settings.time, _TIME_KEYS),
            _paths(settings.conversation, _CONVERSATION_PATHS),
            _paths(settings.started, ["conversation_started_at", "session_started_at"]),
            _paths(settings.source, ["source"]),
        ]
        self._sources: dict[str, Origin] = {}
        for source in SOURCES:
            self._sources |= {name.lower(): source for name in getattr(settings.sources, source)}

    def read(self, node: Node, paths: list[Paths], outer: Context, is_listed: bool) -> Context:
        """Read an object's own context. `paths` is what `paths_in` gives for its keys."""
        times, conversations, starts, sources, traces = paths
        time, started, source = outer.time, outer.started, outer.source
        # A replayed turn keeps the time at which it was first sent; the replay's time is wanted.
        wants_time = times and (time is None or source in (None, "live"))
        if wants_time and (own_time := to_seconds(_first(node, times, _TIME_WRAPPERS))):
            # A holder's time, such as a thread's `created_at`, is older than the calls in it.
            time = own_time if is_listed or time is None else max(own_time, time)
        if starts and started is None:
            started = _to_day(to_seconds(_first(node, starts, _TIME_WRAPPERS)))
        if source is None and (name := _first(node, sources)):
            source = self._sources.get(name.strip().lower(), "other")
        conversation = outer.conversation or _first(node, conversations)
        trace = _first(node, traces) or outer.trace
        return Context(time, _to_day(time), conversation, started, source, trace, bool(traces))

    def paths_in(self, keys: Collection[str]) -> list[Paths]:
        """List the paths that start with one of the keys, for each part of a context, or []."""
        trace_paths = [] if set(keys).isdisjoint(SPAN_STARTS) else _TRACE_PATHS
        present = []
        for paths in (*self._paths, trace_paths):
            present.append([path for path in paths if path[0] in keys])
        if "run_type" in keys and "session_id" in keys and not self._settings.conversation:
            present[1].remove(["session_id"])  # It is LangSmith's word for a project.
        return present if any(present) else []


def _paths(configured: str | None, usual: list[str]) -> Paths:
    if configured:
        return [configured.split("."), [configured]]  # Some loggers put dots in the key itself.
    paths = [name.split(".") for name in usual]
    for holder in (*METADATA_KEYS, "extra.metadata"):
        paths += [f"{holder}.{name}".split(".") for name in usual]
    return paths


def _first(node: Node, paths: Paths, wrappers: tuple[str, ...] = ()) -> str | None:
    """Give the first string or number at any of the paths, as text."""
    for path in paths:
        value = node[path[0]] if len(path) == 1 else value_at(node, *path)
        while type(value) is dict:
            value = next(filter(None, map(value.get, wrappers)), None)
        if type(value) in (str, int, float) and value != "":
            return str(value)
    return None


def _to_day(seconds: float | None) -> int | None:
    return None if seconds is None else _EPOCH_DAY + int(seconds // _DAY_SECONDS)


@lru_cache(maxsize=256)  # A re-sent turn repeats its time, as do the records of a busy second.
def to_seconds(text: str | None) -> float | None:
    """Read a time as seconds since 1970, in UTC unless it names a zone.

    Gives None for what is not clearly a time of this century, such as "03/04/2026".
    """
    text = (text or "").strip()
    if ":" not in text and _UNIX.fullmatch(text):
        seconds = float(text)
        while 1e11 < seconds < 1e20:  # milliseconds, or finer
            seconds /= 1000
    else:
        try:
            moment = _parse_time(text)
            if moment.tzinfo is None:
                moment = moment.replace(tzinfo=datetime.UTC)
            seconds = moment.timestamp()
        except (ValueError, KeyError, ArithmeticError):
            return None
    return seconds if _YEAR_2000 <= seconds < _YEAR_2100 else None


def _parse_time(text: str) -> datetime.datetime:
    try:
        return datetime.datetime.fromisoformat(text)  # far quicker, for the usual spelling
    except ValueError:
        if len(text) > _LONGEST_TIME_CHARS or not _WHOLE_DATE.search(text):  # such as "March 2026"
            raise
    if numbers := _THREE_NUMBERS.search(text):
        first, second = int(numbers[1]), int(numbers[2])
        if len(numbers[3]) == 2 or (first != second and max(first, second) <= 12):
            raise ValueError("it can be read in two ways")
    from dateutil.parser import parse

    # With no year of its own, it stays in year 1 and so out of range.
    return parse(_MISLEADING.sub(" ", text), default=datetime.datetime.min, tzinfos=_offset)


def _offset(zone: str | None, stated: int | None) -> int | None:
    """Give a zone's offset in seconds. Raises KeyError if it is unknown or ambiguous."""
    return _ZONE_HOURS[zone] * 3600 if zone and stated is None else stated
