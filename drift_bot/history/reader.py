"""Streams the records of logs: JSON Lines, a JSON array, values in a row, or an SQLite store."""

import codecs
import gzip
import io
import json
import re
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple, TextIO

import msgspec

from drift_bot.block import Json, value_at
from drift_bot.core import limits, parse
from drift_bot.core.errors import InputError
from drift_bot.core.progress import Advance, Progress

RECORD_CHARS = limits.JSON_FILE_BYTES
_CHUNK_CHARS = 1 << 20
_INDENT_CHARS = 256
_BAD_RECORDS_TRIED = 1000

# A byte-order mark turns up between records when files are concatenated.
_NOT_A_GAP = re.compile(r"[^ \t\n,\ufeff]")
_INDENT = re.compile(r"\n([ \t,\ufeff]*)\Z")
_ARRAY = re.compile(r"\[\s*[\[{\]]")
_PRETTY = re.compile(r"[\[{][ \t]*\n")
_decode_line = msgspec.json.Decoder(dict[str, Json]).decode
_decode = json.JSONDecoder().raw_decode

# JSON allows NUL nowhere, so a bad byte spoils its own record and no other.
_SPOIL = "drift-bot.spoil"
codecs.register_error(_SPOIL, lambda error: ("\0", error.end))

_SQLITE_HEADER = b"SQLite format 3\0"

# LangGraph packs an object as its module, its class and its value, under one of the first codes.
# https://github.com/langchain-ai/langgraph/blob/main/libs/checkpoint/langgraph/checkpoint/serde/jsonplus.py
_LAST_OBJECT_CODE = 5
_LAST_KNOWN_CODE = 7
_COLUMNS = """SELECT tables.name, columns.name
FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
WHERE tables.type = 'table' """
_CHECKPOINTS = """
SELECT rowid, thread_id, checkpoint_ns, parent_checkpoint_id, type, checkpoint,
    iif((thread_id, checkpoint_ns, checkpoint_id) IN (
        SELECT thread_id, checkpoint_ns, coalesce(parent_checkpoint_id, '') FROM checkpoints
    ), NULL, checkpoint_id) AS id_if_last
FROM checkpoints"""
_WRITES = """SELECT type, value FROM writes
WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id IN (?, ?)"""


class Unreadable(NamedTuple):
    """Stands in for a record. The problem quotes nothing from the file."""

    problem: str


def all_records(paths: Sequence[Path], progress: Progress) -> Iterator[tuple[int, int, Json]]:
    """Give each record or `Unreadable`, after its file's index and its line."""
    distinct = {path.absolute(): index for index, path in enumerate(paths)}  # Each is read once.
    # A pattern such as `chats.db*` also matches the files that SQLite reads along with a store.
    for path, suffix in product(list(distinct), ("-wal", "-shm", "-journal")):
        distinct.pop(Path(f"{path}{suffix}"), None)
    size = sum(path.stat().st_size for path in distinct if path.is_file())
    with progress.step("Reading transcripts", total=size or None) as advance:
        for index in distinct.values():
            for line, record in _file_records(paths[index], advance):
                yield index, line, record


def _file_records(path: Path, advance: Advance) -> Iterator[tuple[int, Json | Unreadable]]:
    """Give each record after its line number, and tell `advance` of the bytes that were read."""
    try:
        with path.open("rb") as raw:
            if raw.peek().startswith(_SQLITE_HEADER):
                yield from _database_records(path)
                return
            is_gzip = path.suffix.lower() == ".gz"
            data = io.BufferedReader(gzip.GzipFile(fileobj=raw)) if is_gzip else raw
            encoding = json.detect_encoding(data.peek(4)[:4])
            with io.TextIOWrapper(data, encoding, errors=_SPOIL) as text:
                records = _Scanner(text, path).records()
                yield from _first_records(records, path)
                reported = 0
                for count, numbered in enumerate(records):
                    yield numbered
                    if count % 256 == 0 and raw.seekable():
                        advance(raw.tell() - reported)
                        reported = raw.tell()
    except (OSError, EOFError, zlib.error) as error:
        why = getattr(error, "strerror", None) or "it is not a whole gzip file"
        raise InputError(f"{path}: cannot be read: {why}.") from error


