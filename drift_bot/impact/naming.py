"""Which model is priced, and which of the user's tables name it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TypeVar
from urllib.parse import unquote

from drift_bot.block.form import Form
from drift_bot.dialects.hosts import platform_of

T = TypeVar("T")

# Model ids have colons of their own: "ft:gpt-4o:acme", "arn:aws:...", "nova-pro-v1:0".
_WITH_COLON = re.compile(r"(?!ft:|arn:)([a-z][\w-]*):(?!\d+$)(.+)", re.IGNORECASE)
# The spelling of LiteLLM and other gateways. Any other prefix is part of a model's name.
_WITH_SLASH = re.compile(
    r"(anthropic|openai|azure|bedrock|gemini|google|vertex_ai|deepseek|openrouter|hosted_vllm)/(.+)"
)
_BEDROCK_ID = re.compile(r"^arn:aws|\b(anthropic|amazon)\.")


@dataclass(frozen=True)
class Model:
    provider: str | None
    name: str

    @classmethod
    def parse(cls, text: str) -> "Model":
        text = text.strip()
        if found := _WITH_COLON.fullmatch(text) or _WITH_SLASH.fullmatch(text):
            return cls(found[1].lower(), found[2].strip())
        return cls("bedrock" if _BEDROCK_ID.search(text) else None, text)

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}" if self.provider else self.name

    def tables(self, by_model: Mapping[str, T]) -> list[T]:
        """The tables whose key names this model, the most specific last."""
        keys = sorted(filter(self._matches, by_model), key=lambda key: ("*" not in key, len(key)))
        return [by_model[key] for key in keys]

    def _matches(self, key: str) -> bool:
        wanted = Model.parse(key)
        if self.provider is None and wanted.name.lower() == self.name.lower():
            return True  # a captured request seldom names its provider
        return any(fnmatchcase(name.lower(), key.lower()) for name in (str(self), self.name))


def choose_model(own: str | None, form: Form | None, default: str | None) -> Model | None:
    """A target's own model, else the request's, else the config's."""
    if own:
        return Model.parse(own)
    configured = Model.parse(default) if default else None
    if form is None or not form.model:
        return configured
    sent = unquote(form.model)
    if configured and configured.name == sent and configured.provider:
        return configured
    model = Model.parse(sent)
    return Model(model.provider or platform_of(form), model.name)
