"""When, in which conversation and from which source a record was sent."""

import datetime
from collections.abc import Collection

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.core.config.cost import History
from drift_bot.history.model import SOURCES, Origin

_TIME = (
    *("timestamp", "time", "ts", "@timestamp"),
    *("updated_at", "updatedAt", "created_at", "createdAt", "created", "date"),
)
_CONVERSATION = (
    *(f"{noun}{id_}" for noun in ("conversation", "session", "thread") for id_ in ("_id", "Id")),
    "conversation",
    "session",
)
_SOURCE = ("source",)
_STARTED = ("conversation_started_at", "session_started_at")
METADATA_KEYS = ("metadata", "meta", "requestMetadata")

_EPOCH = datetime.date(1970, 1, 1).toordinal()
_FIRST_DAY = datetime.date(2000, 1, 1).toordinal()
_LAST_DAY = datetime.date(2100, 1, 1).toordinal()

_Paths = list[list[str]]
"""In order of preference."""
ContextPaths = tuple[_Paths, ...]
"""Where to look for the time, the conversation, the source and the conversation's start."""


class Context(msgspec.Struct, frozen=True, gc=False):
    """Days are ordinals, in UTC."""

    day: int | None = None
    conversation: str | None = None
    source: Origin | None = None
    started: int | None = None


class ContextReader:
    """Reads a context from any object of a record, so that wrappers and turns both add to it."""

    def __init__(self, settings: History) -> None:
        self._places = (
            _paths(settings.time, _TIME),
            _paths(settings.conversation, _CONVERSATION),
            _paths(settings.source, _SOURCE),
            _paths(settings.started, _STARTED),
        )
        self._sources = {
            value.lower(): source
            for source in SOURCES
            for value in getattr(settings.sources, source)
        }

    def places(self, keys: Collection[str]) -> ContextPaths | None:
        """Those that an object with these keys can have."""
        found = tuple([path for path in paths if path[0] in keys] for paths in self._places)
        return found if any(found) else None

    def within(
        self, outer: Context, node: dict[str, Json], places: ContextPaths, listed: bool
    ) -> Context:
        """`listed` says that the node is an item of an array, as a turn is."""
        times, conversations, sources, starts = places
        day, conversation, source = outer.day, outer.conversation, outer.source
        # A replayed turn keeps the time at which it was first sent; the replay's time is wanted.
        if times and (day is None or source in (None, "live")):
            own = to_day(_find(node, times)) or day
            # A holder's time, such as a thread's `created_at`, is older than the calls in it.
            day = own if listed or not (own and day) else max(own, day)
        if conversation is None and (value := _find(node, conversations)) is not None:
            conversation = str(value)
        if source is None and (value := _find(node, sources)) is not None:
            source = self._sources.get(str(value).strip().lower(), "other")
        started = outer.started or (to_day(_find(node, starts)) if starts else None)
        return Context(day, conversation, source, started)


def _paths(configured: str | None, usual: tuple[str, ...]) -> _Paths:
    if configured:
        return [configured.split("."), [configured]]  # some loggers put dots in the key itself
    return [[key] for key in usual] + [[holder, key] for holder in METADATA_KEYS for key in usual]


def _find(node: dict[str, Json], paths: _Paths) -> Json:
    for path in paths:
        value: Json = node
        for step in path:
            value = value.get(step) if type(value) is dict else None
        if type(value) in (str, int, float) and value != "":
            return value
    return None


def to_day(value: Json) -> int | None:
    """From ISO 8601, or from Unix time in seconds or finer. A time with no zone is in UTC."""
    if value is None:
        return None
    try:
        text = str(value).strip()
        if len(text) > 8 and text[4] != "-" and text.replace(".", "", 1).isdigit():
            seconds = float(text)
            while 1e11 < seconds < 1e20:
                seconds /= 1000
            day = _EPOCH + int(seconds // 86_400)
        else:
            moment = datetime.datetime.fromisoformat(text.replace(" UTC", "Z").upper())
            offset = moment.utcoffset()
            day = (moment - offset if offset else moment).toordinal()
    except (ValueError, OverflowError):
        return None
    return day if _FIRST_DAY <= day < _LAST_DAY else None
