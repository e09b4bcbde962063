"""Whose rules apply."""

import re
from typing import Literal

from drift_bot.block.form import Form
from drift_bot.block.model import Dialect
from drift_bot.block.request import Request

Provider = Literal["Anthropic", "OpenAI", "Gemini", "Bedrock", "other"]

OWNERS: dict[Dialect, Provider] = {
    "anthropic": "Anthropic",
    "bedrock": "Bedrock",
    "gemini": "Gemini",
    "openai-chat": "OpenAI",
    "openai-responses": "OpenAI",
}
# In order: a model's own name says more than the platform that serves it.
_MODELS: tuple[tuple[Provider, str], ...] = (
    ("Anthropic", r"claude"),
    ("Gemini", r"gemini"),
    ("other", r"gpt-oss|llama|qwen|deepseek|[mx]istral|grok|kimi|glm|gemma|\bnova\b|vllm"),
    ("OpenAI", r"gpt-|\bo\d\b|codex|^(openai|azure)\b"),
    ("Anthropic", r"^anthropic\b"),
)


def maker_of(model: str | None) -> Provider | None:
    """`model` is "provider:name" or a bare name. None if it does not say who made it."""
    name = (model or "").strip().lower()
    return next((maker for maker, pattern in _MODELS if re.search(pattern, name)), None)


def is_on_vertex(request: Request | None) -> bool | None:
    """Whether a request to Gemini goes to Vertex AI or to the Gemini API; None if unknown."""
    address = f"{request.host}{request.path}" if request else ""
    if "aiplatform" in address or "/publishers/" in address:
        return True
    return False if re.search(r"generativelanguage|/v1(alpha|beta)?/models/", address) else None


def api_of(form: Form, of_tools: Dialect | None) -> Dialect:
    """The API that a request is written for, which a request with no tools must tell itself."""
    body, endpoint = form.body, form.endpoint or ""
    if form.api == "ai-gateway":
        return "ai-gateway"
    if form.turns_key in ("contents", "input"):
        return "gemini" if form.turns_key == "contents" else "openai-responses"
    if endpoint.endswith("/converse") or body.keys() & {"toolConfig", "modelId", "inferenceConfig"}:
        return "bedrock"
    if endpoint.endswith("/messages") or body.keys() & {"system", "anthropic_version"}:
        return "anthropic"
    if endpoint.endswith("/completions") or of_tools == "openai-chat":
        return "openai-chat"
    is_claude = of_tools == "anthropic" or (form.model or "").startswith("claude")
    return "anthropic" if is_claude else "openai-chat"
