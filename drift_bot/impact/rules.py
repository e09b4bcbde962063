"""Which model is priced, and its cache rules: the bundled ones, then the user's."""

import datetime
import re
import tomllib
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar
from urllib.parse import unquote

from msgspec import Struct, convert, structs

from drift_bot.block import Form
from drift_bot.core.config import tables
from drift_bot.core.config.tables import Table
from drift_bot.dialects import SettingsEntries, entries_for, platform_of

T = TypeVar("T")

# Model ids have colons of their own: "ft:gpt-4o:acme", "arn:aws:...", "nova-pro-v1:0".
_WITH_COLON = re.compile(r"(?!ft:|arn:)([a-z][\w-]*):(?!\d+$)(.+)", re.IGNORECASE)
# The spelling of LiteLLM and other gateways. Any other prefix is part of a model's name.
_WITH_SLASH = re.compile(
    r"(anthropic|openai|azure|bedrock|gemini|google|vertex_ai|deepseek|openrouter|hosted_vllm)/(.+)"
)
_BEDROCK_ID = re.compile(r"^arn:aws|\b(anthropic|amazon)\.")


class Model(Struct, frozen=True):
    """A model's name, with its provider where that is known."""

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
    """Choose the model to price: a target's own, else the request's, else the config's."""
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


class RuleEntry(Table, frozen=True):
    """One entry of rules.toml."""

    match: str
    source: str
    checked: datetime.date
    rules: tables.CacheRules = tables.CacheRules()
    drops_old_reasoning: bool = False
    self_hosted: bool = False
    caveat: str | None = None


class Rules(Struct, frozen=True):
    """How a model's cache behaves. The defaults describe one that we know nothing about."""

    order: tuple[tables.PrefixPart, ...] = ("tools", "output-schema", "system")
    survives: tables.Survives = "nothing"
    block_tokens: int = 1
    minimum_tokens: int = 0
    ttl_seconds: int | None = None
    retention_seconds: dict[str, int] = {}
    hour_write_factor: float | None = None
    breakpoints: tables.Breakpoints = "optional"
    deferred_tools: tables.DeferredTools = "inside"
    requests_per_minute_per_cache: int = 0
    bytes_per_token: float = 3.5
    thinking: tables.Thinking = "unbound"
    entries: tuple[RuleEntry, ...] = ()
    settings: SettingsEntries = ()
    overridden: bool = False
    self_hosted: bool = False
    drops_old_reasoning: bool = False

    def tokens(self, size: float) -> int:
        """An estimate from bytes of compact JSON, good to about a quarter either way."""
        return round(size / self.bytes_per_token)

    def sources(self) -> Iterator[str]:
        """Where these rules come from, as steps of a report's arithmetic."""
        yield from (entry.caveat for entry in self.entries if entry.caveat)
        oldest_last = sorted(self.entries, key=lambda entry: entry.checked, reverse=True)
        for source, checked in {entry.source: entry.checked for entry in oldest_last}.items():
            yield f"Cache rules as of {checked}: {source}"
        if self.overridden:
            yield "Cache rules: your [cache-rules] apply"
        elif not self.entries:
            yield "Cache rules: none are known for this model, so the whole prefix counts as lost"


@cache
def _bundled() -> list[RuleEntry]:
    text = Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")
    return convert(tomllib.loads(text), dict[Literal["entry"], list[RuleEntry]])["entry"]


def rules_for(model: Model | None, overrides: Mapping[str, tables.CacheRules]) -> Rules:
    """Apply each bundled entry that matches a model, and then the user's `overrides`."""
    name = str(model or "").lower()
    entries = [entry for entry in _bundled() if re.search(entry.match, name)]
    if self_hosted := [entry for entry in entries if entry.self_hosted]:
        # A server of the user's own has no provider's rules, whatever its model is called.
        entries, name = self_hosted, name.partition(":")[0] + ":"
    own = model.tables(overrides) if model else []
    keys: dict[str, Any] = {"self_hosted": bool(self_hosted), "overridden": bool(own)}
    keys["drops_old_reasoning"] = any(entry.drops_old_reasoning for entry in entries)
    for table in [entry.rules for entry in entries] + own:
        keys |= given(table)
    return Rules(entries=tuple(entries), settings=entries_for(name), **keys)


def given(table: Table) -> dict[str, Any]:
    """The keys that a table sets."""
    return {key: value for key, value in structs.asdict(table).items() if value is not None}
