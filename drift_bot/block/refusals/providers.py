"""Whose rules apply."""

import re
from typing import Literal

from drift_bot.block.model import Dialect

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
