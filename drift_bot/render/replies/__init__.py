"""An answer in the dialect of the request: the least that each provider's clients accept."""

import re
from collections.abc import Mapping

from drift_bot.block.encoding import Json
from drift_bot.block.request import Request
from drift_bot.render.replies import anthropic, bedrock, gateway, gemini, openai
from drift_bot.render.replies.wire import Answer, Reply, plain, refusal

# Also read by the probes, so it keeps to what Python and JavaScript patterns share.
MODEL_PATHS = (
    r"(/messages|/chat/completions|/responses|/cachedContents|/interactions|/language-model"
    r"|/model/.+/(converse|converse-stream|invoke|invoke-with-response-stream)"
    r"|(:|%3A)(generateContent|streamGenerateContent|rawPredict|streamRawPredict))/?$"
)

_DIALECTS = {
    "messages": anthropic.messages,
    "invoke": anthropic.messages,
    "rawPredict": anthropic.messages,
    "streamRawPredict": anthropic.messages,
    "invoke-with-response-stream": anthropic.on_bedrock_stream,
    "responses": openai.responses,
    "converse": bedrock.converse,
    "converse-stream": bedrock.converse,
    "generateContent": gemini.generate_content,
    "streamGenerateContent": gemini.generate_content,
    "cachedContents": gemini.cached_content,
    "interactions": gemini.interaction,
}
# What a client may ask on its way to a model request.
_SIDE_CALLS: dict[str, Json] = {
    "token": {"access_token": "dummy", "token_type": "Bearer", "expires_in": 3600},
    "count_tokens": {"input_tokens": 1},
    "input_tokens": {"input_tokens": 1},
    "countTokens": {"totalTokens": 1},
    "models": {"object": "list", "data": [], "models": [], "has_more": False},
}


def reply_to(request: Request, answer: Answer, headers: Mapping[str, str]) -> Reply:
    """`headers` are all of the request's, by lower-case name."""
    path = (request.path or "").rstrip("/")
    action = re.split("[/:]", path)[-1]
    streamed = request.body.get("stream") is True or "stream" in action
    if action == "language-model":
        return gateway.language_model(request, answer, headers)
    if path.endswith("/chat/completions"):
        return openai.chat(request, answer, streamed)
    if action in _DIALECTS:
        return _DIALECTS[action](request, answer, streamed)
    if action in _SIDE_CALLS:
        return plain(_SIDE_CALLS[action])
    return refusal(404, f"drift-bot's stand-in for the providers does not serve {path}")
