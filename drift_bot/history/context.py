"""When, in which conversation and from which source a record was sent."""

import datetime
from typing import NamedTuple

from drift_bot.block.encoding import Json
from drift_bot.core.config.cost import History
from drift_bot.history.model import SOURCES, Source

_TIME = ("timestamp", "time", "ts", "@timestamp", "created_at", "createdAt", "created", "date")
_CONVERSATION = (
    *(f"{noun}{id_}" for noun in ("conversation", "session", "thread") for id_ in ("_id", "Id")),
    "conversation",
    "session",
)
_SOURCE = ("source",)
_STARTED = ("conversation_started_at", "session_started_at")
_HOLDERS = ("metadata", "meta", "requestMetadata")

_EPOCH = datetime.date(1970, 1, 1).toordinal()
_FIRST_DAY = datetime.date(2000, 1, 1).toordinal()
_LAST_DAY = datetime.date(2100, 1, 1).toordinal()

_Paths = dict[str, list[list[str]]]
"""From a first key to the rests of the paths that start with it, in order of preference."""


class Context(NamedTuple):
    """Days are ordinals, in UTC."""

    day: int | None = None
    conversation: str | None = None
    source: Source | None = None
    started: int | None = None


class Contexts:
    """Reads a context from any object of a record, so that wrappers and turns both add to it."""

    def __init__(self, settings: History) -> None:
        self._time = _paths(settings.time, _TIME)
        self._conversation = _paths(settings.conversation, _CONVERSATION)
        self._source = _paths(settings.source, _SOURCE)
        self._started = _paths(settings.started, _STARTED)
        self.keys = frozenset({*self._time, *self._conversation, *self._source, *self._started})
        self._sources = {
            value.lower(): source
            for source in SOURCES
            for value in getattr(settings.sources, source)
        }

    def within(self, outer: Context, node: dict[str, Json]) -> Context:
        day, conversation, source, started = outer
        # A replayed turn keeps the time at which it was first sent; the replay's time is wanted.
        if day is None or source in (None, "live"):
            day = to_day(_find(node, self._time)) or day
        if conversation is None and (value := _find(node, self._conversation)) is not None:
            conversation = str(value)
        if source is None and (value := _find(node, self._source)) is not None:
            source = self._sources.get(str(value).strip().lower(), "other")
        if started is None:
            started = to_day(_find(node, self._started))
        return Context(day, conversation, source, started)


def _paths(configured: str | None, usual: tuple[str, ...]) -> _Paths:
    if not configured:
        direct: _Paths = {key: [[]] for key in usual}
        return direct | {holder: [[key] for key in usual] for holder in _HOLDERS}
    first, *rest = configured.split(".")
    return {first: [rest], configured: [[]]}  # some loggers put the dots in the key itself


def _find(node: dict[str, Json], paths: _Paths) -> Json:
    for first in paths:
        if first not in node:
            continue
        for rest in paths[first]:
            value = node[first]
            for step in rest:
                value = value.get(step) if isinstance(value, dict) else None
            if isinstance(value, str | int | float) and value != "":
                return value
    return None


def to_day(value: Json) -> int | None:
    """From ISO 8601, or from Unix time in seconds or finer. A time with no zone is in UTC."""
    if value is None:
        return None
    try:
        text = str(value).strip()
        if len(text) > 8 and text.replace(".", "", 1).isdigit():
            seconds = float(text)
            while 1e11 < seconds < 1e20:
                seconds /= 1000
            day = _EPOCH + int(seconds // 86_400)
        else:
            moment = datetime.datetime.fromisoformat(text.replace(" UTC", "Z").upper())
            day = (moment.astimezone(datetime.UTC) if moment.tzinfo else moment).toordinal()
    except (ValueError, OverflowError):
        return None
    return day if _FIRST_DAY <= day < _LAST_DAY else None
