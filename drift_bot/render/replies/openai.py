"""OpenAI's Chat Completions, which many other servers speak too, and its Responses API."""

from collections.abc import Iterator

from drift_bot.block.encoding import Json
from drift_bot.block.request import Request, value_at
from drift_bot.render.replies import wire
from drift_bot.render.replies.wire import SIGNATURE, THOUGHT, Answer, Reply

# How a request to vLLM, DeepSeek, OpenRouter and their like turns reasoning on.
_REASONING_SWITCHES = (
    ("reasoning_effort",),
    ("reasoning", "effort"),
    ("reasoning", "enabled"),
    ("reasoning", "max_tokens"),
    ("thinking", "type"),
    ("enable_thinking",),
    ("chat_template_kwargs", "enable_thinking"),
)
_OFF = (None, False, "none", "disabled")


def chat(request: Request, answer: Answer, streamed: bool) -> Reply:
    pieces: list[dict[str, Json]] = []
    # OpenAI itself shows no reasoning in this API.
    if _reasons(request, answer) and request.host != "api.openai.com":
        field = "reasoning" if request.host == "openrouter.ai" else "reasoning_content"
        pieces.append({field: THOUGHT})
    pieces.append({"content": answer.text})
    finish = "stop"
    if call := answer.call:
        function = {"name": call.name, "arguments": call.arguments_text}
        if request.body.get("functions") and not request.body.get("tools"):
            finish = "function_call"
            pieces.append({finish: function})
        else:
            finish = "tool_calls"
            made = {"id": answer.call_id, "type": "function", "function": function}
            pieces.append({finish: [{"index": 0, **made} if streamed else made]})

    envelope = {"id": answer.id("chatcmpl"), "created": 1, "model": request.model or "model"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    if not streamed:
        message = {"role": "assistant"} | {k: v for piece in pieces for k, v in piece.items()}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return wire.plain(
            {**envelope, "object": "chat.completion", "choices": [choice], "usage": usage}
        )
    pieces[0] = {"role": "assistant", **pieces[0]}
    chunks: list[Json] = [
        {
            **envelope,
            "object": "chat.completion.chunk",
            "choices": [{"index": 0, "delta": piece, "finish_reason": None}],
        }
        for piece in pieces
    ]
    chunks[-1]["choices"][0]["finish_reason"] = finish
    chunks[-1]["usage"] = usage
    return wire.server_sent(chunks, done=True)


def responses(request: Request, answer: Answer, streamed: bool) -> Reply:
    response = {
        "id": answer.id("resp"),
        "object": "response",
        "created_at": 1,
        "model": request.model or "model",
        "status": "completed",
        "output": list(_output_items(request, answer)),
        "usage": {
            "input_tokens": 1,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": 1,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": 2,
        },
    }
    if not streamed:
        return wire.plain(response)
    events = (
        {"type": f"response.{step}", "sequence_number": number, **fields}
        for number, (step, fields) in enumerate(_response_steps(response))
    )
    return wire.server_sent(events, named_by="type")


def _reasons(request: Request, answer: Answer) -> bool:
    switches = (value_at(request.body, *path) for path in _REASONING_SWITCHES)
    return answer.may_reason and any(switch not in _OFF for switch in switches)


def _output_items(request: Request, answer: Answer) -> Iterator[dict[str, Json]]:
    encrypted = "reasoning.encrypted_content" in str(request.body.get("include"))
    summarised = value_at(request.body, "reasoning", "summary")
    if _reasons(request, answer) or (answer.may_reason and (encrypted or summarised)):
        summary = [{"type": "summary_text", "text": THOUGHT}] if summarised else []
        item = {"id": answer.id("rs"), "type": "reasoning", "summary": summary}
        yield {**item, "encrypted_content": SIGNATURE} if encrypted else item
    yield {
        "id": answer.id("msg"),
        "type": "message",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": answer.text, "annotations": []}],
    }
    if call := answer.call:
        yield {
            "id": answer.id("fc"),
            "type": "function_call",
            "status": "completed",
            "call_id": answer.call_id,
            "name": call.name,
            "arguments": call.arguments_text,
        }


def _response_steps(response: dict[str, Json]) -> Iterator[tuple[str, dict[str, Json]]]:
    yield "created", {"response": {**response, "status": "in_progress", "output": []}}
    for index, item in enumerate(response["output"]):
        for step, fields in _item_steps(item):
            place = {} if "item" in fields else {"item_id": item["id"]}
            yield step, {"output_index": index, **place, **fields}
    yield "completed", {"response": response}


def _item_steps(item: dict[str, Json]) -> Iterator[tuple[str, dict[str, Json]]]:
    if item["type"] == "function_call":
        yield "output_item.added", {"item": {**item, "status": "in_progress", "arguments": ""}}
        yield "function_call_arguments.delta", {"delta": item["arguments"]}
        yield "function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}
    elif item["type"] == "message":
        [part] = item["content"]
        yield "output_item.added", {"item": {**item, "status": "in_progress", "content": []}}
        yield "content_part.added", {"content_index": 0, "part": {**part, "text": ""}}
        yield "output_text.delta", {"content_index": 0, "delta": part["text"], "logprobs": []}
        yield "output_text.done", {"content_index": 0, "text": part["text"], "logprobs": []}
        yield "content_part.done", {"content_index": 0, "part": part}
    else:
        yield "output_item.added", {"item": {**item, "summary": []}}
        for part in item["summary"]:
            yield "reasoning_summary_part.added", {"summary_index": 0, "part": {**part, "text": ""}}
            yield "reasoning_summary_text.delta", {"summary_index": 0, "delta": part["text"]}
            yield "reasoning_summary_text.done", {"summary_index": 0, "text": part["text"]}
            yield "reasoning_summary_part.done", {"summary_index": 0, "part": part}
    yield "output_item.done", {"item": item}
