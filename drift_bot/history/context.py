"""When, in which conversation and from which source a record was sent."""

from collections.abc import Collection

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.core.config.cost import History
from drift_bot.history.model import SOURCES, Origin
from drift_bot.history.spans import SPAN_STARTS
from drift_bot.history.times import to_day, to_seconds

METADATA_KEYS = ("metadata", "meta", "requestMetadata")

_TIME = (
    *("timestamp", "time", "ts", "@timestamp", *SPAN_STARTS),
    *("updated_at", "updatedAt", "created_at", "createdAt", "created", "date"),
)
_CONVERSATION = (
    *("conversation_id", "conversationId", "session_id", "sessionId"),
    *("thread_id", "threadId", "chat_id", "chatId", "conversation", "session"),
    *("gen_ai.conversation.id", "conversation.id", "session.id", "configurable.thread_id"),
)
_SOURCE = ("source",)
_STARTED = ("conversation_started_at", "session_started_at")
_TRACE = ("traceId", "trace_id", "context.trace_id", "spanContext.traceId")
# MongoDB and Firestore export a time as an object.
_TIME_WRAPPERS = ("$date", "$numberLong", "seconds", "_seconds")
_SCALARS = (str, int, float)

_Paths = list[list[str]]
"""In order of preference."""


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
            [path.split(".") for path in _TRACE],
        )
        self._project_path = None if settings.conversation else ["session_id"]
        self._sources = {
            value.lower(): source
            for source in SOURCES
            for value in getattr(settings.sources, source)
        }

    def paths(self, keys: Collection[str]) -> ContextPaths | None:
        """Those that an object with these keys can have."""
        found = ContextPaths(*([path for path in each if path[0] in keys] for each in self._paths))
        if "run_type" in keys and self._project_path in found.conversation:
            found.conversation.remove(self._project_path)  # LangSmith's word for a project
        if not any(key in keys for key in SPAN_STARTS):
            found.trace.clear()
        return found if any(msgspec.structs.astuple(found)) else None

    def within(
        self, outer: Context, node: dict[str, Json], paths: ContextPaths, listed: bool
    ) -> Context:
        """`listed` says that the node is an item of an array, as a turn is."""
        time, conversation, source = outer.time, outer.conversation, outer.source
        # A replayed turn keeps the time at which it was first sent; the replay's time is wanted.
        if (time is None or source in (None, "live")) and (own := _time(node, paths.time)):
            # A holder's time, such as a thread's `created_at`, is older than the calls in it.
            time = own if listed or time is None else max(own, time)
        if source is None and (value := _first(node, paths.source)):
            source = self._sources.get(value.strip().lower(), "other")
        started = outer.started
        if paths.started and started is None and (start := _time(node, paths.started)):
            started = to_day(start)
        conversation = conversation or _first(node, paths.conversation)
        trace = _first(node, paths.trace) if paths.trace else None
        day = None if time is None else to_day(time)
        return Context(time, conversation, source, started, trace or outer.trace, day)


def _paths(configured: str | None, usual: tuple[str, ...]) -> _Paths:
    if configured:
        return [configured.split("."), [configured]]  # some loggers put dots in the key itself
    holders = ["", *(f"{key}." for key in METADATA_KEYS), "extra.metadata."]
    return [f"{holder}{name}".split(".") for holder in holders for name in usual]


def _first(node: dict[str, Json], paths: _Paths, *, is_time: bool = False) -> str | None:
    for path in paths:
        value: Json = node
        for step in path:
            value = value.get(step) if type(value) is dict else None
        while is_time and type(value) is dict:
            value = next((value[key] for key in _TIME_WRAPPERS if key in value), None)
        if type(value) in _SCALARS and value != "":
            return str(value)
    return None


def _time(node: dict[str, Json], paths: _Paths) -> float | None:
    text = _first(node, paths, is_time=True)
    return None if text is None else to_seconds(text)