def _first_records(records: Iterator[tuple[int, Json]], path: Path) -> list[tuple[int, Json]]:
    """Read up to the first good record. A file with none is refused as the wrong file."""
    first = []
    for line, record in islice(records, _BAD_RECORDS_TRIED):
        first.append((line, record))
        if not isinstance(record, Unreadable):
            return first
    if first:
        raise InputError(
            f"{path}: no record can be read. The one at line {first[0][0]} {first[0][1].problem}. "
            "Give JSON Lines, a JSON array of records, or an SQLite store."
        )
    return first


class _Scanner:
    """Splits text into JSON values. Unlike a streaming parser, it goes on after a damaged one.

    It holds a window of the file: `_text`, read up to the index `_at`, which is on line `_line`.
    """

    def __init__(self, file: TextIO, path: Path) -> None:
        self._file, self._path = file, path
        self._text = "\n"  # so that the first line starts like the rest
        self._at = self._line = 1

    def records(self) -> Iterator[tuple[int, Json | Unreadable]]:
        """Give each value after its line number. If the file is one array, give its items."""
        # JSON Lines is read in half the time, for as long as each line holds just one object.
        while (text := self._file.readline(_CHUNK_CHARS)).endswith("\n"):
            try:
                yield self._line, _decode_line(text)
            except (ValueError, RecursionError):
                break
            self._line += 1
        self._text += text
        in_array = self._line == 1 and self._skip_to(_NOT_A_GAP) and self._opens_array()
        if in_array:
            self._move(self._at + 1)
        while self._skip_to(_NOT_A_GAP):
            if in_array and self._text[self._at] == "]":
                in_array = False
                self._move(self._at + 1)
            else:
                line, record = self._line, self._record()
                if isinstance(record, Unreadable):
                    self._skip_record(record, in_array)
                yield line, record
        if in_array:
            yield self._line, Unreadable("ends before the array does")

    def _opens_array(self) -> bool:
        """Say whether the file is one array of records, and not lines that each hold an array."""
        if self._text[self._at] != "[":
            return False
        while len(self._text) < limits.MEGABYTE and self._read():
            pass
        first, _, rest = self._text[self._at :].partition("\n")
        is_a_line = first.rstrip().endswith("]") and rest.lstrip()[:1] not in ("", ",", "]")
        return bool(_ARRAY.match(self._text, self._at)) and not is_a_line

    def _record(self) -> Json | Unreadable:
        """Parse the value that starts here, reading on until it is whole. Move only if it is."""
        if self._text[self._at] not in "{[":
            return Unreadable("is not a JSON object")
        while True:
            try:
                record, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                # No token spans lines, so an error is final once its line has ended.
                if self._text.find("\n", error.pos) >= 0:
                    return self._describe(error.msg, error.pos)
                if len(self._text) - self._at > RECORD_CHARS:
                    return Unreadable(f"is larger than the limit of {RECORD_CHARS >> 20} MB")
                ahead = error.pos - self._at
                if not self._read():
                    return self._describe(error.msg, self._at + ahead)
            except RecursionError:
                return Unreadable("is nested too deeply")
            except ValueError:
                return Unreadable("holds a number with thousands of digits")
            else:
                self._move(end)
                return record

    def _describe(self, message: str, position: int) -> Unreadable:
        if self._text[position : position + 1] == "\0":
            return Unreadable("holds bytes that are not UTF-8 text")
        below = self._text.count("\n", self._at, position)
        where = f" at line {self._line + below}" if _PRETTY.match(self._text, self._at) else ""
        return Unreadable(f"is not valid JSON ({message.removesuffix(' at').lower()}{where})")

    def _skip_record(self, bad: Unreadable, in_array: bool) -> None:
        """Move to where the next record should start."""
        starts_line = _INDENT.search(self._text[max(0, self._at - _INDENT_CHARS) : self._at])
        if in_array and not starts_line:
            raise InputError(
                f"{self._path}: a record on line {self._line} {bad.problem}, and those after it "
                "cannot be told apart. Mend it, or export one record a line."
            )
        # A pretty-printed record ends where the next starts at its indent, or the array closes.
        pretty = _PRETTY.match(self._text, self._at)
        indent = starts_line[1] if starts_line else ""
        closing = r"|\]" if in_array else ""
        self._skip_to(re.compile(rf"\n(?={indent}[\[{{]{closing})" if pretty else "\n"))

    def _skip_to(self, pattern: re.Pattern[str]) -> bool:
        """Move to the next match. False if the file ends first."""
        while not (match := pattern.search(self._text, self._at)):
            # A match may start in what is held, and end in what is not yet read.
            self._move(max(self._at, len(self._text) - _INDENT_CHARS - 1))
            if not self._read():
                self._move(len(self._text))
                return False
        self._move(match.start())
        return True

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read(self) -> bool:
        """Double what is held, so that a long record is parsed only a few times over."""
        held = len(self._text) - self._at
        more = self._file.read(max(_CHUNK_CHARS, min(held, RECORD_CHARS + 1 - held)))
        dropped = max(0, self._at - _INDENT_CHARS)
        self._text = self._text[dropped:] + more
        self._at -= dropped
        return bool(more)


