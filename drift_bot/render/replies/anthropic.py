"""Anthropic's Messages API, which Bedrock and Vertex also serve."""

import base64
from collections.abc import Iterator

from drift_bot.block.encoding import Json, compact
from drift_bot.block.request import Request, value_at
from drift_bot.render.replies import wire
from drift_bot.render.replies.wire import SIGNATURE, THOUGHT, Answer, Reply


def messages(request: Request, answer: Answer, streamed: bool) -> Reply:
    message = _message(request, answer)
    return wire.server_sent(_events(message), named_by="type") if streamed else wire.plain(message)


def on_bedrock_stream(request: Request, answer: Answer, streamed: bool) -> Reply:
    chunks = (base64.b64encode(compact(event)) for event in _events(_message(request, answer)))
    return wire.aws_stream(("chunk", {"bytes": chunk.decode()}) for chunk in chunks)


def _message(request: Request, answer: Answer) -> dict[str, Json]:
    content: list[Json] = []
    if answer.may_reason and value_at(request.body, "thinking", "type") in ("enabled", "adaptive"):
        content.append({"type": "thinking", "thinking": THOUGHT, "signature": SIGNATURE})
    content.append({"type": "text", "text": answer.text})
    if call := answer.call:
        content.append(
            {"type": "tool_use", "id": answer.call_id, "name": call.name, "input": call.arguments}
        )
    return {
        "id": answer.id("msg"),
        "type": "message",
        "role": "assistant",
        "model": request.model or "model",
        "content": content,
        "stop_reason": "tool_use" if call else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }


def _events(message: dict[str, Json]) -> Iterator[Json]:
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        emptied, deltas = _in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | emptied}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 1}}
    yield {"type": "message_stop"}


def _in_pieces(block: dict[str, Json]) -> tuple[dict[str, Json], list[Json]]:
    """The fields with which a block starts empty, and the deltas that fill them."""
    if block["type"] == "thinking":
        return {"thinking": "", "signature": ""}, [
            {"type": "thinking_delta", "thinking": THOUGHT},
            {"type": "signature_delta", "signature": SIGNATURE},
        ]
    if block["type"] == "tool_use":
        arguments = compact(block["input"]).decode()
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": arguments}]
    return {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
