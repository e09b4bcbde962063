"""From lost tokens to dollars, writing down each step."""

import math
from dataclasses import dataclass, field

from drift_bot.core.config.tables import Traffic
from drift_bot.impact.loss import Loss
from drift_bot.impact.model import usd
from drift_bot.impact.prices import MILLION, Rates
from drift_bot.impact.rules import Rules

_MINUTES_IN_30_DAYS = 30 * 24 * 60
OPENING_KEYS = "requests-per-minute, history-tokens and tokens-per-turn"


@dataclass
class Bill:
    """Each method gives one figure, or None where the traffic for it was not given."""

    loss: Loss
    rules: Rules
    traffic: Traffic
    rates: Rates
    history_rates: Rates
    """A long history can reach a dearer tier, and can have a TTL of its own."""
    base_rates: Rates
    """Of history, for as long as base had it cached."""
    steps: list[str] = field(default_factory=list)

    def per_miss(self, tokens: int, label: str) -> float:
        return self.charge(label, f"{tokens:,} tokens", tokens, self.rates.gap)

    def shared_prefix(self) -> float | None:
        per_minute, wait = self.traffic.requests_per_minute, self.traffic.seconds_to_first_token
        if per_minute is None:
            return None
        if self._prefix_is_short:
            self.steps.append("Shared prefix: too short to be cached on its own, so $0")
            return 0.0
        caches = self.traffic.prefixes or 1
        if load := self.rules.requests_per_minute_per_cache:
            caches = max(caches, math.ceil(per_minute / load))
            self.steps.append(f"Caches: at least one for every {load} requests a minute")
        ttl = self.loss.head.ttl
        misses = extra_misses(per_minute, wait or 0, caches, ttl)
        noun = "cache" if caches == 1 else "caches"
        life = f"a TTL of {ttl:,} s" if ttl else "no known TTL, so each cache is taken as warm"
        self.steps.append(
            f"Extra misses: {misses:,.2f}, from {per_minute:,g} requests a minute over {caches:,} "
            f"{noun}, {wait or 0:g} s to the first token and {life}"
        )
        factors = f"{misses:,.2f} misses × {self.loss.lost:,} tokens"
        return self.charge("Shared prefix", factors, misses * self.loss.lost, self.rates.gap)

    def open_conversations(self) -> float | None:
        count, history = self.traffic.open_conversations, self.traffic.history_tokens
        if count is None or history is None:
            return 0.0 if count == 0 else None
        if not self.loss.head.caches_history:
            self.steps.append("Open conversations: the request does not cache its turns, so $0")
            return 0.0
        each = history + (self.loss.lost if self._prefix_is_short else 0)
        factors = f"{count:,} × {each:,} tokens"
        return self.charge("Open conversations", factors, count * each, self.history_rates.gap)

    def rolling_bound(self) -> float | None:
        per_minute, minutes = self.traffic.requests_per_minute, self.traffic.rollout_minutes
        added = self.traffic.tokens_per_turn
        if per_minute is None or minutes is None or added is None:
            return None
        if not self.loss.head.caches_history:
            return 0.0
        factors = f"{per_minute:,g} requests a minute × {minutes:,g} minutes × {added:,} tokens"
        tokens = per_minute * minutes * added
        return self.charge("Rolling deploy, at most", factors, tokens, self.history_rates.gap)

    def growth(self) -> float | None:
        if not self.loss.growth:
            return None
        # A bare tool list that is under the minimum may well start a prompt that is over it.
        uncached = self.loss.case in ("off", "turned-off") or (
            self.loss.case == "short" and self.loss.whole
        )
        label, rate = ("uncached", self.rates.input) if uncached else ("read", self.rates.read)
        return self.monthly(f"Growth, {label}", self.loss.growth, rate)

    @property
    def opening_share(self) -> float | None:
        """The share of requests that open a conversation.

        The mean history tells how many turns come before a request. If conversations are all of one
        length, the true share is half of this.
        """
        history, added = self.traffic.history_tokens, self.traffic.tokens_per_turn
        if history is None or not added:
            return None
        return added / (added + history)

    def unstable_bound(self, *, history_survives: bool) -> float | None:
        """A value that stays the same through a conversation costs only its first request."""
        rate = self.history_rates.gap
        if not history_survives:
            return self.monthly(
                "If every request missed", self.loss.cached + self.loss.history, rate
            )
        if self.opening_share is None:
            return None
        label = "If every conversation missed once"
        return self.monthly(label, self.loss.cached, self.rates.gap, self.opening_share)

    def cheaper_writes(self) -> float:
        """What a month saves, where entries that expire sooner cost less to write."""
        saved = self.base_rates.write - self.history_rates.write
        if saved <= 0 or not self.traffic.tokens_per_turn:
            return 0.0
        return self.monthly("Less, for cheaper writes", self.traffic.tokens_per_turn, saved) or 0.0

    def uncached(self) -> tuple[float, float | None]:
        """Per request and per month, for a prefix that was cached and no longer is."""
        tokens, rate = self.loss.lost, self.rates.input - self.rates.read
        each = self.charge("Each request, uncached", f"{tokens:,} tokens", tokens, rate)
        return each, self.monthly("The prefix, uncached", tokens, rate)

    @property
    def _prefix_is_short(self) -> bool:
        return self.loss.cached < self.rules.minimum_tokens

    def monthly(self, label: str, tokens: float, rate: float, share: float = 1) -> float | None:
        """`share` is of the requests, those that pay."""
        if (per_minute := self.traffic.requests_per_minute) is None:
            return None
        if share != 1:
            label += f", on {share * 100:.3g}% of requests"
        factors = f"{round(tokens):,} tokens × {per_minute:,g} requests a minute × 30 days"
        return self.charge(label, factors, tokens * share * per_minute * _MINUTES_IN_30_DAYS, rate)

    def charge(self, label: str, factors: str, tokens: float, rate: float) -> float:
        amount = round(tokens * rate / MILLION, 8)
        price, total = usd(rate, exact=True), usd(amount, exact=True)
        self.steps.append(f"{label}: {factors} × {price} a million = {total}")
        return amount


def extra_misses(
    per_minute: float, seconds_to_first_token: float, caches: int, ttl: float | None
) -> float:
    """In each cache the first request misses, with all that arrive before its reply starts."""
    per_second = per_minute / 60 / caches
    return caches * _warm_chance(per_second, ttl) * (1 + per_second * seconds_to_first_token)


def _warm_chance(per_second: float, ttl: float | None) -> float:
    """The chance that the gap between requests which spans the deploy is shorter than the TTL.

    A given moment tends to fall in a long gap: for Poisson arrivals its length is Gamma(2).
    """
    if ttl is None:
        return 1.0 if per_second else 0.0
    expected = per_second * ttl
    return max(0.0, 1 - math.exp(-expected) * (1 + expected))
