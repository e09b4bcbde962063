"""The Vercel AI Gateway, which speaks the AI SDK's own `LanguageModel` types."""

import re
from collections.abc import Iterator, Mapping

from drift_bot.block.encoding import Json, compact
from drift_bot.block.request import Request
from drift_bot.render.replies import wire
from drift_bot.render.replies.wire import SIGNATURE, THOUGHT, Answer, Reply

_ASKS_FOR_REASONING = re.compile(
    rb'"thinking":\{[^}]*"(enabled|adaptive)"|"reasoning(Effort)?":"(?!none|provider-default)'
    rb'|"includeThoughts":true'
)


def language_model(request: Request, answer: Answer, headers: Mapping[str, str]) -> Reply:
    content: list[Json] = [{"type": "text", "text": answer.text}]
    options = {key: request.body.get(key) for key in ("providerOptions", "reasoning")}
    if answer.may_reason and _ASKS_FOR_REASONING.search(compact(options)):
        signed = {"anthropic": {"signature": SIGNATURE}}
        content.insert(0, {"type": "reasoning", "text": THOUGHT, "providerMetadata": signed})
    if call := answer.call:
        made = {"toolCallId": answer.call_id, "toolName": call.name, "input": call.arguments_text}
        content.append({"type": "tool-call", **made})

    reason = "tool-calls" if call else "stop"
    finish: dict[str, Json] = {
        "finishReason": {"unified": reason, "raw": reason},
        "usage": {"inputTokens": {"total": 1}, "outputTokens": {"total": 1}},
    }
    if headers.get("ai-language-model-specification-version") == "2":
        usage = {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2}
        finish = {"finishReason": reason, "usage": usage}
    if headers.get("ai-language-model-streaming") == "true":
        return wire.server_sent([*_stream_parts(content), {"type": "finish", **finish}])
    return wire.plain({"content": content, **finish, "warnings": []})


def _stream_parts(content: list[Json]) -> Iterator[Json]:
    yield {"type": "stream-start", "warnings": []}
    for index, part in enumerate(content):
        if (kind := part["type"]) == "tool-call":
            yield part
            continue
        others = {key: value for key, value in part.items() if key not in ("type", "text")}
        yield {"type": f"{kind}-start", "id": str(index)}
        yield {"type": f"{kind}-delta", "id": str(index), "delta": part["text"]}
        yield {"type": f"{kind}-end", "id": str(index), **others}
