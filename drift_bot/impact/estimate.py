"""What deploying a change does to the cached prefix, and what that costs once."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from drift_bot.block import Block
from drift_bot.block.conversations import paired
from drift_bot.core.config.tables import Traffic
from drift_bot.impact.layout import Layout, lay_out, shared_start
from drift_bot.impact.model import Impact
from drift_bot.impact.prices import Bill
from drift_bot.impact.rules import Rules

Case = Literal["cold", "cold-history", "intact", "off", "turned-on", "turned-off", "short"]
"""What becomes of the cache:

    cold            the prefix is lost, or a part of it
    cold-history    the prefix stays, and the turns of open conversations are lost
    intact          nothing is lost
    off             neither side caches; with `turned-on` and `turned-off`, only one does
    short           the prompt is under the model's minimum for caching
"""

_ESTIMATE_ERROR = 0.25
_CASES = {
    "off": "The request shows that caching is off, so there is no cache to lose.",
    "turned-on": "Base's request had caching off, so there is no cache to lose.",
    "turned-off": "Head's request has caching off, so every request now pays the full input price.",
    "cold-history": "The tools and system prompt stay cached, and the turns after them do not.",
    "intact": "The change is outside the cached prefix, which stays warm.",
}


class Estimate:
    """Counts the tokens that going from base to head loses, and gathers the report's figures."""

    def __init__(self, base: Block, head: Block, rules: Rules, traffic: Traffic) -> None:
        if (base.request is None) != (head.request is None):
            # What a bare list does not show is taken to be as the other side's request has it.
            base = replace(base, form=head.form)
        old, new = lay_out(base, rules), lay_out(head, rules)
        self.old, self.new = old, new
        self.rules, self.traffic = rules, traffic
        self.impact = Impact()
        self.reasons: list[str] = []
        """Why a figure is zero or missing."""
        self.is_estimate = traffic.prefix_tokens is None
        self.is_whole = not self.is_estimate or head.request is not None
        """We know the whole prefix, and not only its tools."""
        self.growth = rules.tokens(new.prefix.size - old.prefix.size)
        self.history = (traffic.history_tokens or 0) if new.caches_history else 0
        """The cached history of a typical conversation."""
        asked = new if new.cached else old  # the side that shows what is meant to be cached
        stated = traffic.prefix_tokens
        self.cached = rules.tokens(asked.cached_prefix) if stated is None else stated
        """The part of the shared prefix that the provider is asked to cache."""
        self._longest_prompt = self.cached  # that we know to be cached
        if asked.caches_history:
            recorded = rules.tokens(asked.cached) if self.is_estimate else 0
            self._longest_prompt = max(self.cached + (traffic.history_tokens or 0), recorded)

        count, shared = shared_start(old.prefix, new.prefix)
        is_same = count == len(old.prefix.segments) == len(new.prefix.segments)
        # A change after the last marker spares the cache, unless the turns after it are cached.
        is_spared = old.cached_prefix == new.cached_prefix <= shared
        self.case: Case = "cold"
        self.surviving = 0
        if not old.cached:
            self.case = "turned-on" if new.cached else "off"
        elif self._longest_prompt < rules.minimum_tokens:
            self.case = "short"
        elif not new.cached:
            self.case = "turned-off"
        elif is_same or (is_spared and not (old.caches_history and new.caches_history)):
            is_resent = new.caches_history and _history_differs(base, head, old, new)
            self.case = "cold-history" if is_resent else "intact"
            self.surviving = self.cached
        else:
            self.surviving = min(self.cached, self._readable(shared, head))
        self.lost = self.cached - self.surviving if self.case in ("cold", "turned-off") else 0
        self.is_free = self.case in ("off", "turned-on", "short")
        """There is no cache to lose, whatever the prices."""

    def _readable(self, shared: int, head: Block) -> int:
        """Count the tokens that head can still read of base's entries, if `shared` bytes match."""
        rules = self.rules
        unseen = tokens = 0
        if head.request is None and rules.order[0] == "system":
            # What `prefix-tokens` adds to a bare tool list is the system prompt, which is first.
            unseen = max(0, self.cached - rules.tokens(self.new.size))
        if rules.survives == "blocks":
            tokens = (unseen + rules.tokens(shared)) // rules.block_tokens * rules.block_tokens
        elif rules.survives == "breakpoints":
            markers = self.old.prefix.markers.keys() & self.new.prefix.markers.keys()
            if kept := [offset for offset in markers if offset <= shared]:
                tokens = unseen + rules.tokens(max(kept))
        return tokens if tokens >= rules.minimum_tokens else 0

    def add_deploy(self, bill: Bill | None, *, once: bool, is_unstable: bool) -> None:
        """Add the tokens that the deploy loses, and their price if there is a `bill`.

        `once` is False for a cache that keeps missing, which has no one-off cost.
        """
        impact, traffic = self.impact, self.traffic
        if self.case == "intact" and not (once or is_unstable):
            return
        impact.tokens_lost, impact.tokens_surviving = self.lost, self.surviving
        impact.tokens_estimated = self.is_estimate or 0 < self.surviving < self.cached
        impact.growth_tokens = self.growth
        if self.case == "intact" and is_unstable:
            # The sides are alike, yet no process can read what another one wrote.
            impact.tokens_lost, impact.tokens_surviving = self.cached, 0
            return
        self.reasons += self._why_it_may_be_free()
        if bill and self.case in ("cold", "cold-history"):
            impact.per_miss_usd = bill.charge("One miss", self.lost, bill.prefix.gap)
            if once:
                self._add_one_off(bill)
        elif bill and self.case == "turned-off":
            rate = bill.prefix.input - bill.prefix.read
            impact.per_miss_usd = bill.charge("Each request, uncached", self.lost, rate)
            impact.uncached_monthly_usd = bill.monthly("The prefix, uncached", self.lost, rate)
        elif bill or self.is_free:
            has_traffic = (traffic.requests_per_minute, traffic.open_conversations) != (None, None)
            impact.per_miss_usd = 0.0
            if has_traffic and once:
                impact.one_off_usd = 0.0

    def _add_one_off(self, bill: Bill) -> None:
        """Add each part of the one-off cost that `[traffic]` has the inputs for."""
        impact, traffic, reasons = self.impact, self.traffic, self.reasons
        per_minute, count = traffic.requests_per_minute, traffic.open_conversations
        knows_conversations = count == 0 or None not in (count, traffic.history_tokens)
        if per_minute is None and not knows_conversations:
            reasons.append("Set [traffic] to price the whole deploy.")
            return
        if per_minute is None:
            reasons.append("The shared prefix is left out: set requests-per-minute.")
        else:
            impact.shared_prefix_usd = self._shared_prefix(bill, per_minute)
        if knows_conversations:
            impact.open_conversations_usd = self._open_conversations(bill, count or 0)
        else:
            keys = "open-conversations and history-tokens"
            reasons.append(f"Open conversations are left out: set {keys}.")
        if per_minute is not None and traffic.seconds_to_first_token is None:
            reasons.append("Requests that miss together are left out: set seconds-to-first-token.")
        parts = impact.shared_prefix_usd, impact.open_conversations_usd
        impact.one_off_usd = round(math.fsum(filter(None, parts)), 8)

        minutes, added = traffic.rollout_minutes, traffic.tokens_per_turn
        if per_minute is None or minutes is None or added is None:
            return
        impact.rolling_bound_usd = 0.0
        if self.new.caches_history:
            factors = f"{per_minute:,g} requests a minute × {minutes:,g} minutes × {added:,} tokens"
            label, tokens = "Rolling deploy, at most", per_minute * minutes * added
            impact.rolling_bound_usd = bill.charge(label, tokens, bill.history.gap, factors)

    def _shared_prefix(self, bill: Bill, per_minute: float) -> float:
        """Price the requests that miss until every cache holds the new prefix."""
        if self.cached < self.rules.minimum_tokens:
            bill.steps.append("Shared prefix: too short to be cached on its own, so $0")
            return 0.0
        caches = self.traffic.prefixes or 1
        ttl = self.new.ttl
        if load := self.rules.requests_per_minute_per_cache:
            caches = max(caches, math.ceil(per_minute / load))
            bill.steps.append(f"Caches: at least one for every {load} requests a minute")
        wait = self.traffic.seconds_to_first_token or 0
        misses = extra_misses(per_minute, wait, caches, ttl)
        noun = "cache" if caches == 1 else "caches"
        life = f"a TTL of {ttl:,} s" if ttl else "no known TTL, so each cache is taken as warm"
        bill.steps.append(
            f"Extra misses: {misses:,.2f}, from {per_minute:,g} requests a minute over {caches:,} "
            f"{noun}, {wait:g} s to the first token and {life}"
        )
        factors = f"{misses:,.2f} misses × {self.lost:,} tokens"
        return bill.charge("Shared prefix", misses * self.lost, bill.prefix.gap, factors)

    def _open_conversations(self, bill: Bill, count: int) -> float:
        """Price writing the history of each open conversation again."""
        if (each := self.traffic.history_tokens) is None:
            return 0.0  # no conversation is open
        if not self.new.caches_history:
            bill.steps.append("Open conversations: the request does not cache its turns, so $0")
            return 0.0
        if self.cached < self.rules.minimum_tokens:
            each += self.lost  # so short a prefix is cached only as part of each conversation
        factors = f"{count:,} × {each:,} tokens"
        return bill.charge("Open conversations", count * each, bill.history.gap, factors)

    def steps(self) -> Iterator[str]:
        """Say how the tokens were counted, and what was assumed."""
        rules = self.rules
        if self.case == "off":
            return
        if self.is_estimate:
            scope = "from the request"
            if not self.is_whole:
                scope = "tools only; prefix-tokens can add the rest"
            size = f"{rules.bytes_per_token:g} bytes each"
            yield f"Prefix: ~{self.cached:,} tokens at {size} ({scope})"
        else:
            yield f"Prefix: {self.cached:,} tokens, from prefix-tokens"
        if self.case == "cold":
            kept = {
                "nothing": "no part of a changed prefix is counted as reusable",
                "breakpoints": "the cache keeps only what ends at a breakpoint before the change",
                "blocks": f"the cache keeps {rules.block_tokens:,}-token blocks before the change",
            }
            yield f"Surviving: {self.surviving:,} tokens, as {kept[rules.survives]}"
        if not self.is_whole and rules.breakpoints == "required":
            yield "Assumed: your requests set a cache breakpoint. Without one, a change costs $0"

    def _why_it_may_be_free(self) -> Iterator[str]:
        """Explain a cost that is zero, or that would be if our count of tokens is too high."""
        prompt = self._longest_prompt
        minimum = f"the {self.rules.minimum_tokens:,}-token minimum"
        error = prompt * _ESTIMATE_ERROR if self.is_estimate else 0
        is_close = abs(prompt - self.rules.minimum_tokens) < error
        if self.case in _CASES:
            yield _CASES[self.case]
        elif self.case == "short":
            size = f"~{prompt:,}" if self.is_estimate else f"{prompt:,}"
            under = "probably under" if is_close else "under"
            yield f"At {size} tokens the prompt is {under} {minimum} for caching."
            if not self.is_whole:
                yield "Only the tools were counted: set prefix-tokens to include the system prompt."
        elif is_close:
            yield f"The prompt may be under {minimum}, and would then cost $0."


def _history_differs(base: Block, head: Block, old: Layout, new: Layout) -> bool:
    """Whether head would send an open conversation's turns in another way than base did."""
    pairs = paired(base, head)
    return old.settings != new.settings or any(had.history != has.history for had, has in pairs)


def extra_misses(per_minute: float, wait: float, caches: int, ttl: float | None) -> float:
    """Count the requests that miss because of a deploy.

    In each cache the first request misses, with all that arrive in the `wait` for its reply.
    """
    per_second = per_minute / 60 / caches
    was_warm = 1.0 if per_second else 0.0
    if ttl:
        # The chance that the gap between requests which spans the deploy is shorter than the TTL.
        # A given moment tends to fall in a long gap: for Poisson arrivals its length is Gamma(2).
        was_warm = max(0.0, 1 - math.exp(-per_second * ttl) * (1 + per_second * ttl))
    return caches * was_warm * (1 + per_second * wait)
