"""One model's cache rules: the bundled ones, then the user's."""

import datetime
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib import resources
from typing import Any

import msgspec

from drift_bot.core.config import cost
from drift_bot.core.config.table import Table
from drift_bot.impact.naming import Model


class RuleEntry(Table, frozen=True):
    match: str
    source: str
    checked: datetime.date
    rules: cost.CacheRules
    self_hosted: bool = False
    caveat: str | None = None


@dataclass(frozen=True)
class Rules:
    """The defaults describe a cache that we know nothing about."""

    order: tuple[cost.PrefixPart, ...] = ("tools", "output-schema", "system")
    survives: cost.Survives = "nothing"
    block_tokens: int = 1
    minimum_tokens: int = 0
    ttl_seconds: int | None = None
    hour_write_factor: float | None = None
    breakpoints: cost.Breakpoints = "optional"
    deferred_tools: cost.DeferredTools = "inside"
    requests_per_minute_per_cache: int = 0
    bytes_per_token: float = 3.5
    thinking: cost.Thinking = "unbound"
    entries: tuple[RuleEntry, ...] = ()
    overridden: bool = False

    @property
    def self_hosted(self) -> bool:
        return any(entry.self_hosted for entry in self.entries)

    def tokens(self, size: int) -> int:
        """An estimate from bytes of compact JSON, good to about a quarter either way."""
        return round(size / self.bytes_per_token)


@cache
def bundled() -> tuple[RuleEntry, ...]:
    text = resources.files("drift_bot.impact").joinpath("rules.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text)["entry"], tuple[RuleEntry, ...])


def rules_for(model: Model | None, overrides: Mapping[str, cost.CacheRules]) -> Rules:
    if model is None:
        return Rules()
    entries = [entry for entry in bundled() if re.search(entry.match, str(model).lower())]
    entries = [entry for entry in entries if entry.self_hosted] or entries
    own = model.tables(overrides)
    rules = Rules(entries=tuple(entries), overridden=bool(own))
    for table in [entry.rules for entry in entries] + own:
        rules = replace(rules, **given(table))
    return rules


def given(table: Table) -> dict[str, Any]:
    """The keys that a table sets."""
    return {key: value for key, value in msgspec.structs.asdict(table).items() if value is not None}
