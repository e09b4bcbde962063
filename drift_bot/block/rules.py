"""The record of each rule that a finding can name. The records are in rules.toml."""

import datetime
from functools import cache
from importlib import resources

import msgspec

from drift_bot.block.verdict import Verdict


class Rule(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    verdict: Verdict
    """The usual one. A finding has its own, which can be milder."""
    meaning: str
    """Markdown, for the manual."""
    remedy: str | None = None
    """What the reader of a report can do, in whole sentences."""
    headline: str | None = None
    """For a report that this rule leads."""
    effect: str | None = None
    """Completes a sentence that starts with a package's name."""
    part: str | None = None
    """What it touches beside the tools, such as "the system prompt"."""
    shows_values: bool = True
    """False where a finding's `old` and `new` only keep its digest apart from others."""
    sources: tuple[str, ...] = ()
    """Needed where the rule says what somebody else's service does."""
    checked: datetime.date | None = None


@cache
def all_rules() -> dict[str, Rule]:
    """By id, the worst verdict first."""
    data = resources.files("drift_bot.block").joinpath("rules.toml").read_bytes()
    return msgspec.toml.decode(data, type=dict[str, Rule])


def rule_named(name: str) -> Rule:
    """A stored report may name a rule of a later release, of which nothing is known."""
    return all_rules().get(name) or Rule(verdict="clean", meaning="")
