"""Bedrock's Converse API."""

from collections.abc import Iterator

from drift_bot.block.encoding import Json
from drift_bot.block.request import Request, value_at
from drift_bot.render.replies import wire
from drift_bot.render.replies.wire import SIGNATURE, THOUGHT, Answer, Reply

_REASONING_FIELDS = ("thinking", "reasoning_config", "reasoningConfig")
_COUNTS = {
    "usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2},
    "metrics": {"latencyMs": 1},
}


def converse(request: Request, answer: Answer, streamed: bool) -> Reply:
    own_fields = request.body.get("additionalModelRequestFields")
    reasons = answer.may_reason and any(
        value_at(own_fields, field, "type") in ("enabled", "adaptive")
        for field in _REASONING_FIELDS
    )
    stop = {"stopReason": "tool_use" if answer.call else "end_turn"}
    if streamed:
        start = ("messageStart", {"role": "assistant"})
        blocks = _block_events(answer, reasons)
        return wire.aws_stream([start, *blocks, ("messageStop", stop), ("metadata", _COUNTS)])
    content: list[Json] = [{"text": answer.text}]
    if reasons:
        thought = {"text": THOUGHT, "signature": SIGNATURE}
        content.insert(0, {"reasoningContent": {"reasoningText": thought}})
    if call := answer.call:
        made = {"toolUseId": answer.call_id, "name": call.name, "input": call.arguments}
        content.append({"toolUse": made})
    message = {"role": "assistant", "content": content}
    return wire.plain({"output": {"message": message}, **stop, **_COUNTS})


def _block_events(answer: Answer, reasons: bool) -> Iterator[tuple[str, Json]]:
    blocks: list[list[Json]] = [[{"text": answer.text}]]
    if reasons:
        thought = ({"text": THOUGHT}, {"signature": SIGNATURE})
        blocks.insert(0, [{"reasoningContent": piece} for piece in thought])
    if answer.call:
        blocks.append([{"toolUse": {"input": answer.call.arguments_text}}])
    for index, deltas in enumerate(blocks):
        place = {"contentBlockIndex": index}
        if answer.call and "toolUse" in deltas[0]:
            made = {"toolUseId": answer.call_id, "name": answer.call.name}
            yield "contentBlockStart", {**place, "start": {"toolUse": made}}
        for delta in deltas:
            yield "contentBlockDelta", {**place, "delta": delta}
        yield "contentBlockStop", place
