"""The framings in which providers send their replies."""

import base64
import struct
import zlib
from collections.abc import Iterable

from drift_bot.block.encoding import Json, compact
from drift_bot.dialects.dialect import Reply


def plain(document: Json) -> Reply:
    return Reply(compact(document))


def refusal(status: int, message: str) -> Reply:
    error = {"type": "invalid_request_error", "code": status, "message": message}
    return Reply(compact({"error": error, "message": message}), status=status)


def json_lines(events: Iterable[Json]) -> Reply:
    return Reply(b"".join(compact(event) + b"\n" for event in events), "application/x-ndjson")


def server_sent(
    events: Iterable[Json], *, named_by: str | None = None, done: bool = False
) -> Reply:
    """`named_by` is the field that is repeated as each event's name."""
    stream = b""
    for event in events:
        if named_by:
            stream += f"event: {event[named_by]}\n".encode()
        stream += b"data: %s\n\n" % compact(event)
    if done:
        stream += b"data: [DONE]\n\n"
    return Reply(stream, "text/event-stream")


def aws_chunks(events: Iterable[Json]) -> Reply:
    """How Bedrock's `invoke` passes on a model's own events."""
    chunks = [{"bytes": base64.b64encode(compact(event)).decode()} for event in events]
    return aws_stream(("chunk", chunk) for chunk in chunks)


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
