"""What going from one block to another costs. docs/cost.md explains each figure."""

import math
from statistics import fmean
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from drift_bot.block import Block, Verdict, compact
from drift_bot.core.config.model import Config, Target
from drift_bot.core.config.tables import Retention, Thinking
from drift_bot.dialects import earlier_reasoning
from drift_bot.impact import recurring
from drift_bot.impact.estimate import Estimate
from drift_bot.impact.model import Impact, RecurringLoss, ThinkingWarning, about_usd
from drift_bot.impact.prices import MILLION, Bill, rates_for
from drift_bot.impact.recurring import Reuse, lost_to_breaks
from drift_bot.impact.rules import Model, choose_model, given, rules_for

Unstable = Literal["per-process", "per-request"]

_NEW_CONVERSATIONS = "in each new conversation"
_SET_HISTORY = "Set history-tokens to price a history as long as yours."
_OPENING_KEYS = "requests-per-minute, history-tokens and tokens-per-turn"
_LOADED_TOOL = (
    "Conversations that have loaded the changed tool lose their cached history. That is not priced."
)
_THINKING_EFFECTS: dict[Thinking, str] = {
    "rejected": "Open conversations can fail with HTTP 400, and a plain retry fails again.",
    "rejected-or-dropped": "Open conversations can fail with HTTP 400 or lose their reasoning, "
    "depending on the account.",
    "dropped": "Open conversations can lose their reasoning, with no error.",
    "unknown": "If this one does too, open conversations can fail with HTTP 400 or lose their "
    "reasoning.",
}
# The first two hold for any model, and the others for Claude.
_THINKING_REMEDIES = (
    "Store the tools and system prompt with each conversation, and keep sending that copy.",
    "Let open conversations finish on the old version.",
    'Set thinking.block_binding.prefix_mismatch_behavior to "drop_block" (beta). Requests then '
    "succeed, without the earlier reasoning.",
    "To add a tool, append a tool_addition block and leave the list alone (beta, direct API only).",
)


def assess(
    base: Block,
    head: Block,
    verdict: Verdict,
    config: Config,
    target: Target | None = None,
    unstable: Unstable | None = None,
) -> Impact | None:
    """Price a change. Return None when there is nothing to price.

    `unstable` says how head differs from itself, if it does.
    """
    changed = verdict not in ("clean", "new", "error")
    if (base.tools and not head.tools) or not (changed or unstable or head.later):
        return None
    model = choose_model(target.model if target else None, head.form, config.model)
    rules = rules_for(model, config.cache_rules)
    if not (changed or unstable or recurring.has_broken_prefix(head, rules)):
        return None
    traffic = config.traffic
    if target and target.traffic:
        traffic = replace(traffic, **given(target.traffic))
    if not changed:
        base = head  # whatever differs is the instability itself, and not a change to pay for

    estimate = Estimate(base, head, rules, traffic)
    impact, reasons = estimate.impact, estimate.reasons
    old, new = estimate.old, estimate.new
    # Not the recorded size: one image would look like a long context, and double the price.
    longest = estimate.cached + estimate.history
    prefix = rates_for(model, rules, config.prices, estimate.cached, new.ttl)
    history = rates_for(model, rules, config.prices, longest, new.history_ttl)
    before = rates_for(model, rules, config.prices, longest, old.history_ttl)
    bill = Bill(prefix, history, before, traffic) if prefix and history and before else None

    running = _RunningCosts(estimate, bill, recurring.reuse_pairs(base, head, rules))
    running.add_recurring_loss(base, head)
    # A cache that keeps missing has no one-off cost.
    keeps_missing = verdict == "unstable" or bool(impact.recurring and impact.recurring.new)
    estimate.add_deploy(bill, once=changed and not keeps_missing, is_unstable=bool(unstable))
    if estimate.case == "intact" and new.caches_history and _a_tool_changed(base, head):
        # It is deferred, so it is outside the prefix, but in the history of whoever loaded it.
        impact.one_off_usd = None
        reasons.append(_LOADED_TOOL)
    if bill:
        running.add_instability_and_growth(bill, unstable)
    elif not estimate.is_free or rules.self_hosted:
        reasons.append(_why_no_price(model, rules.self_hosted))

    impact.model = str(model) if model else None
    impact.thinking = _thinking_warning(base, head, str(model), rules.thinking)
    if verdict == "breaking":
        impact.retirement_days, impact.retirement_reason = _retirement(config.retention)
    impact.reason = " ".join(reasons) or None
    impact.arithmetic = (*estimate.steps(), *(bill.steps if bill else ()), *rules.sources())
    return impact


