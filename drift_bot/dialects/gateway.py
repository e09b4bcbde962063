"""The Vercel AI Gateway, which speaks the AI SDK's own `LanguageModel` types."""

import re
from collections.abc import Iterator

from drift_bot.block import Form, Json, JsonObject, compact, without
from drift_bot.dialects import schema_rules, turn_rules
from drift_bot.dialects.dialect import Answer, Dialect, Reply

# Each provider has its own options for reasoning, so these search the JSON text of them all.
_REASONING_ON = (
    rb'"thinking":\{[^}]*"(enabled|adaptive)"|"reasoning(Effort)?":"(?!none|provider-default)'
    rb'|"includeThoughts":true'
)
_REASONING_OFF = rb'"thinking":\{[^}]*"disabled"|"reasoning(Effort)?":"none"'


def is_gateway_body(body: JsonObject) -> bool:
    prompt = body.get("prompt")
    return isinstance(prompt, list) and all(isinstance(turn, dict) for turn in prompt)


def _reply(form: Form, answer: Answer) -> Reply:
    content: list[Json] = []
    options = compact({key: form.body.get(key) for key in ("providerOptions", "reasoning")})
    asked = True if re.search(_REASONING_ON, options) else None
    if re.search(_REASONING_OFF, options):
        asked = False
    if answer.reasons(form.model, asked):
        signed = {"anthropic": {"signature": answer.signature}}
        content.append({"type": "reasoning", "text": answer.thought, "providerMetadata": signed})
    if answer.text:
        content.append({"type": "text", "text": answer.text})
    for call_id, call in answer.calls_by_id:
        made = {"toolCallId": call_id, "toolName": call.name, "input": call.arguments_text}
        content.append({"type": "tool-call", **made})

    reason = "tool-calls" if answer.calls else "stop"
    finish: JsonObject = {
        "finishReason": {"unified": reason, "raw": reason},
        "usage": {"inputTokens": {"total": 1}, "outputTokens": {"total": 1}},
    }
    # Version 2 of the specification has a plain reason, and flat counts.
    if form.request.headers.get("ai-language-model-specification-version") == "2":
        usage = {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2}
        finish = {"finishReason": reason, "usage": usage}
    if form.request.headers.get("ai-language-model-streaming") == "true":
        return Reply.server_sent([*_stream_parts(content), {"type": "finish", **finish}])
    return Reply.json({"content": content, **finish, "warnings": []})


def _stream_parts(content: list[Json]) -> Iterator[Json]:
    yield {"type": "stream-start", "warnings": []}
    for index, part in enumerate(content):
        if (kind := part["type"]) == "tool-call":
            yield part
            continue
        yield {"type": f"{kind}-start", "id": str(index)}
        yield {"type": f"{kind}-delta", "id": str(index), "delta": part["text"]}
        yield {"type": f"{kind}-end", "id": str(index), **without(part, "type", "text")}


LANGUAGE_MODEL = Dialect(
    name="ai-gateway",
    paths=r"/language-model$",
    needs=("prompt",),
    recognises=is_gateway_body,
    reply=_reply,
    refusals=lambda block, form, to: turn_rules.unanswered_calls(form),
    tool_refusals=lambda document, to: schema_rules.root_not_object(document),
)
