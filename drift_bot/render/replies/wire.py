"""What the stand-in says, and the framings that providers say it in."""

import struct
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from drift_bot.block.encoding import Json, compact

THOUGHT = "Let me think."
SIGNATURE = "ZHJpZnQtYm90LXNpZ25hdHVyZQ=="  # some clients decode it as base64
ID_PATTERN = r"driftbot\d{4,}"


def serial_id(number: int) -> str:
    return f"driftbot{number:04}"


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Json]
    truncated: bool = False
    """Where arguments travel as text, it breaks off, and so cannot be parsed."""

    @property
    def arguments_text(self) -> str:
        text = compact(self.arguments).decode()
        return text[:-1] if self.truncated else text


@dataclass(frozen=True)
class Answer:
    """One turn of the model, in no dialect: reasoning, then text, then a call."""

    text: str = "ok"
    call: Call | None = None
    may_reason: bool = False
    """It reasons if the request asks for that."""
    number: int = 0
    """Makes its ids unique. LangGraph, for one, replaces a message that has a known id."""
    not_before: float = 0
    """It is held back until then, on the monotonic clock."""
    rank: str = ""
    """Of the answers to requests that run at once, the lowest goes first."""

    def id(self, prefix: str) -> str:
        return f"{prefix}_{serial_id(self.number)}"

    @property
    def call_id(self) -> str:
        return self.id("call")


class Reply(NamedTuple):
    body: bytes
    content_type: str = "application/json"
    status: int = 200


def plain(document: Json) -> Reply:
    return Reply(compact(document))


def refusal(status: int, message: str) -> Reply:
    error = {"type": "invalid_request_error", "code": status, "message": message}
    return Reply(compact({"error": error, "message": message}), status=status)


def server_sent(
    events: Iterable[Json], *, named_by: str | None = None, done: bool = False
) -> Reply:
    """`named_by` is the field that is repeated as each event's name."""
    stream = b""
    for event in events:
        if named_by:
            stream += f"event: {event[named_by]}\n".encode()
        stream += b"data: %s\n\n" % compact(event)
    return Reply(stream + (b"data: [DONE]\n\n" if done else b""), "text/event-stream")


def aws_stream(events: Iterable[tuple[str, Json]]) -> Reply:
    """https://smithy.io/2.0/aws/amazon-eventstream.html"""
    stream = b""
    for kind, event in events:
        fields = {
            ":message-type": "event",
            ":event-type": kind,
            ":content-type": "application/json",
        }
        headers = b"".join(
            bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
            for name, value in fields.items()
        )
        payload = compact(event)
        prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
        stream += _with_checksum(_with_checksum(prelude) + headers + payload)
    return Reply(stream, "application/vnd.amazon.eventstream")


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))
