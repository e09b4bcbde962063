"""What going from one block to another costs. docs/cost.md explains each figure."""

import math
from statistics import fmean
from typing import Literal, NamedTuple

from msgspec import structs

from drift_bot.block import Block, Verdict, compact
from drift_bot.core.config.model import Config, Target
from drift_bot.core.config.tables import Retention, Thinking
from drift_bot.dialects import earlier_reasoning
from drift_bot.impact import recurring
from drift_bot.impact.deploy import Deploy
from drift_bot.impact.model import Impact, RecurringLoss, ThinkingWarning, about_usd
from drift_bot.impact.prices import MILLION, Bill, rates_for
from drift_bot.impact.rules import Model, choose_model, given, rules_for

Unstable = Literal["per-process", "per-request"]

_NEW_CONVERSATIONS = "in each new conversation"
_SET_HISTORY = "Set history-tokens to price a history as long as yours."
_SET_FOR_A_MONTH = "For the cost of a month, set {} in [traffic]."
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
    """None when there is nothing to price. `unstable` says how head differs from itself."""
    changed = verdict not in ("clean", "new", "error")
    if (base.tools and not head.tools) or not (changed or unstable or head.later):
        return None
    model = choose_model(target.model if target else None, head.form, config.model)
    rules = rules_for(model, config.cache_rules)
    if not (changed or unstable or recurring.has_broken_prefix(head, rules)):
        return None
    traffic = config.traffic
    if target and target.traffic:
        traffic = structs.replace(traffic, **given(target.traffic))
    if not changed:
        base = head  # whatever differs is the instability itself, and not a change to pay for

    deploy = Deploy(base, head, rules, traffic)
    estimate = _Estimate(deploy, model, config)
    impact, reasons, bill = estimate.impact, estimate.reasons, estimate.bill
    estimate.add_recurring_loss(base, head)
    # A cache that keeps missing has no one-off cost.
    keeps_missing = verdict == "unstable" or bool(impact.recurring and impact.recurring.new)
    estimate.add_deploy(once=changed and not keeps_missing, is_unstable=bool(unstable))
    if deploy.case == "intact" and deploy.new.caches_history and _a_tool_changed(base, head):
        # It is deferred, so it is outside the prefix, but in the history of whoever loaded it.
        impact.one_off_usd = None
        reasons.append(_LOADED_TOOL)
    if bill:
        estimate.add_running_costs(bill, unstable)
    elif not estimate.is_free or rules.self_hosted:
        reasons.append(_why_no_price(model, rules.self_hosted))

    impact.thinking = _thinking_warning(base, head, str(model), rules.thinking)
    if verdict == "breaking":
        impact.retirement_days, impact.retirement_reason = _retirement(config.retention)
    impact.reason = " ".join(reasons) or None
    impact.arithmetic = (*deploy.steps(), *(bill.steps if bill else ()), *rules.sources())
    return impact


class _Miss(NamedTuple):
    """One kind of recurring loss, on one request."""

    tokens: int
    lacks_history: bool
    """It counts the recording's short history, for want of `history-tokens`."""
    new: bool = True
    when: str | None = None
    is_rewritten: bool = True
    """The tokens are written to the cache again, which costs more than leaving them uncached."""