class _Miss(Struct):
    """One kind of recurring loss, on one request."""

    tokens: int
    lacks_history: bool
    """It counts the recording's short history, for want of `history-tokens`."""
    when: str | None = None
    """Which requests miss, in the report's words. None if an average turn does."""
    new: bool = True
    """Base did not have this loss."""
    is_rewritten: bool = True
    """The tokens are written to the cache again, which costs more than leaving them uncached."""


class _RunningCosts:
    """Adds to an estimate what head goes on paying after the deploy."""

    def __init__(self, estimate: Estimate, bill: Bill | None, requests: list[Reuse]) -> None:
        self._estimate, self._bill, self._requests = estimate, bill, requests
        self._impact, self._rules, self._traffic = estimate.impact, estimate.rules, estimate.traffic
        self._continuing = [request for request in requests if request.continues]
        # The mean history tells how many turns come before a request, and so what share of the
        # requests opens a conversation. If all are of one length, the true share is half of this.
        earlier, added = self._traffic.history_tokens, self._traffic.tokens_per_turn
        self._opening_share = added / (added + earlier) if added and earlier is not None else None

    def add_recurring_loss(self, base: Block, head: Block) -> None:
        """Price the largest loss on each turn. Losses overlap, so their sum would overstate."""
        impact, rules = self._impact, self._rules
        impact.reuse = tuple(request.row(rules) for request in self._requests if request.is_known)
        misses = list(map(self._weaker_miss, recurring.weaker_caching(base, head, rules)))
        broken = list(recurring.broken_prefixes(base, self._requests, rules))
        # Breaks within a conversation and breaks between conversations are priced apart.
        for continues in dict.fromkeys(each.continues for each in broken):
            later = [request for request in self._requests[1:] if request.continues == continues]
            miss = self._scaled(lost_to_breaks(later), None if continues else _NEW_CONVERSATIONS)
            miss.new = any(each.new for each in broken if each.continues == continues)
            if miss.new:  # base may have lost a part of it already
                before = lost_to_breaks([request.base for request in later if request.base])
                miss.tokens = max(0, miss.tokens - self._scaled(before).tokens)
            misses.append(miss)
        if misses:
            miss = max(misses, key=lambda each: (each.new, each.tokens))
            is_newly_broken = any(each.new and each.continues for each in broken)
            caches_turns = any(each.layout.caches_history for each in self._continuing)
            impact.reuse_if_marked = is_newly_broken and not caches_turns and not miss.tokens
            impact.recurring = self._if_marked() if impact.reuse_if_marked else self._priced(miss)

    def _weaker_miss(self, weaker: recurring.WeakerCaching) -> _Miss:
        """Work out what a request loses because head caches less, or for a shorter time."""
        lost, per_minute = weaker.lost, self._traffic.requests_per_minute
        if weaker.kind == "unshared":
            return self._scaled(lost, _NEW_CONVERSATIONS)
        if weaker.kind != "shorter":
            return replace(self._scaled(lost), is_rewritten=False)
        if per_minute is not None and (weaker.new.automatic or weaker.new.prefix.markers):
            # While one conversation pauses, the others keep the prefix in the cache.
            per_second = per_minute / 60 / (self._traffic.prefixes or 1)
            lost = lost._replace(prefix=lost.prefix * math.exp(-per_second * weaker.new_ttl))
        shortest, longest = recurring.duration(weaker.new_ttl), recurring.duration(weaker.old_ttl)
        return self._scaled(lost, f"after a pause of {shortest} to {longest}")

    def _scaled(self, lost: recurring.LostBytes, when: str | None = None) -> _Miss:
        """Turn the recording's bytes into the tokens of real traffic, where `[traffic]` tells."""
        traffic, tokens = self._traffic, self._rules.tokens
        prefix: float = tokens(lost.prefix)
        prefix_bytes = max(self._estimate.old.cached_prefix, self._estimate.new.cached_prefix)
        if traffic.prefix_tokens is not None and prefix_bytes:
            prefix = traffic.prefix_tokens * min(1, lost.prefix / prefix_bytes)
        turns: float = tokens(lost.turns)
        turn_bytes = fmean([request.added for request in self._continuing] or [0])
        if traffic.tokens_per_turn is not None and turn_bytes > 0:
            turns = traffic.tokens_per_turn * lost.turns / turn_bytes
        stated = traffic.history_tokens
        history = tokens(lost.recorded_history) if stated is None else stated * lost.histories
        lacks_history = stated is None and lost.histories > 0
        return _Miss(round(prefix + history + turns), lacks_history, when)

    def _priced(self, miss: _Miss) -> RecurringLoss:
        """Put dollars to a loss, or a note that says why there are none."""
        bill, traffic = self._bill, self._traffic
        at_most = miss.when == _NEW_CONVERSATIONS
        loss = RecurringLoss(tokens=miss.tokens, new=miss.new, at_most=at_most, when=miss.when)
        if not (miss.tokens or miss.lacks_history):
            note = "The recorded requests lose nothing yet that a cache would have held."
            return replace(loss, per_turn_usd=0.0 if bill else None, note=note)
        if bill is None:
            return replace(loss, note=_SET_HISTORY if miss.lacks_history else None)
        if self._estimate.case == "short":
            note = f"Nothing is lost until a prompt reaches {self._rules.minimum_tokens:,} tokens."
            return replace(loss, tokens=0, per_turn_usd=0.0, note=note)

        rates = bill.history
        notes = []
        rate = rates.gap if miss.is_rewritten else rates.input - rates.read
        if miss.lacks_history:
            notes.append(f"Each 10,000 tokens of history add {_for_10_000(rate)}. {_SET_HISTORY}")
        # The share of requests that miss, and the `[traffic]` keys that it takes to know it.
        share, keys = traffic.pause_share, "requests-per-minute and pause-share"
        if at_most:
            share, keys = self._opening_share, _OPENING_KEYS
        elif not miss.when:
            share, keys = 1, "requests-per-minute"
        per_turn = bill.charge("Each request that misses", miss.tokens, rate)
        monthly = bill.monthly("Recurring", miss.tokens, rate, share)
        # Entries that expire sooner can cost less to write.
        saving = bill.base_history.write - rates.write
        added = traffic.tokens_per_turn
        if monthly is None:
            notes.append(f"For the cost of a month, set {keys} in [traffic].")
        elif miss.when and not at_most and saving > 0 and added:
            saved = bill.monthly("Less, for cheaper writes", added, saving) or 0.0
            monthly = max(0.0, monthly - saved)
        note = " ".join(notes)
        return replace(loss, per_turn_usd=per_turn, monthly_usd=monthly, note=note or None)

    def _if_marked(self) -> RecurringLoss:
        """Say what a break among turns that nothing caches would cost if a marker covered them."""
        miss = self._scaled(lost_to_breaks(self._continuing, if_marked=True))
        what = "the whole history" if miss.lacks_history else f"~{miss.tokens:,} tokens"
        bill, price = self._bill, ""
        if bill and miss.lacks_history:
            price = f": {_for_10_000(bill.history.gap)} a turn for each 10,000 tokens of it"
        elif bill:
            each = bill.charge("Each turn, were it marked", miss.tokens, bill.history.gap, what)
            price = f": {about_usd(each)} a turn"
            if monthly := bill.monthly("Recurring, were it marked", miss.tokens, bill.history.gap):
                price += f", {about_usd(monthly)} a month"
        note = "No cache marker covers the turns, so this costs nothing today. With one, each turn"
        return RecurringLoss(tokens=0, note=f"{note} would write {what} again{price}.")

    def add_instability_and_growth(self, bill: Bill, unstable: Unstable | None) -> None:
        """Price a prefix that differs from itself, and one that has grown or shrunk."""
        impact, estimate, gap = self._impact, self._estimate, bill.prefix.gap
        is_uncached = estimate.case in ("off", "turned-off")
        if unstable and not is_uncached and estimate.case != "short":
            impact.unstable_per_start_usd = bill.charge("Each new process", estimate.cached, gap)
            if estimate.case == "intact":
                impact.per_miss_usd = impact.unstable_per_start_usd
            if unstable == "per-request":
                impact.unstable_monthly_bound_usd = self._unstable_bound(bill)
        if not gap:
            estimate.reasons.append(f"By {bill.prefix.origin}, cached tokens are no cheaper.")
        label, rate = "Growth, read", bill.prefix.read
        # A bare tool list that is under the minimum may well start a prompt that is over it.
        if is_uncached or (estimate.case == "short" and estimate.is_whole):
            label, rate = "Growth, uncached", bill.prefix.input
        if estimate.growth:
            impact.monthly_growth_usd = bill.monthly(label, estimate.growth, rate)

    def _unstable_bound(self, bill: Bill) -> float | None:
        """Work out the most that a value which differs on every run can cost in a month."""
        cached, history = self._estimate.cached, self._estimate.history
        if not self._continuing or any(request.first_break for request in self._continuing):
            return bill.monthly("If every request missed", cached + history, bill.history.gap)
        # The recording shows that a conversation keeps the value, as it does a key for each run.
        label = "If every conversation missed once"
        bound = bill.monthly(label, cached, bill.prefix.gap, self._opening_share)
        if bound is None:
            remedy = f"For the cost of a month, set {_OPENING_KEYS} in [traffic]."
            self._estimate.reasons += ["Only the first request of a conversation misses.", remedy]
        return bound


