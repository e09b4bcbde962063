"""How many cached tokens a change loses."""

from dataclasses import dataclass
from typing import Literal

from drift_bot.block.common_prefix import common_prefix_length
from drift_bot.block.encoding import compact
from drift_bot.block.model import Block
from drift_bot.core.config.cost import Traffic
from drift_bot.impact.prefix import Prefix, lay_out, surviving_tokens
from drift_bot.impact.rules import Rules

CacheOutcome = Literal["cold", "intact", "off", "turned-on", "turned-off", "short"]


@dataclass(frozen=True)
class Loss:
    case: CacheOutcome
    head: Prefix
    cached: int
    """Tokens of the shared prefix that the provider is asked to cache."""
    lost: int
    surviving: int
    prompt: int
    """Tokens of the longest prompt that we know to be cached."""
    history: int
    """Tokens of cached history in a typical conversation."""
    growth: int
    whole: bool
    """We know the whole prefix, and not only its tools."""


def measure_loss(base: Block, head: Block, rules: Rules, traffic: Traffic) -> Loss:
    old, new = lay_out(base, rules), lay_out(head, rules)
    stated = traffic.prefix_tokens
    asked = new if new.cached else old
    cached = rules.tokens(asked.cached) if stated is None else stated
    prompt = cached
    if asked.caches_history:
        prompt += traffic.history_tokens or 0
        if head.request and stated is None:
            prompt = max(prompt, _request_tokens(head, rules))
    case = _case(old, new, _same_model(base, head), short=prompt < rules.minimum_tokens)
    surviving = cached if case == "intact" else 0
    if case == "cold" and _same_model(base, head):
        # What `prefix-tokens` adds to a bare tool list is the system prompt.
        system_first = head.request is None and rules.order[0] == "system"
        unseen = max(0, cached - rules.tokens(len(new.data))) if system_first else 0
        surviving = min(cached, surviving_tokens(old, new, rules, unseen))
    # A bare list against a whole request would count the system prompt as growth.
    comparable = (base.request is None) == (head.request is None)
    grown = len(new.data) - len(old.data) if comparable else len(head.data) - len(base.data)
    return Loss(
        case,
        new,
        cached,
        lost=cached - surviving if case in ("cold", "turned-off") else 0,
        surviving=surviving,
        prompt=prompt,
        history=(traffic.history_tokens or 0) if new.caches_history else 0,
        growth=rules.tokens(grown),
        whole=stated is not None or head.request is not None,
    )


def _case(old: Prefix, new: Prefix, same_model: bool, *, short: bool) -> CacheOutcome:
    if not old.cached:
        return "turned-on" if new.cached else "off"
    if short:
        return "short"
    if not new.cached:
        return "turned-off"
    if not same_model:
        return "cold"
    if old.caches_history and new.caches_history:
        return "intact" if old.data == new.data else "cold"
    ends_alike = old.cached == new.cached <= common_prefix_length(old.data, new.data)
    return "intact" if ends_alike or old.data == new.data else "cold"


def _same_model(base: Block, head: Block) -> bool:
    return not (base.request and head.request) or base.request.model == head.request.model


def _request_tokens(block: Block, rules: Rules) -> int:
    assert block.request
    rest = {k: v for k, v in block.request.body.items() if k not in ("tools", "toolConfig")}
    prefix = lay_out(Block(block.items, block.tools), rules)
    return rules.tokens(len(prefix.data) + len(compact(rest)))
