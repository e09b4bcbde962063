"""The `[traffic]` table that logs show. What they cannot show is left out.

A record tells of a model request by the usage that was reported, by its body, or by the messages
that were stored. All three are collected, and then only one is used, so that nothing counts twice.
"""

import sqlite3
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import get_args

from drift_bot.block import SYSTEM_ROLES, Json, Request, children, compact, value_at
from drift_bot.core.config.tables import History
from drift_bot.core.errors import InputError
from drift_bot.core.progress import Progress
from drift_bot.dialects import read
from drift_bot.history import formats
from drift_bot.history.context import Context, ContextReader
from drift_bot.history.formats import Node
from drift_bot.history.model import MeasuredTraffic, TrafficEvidence
from drift_bot.history.reader import Unreadable, all_records
from drift_bot.history.store import ADD_TRACE, temporary_database

_SHORTEST_LOG_SECONDS = 60
_HOUR = 3600
# A log may give the usage of only some requests, as when the others were streamed.
_ENOUGH_COVERAGE = 0.8
# The log may start in the middle of some conversations, and a few requests may have no tools.
_PREFIX_QUANTILE = 0.1

_USAGE_PATHS = ["usageDetails", "usage_details", "usage_metadata", "usageMetadata", "usage"]
_USAGE_PATHS += ["gen_ai.usage", "llm.token_count", "metadata.usage"]
# Each name for the input's tokens, followed by the names of the cached ones that it leaves out.
_INPUT_TOKENS = [["prompt_tokens"], ["promptTokens"], ["promptTokenCount"], ["prompt_token_count"]]
_INPUT_TOKENS += [["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"]]
_INPUT_TOKENS += [["inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"]]
_MARKS_A_BODY = {"model", "modelId", "tools", "toolConfig", "system", "contents"}
# Results are not requests. The last two repeat a usage that is also given beside them.
_SKIPPED = formats.RESULT_KEYS | {"tools", "llm_output", "ai"}
_MODEL_SPEAKERS = ["assistant", "model", "ai", "AIMessageChunk"]
_MODEL_SPEAKERS += ["function_call", "custom_tool_call", "reasoning"]  # items of the Responses API
_OTHER_TYPES = ["human", "tool", "function_call_output", "custom_tool_call_output"]

# An event is a request, or a stored message from which requests can be worked out. Its size is in
# tokens where the evidence is usage, and else in bytes. A repeat of it has the same key.
_SCHEMA = """CREATE TABLE events (
    key INT UNIQUE, evidence TEXT, conversation INT, trace INT, time REAL,
    size INT, prefix INT, from_model INT, first_token REAL
)"""
_ADD_EVENT = """INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (key) DO UPDATE SET time = excluded.time WHERE excluded.time < time OR time IS NULL"""
# A run of messages from the model is one request, whose input is all the messages before it.
_TO_REQUESTS = """
UPDATE events SET conversation = (SELECT conversation FROM traces WHERE trace = events.trace)
WHERE conversation IS NULL;
CREATE TABLE requests AS
SELECT evidence, conversation, time, size, prefix, first_token, rowid AS serial
FROM events WHERE evidence != 'messages'
UNION ALL
SELECT evidence, conversation, time, earlier, 0, NULL, serial FROM (
    SELECT *, rowid AS serial, sum(size) OVER turns - size AS earlier,
        lag(from_model) OVER turns AS follows_model
    FROM events WHERE evidence = 'messages'
    WINDOW turns AS (PARTITION BY conversation ORDER BY time, rowid)
) WHERE from_model AND follows_model IS NOT 1;
"""
_TOTALS = """SELECT count(time), coalesce(max(time) - min(time), 0), count(DISTINCT conversation),
avg(first_token) FROM requests"""
# A turn is a request with the next one of its conversation. A deploy costs a miss only in a pause
# that the cache outlasts, so that pause is the weight of the request's size.
_TURNS = """
SELECT total(open_for), sum(pause > :lifetime AND pause <= :hour),
    coalesce(total(size * open_for) / total(iif(size IS NULL, 0, open_for)), avg(size)),
    avg(iif(next_size > size, next_size - size, NULL))  -- else summarised, or another agent's
FROM (
    SELECT *, iif(pause <= :lifetime, pause, 0) AS open_for FROM (
        SELECT size, lead(size) OVER turns AS next_size, lead(1) OVER turns AS has_next,
            coalesce(lead(time) OVER turns - time, 0) AS pause
        FROM requests WINDOW turns AS (PARTITION BY conversation ORDER BY time, serial)
    ) WHERE has_next
)
"""
_FIRST_SIZES = """SELECT size FROM (
    SELECT size, row_number() OVER (PARTITION BY conversation ORDER BY time, serial) AS number
    FROM requests
) WHERE number = 1 AND size ORDER BY size"""