def _for_10_000(rate: float) -> str:
    """Write the price of 10,000 tokens."""
    return about_usd(10_000 * rate / MILLION)


def _a_tool_changed(base: Block, head: Block) -> bool:
    kept = {compact(tool.value) for tool in head.tools}
    return any(compact(tool.value) not in kept for tool in base.tools)


def _why_no_price(model: Model | None, is_self_hosted: bool) -> str:
    if model is None:
        return 'For dollars, set model in the config, such as "anthropic:claude-sonnet-4-6".'
    if is_self_hosted:
        return "A self-hosted model has no price list: the lost tokens cost prefill time."
    return (
        f"genai-prices has no price for {model}. Check the name (provider:model), or give "
        f'[prices."{model}"] in the config.'
    )


def _thinking_warning(
    base: Block, head: Block, model: str, binding: Thinking
) -> ThinkingWarning | None:
    """Warn if the model binds its reasoning to a prefix that has changed."""
    reasoning = earlier_reasoning(head.form) if head.form else "sent"
    if binding == "unbound" or reasoning == "not-sent":
        return None
    changed = "tools"
    if base.content_fingerprint == head.content_fingerprint:
        old = [part.content for part in base.prompt if part.in_system]
        new = [part.content for part in head.prompt if part.in_system]
        if old == new or not (base.request and head.request):
            return None
        changed = "system prompt"
    if reasoning == "dropped-on-mismatch":
        binding = "dropped"
    cause = f"{model} binds"
    if binding == "unknown":
        cause = f"{model} is newer than the bundled rules, and the models before it bind"
    effect = _THINKING_EFFECTS[binding]
    message = f"{cause} thinking blocks to the {changed}, which changed. {effect}"
    remedies = _THINKING_REMEDIES[:2] if binding == "dropped" else _THINKING_REMEDIES
    return ThinkingWarning(message=message, remedies=remedies)


def _retirement(retention: Retention) -> tuple[int | None, str]:
    """For how many days an old shape of call can keep arriving, and the sum behind them.

    The windows chain: a conversation can make an old call on its last day, and only then does
    that call start its time in the transcript store or the retry queue.
    """
    windows = retention.session_days, retention.transcript_days, retention.retry_days
    keys = "session-days", "transcript-days", "retry-days"
    missing = [key for key, days in zip(keys, windows, strict=True) if days is None]
    if len(missing) == len(windows):
        return None, "Set [retention] to see how long old calls can keep arriving."
    session, transcripts, retries = (days or 0 for days in windows)
    stored = max(transcripts, retries)
    kept = "stored transcripts" if stored == transcripts else "queued retries"
    reason = f"{session} days for sessions to expire, then {stored} for {kept}."
    unset = f" Counted as 0 because not set: {', '.join(missing)}." if missing else ""
    return session + stored, reason + unset
