"""When, in which conversation and from which source a record was sent."""

from collections.abc import Collection, Iterable

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.block.request import value_at
from drift_bot.core.config.cost import History
from drift_bot.history.model import SOURCES, Origin
from drift_bot.history.spans import SPAN_STARTS
from drift_bot.history.times import to_day, to_seconds

METADATA_KEYS = ("metadata", "meta", "requestMetadata")

_TIME = (
    *("timestamp", "time", "ts", "@timestamp", *SPAN_STARTS),
    *("updated_at", "updatedAt", "created_at", "createdAt", "created", "date"),
)
_CONVERSATION_IDS = (
    *("conversation_id", "conversationId", "session_id", "sessionId"),
    *("thread_id", "threadId", "chat_id", "chatId"),
)
_CONVERSATION = (
    *(*_CONVERSATION_IDS, "conversation", "session"),
    *("gen_ai.conversation.id", "conversation.id", "session.id", "configurable.thread_id"),
)
LABEL_KEYS = (*_TIME, *_CONVERSATION_IDS)
"""Nothing but a context is kept under these."""
_SOURCE = ("source",)
_STARTED = ("conversation_started_at", "session_started_at")
_TRACE = ("traceId", "trace_id", "context.trace_id", "spanContext.traceId")
# MongoDB and Firestore export a time as an object.
_TIME_WRAPPERS = ("$date", "$numberLong", "seconds", "_seconds")
_SCALARS = (str, int, float)

_Paths = list[tuple[str, list[str]]]
"""In order of preference, each as its first key and the rest."""


class ContextPaths(msgspec.Struct, frozen=True):
    time: _Paths
    conversation: _Paths
    source: _Paths
    started: _Paths
    trace: _Paths


class Context(msgspec.Struct, frozen=True, gc=False):
    time: float | None = None
    """In seconds since 1970."""
    conversation: str | None = None
    source: Origin | None = None
    started: int | None = None
    """The day on which the conversation began."""
    trace: str | None = None
    """Often only one span of a trace names the conversation."""
    day: int | None = None
    """Of `time`."""


class ContextReader:
    """Reads a context from any object of a record, so that wrappers and turns both add to it."""

    def __init__(self, settings: History) -> None:
        self._paths = (
            _paths(settings.time, _TIME),
            _paths(settings.conversation, _CONVERSATION),
            _paths(settings.source, _SOURCE),
            _paths(settings.started, _STARTED),
            _split(_TRACE),
        )
        self._guesses_conversation = not settings.conversation
        self._sources = {
            value.lower(): source
            for source in SOURCES
            for value in getattr(settings.sources, source)
        }

    def paths(self, keys: Collection[str]) -> ContextPaths | None:
        """Those that an object with these keys can have."""
        found = ContextPaths(*([path for path in each if path[0] in keys] for each in self._paths))
        if self._guesses_conversation and "run_type" in keys and "session_id" in keys:
            found.conversation.remove(("session_id", []))  # LangSmith's word for a project
        if not any(key in keys for key in SPAN_STARTS):
            found.trace.clear()
        return found if any(msgspec.structs.astuple(found)) else None

    def within(
        self, outer: Context, node: dict[str, Json], paths: ContextPaths, listed: bool
    ) -> Context:
        """`listed` says that the node is an item of an array, as a turn is."""
        time, conversation, source = outer.time, outer.conversation, outer.source
        # A replayed turn keeps the time at which it was first sent; the replay's time is wanted.
        is_wanted = paths.time and (time is None or source in (None, "live"))
        if is_wanted and (own := to_seconds(_first(node, paths.time, _TIME_WRAPPERS))):
            # A holder's time, such as a thread's `created_at`, is older than the calls in it.
            time = own if listed or time is None else max(own, time)
        if source is None and (value := _first(node, paths.source)):
            source = self._sources.get(value.strip().lower(), "other")
        started = outer.started
        if paths.started and started is None:
            start = to_seconds(_first(node, paths.started, _TIME_WRAPPERS))
            started = to_day(start) if start else None
        conversation = conversation or _first(node, paths.conversation)
        trace = _first(node, paths.trace) if paths.trace else None
        day = None if time is None else to_day(time)
        return Context(time, conversation, source, started, trace or outer.trace, day)


def _paths(configured: str | None, usual: tuple[str, ...]) -> _Paths:
    if configured:
        return [*_split([configured]), (configured, [])]  # some loggers put dots in the key itself
    holders = ["", *(f"{key}." for key in METADATA_KEYS), "extra.metadata."]
    return _split(f"{holder}{name}" for holder in holders for name in usual)


def _split(dotted: Iterable[str]) -> _Paths:
    return [(first, rest) for first, *rest in (path.split(".") for path in dotted)]


def _first(node: dict[str, Json], paths: _Paths, wrappers: tuple[str, ...] = ()) -> str | None:
    for key, rest in paths:
        value = value_at(node[key], *rest) if rest else node[key]
        while type(value) is dict:
            value = next(filter(None, map(value.get, wrappers)), None)
        if type(value) in _SCALARS and value != "":
            return str(value)
    return None