class _Estimate:
    """Fills in an `Impact`. With no prices there is no `bill`, and only tokens are counted."""

    def __init__(self, deploy: Deploy, model: Model | None, config: Config) -> None:
        self._deploy, self._rules, self._traffic = deploy, deploy.rules, deploy.traffic
        self.impact = Impact(model=str(model) if model else None)
        self.reasons: list[str] = []
        self.is_free = deploy.case in ("off", "turned-on", "short")
        """There is no cache to lose, whatever the prices."""
        self._continuing: list[recurring.Reuse] = []
        """Head's requests that continue a conversation."""

        # Not the recorded size: one image would look like a long context, and double the price.
        rules, longest = deploy.rules, deploy.cached + deploy.history
        prefix = rates_for(model, rules, config.prices, deploy.cached, deploy.new.ttl)
        history = rates_for(model, rules, config.prices, longest, deploy.new.history_ttl)
        base = rates_for(model, rules, config.prices, longest, deploy.old.history_ttl)
        per_minute = self._traffic.requests_per_minute
        self.bill = Bill(prefix, history, base, per_minute) if prefix and history and base else None

        # The mean history tells how many turns come before a request, and so what share of the
        # requests opens a conversation. If all are of one length, the true share is half of this.
        earlier, added = self._traffic.history_tokens, self._traffic.tokens_per_turn
        self._opening_share = added / (added + earlier) if added and earlier is not None else None

    def add_deploy(self, *, once: bool, is_unstable: bool) -> None:
        impact, deploy, traffic, bill = self.impact, self._deploy, self._traffic, self.bill
        if deploy.case == "intact" and not (once or is_unstable):
            return
        impact.tokens_lost, impact.tokens_surviving = deploy.lost, deploy.surviving
        impact.tokens_estimated = deploy.is_estimate or 0 < deploy.surviving < deploy.cached
        impact.growth_tokens = deploy.growth
        if deploy.case == "intact" and is_unstable:
            # The sides are alike, yet no process can read what another one wrote.
            impact.tokens_lost, impact.tokens_surviving = deploy.cached, 0
            return
        self.reasons += deploy.reasons()
        if bill and deploy.case in ("cold", "cold-history"):
            impact.per_miss_usd = bill.charge("One miss", deploy.lost, bill.prefix.gap)
            if once:
                self._add_one_off(bill)
        elif bill and deploy.case == "turned-off":
            rate = bill.prefix.input - bill.prefix.read
            impact.per_miss_usd = bill.charge("Each request, uncached", deploy.lost, rate)
            impact.uncached_monthly_usd = bill.monthly("The prefix, uncached", deploy.lost, rate)
        elif bill or self.is_free:
            has_traffic = (traffic.requests_per_minute, traffic.open_conversations) != (None, None)
            impact.per_miss_usd, impact.one_off_usd = 0.0, 0.0 if has_traffic and once else None

    def _add_one_off(self, bill: Bill) -> None:
        impact = self.impact
        shared = impact.shared_prefix_usd = self._deploy.shared_prefix_usd(bill)
        conversations = impact.open_conversations_usd = self._deploy.open_conversations_usd(bill)
        impact.rolling_bound_usd = self._deploy.rolling_bound_usd(bill)
        if shared is None and conversations is None:
            self.reasons.append("Set [traffic] to price the whole deploy.")
            return
        impact.one_off_usd = round((shared or 0.0) + (conversations or 0.0), 8)
        if shared is None:
            self.reasons.append("The shared prefix is left out: set requests-per-minute.")
        if conversations is None:
            keys = "open-conversations and history-tokens"
            self.reasons.append(f"Open conversations are left out: set {keys}.")
        if shared is not None and self._traffic.seconds_to_first_token is None:
            self.reasons.append(
                "Requests that miss together are left out: set seconds-to-first-token."
            )

    def add_running_costs(self, bill: Bill, unstable: Unstable | None) -> None:
        """Those of a prefix that differs from itself, and of one that has grown."""
        impact, deploy, gap = self.impact, self._deploy, bill.prefix.gap
        # A bare tool list that is under the minimum may well start a prompt that is over it.
        is_uncached = deploy.case in ("off", "turned-off")
        if unstable and not is_uncached and deploy.case != "short":
            impact.unstable_per_start_usd = bill.charge("Each new process", deploy.cached, gap)
            if deploy.case == "intact":
                impact.per_miss_usd = impact.unstable_per_start_usd
            if unstable == "per-request":
                impact.unstable_monthly_bound_usd = self._unstable_bound(bill)
        if not gap:
            self.reasons.append(f"By {bill.prefix.origin}, cached tokens are no cheaper.")
        label, rate = "Growth, read", bill.prefix.read
        if is_uncached or (deploy.case == "short" and deploy.is_whole):
            label, rate = "Growth, uncached", bill.prefix.input
        if deploy.growth:
            impact.monthly_growth_usd = bill.monthly(label, deploy.growth, rate)

    def _unstable_bound(self, bill: Bill) -> float | None:
        cached, history = self._deploy.cached, self._deploy.history
        if not self._continuing or any(request.first_break for request in self._continuing):
            return bill.monthly("If every request missed", cached + history, bill.history.gap)
        # The recording shows that a conversation keeps the value, as it does a key for each run.
        label = "If every conversation missed once"
        bound = bill.monthly(label, cached, bill.prefix.gap, self._opening_share)
        if bound is None:
            self.reasons.append("Only the first request of a conversation misses.")
            self.reasons.append(_SET_FOR_A_MONTH.format(_OPENING_KEYS))
        return bound

    def add_recurring_loss(self, base: Block, head: Block) -> None:
        """Of several losses, the largest is priced: they overlap, so their sum would overstate."""
        impact, rules = self.impact, self._rules
        pairs = recurring.reuse_pairs(base, head, rules)
        self._continuing = [pair.head for pair in pairs if pair.head.continues]
        impact.reuse = tuple(pair.row(rules) for pair in pairs if pair.head.is_known)
        misses = list(map(self._weaker_miss, recurring.weaker_caching(base, head, rules)))
        broken = list(recurring.broken_prefixes(base, pairs, rules))
        for continues in dict.fromkeys(each.continues for each in broken):
            later = [pair for pair in pairs[1:] if pair.head.continues == continues]
            tokens, lacks_history, *_ = self._scaled(
                recurring.lost_to_breaks([pair.head for pair in later])
            )
            if new := any(each.new for each in broken if each.continues == continues):
                before = recurring.lost_to_breaks([pair.base for pair in later if pair.base])
                tokens = max(0, tokens - self._scaled(before).tokens)
            misses.append(
                _Miss(tokens, lacks_history, new, None if continues else _NEW_CONVERSATIONS)
            )
        if not misses:
            return
        miss = max(misses, key=lambda each: (each.new, each.tokens))
        is_newly_broken = any(each.new and each.continues for each in broken)
        caches_turns = any(each.layout.caches_history for each in self._continuing)
        impact.reuse_if_marked = is_newly_broken and not caches_turns and not miss.tokens
        impact.recurring = self._if_marked() if impact.reuse_if_marked else self._priced(miss)

    def _weaker_miss(self, weaker: recurring.WeakerCaching) -> _Miss:
        lost, per_minute = weaker.lost, self._traffic.requests_per_minute
        if weaker.kind == "unshared":
            return self._scaled(lost)._replace(when=_NEW_CONVERSATIONS)
        if weaker.kind != "shorter":
            return self._scaled(lost)._replace(is_rewritten=False)
        if per_minute is not None and (weaker.new.automatic or weaker.new.prefix.markers):
            # While one conversation pauses, the others keep the prefix in the cache.
            per_second = per_minute / 60 / (self._traffic.prefixes or 1)
            lost = lost._replace(prefix=lost.prefix * math.exp(-per_second * weaker.new_ttl))
        shortest, longest = recurring.duration(weaker.new_ttl), recurring.duration(weaker.old_ttl)
        return self._scaled(lost)._replace(when=f"after a pause of {shortest} to {longest}")

    def _scaled(self, lost: recurring.LostBytes) -> _Miss:
        """From the recording's bytes to the tokens of real traffic, where `[traffic]` tells."""
        traffic, deploy = self._traffic, self._deploy
        prefix: float = self._rules.tokens(lost.prefix)
        prefix_bytes = max(deploy.old.cached_prefix, deploy.new.cached_prefix)
        if traffic.prefix_tokens is not None and prefix_bytes:
            prefix = traffic.prefix_tokens * min(1, lost.prefix / prefix_bytes)
        history: float = self._rules.tokens(lost.recorded_history)
        if traffic.history_tokens is not None:
            history = traffic.history_tokens * lost.histories
        turns: float = self._rules.tokens(lost.turns)
        turn_bytes = fmean([request.added for request in self._continuing] or [0])
        if traffic.tokens_per_turn is not None and turn_bytes > 0:
            turns = traffic.tokens_per_turn * lost.turns / turn_bytes
        lacks_history = traffic.history_tokens is None and lost.histories > 0
        return _Miss(round(prefix + history + turns), lacks_history)

    def _priced(self, miss: _Miss) -> RecurringLoss:
        bill, at_most = self.bill, miss.when == _NEW_CONVERSATIONS
        loss = RecurringLoss(tokens=miss.tokens, new=miss.new, at_most=at_most, when=miss.when)
        if not (miss.tokens or miss.lacks_history):
            loss.per_turn_usd = 0.0 if bill else None
            loss.note = "The recorded requests lose nothing yet that a cache would have held."
        elif bill is None:
            loss.note = _SET_HISTORY if miss.lacks_history else None
        elif self._deploy.case == "short":
            loss.tokens, loss.per_turn_usd = 0, 0.0
            loss.note = (
                f"Nothing is lost until a prompt reaches {self._rules.minimum_tokens:,} tokens."
            )
        else:
            self._add_prices(loss, miss, bill)
        return loss

    def _add_prices(self, loss: RecurringLoss, miss: _Miss, bill: Bill) -> None:
        traffic, rates, notes = self._traffic, bill.history, []
        rate = rates.gap if miss.is_rewritten else rates.input - rates.read
        if miss.lacks_history:
            notes.append(f"Each 10,000 tokens of history add {_for_10_000(rate)}. {_SET_HISTORY}")
        share: float | None = 1
        keys = "requests-per-minute"
        if miss.when == _NEW_CONVERSATIONS:
            share, keys = self._opening_share, _OPENING_KEYS
        elif miss.when:
            share, keys = traffic.pause_share, "requests-per-minute and pause-share"
        loss.per_turn_usd = bill.charge("Each request that misses", miss.tokens, rate)
        loss.monthly_usd = bill.monthly("Recurring", miss.tokens, rate, share)
        # Entries that expire sooner can cost less to write.
        saving, added = bill.base_history.write - rates.write, traffic.tokens_per_turn
        if loss.monthly_usd is None:
            notes.append(_SET_FOR_A_MONTH.format(keys))
        elif miss.when and not loss.at_most and saving > 0 and added:
            saved = bill.monthly("Less, for cheaper writes", added, saving) or 0.0
            loss.monthly_usd = max(0.0, loss.monthly_usd - saved)
        loss.note = " ".join(notes) or None

    def _if_marked(self) -> RecurringLoss:
        """For a break among turns that nothing caches."""
        miss = self._scaled(recurring.lost_to_breaks(self._continuing, if_marked=True))
        what = "the whole history" if miss.lacks_history else f"~{miss.tokens:,} tokens"
        bill, price = self.bill, ""
        if bill and miss.lacks_history:
            price = f": {_for_10_000(bill.history.gap)} a turn for each 10,000 tokens of it"
        elif bill:
            each = bill.charge("Each turn, were it marked", miss.tokens, bill.history.gap, what)
            price = f": {about_usd(each)} a turn"
            if monthly := bill.monthly("Recurring, were it marked", miss.tokens, bill.history.gap):
                price += f", {about_usd(monthly)} a month"
        note = "No cache marker covers the turns, so this costs nothing today. With one, each turn"
        return RecurringLoss(tokens=0, note=f"{note} would write {what} again{price}.")


def _for_10_000(rate: float) -> str:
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
    """For a model that binds its reasoning to the prefix under which it was written."""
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
    message = (
        f"{cause} thinking blocks to the {changed}, which changed. {_THINKING_EFFECTS[binding]}"
    )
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
    unset = f" Counted as 0 because not set: {', '.join(missing)}." if missing else ""
    return (
        session + stored,
        f"{session} days for sessions to expire, then {stored} for {kept}.{unset}",
    )
