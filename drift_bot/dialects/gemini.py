"""Gemini's generateContent with its explicit caches, and its Interactions API."""

from collections.abc import Iterator

from drift_bot.block.encoding import Json, compact
from drift_bot.block.form import Form
from drift_bot.block.request import value_at
from drift_bot.dialects import wire
from drift_bot.dialects.dialect import Answer, Body, Dialect, Headers, Reply
from drift_bot.dialects.parts import camel_value_at


def _generate_content(form: Form, answer: Answer, headers: Headers) -> Reply:
    path = form.request.path or ""
    if path.endswith("/cachedContents"):
        name = f"cachedContents/{answer.id('cache')}"
        model = form.body.get("model")
        return wire.plain({"name": name, "model": model, "expireTime": "2100-01-01T00:00:00Z"})

    calls: list[Body] = [
        {"functionCall": {"id": call_id, "name": call.name, "args": call.arguments}}
        for call_id, call in answer.calls_by_id
    ]
    parts = calls
    if answer.text or not calls:
        parts = [{"text": answer.text}, *calls]
    thinking = camel_value_at(form.body, "generationConfig", "thinkingConfig")
    asked = camel_value_at(thinking, "thinkingBudget") != 0 if thinking else None
    if answer.reasons(form.model, asked):
        # Of several calls, only the first is signed.
        (calls or parts)[0]["thoughtSignature"] = answer.signature
        if camel_value_at(thinking, "includeThoughts"):
            parts = [{"text": answer.thought, "thought": True}, *parts]
    document = {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
        "modelVersion": form.model or "model",
        "responseId": answer.id("resp"),
    }
    if path.endswith(":streamGenerateContent"):
        return wire.server_sent([document])
    return wire.plain(document)


def _interaction(form: Form, answer: Answer, headers: Headers) -> Reply:
    steps: list[Json] = []
    level = value_at(form.body, "generation_config", "thinking_level")
    if answer.reasons(form.model, True if level else None):
        steps.append({"type": "thought", "signature": answer.signature})
    if answer.text:
        steps.append({"type": "model_output", "content": [{"type": "text", "text": answer.text}]})
    for call_id, call in answer.calls_by_id:
        made = {"id": call_id, "name": call.name, "arguments": call.arguments}
        steps.append({"type": "function_call", **made})
    status = "requires_action" if answer.calls else "completed"
    outcome = {"id": answer.id("interaction"), "model": form.model, "status": status}
    if form.body.get("stream") is True:
        return wire.server_sent(_interaction_events(outcome, steps), named_by="event_type")
    return wire.plain({**outcome, "steps": steps})


def _interaction_events(outcome: Body, steps: list[Json]) -> Iterator[Json]:
    yield {"event_type": "interaction.created", "interaction": outcome | {"status": "in_progress"}}
    for index, step in enumerate(steps):
        start = {"type": step["type"]}
        if step["type"] == "function_call":
            start = step | {"arguments": {}}
            delta = {"type": "arguments_delta", "arguments": compact(step["arguments"]).decode()}
        elif step["type"] == "thought":
            delta = {"type": "thought_signature", "signature": step["signature"]}
        else:
            [delta] = step["content"]
        yield {"event_type": "step.start", "index": index, "step": start}
        yield {"event_type": "step.delta", "index": index, "delta": delta}
        yield {"event_type": "step.stop", "index": index}
    yield {"event_type": "interaction.completed", "interaction": outcome}


GENERATE_CONTENT = Dialect(
    name="gemini",
    paths=r":(generateContent|streamGenerateContent)$|/cachedContents$",
    needs=("contents", "model"),
    recognises=lambda body: "contents" in body,
    reply=_generate_content,
    side_calls={r"/models/[^/]+:countTokens$": {"totalTokens": 1}},
)
INTERACTIONS = Dialect(
    name="gemini-interactions",
    paths=r"/interactions$",
    needs=("input",),
    recognises=lambda body: (
        "input" in body
        and not body.keys().isdisjoint(("system_instruction", "previous_interaction_id"))
    ),
    reply=_interaction,
)
