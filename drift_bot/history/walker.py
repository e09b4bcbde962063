"""The walk through one record of a log, which knows when and where each object was sent.

Logs wrap requests in anything, so the time, conversation and source may stand at any level. Each
object hands them down to those inside it.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.block.request import value_at
from drift_bot.core.config.tables import History
from drift_bot.history import formats
from drift_bot.history.formats import Node
from drift_bot.history.model import SOURCES, Origin
from drift_bot.history.times import to_day, to_seconds

METADATA_KEYS = ("metadata", "meta", "requestMetadata")
TIME_KEYS = (
    *("timestamp", "time", "ts", "@timestamp", *formats.SPAN_STARTS),
    *("updated_at", "updatedAt", "created_at", "createdAt", "created", "date"),
)
CONVERSATION_KEYS = (
    *("conversation_id", "conversationId", "session_id", "sessionId"),
    *("thread_id", "threadId", "chat_id", "chatId"),
)

_CONVERSATION_PATHS = (
    *(*CONVERSATION_KEYS, "conversation", "session"),
    *("gen_ai.conversation.id", "conversation.id", "session.id", "configurable.thread_id"),
)
_STARTED_KEYS = ("conversation_started_at", "session_started_at")
_TRACE_PATHS = ("traceId", "trace_id", "context.trace_id", "spanContext.traceId")
# MongoDB and Firestore export a time as an object.
_TIME_WRAPPERS = ("$date", "$numberLong", "seconds", "_seconds")

Plan = TypeVar("Plan")
_Paths = list[tuple[str, list[str]]]
"""In order of preference, each as its first key and the rest."""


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

    @property
    def conversation_key(self) -> int | None:
        """A trace stands for its conversation, which another of its spans may name."""
        name = self.conversation or self.trace
        return hash(name) if name else None


class ContextPaths(NamedTuple):
    """Where an object may say something of its context."""

    time: _Paths
    conversation: _Paths
    source: _Paths
    started: _Paths
    trace: _Paths


class Walker(Generic[Plan]):
    """A subclass says what to do with each object, and calls `visit` to go on into its members.

    `place` is the subclass's own: flags about a place, which hold for all below it too.
    `position` is a value's index in its array, as a turn has one.
    """

    def __init__(self, settings: History) -> None:
        self._all_paths = ContextPaths(
            _paths(settings.time, TIME_KEYS),
            _paths(settings.conversation, _CONVERSATION_PATHS),
            _paths(settings.source, ("source",)),
            _paths(settings.started, _STARTED_KEYS),
            _split(_TRACE_PATHS),
        )
        self._guesses_conversation = not settings.conversation
        self._sources: dict[str, Origin] = {}
        for source in SOURCES:
            self._sources |= {name.lower(): source for name in getattr(settings.sources, source)}
        self._read_keys = lru_cache(maxsize=1024)(self._work_out_keys)

    def walk(self, record: Json) -> bool:
        """False if it is nested too deeply.

        That shows only here, since strings hold JSON of their own and dotted keys add levels.
        """
        try:
            self.visit(record, Context(), 0)
            self.end_record()
        except RecursionError:
            return False
        return True

    def visit(self, value: Json, context: Context, place: int, position: int | None = None) -> None:
        if type(value) is dict:
            is_flattened, paths, plan = self._read_keys(tuple(value))
            if is_flattened:
                value = formats.unflattened(value)
                _, paths, plan = self._read_keys(tuple(value))
            own = None
            if paths:
                own = self._context_of(value, paths, context, is_listed=position is not None)
            self.visit_object(value, plan, context, own, place, position)
        elif type(value) is list:
            self.visit_list(value, context, place)
        elif type(value) is str:
            self.visit_string(value, context, place, position)

    def plan_for(self, keys: tuple[str, ...], names_trace: bool) -> Plan:
        """What follows from an object's keys alone. It is cached, as a log repeats a few sets."""
        raise NotImplementedError

    def visit_object(
        self,
        node: Node,
        plan: Plan,
        outer: Context,
        own: Context | None,
        place: int,
        position: int | None,
    ) -> None:
        """`own` is None unless the object has a key that may add to the outer context."""
        raise NotImplementedError

    def visit_list(self, items: list[Json], context: Context, place: int) -> None:
        for position, item in enumerate(items):
            self.visit(item, context, place, position)

    def visit_string(self, text: str, context: Context, place: int, position: int | None) -> None:
        """Log shippers and database exports keep a body as a string."""
        if text.startswith(("{", "[")) and (value := formats.decoded(text)) is not text:
            self.visit(value, context, place, position)

    def end_record(self) -> None:
        """Called once the whole record has been visited."""

    def _work_out_keys(self, keys: tuple[str, ...]) -> tuple[bool, ContextPaths | None, Plan]:
        paths = ContextPaths(*(_starting_in(keys, each) for each in self._all_paths))
        if self._guesses_conversation and "run_type" in keys and "session_id" in keys:
            paths.conversation.remove(("session_id", []))  # LangSmith's word for a project
        if not any(key in keys for key in formats.SPAN_STARTS):
            paths.trace.clear()
        plan = self.plan_for(keys, names_trace=bool(paths.trace))
        return formats.is_flattened(keys), paths if any(paths) else None, plan

    def _context_of(
        self, node: Node, paths: ContextPaths, outer: Context, is_listed: bool
    ) -> Context:
        time, source, started = outer.time, outer.source, outer.started
        # A replayed turn keeps the time at which it was first sent; the replay's time is wanted.
        wants_time = paths.time and (time is None or source in (None, "live"))
        if wants_time and (own := to_seconds(_first(node, paths.time, _TIME_WRAPPERS))):
            # A holder's time, such as a thread's `created_at`, is older than the calls in it.
            time = own if is_listed or time is None else max(own, time)
        if source is None and (name := _first(node, paths.source)):
            source = self._sources.get(name.strip().lower(), "other")
        if paths.started and started is None:
            started = to_day(to_seconds(_first(node, paths.started, _TIME_WRAPPERS)))
        conversation = outer.conversation or _first(node, paths.conversation)
        trace = _first(node, paths.trace) if paths.trace else None
        return Context(time, conversation, source, started, trace or outer.trace, to_day(time))


def _paths(configured: str | None, usual: tuple[str, ...]) -> _Paths:
    if configured:
        return [*_split([configured]), (configured, [])]  # some loggers put dots in the key itself
    paths = _split(usual)
    for holder in (*METADATA_KEYS, "extra.metadata"):
        paths += _split(f"{holder}.{name}" for name in usual)
    return paths


def _split(dotted: Iterable[str]) -> _Paths:
    steps = [path.split(".") for path in dotted]
    return [(first, rest) for first, *rest in steps]


def _starting_in(keys: tuple[str, ...], paths: _Paths) -> _Paths:
    return [(first, rest) for first, rest in paths if first in keys]


def _first(node: Node, paths: _Paths, wrappers: tuple[str, ...] = ()) -> str | None:
    for key, rest in paths:
        value = value_at(node[key], *rest) if rest else node[key]
        while type(value) is dict:
            value = next(filter(None, map(value.get, wrappers)), None)
        if type(value) in (str, int, float) and value != "":
            return str(value)
    return None
