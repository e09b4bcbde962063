"""What a recurring loss costs on each turn and in a month, and the reuse behind it."""

import math
from dataclasses import dataclass, replace
from statistics import fmean

from msgspec import structs

from drift_bot.block.model import Block
from drift_bot.core.config.tables import Traffic
from drift_bot.impact.bill import OPENING_KEYS, Bill
from drift_bot.impact.loss import Loss
from drift_bot.impact.model import RecurringLoss, RequestReuse, about_usd
from drift_bot.impact.prices import MILLION
from drift_bot.impact.recurring import (
    LostBytes,
    RequestPair,
    WeakerCaching,
    broken_prefixes,
    duration,
    lost_to_breaks,
    reuse_pairs,
    weaker_caching,
)
from drift_bot.impact.rules import Rules

_NEW_CONVERSATIONS = "in each new conversation"
_SET_HISTORY = "Set history-tokens to price a history as long as yours."


@dataclass(frozen=True)
class RecurringFigures:
    loss: RecurringLoss | None = None
    reuse: tuple[RequestReuse, ...] = ()
    if_marked: bool = False
    history_survives: bool = False
    """The recording shows a conversation that goes on, with no break."""


@dataclass(frozen=True)
class _Miss:
    """One kind of loss, on one request."""

    tokens: int
    new: bool = True
    written: bool = True
    """The tokens are written to the cache again, which costs more than leaving them uncached."""
    when: str | None = None
    after_pause: bool = False
    short_history: bool = False
    """It counts the recording's history, for want of `history-tokens`."""


@dataclass(frozen=True)
class _Scale:
    """From the recording's bytes to the tokens of real traffic."""

    rules: Rules
    traffic: Traffic
    prefix_bytes: int
    turn_bytes: float
    """What a recorded request adds to its conversation, on average."""

    def miss(self, lost: LostBytes) -> _Miss:
        prefix: float = self.rules.tokens(lost.prefix)
        if self.traffic.prefix_tokens is not None and self.prefix_bytes:
            prefix = self.traffic.prefix_tokens * min(1, lost.prefix / self.prefix_bytes)
        stated = self.traffic.history_tokens
        history: float = self.rules.tokens(lost.recorded_history)
        if stated is not None:
            history = lost.histories * stated
        turns: float = self.rules.tokens(lost.turns)
        if self.traffic.tokens_per_turn is not None and self.turn_bytes > 0:
            turns = self.traffic.tokens_per_turn * lost.turns / self.turn_bytes
        tokens = round(prefix + history + turns)
        return _Miss(tokens, short_history=stated is None and lost.histories > 0)


def recurring_figures(
    base: Block, head: Block, rules: Rules, traffic: Traffic, deploy: Loss, bill: Bill | None
) -> RecurringFigures:
    """Of several losses, the largest is priced: they overlap, so their sum would overstate."""
    pairs = reuse_pairs(base, head, rules)
    continuing = [pair.head for pair in pairs if pair.head.continues]
    added = [
        each.layout.size - each.layout.prefix.size - each.history_if_unbroken for each in continuing
    ]
    scale = _Scale(rules, traffic, deploy.prefix_bytes, fmean(added or [0]))
    broken = list(broken_prefixes(base, pairs, rules))
    misses = [_weaker_miss(weaker, scale) for weaker in weaker_caching(base, head, rules)]
    for continues in dict.fromkeys(each.continues for each in broken):
        new = any(each.new for each in broken if each.continues == continues)
        misses.append(_break_miss(pairs, scale, continues=continues, new=new))
    survives = bool(continuing) and not any(each.first_break for each in continuing)
    rows = tuple(_row(pair, rules) for pair in pairs if pair.head.known)
    if not misses:
        return RecurringFigures(None, rows, history_survives=survives)
    miss = max(misses, key=lambda each: (each.new, each.tokens))
    newly_broken = any(each.new and each.continues for each in broken)
    turns_cached = any(each.layout.caches_history for each in continuing)
    if_marked = newly_broken and not turns_cached and not miss.tokens
    if if_marked:
        supposed = scale.miss(lost_to_breaks(continuing, if_marked=True))
        loss = RecurringLoss(tokens=0, note=_if_marked_note(supposed, bill))
    else:
        loss = _priced(miss, traffic, bill)
    return RecurringFigures(loss, rows, if_marked, survives)


