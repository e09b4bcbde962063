"""The records in LangGraph's and openai-agents' SQLite stores, which are only read."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import msgspec

from drift_bot.block.encoding import Json
from drift_bot.block.request import value_at
from drift_bot.core.errors import InputError
from drift_bot.history.model import Unreadable

HEADER = b"SQLite format 3\0"

# LangGraph packs an object as its module, its class and its value, under one of the first codes.
# https://github.com/langchain-ai/langgraph/blob/main/libs/checkpoint/langgraph/checkpoint/serde/jsonplus.py
_LAST_OBJECT_CODE = 5
_LAST_KNOWN_CODE = 7
_COLUMNS = """
SELECT tables.name, columns.name
FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
WHERE tables.type = 'table'
"""
_CHECKPOINTS = """
SELECT rowid, thread_id, checkpoint_ns, checkpoint_id, parent_checkpoint_id, type, checkpoint,
    (thread_id, checkpoint_ns, checkpoint_id) IN (
        SELECT thread_id, checkpoint_ns, parent_checkpoint_id FROM checkpoints
        WHERE parent_checkpoint_id IS NOT NULL
    )
FROM checkpoints
"""
_WRITES = """
SELECT type, value FROM writes WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id IN (?, ?)
"""


def database_records(path: Path) -> Iterator[tuple[int, Json | Unreadable]]:
    """Each record after its rowid."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            columns = database.execute(_COLUMNS).fetchall()
            sessions = [table for table, column in columns if column == "message_data"]
            has_checkpoints = ("checkpoints", "checkpoint_ns") in columns
            if not sessions and not has_checkpoints:
                raise InputError(
                    f"{path}: this database has no table of LangGraph's SqliteSaver or of "
                    "openai-agents' SQLiteSession. Export its rows with `sqlite3 -json`."
                )
            if has_checkpoints:
                yield from _checkpoints(database)
            for table in sessions:
                yield from _session_items(database, table)
    except sqlite3.Error as error:
        raise InputError(
            f"{path}: cannot be read as a database: {error}. If its folder is read-only, copy it "
            "elsewhere with its -wal file."
        ) from error


def _session_items(database: sqlite3.Connection, table: str) -> Iterator[tuple[int, Json]]:
    quoted = table.replace('"', '""')
    query = f'SELECT rowid, session_id, created_at, CAST(message_data AS BLOB) FROM "{quoted}"'
    for row, session, created, data in database.execute(query):
        try:
            item = _load("json", data)
        except (ValueError, TypeError, RecursionError):
            yield row, Unreadable("is a row that is not JSON")
            continue
        if value_at(item, "__enc__"):
            yield row, Unreadable("is a row that an EncryptedSession wrote")
        else:
            yield row, {"session_id": session, "time": created, "item": item}


def _checkpoints(database: sqlite3.Connection) -> Iterator[tuple[int, Json]]:
    """With their writes, since a channel may keep its messages only there.

    Writes have no time, and a run may resume days later. So the next checkpoint dates them, if any.
    """
    for row, thread, namespace, id_, parent, encoding, data, has_next in database.execute(
        _CHECKPOINTS
    ):
        writes = database.execute(_WRITES, (thread, namespace, parent, None if has_next else id_))
        try:
            checkpoint = _load(encoding, data)
            state = [checkpoint["channel_values"], *(_load(*write) for write in writes)]
            yield row, {"thread_id": thread, "time": checkpoint["ts"], "state": state}
        except (ValueError, TypeError, KeyError, RecursionError):
            yield row, Unreadable("is a checkpoint that is encrypted, pickled or damaged")


def _load(encoding: str, data: bytes) -> Json:
    if encoding == "json":
        return msgspec.json.decode(data)
    if encoding == "msgpack":
        return msgspec.to_builtins(msgspec.msgpack.decode(data, ext_hook=_unpacked), str_keys=True)
    if encoding in ("null", "bytes", "bytearray"):
        return None
    raise ValueError("an unknown encoding")


def _unpacked(code: int, data: memoryview) -> Json:
    """The object's plain value. Nothing is imported or built, as LangGraph itself would."""
    if code > _LAST_KNOWN_CODE:
        raise ValueError("its value is kept elsewhere")
    parts = msgspec.msgpack.decode(data, ext_hook=_unpacked)
    return parts[2] if code <= _LAST_OBJECT_CODE and parts[2:] else parts