def _database_records(path: Path) -> Iterator[tuple[int, Json | Unreadable]]:
    """Give each record of LangGraph's or openai-agents' store, after its rowid."""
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
            if value_at(item, "__enc__"):
                yield row, Unreadable("is a row that an EncryptedSession wrote")
            else:
                yield row, {"session_id": session, "time": created, "item": item}
        except (ValueError, TypeError):
            yield row, Unreadable("is a row that is not JSON")


def _checkpoints(database: sqlite3.Connection) -> Iterator[tuple[int, Json]]:
    """Read each checkpoint with its writes, since a channel may keep its messages only there.

    Writes have no time, and a run may resume days later. So the next checkpoint dates them, if any.
    """
    rows = database.execute(_CHECKPOINTS)
    for row, thread, namespace, parent, encoding, data, id_if_last in rows:
        writes = database.execute(_WRITES, (thread, namespace, parent, id_if_last))
        try:
            checkpoint = _load(encoding, data)
            state = [checkpoint["channel_values"], *(_load(*write) for write in writes)]
            yield row, {"thread_id": thread, "time": checkpoint["ts"], "state": state}
        except (ValueError, TypeError, KeyError):
            yield row, Unreadable("is a checkpoint that is encrypted, pickled or damaged")


def _load(encoding: str, data: bytes) -> Json:
    if encoding == "json":
        return parse.within_nesting_limit(msgspec.json.decode, data)
    if encoding == "msgpack":
        return parse.within_nesting_limit(_from_msgpack, data)
    if encoding in ("null", "bytes", "bytearray"):
        return None
    raise ValueError("an unknown encoding")


def _from_msgpack(data: bytes) -> Json:
    return msgspec.to_builtins(msgspec.msgpack.decode(data, ext_hook=_unpacked), str_keys=True)


def _unpacked(code: int, data: memoryview) -> Json:
    """Give a packed object's plain value. Unlike LangGraph, this imports and builds nothing."""
    if code > _LAST_KNOWN_CODE:
        raise ValueError("its value is kept elsewhere")
    parts = msgspec.msgpack.decode(data, ext_hook=_unpacked)
    return parts[2] if code <= _LAST_OBJECT_CODE and parts[2:] else parts
