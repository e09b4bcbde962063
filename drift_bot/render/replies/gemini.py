"""Gemini's generateContent, its explicit caches, and its Interactions API."""

from collections.abc import Iterator

from drift_bot.block.encoding import Json, compact
from drift_bot.block.prompt import camel_case
from drift_bot.block.request import Request, value_at
from drift_bot.render.replies import wire
from drift_bot.render.replies.wire import SIGNATURE, THOUGHT, Answer, Reply


def generate_content(request: Request, answer: Answer, streamed: bool) -> Reply:
    parts: list[dict[str, Json]] = [{"text": answer.text}]
    if call := answer.call:
        made = {"id": answer.call_id, "name": call.name, "args": call.arguments}
        parts.append({"functionCall": made})
    thinking = _camel_keys(generation_settings(request).get("thinkingConfig"))
    if answer.may_reason and thinking and thinking.get("thinkingBudget") != 0:
        parts[-1]["thoughtSignature"] = SIGNATURE
        if thinking.get("includeThoughts"):
            parts.insert(0, {"text": THOUGHT, "thought": True})
    document = {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
        "modelVersion": request.model or "model",
        "responseId": answer.id("resp"),
    }
    return wire.server_sent([document]) if streamed else wire.plain(document)


def generation_settings(request: Request) -> dict[str, Json]:
    """By camel-case name, though LiteLLM sends some in snake case."""
    return _camel_keys(_camel_keys(request.body).get("generationConfig"))


def _camel_keys(value: Json) -> dict[str, Json]:
    return {camel_case(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def cached_content(request: Request, answer: Answer, streamed: bool) -> Reply:
    name = f"cachedContents/{answer.id('cache')}"
    model = request.body.get("model")
    return wire.plain({"name": name, "model": model, "expireTime": "2100-01-01T00:00:00Z"})


def interaction(request: Request, answer: Answer, streamed: bool) -> Reply:
    steps: list[Json] = [
        {"type": "model_output", "content": [{"type": "text", "text": answer.text}]}
    ]
    if answer.may_reason and value_at(request.body, "generation_config", "thinking_level"):
        steps.insert(0, {"type": "thought", "signature": SIGNATURE})
    if call := answer.call:
        made = {"id": answer.call_id, "name": call.name, "arguments": call.arguments}
        steps.append({"type": "function_call", **made})
    status = "requires_action" if call else "completed"
    outcome = {"id": answer.id("interaction"), "model": request.model, "status": status}
    if streamed:
        return wire.server_sent(_interaction_events(outcome, steps), named_by="event_type")
    return wire.plain({**outcome, "steps": steps})


def _interaction_events(outcome: dict[str, Json], steps: list[Json]) -> Iterator[Json]:
    yield {"event_type": "interaction.created", "interaction": outcome | {"status": "in_progress"}}
    for index, step in enumerate(steps):
        start = {"type": step["type"]}
        if step["type"] == "function_call":
            start = step | {"arguments": {}}
            delta = {"type": "arguments_delta", "arguments": compact(step["arguments"]).decode()}
        elif step["type"] == "thought":
            delta = {"type": "thought_signature", "signature": SIGNATURE}
        else:
            [delta] = step["content"]
        yield {"event_type": "step.start", "index": index, "step": start}
        yield {"event_type": "step.delta", "index": index, "delta": delta}
        yield {"event_type": "step.stop", "index": index}
    yield {"event_type": "interaction.completed", "interaction": outcome}
