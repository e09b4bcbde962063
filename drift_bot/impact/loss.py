"""How many cached tokens a change loses once, when it is deployed."""

from dataclasses import dataclass, replace
from typing import Literal

from drift_bot.block.conversations import paired, recorded_requests
from drift_bot.block.model import Block
from drift_bot.core.config.tables import Traffic
from drift_bot.impact.layout import Layout, lay_out, shared_start
from drift_bot.impact.rules import Rules

CacheOutcome = Literal["cold", "cold-history", "intact", "off", "turned-on", "turned-off", "short"]


@dataclass(frozen=True)
class Loss:
    case: CacheOutcome
    base: Layout
    head: Layout
    cached: int
    """Tokens of the shared prefix that the provider is asked to cache."""
    prefix_bytes: int
    """What `cached` stands for in the recorded request."""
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
    if (base.request is None) != (head.request is None):
        # What a bare list does not show is taken to be as the other side's request has it.
        base = replace(base, form=head.form)
    old, new = lay_out(base, rules), lay_out(head, rules)
    stated = traffic.prefix_tokens
    asked = new if new.cached else old
    cached = rules.tokens(asked.cached_prefix) if stated is None else stated
    prompt = cached
    if asked.caches_history:
        prompt += traffic.history_tokens or 0
        if stated is None:
            prompt = max(prompt, rules.tokens(asked.cached))
    case = _case(old, new, short=prompt < rules.minimum_tokens)
    if case == "intact" and new.caches_history and _history_differs(base, head, old, new):
        case = "cold-history"
    surviving = cached if case in ("intact", "cold-history") else 0
    if case == "cold":
        # What `prefix-tokens` adds to a bare tool list is the system prompt.
        system_first = head.request is None and rules.order[0] == "system"
        unseen = max(0, cached - rules.tokens(new.size)) if system_first else 0
        surviving = min(cached, _surviving_tokens(old.prefix, new.prefix, rules, unseen))
    return Loss(
        case,
        old,
        new,
        cached,
        prefix_bytes=max(old.cached_prefix, new.cached_prefix),
        lost=cached - surviving if case in ("cold", "turned-off") else 0,
        surviving=surviving,
        prompt=prompt,
        history=(traffic.history_tokens or 0) if new.caches_history else 0,
        growth=rules.tokens(new.prefix.size - old.prefix.size),
        whole=stated is not None or head.request is not None,
    )


def _case(old: Layout, new: Layout, *, short: bool) -> CacheOutcome:
    if not old.cached:
        return "turned-on" if new.cached else "off"
    if short:
        return "short"
    if not new.cached:
        return "turned-off"
    count, shared = shared_start(old.prefix, new.prefix)
    if count == len(old.prefix.segments) == len(new.prefix.segments):
        return "intact"
    if old.caches_history and new.caches_history:
        return "cold"
    return "intact" if old.cached_prefix == new.cached_prefix <= shared else "cold"


def _history_differs(base: Block, head: Block, old: Layout, new: Layout) -> bool:
    """Whether head would send an open conversation's turns in another way than base did."""
    if _settings(old) != _settings(new):
        return True
    pairs = paired(recorded_requests(base), recorded_requests(head))
    return any(before.history != after.history for before, after in pairs)


def _settings(layout: Layout) -> list[bytes]:
    return [each.hidden for each in layout.segments if not each.data]


def _surviving_tokens(old: Layout, new: Layout, rules: Rules, unseen: int) -> int:
    """What head can still read of base's entries. `unseen` tokens come before what we have."""
    _, shared = shared_start(old, new)
    tokens = 0
    if rules.survives == "blocks":
        tokens = (unseen + rules.tokens(shared)) // rules.block_tokens * rules.block_tokens
    elif rules.survives == "breakpoints":
        kept = [offset for offset in old.markers.keys() & new.markers.keys() if offset <= shared]
        tokens = unseen + rules.tokens(max(kept)) if kept else 0
    return tokens if tokens >= rules.minimum_tokens else 0