def measure_traffic(
    paths: Sequence[Path],
    settings: History,
    progress: Progress,
    *,
    lifetime_seconds: int,
    bytes_per_token: float,
) -> MeasuredTraffic:
    """Measure the live requests in the logs. `lifetime_seconds` is that of the cache."""
    with temporary_database(_SCHEMA) as database:
        finder = _RequestFinder(settings, database)
        unread = sum(not finder.read(record) for _, _, record in all_records(paths, progress))
        database.executescript(_TO_REQUESTS)
        counts = dict(database.execute("SELECT evidence, count(*) FROM requests GROUP BY 1"))
        if not counts:
            raise InputError(
                f"{', '.join(map(str, paths[:3]))}: no live model request found. Give stored "
                "requests, replies with their usage, messages or traces."
            )
        enough = _ENOUGH_COVERAGE * max(counts.values())
        evidence = next(each for each in get_args(TrafficEvidence) if counts.get(each, 0) >= enough)
        database.execute("DELETE FROM requests WHERE evidence != ?", [evidence])
        [[dated, seconds, conversations, first_token]] = database.execute(_TOTALS)
        database.execute("DELETE FROM requests WHERE conversation IS NULL")
        limits = {"lifetime": lifetime_seconds, "hour": _HOUR}
        [[open_seconds, long_pauses, cached, growth]] = database.execute(_TURNS, limits)
        [[prefix]] = database.execute("SELECT avg(prefix) FROM requests")
        # Where only totals are known, the size of a small first request stands for the prefix.
        if prefix is None and (sizes := database.execute(_FIRST_SIZES).fetchall()):
            [prefix] = sizes[int(_PREFIX_QUANTILE * len(sizes))]

    def tokens(size: float | None) -> int | None:
        per_token = 1 if evidence == "usage" else bytes_per_token
        return None if size is None else round(size / per_token)

    has_rates = seconds >= _SHORTEST_LOG_SECONDS
    has_pauses = has_rates and open_seconds > 0
    has_long_pauses = has_pauses and lifetime_seconds < _HOUR < seconds
    figures = {
        "requests-per-minute": _rounded(60 * (dated - 1) / seconds) if has_rates else None,
        "seconds-to-first-token": first_token and _rounded(first_token),
        # Stored messages hold neither the tools nor, as a rule, the system prompt.
        "prefix-tokens": tokens(prefix) if evidence != "messages" else None,
        "open-conversations": round(open_seconds / seconds) if has_pauses else None,
        "history-tokens": tokens(cached and max(0, cached - (prefix or 0))),
        "tokens-per-turn": tokens(growth),
        "pause-share": _rounded(long_pauses / dated) if has_long_pauses else None,
    }
    return MeasuredTraffic(
        format=1,
        traffic={key: value for key, value in figures.items() if value is not None},
        left_out=tuple(key for key, value in figures.items() if value is None),
        evidence=evidence,
        requests=counts[evidence],
        undated=counts[evidence] - dated,
        conversations=conversations,
        minutes=round(seconds / 60, 1),
        lifetime_seconds=lifetime_seconds,
        bad_records=unread,
    )


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


