"""Anthropic's Messages API, which Bedrock, Vertex and several other hosts serve too."""

import re
from collections.abc import Iterator

from drift_bot.block.encoding import Json, compact
from drift_bot.block.form import Form
from drift_bot.block.request import value_at
from drift_bot.dialects import wire
from drift_bot.dialects.dialect import Answer, Body, Dialect, Headers, Reply
from drift_bot.dialects.parts import objects

CLAUDE_4_7_ON = re.compile(r"claude-([a-z]+-(4[-.][7-9]|[5-9])\b|mythos)")


def _recognises(body: Body) -> bool:
    if "anthropic_version" in body or ("system" in body and "messages" in body):
        return True
    if tools := objects(body.get("tools")):
        return any("input_schema" in tool or "name" in tool for tool in tools)
    return str(body.get("model")).startswith("claude")


def thinking_of(model: str | None, thinking: Json, answer: Answer) -> str | None:
    """The text of the answer's thinking block, or None if it has no such block."""
    kind = value_at(thinking, "type")
    if not answer.reasons(model, None if kind is None else kind in ("enabled", "adaptive")):
        return None
    # From 4.7 on, Claude sends the signature alone unless it is asked for the text.
    usual = "omitted" if CLAUDE_4_7_ON.search(model or "") else "summarized"
    is_omitted = (value_at(thinking, "display") or usual) == "omitted"
    return "" if is_omitted and answer.reasons_unasked else answer.thought


def _reply(form: Form, answer: Answer, headers: Headers) -> Reply:
    message = {
        "id": answer.id("msg"),
        "type": "message",
        "role": "assistant",
        "model": form.model or "model",
        "content": list(_content(form, answer)),
        "stop_reason": "tool_use" if answer.calls else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }
    path = form.request.path or ""
    if path.endswith("/invoke-with-response-stream"):
        return wire.aws_chunks(_events(message))
    if form.body.get("stream") is True or path.endswith(":streamRawPredict"):
        return wire.server_sent(_events(message), named_by="type")
    return wire.plain(message)


def _content(form: Form, answer: Answer) -> Iterator[Body]:
    thinking = thinking_of(form.model, form.body.get("thinking"), answer)
    if thinking is not None:
        yield {"type": "thinking", "thinking": thinking, "signature": answer.signature}
    if answer.text:
        yield {"type": "text", "text": answer.text}
    yield from _tool_search(form, answer)
    for call_id, call in answer.calls_by_id:
        yield {"type": "tool_use", "id": call_id, "name": call.name, "input": call.arguments}


def _tool_search(form: Form, answer: Answer) -> Iterator[Body]:
    """Claude finds a deferred tool before it calls it, and the program must send that back."""
    tools = objects(form.body.get("tools"))
    searches = [tool for tool in tools if str(tool.get("type")).startswith("tool_search_tool")]
    deferred = [tool.get("name") for tool in tools if tool.get("defer_loading")]
    found = [call.name for call in answer.calls if call.name in deferred]
    if not searches or not found:
        return
    search_id = answer.id("srvtoolu")
    search = {"name": searches[0].get("name"), "input": {"query": found[0]}}
    yield {"type": "server_tool_use", "id": search_id, **search}
    references = [{"type": "tool_reference", "tool_name": name} for name in found]
    result = {"type": "tool_search_tool_search_result", "tool_references": references}
    yield {"type": "tool_search_tool_result", "tool_use_id": search_id, "content": result}


def _events(message: Body) -> Iterator[Json]:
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


def _in_pieces(block: Body) -> tuple[Body, list[Json]]:
    """The fields with which a block starts empty, and the deltas that fill them."""
    if block["type"] == "thinking":
        deltas = [{"type": "signature_delta", "signature": block["signature"]}]
        if block["thinking"]:
            deltas.insert(0, {"type": "thinking_delta", "thinking": block["thinking"]})
        return {"thinking": "", "signature": ""}, deltas
    if "input" in block:
        arguments = compact(block["input"]).decode()
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": arguments}]
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
    return {}, []


MESSAGES = Dialect(
    name="anthropic",
    paths=r"/messages$|/publishers/anthropic/.*:(stream)?[rR]awPredict$"
    r"|/model/.*(claude|arn:aws).*/invoke(-with-response-stream)?$",
    needs=("model", "anthropic_version", "max_tokens"),
    recognises=_recognises,
    reply=_reply,
    side_calls={r"/messages/count_tokens$|/count-tokens:rawPredict$": {"input_tokens": 1}},
)
