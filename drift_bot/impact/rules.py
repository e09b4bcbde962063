"""One model's cache rules: the bundled ones, then the user's."""

import datetime
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import resources
from typing import Any

import msgspec

from drift_bot.core.config import cost
from drift_bot.core.config.table import Table
from drift_bot.dialects.settings import SettingsEntries, entries_for
from drift_bot.impact.naming import Model


class RuleEntry(Table, frozen=True):
    match: str
    source: str
    checked: datetime.date
    rules: cost.CacheRules = cost.CacheRules()
    drops_old_reasoning: bool = False
    self_hosted: bool = False
    caveat: str | None = None


class _BundledRules(Table, frozen=True):
    entry: tuple[RuleEntry, ...]


@dataclass(frozen=True)
class Rules:
    """The defaults describe a cache that we know nothing about."""

    order: tuple[cost.PrefixPart, ...] = ("tools", "output-schema", "system")
    survives: cost.Survives = "nothing"
    block_tokens: int = 1
    minimum_tokens: int = 0
    ttl_seconds: int | None = None
    retention_seconds: Mapping[str, int] = field(default_factory=dict)
    hour_write_factor: float | None = None
    breakpoints: cost.Breakpoints = "optional"
    deferred_tools: cost.DeferredTools = "inside"
    requests_per_minute_per_cache: int = 0
    bytes_per_token: float = 3.5
    thinking: cost.Thinking = "unbound"
    entries: tuple[RuleEntry, ...] = ()
    settings: SettingsEntries = ()
    overridden: bool = False

    @property
    def self_hosted(self) -> bool:
        return any(entry.self_hosted for entry in self.entries)

    @property
    def drops_old_reasoning(self) -> bool:
        return any(entry.drops_old_reasoning for entry in self.entries)

    def tokens(self, size: float) -> int:
        """An estimate from bytes of compact JSON, good to about a quarter either way."""
        return round(size / self.bytes_per_token)


@cache
def bundled() -> _BundledRules:
    text = resources.files("drift_bot.impact").joinpath("rules.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text), _BundledRules)


def rules_for(model: Model | None, overrides: Mapping[str, cost.CacheRules]) -> Rules:
    name = str(model or "").lower()
    entries = [entry for entry in bundled().entry if re.search(entry.match, name)]
    entries = [entry for entry in entries if entry.self_hosted] or entries
    # A server of the user's own routes by no cache key, whatever its model is called.
    is_self_hosted = any(entry.self_hosted for entry in entries)
    settings = entries_for(name.partition(":")[0] + ":" if is_self_hosted else name)
    own = model.tables(overrides) if model else []
    rules = Rules(entries=tuple(entries), settings=settings, overridden=bool(own))
    for table in [entry.rules for entry in entries] + own:
        rules = replace(rules, **given(table))
    return rules


def given(table: Table) -> dict[str, Any]:
    """The keys that a table sets."""
    return {key: value for key, value in msgspec.structs.asdict(table).items() if value is not None}
