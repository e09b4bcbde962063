"""The least that each provider's clients accept as an answer.

A program may talk to a model before it sends tools (to route, or to check its key), and must
get past that.
"""

import base64
import re
import struct
import zlib
from collections.abc import Iterable
from typing import NamedTuple

from drift_bot.block.encoding import Json, compact

# Also read by the probes, so it keeps to what Python and JavaScript patterns share.
MODEL_PATHS = (
    r"(/messages|/chat/completions|/responses|/cachedContents|/interactions"
    r"|/model/.+/(converse|converse-stream|invoke|invoke-with-response-stream)"
    r"|(:|%3A)(generateContent|streamGenerateContent|rawPredict|streamRawPredict))/?$"
)

_TEXT = "ok"


class Reply(NamedTuple):
    body: bytes
    content_type: str = "application/json"
    status: int = 200


def refusal(status: int, message: str) -> Reply:
    error = {"type": "invalid_request_error", "code": status, "message": message}
    return Reply(compact({"error": error, "message": message}), status=status)


def reply_to(path: str, body: dict[str, Json]) -> Reply:
    model = body.get("model", "model")
    streamed = body.get("stream") is True or "stream" in re.split("[/:]", path)[-1]
    if path.endswith("/invoke-with-response-stream"):
        chunks = (base64.b64encode(compact(event)).decode() for event in _message_events(model))
        return _aws_stream(("chunk", {"bytes": chunk}) for chunk in chunks)
    if path.endswith(("/messages", "/invoke", "awPredict")):
        return _events(_message_events(model)) if streamed else Reply(compact(_message(model)))
    if path.endswith("/chat/completions"):
        return _chat(model, streamed)
    if path.endswith("/responses"):
        return _response(model, streamed)
    if path.endswith(("/converse", "/converse-stream")):
        return _converse(streamed)
    if path.endswith("enerateContent"):
        content = {"role": "model", "parts": [{"text": _TEXT}]}
        answer = {"candidates": [{"content": content, "finishReason": "STOP"}]}
        return _events([answer]) if streamed else Reply(compact(answer))
    return _side_call(path)


def _side_call(path: str) -> Reply:
    answers: dict[tuple[str, ...], Json] = {
        ("/token",): {"access_token": "dummy", "token_type": "Bearer", "expires_in": 3600},
        ("/count_tokens", "/input_tokens"): {"input_tokens": 1},
        (":countTokens",): {"totalTokens": 1},
        ("/models",): {"object": "list", "data": [], "models": [], "has_more": False},
    }
    for endings, answer in answers.items():
        if path.endswith(endings):
            return Reply(compact(answer))
    return refusal(404, f"drift-bot's stand-in for the providers does not serve {path}")


def _message(model: Json) -> dict[str, Json]:
    return {
        "id": "msg_0",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [{"type": "text", "text": _TEXT}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }


def _message_events(model: Json) -> list[Json]:
    stop = {"stop_reason": "end_turn", "stop_sequence": None}
    return [
        {
            "type": "message_start",
            "message": _message(model) | {"content": [], "stop_reason": None},
        },
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": _TEXT}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 1}},
        {"type": "message_stop"},
    ]


def _chat(model: Json, streamed: bool) -> Reply:
    said = {"delta" if streamed else "message": {"role": "assistant", "content": _TEXT}}
    answer = {
        "id": "chatcmpl-0",
        "object": "chat.completion.chunk" if streamed else "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, **said, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }
    return _events([answer], b"data: [DONE]\n\n") if streamed else Reply(compact(answer))


def _response(model: Json, streamed: bool) -> Reply:
    part = {"type": "output_text", "text": _TEXT, "annotations": []}
    empty = {"id": "msg_0", "type": "message", "role": "assistant", "content": []}
    item = {**empty, "status": "completed", "content": [part]}
    answer = {
        "id": "resp_0",
        "object": "response",
        "created_at": 1,
        "model": model,
        "status": "completed",
        "output": [item],
        "usage": {
            "input_tokens": 1,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": 1,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": 2,
        },
    }
    if not streamed:
        return Reply(compact(answer))
    place = {"item_id": "msg_0", "output_index": 0, "content_index": 0}
    steps: dict[str, dict[str, Json]] = {
        "created": {"response": {**answer, "status": "in_progress", "output": []}},
        "output_item.added": {"output_index": 0, "item": empty},
        "content_part.added": {**place, "part": {**part, "text": ""}},
        "output_text.delta": {**place, "delta": _TEXT},
        "output_item.done": {"output_index": 0, "item": item},
        "completed": {"response": answer},
    }
    return _events(
        {"type": f"response.{step}", "sequence_number": number, **fields}
        for number, (step, fields) in enumerate(steps.items())
    )


def _converse(streamed: bool) -> Reply:
    usage = {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2}
    counts = {"usage": usage, "metrics": {"latencyMs": 1}}
    if not streamed:
        message = {"role": "assistant", "content": [{"text": _TEXT}]}
        return Reply(compact({"output": {"message": message}, "stopReason": "end_turn", **counts}))
    return _aws_stream(
        [
            ("messageStart", {"role": "assistant"}),
            ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": _TEXT}}),
            ("contentBlockStop", {"contentBlockIndex": 0}),
            ("messageStop", {"stopReason": "end_turn"}),
            ("metadata", counts),
        ]
    )


def _events(events: Iterable[Json], end: bytes = b"") -> Reply:
    frames = (
        (f"event: {event['type']}\n".encode() if "type" in event else b"")
        + b"data: %s\n\n" % compact(event)
        for event in events
    )
    return Reply(b"".join(frames) + end, "text/event-stream")


def _aws_stream(events: Iterable[tuple[str, Json]]) -> Reply:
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