class _RequestFinder:
    """Writes the events of each record to the database."""

    def __init__(self, settings: History, database: sqlite3.Connection) -> None:
        self._contexts = ContextReader(settings)
        self._paths_in = lru_cache(maxsize=1024)(self._contexts.paths_in)
        self._database = database
        self._serials = count()

    def read(self, record: Json | Unreadable) -> bool:
        """Store the record's events, and say whether it could be read."""
        try:
            self._visit(record, Context(), has_usage=False)
        except RecursionError:  # Strings hold JSON of their own, and dotted keys add levels.
            return False
        return not isinstance(record, Unreadable)

    def _visit(self, value: Json, context: Context, has_usage: bool, index: int = -1) -> None:
        """With `has_usage`, an object further out gave the usage, and any below it is a copy.

        `index` is the value's place in its list, or -1 if it is in none.
        """
        node = _unwrapped(value)
        if type(node) is list:
            for position, item in enumerate(node):
                self._visit(item, context, has_usage, position)
        elif type(node) is dict:
            node = formats.unflattened(node) if formats.is_flattened(node) else node
            self._visit_object(node, context, has_usage, index)

    def _visit_object(self, node: Node, context: Context, has_usage: bool, index: int) -> None:
        if paths := self._paths_in(tuple(node)):
            context = self._contexts.read(node, paths, context, is_listed=index >= 0)
        if paths and context.trace and context.conversation:
            self._database.execute(ADD_TRACE, (hash(context.trace), hash(context.conversation)))
        if (kind := formats.span_kind(node)) is not None:
            if kind in formats.MODEL_SPANS:  # An agent's span repeats or sums those below it.
                self._add_model_span(node, context, has_usage)
            self._visit(node.get("child_runs"), context, has_usage)
            return
        if not has_usage and (tokens := _input_tokens(node)):
            self._add(self._key(node, context, index, tokens), "usage", context, tokens)
            has_usage = True
        if (from_model := _is_from_model(node)) is not None:
            # A call and its result share an id, so the type tells them apart.
            key = self._key(node, context, index, str(node.get("type")))
            self._add(key, "messages", context, len(compact(node)), from_model=from_model)
            return
        if not _MARKS_A_BODY.isdisjoint(node):
            self._add_body(node, context)
        for name, member in node.items():
            if name not in _SKIPPED:
                self._visit(member, context, has_usage)

    def _add_model_span(self, node: Node, context: Context, has_usage: bool) -> None:
        sent = formats.first_at(node, "gen_ai.input", "llm.input_messages", "inputs", "input")
        sent = formats.decoded(sent)
        sizes = {"bodies": len(compact(sent)) if sent else None}
        tokens = _input_tokens(node) or _tokens_within(formats.first_at(node, "outputs", "output"))
        if tokens and not has_usage:
            sizes["usage"] = tokens
        waited = formats.first_at(node, "timeToFirstToken", "gen_ai.response.time_to_first_chunk")
        if type(waited) not in (int, float) or not 0 < waited < _HOUR:
            waited = None
        for evidence, size in sizes.items():
            key = self._key(node, context, -1, evidence)
            self._add(key, evidence, context, size, first_token=waited)

    def _add_body(self, body: Node, context: Context) -> None:
        request = read(Request(body))
        if not request.turns or _is_from_model(request.turns[-1]):
            return  # It is a stored conversation, which ends with the model's answer.
        size = prefix = None
        if not request.has_stored_history:  # Otherwise most of its input is with the provider.
            prefix = len(compact([body.get("tools") or body.get("toolConfig"), request.system]))
            turns = [turn for turn in request.turns if value_at(turn, "role") not in SYSTEM_ROLES]
            size = prefix + len(compact(turns))
        self._add(next(self._serials), "bodies", context, size, prefix=prefix)

    def _add(
        self, key: int, evidence: str, context: Context, size: int | None, **more: Json
    ) -> None:
        if context.source in (None, "live"):
            ids = [name and hash(name) for name in (context.conversation, context.trace)]
            extras = map(more.get, ("prefix", "from_model", "first_token"))
            self._database.execute(_ADD_EVENT, (key, evidence, *ids, context.time, size, *extras))

    def _key(self, node: Node, context: Context, index: int, kind: object) -> int:
        """Make a key that is the same each time that the log repeats this event."""
        if isinstance(id_ := node.get("id") or node.get("call_id"), str) and id_:
            return hash((context.conversation, id_, kind))
        if index < 0:  # Only the turns of a list are ever sent again.
            return next(self._serials)
        return hash((context.conversation, index, compact(node), kind))


def _unwrapped(value: Json) -> Json:
    """Log shippers and database exports keep a body as a string."""
    is_json = type(value) is str and value.startswith(("{", "["))
    return formats.decoded(value) if is_json else value


def _input_tokens(node: Node) -> int:
    """Count a request's input tokens, the cached ones included. 0 if it does not say."""
    usage = formats.decoded(formats.first_at(node, *_USAGE_PATHS))
    holder = usage if isinstance(usage, dict) else node  # Some loggers put the counts in the row.
    counts = {}
    for key, value in holder.items():
        if type(value) is int and 0 <= value < 10**9:
            counts[key] = value
    for names in _INPUT_TOKENS:
        if names[0] in counts:
            return sum(counts.get(name, 0) for name in names)
    if holder is node:
        return 0
    # OpenInference says "prompt". Langfuse splits the input into "input" and "input_...".
    return sum(n for key, n in counts.items() if key == "prompt" or key.split("_")[0] == "input")


def _tokens_within(reply: Json) -> int:
    """Find the first usage at any depth of a span's reply. All else in it repeats the span."""
    reply = _unwrapped(reply)
    if type(reply) is dict and (tokens := _input_tokens(reply)):
        return tokens
    for name, member in children(reply):
        if name not in _SKIPPED and (tokens := _tokens_within(member)):
            return tokens
    return 0


def _is_from_model(node: Json) -> bool | None:
    """Say whether a message is the model's. Gives None for what is not a message."""
    role, kind = value_at(node, "role"), value_at(node, "type")
    if isinstance(role, str):
        return role in _MODEL_SPEAKERS
    is_wrapper = value_at(node, "data") is not None  # LangChain's `messages_to_dict`
    if is_wrapper or kind not in _MODEL_SPEAKERS + _OTHER_TYPES:
        return None
    return kind in _MODEL_SPEAKERS