def _break_miss(pairs: list[RequestPair], scale: _Scale, *, continues: bool, new: bool) -> _Miss:
    later = [pair for pair in pairs[1:] if pair.head.continues == continues]
    lost = lost_to_breaks([pair.head for pair in later])
    miss = replace(scale.miss(lost), new=new)
    if new:
        before = scale.miss(lost_to_breaks([pair.base for pair in later if pair.base]))
        miss = replace(miss, tokens=max(0, miss.tokens - before.tokens))
    if continues:
        return miss
    return replace(miss, when=_NEW_CONVERSATIONS)


def _weaker_miss(weaker: WeakerCaching, scale: _Scale) -> _Miss:
    if weaker.kind == "shorter":
        lost, per_minute = weaker.lost, scale.traffic.requests_per_minute
        if per_minute is not None and (weaker.new.automatic or weaker.new.prefix.markers):
            # While one conversation pauses, the others keep the prefix in the cache.
            per_second = per_minute / 60 / (scale.traffic.prefixes or 1)
            lost = replace(lost, prefix=lost.prefix * math.exp(-per_second * weaker.new_ttl))
        when = f"after a pause of {duration(weaker.new_ttl)} to {duration(weaker.old_ttl)}"
        return replace(scale.miss(lost), when=when, after_pause=True)
    miss = scale.miss(weaker.lost)
    if weaker.kind == "unshared":
        return replace(miss, when=_NEW_CONVERSATIONS)
    return replace(miss, written=False)


def _priced(miss: _Miss, traffic: Traffic, bill: Bill | None) -> RecurringLoss:
    only_first_requests = miss.when == _NEW_CONVERSATIONS
    loss = RecurringLoss(
        tokens=miss.tokens, new=miss.new, at_most=only_first_requests, when=miss.when
    )
    if not miss.tokens and not miss.short_history:
        note = "The recorded requests lose nothing yet that a cache would have held."
        return structs.replace(loss, per_turn_usd=0.0 if bill else None, note=note)
    if bill is None:
        return structs.replace(loss, note=_SET_HISTORY if miss.short_history else None)
    if bill.loss.case == "short":
        note = f"Nothing is lost until a prompt reaches {bill.rules.minimum_tokens:,} tokens."
        return structs.replace(loss, tokens=0, per_turn_usd=0.0, note=note)
    rates = bill.history_rates
    rate = rates.gap if miss.written else rates.input - rates.read
    notes = []
    if miss.short_history:
        notes.append(f"Each 10,000 tokens of history add {_for_10_000(rate)}. {_SET_HISTORY}")
    per_turn = bill.charge("Each request that misses", f"{miss.tokens:,} tokens", miss.tokens, rate)
    share: float | None = 1
    keys = "requests-per-minute"
    if miss.after_pause:
        share, keys = traffic.pause_share, "requests-per-minute and pause-share"
    elif only_first_requests:
        share, keys = bill.opening_share, OPENING_KEYS
    monthly = None if share is None else bill.monthly("Recurring", miss.tokens, rate, share)
    if monthly is None:
        notes.append(f"For the cost of a month, set {keys} in [traffic].")
    elif miss.after_pause:
        monthly = max(0.0, monthly - bill.cheaper_writes())
    joined = " ".join(notes) or None
    return structs.replace(loss, per_turn_usd=per_turn, monthly_usd=monthly, note=joined)


def _if_marked_note(supposed: _Miss, bill: Bill | None) -> str:
    what = "the whole history" if supposed.short_history else f"~{supposed.tokens:,} tokens"
    price = ""
    if bill and supposed.short_history:
        price = f": {_for_10_000(bill.history_rates.gap)} a turn for each 10,000 tokens of it"
    elif bill:
        rate = bill.history_rates.gap
        each = bill.charge("Each turn, were it marked", what, supposed.tokens, rate)
        price = f": {about_usd(each)} a turn"
        if monthly := bill.monthly("Recurring, were it marked", supposed.tokens, rate):
            price += f", {about_usd(monthly)} a month"
    return (
        "No cache marker covers the turns, so this costs nothing today. "
        f"With one, each turn would write {what} again{price}."
    )


def _for_10_000(rate: float) -> str:
    return about_usd(10_000 * rate / MILLION)


def _row(pair: RequestPair, rules: Rules) -> RequestReuse:
    base, head = pair.base, pair.head
    return RequestReuse(
        request=pair.number,
        base=base.share_read if base and base.known else None,
        head=head.share_read,
        tokens=rules.tokens(head.layout.size),
        first_break=head.first_break.place if head.first_break else None,
        change=head.first_break.kind if head.first_break else None,
        base_history=base.history_kept if base else None,
        head_history=head.history_kept,
    )
