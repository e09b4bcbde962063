"""From tokens to dollars, at the prices in the config or in genai-prices."""

import datetime
from collections.abc import Mapping
from typing import NamedTuple

from drift_bot.core.config.tables import Prices, Traffic
from drift_bot.impact.model import usd
from drift_bot.impact.rules import Model, Rules

MILLION = 1_000_000
_HOUR = 3600
_MINUTES_IN_30_DAYS = 30 * 24 * 60


class Rates(NamedTuple):
    """Prices in dollars for a million input tokens."""

    input: float
    read: float
    write: float
    origin: str

    @property
    def gap(self) -> float:
        """What a million tokens cost extra when they are written to the cache and not read."""
        return max(0.0, self.write - self.read)

    def __str__(self) -> str:
        write, read, gap = (usd(rate, exact=True) for rate in (self.write, self.read, self.gap))
        return f"a million tokens, from {self.origin}: {write} to write - {read} to read = {gap}"


def rates_for(
    model: Model | None, rules: Rules, own: Mapping[str, Prices], tokens: int, ttl: int | None
) -> Rates | None:
    """Look up the rates for a prompt of `tokens` that is cached for `ttl` seconds, if known."""
    if model and (tables := model.tables(own)):
        return Rates(tables[-1].input, tables[-1].cache_read, tables[-1].write, "your config")
    if model is None or rules.self_hosted:
        return None
    import genai_prices

    # A fixed hour, so that a provider's off-peak discount does not move a report between runs.
    noon = datetime.datetime.now(datetime.UTC).replace(hour=12, minute=0, second=0)
    tokens = max(tokens, 1)
    rates = []
    for cached in ({}, {"cache_read_tokens": tokens}, {"cache_write_tokens": tokens}):
        # Prices can be tiered by prompt size, so price a whole prompt and divide.
        usage = genai_prices.Usage(input_tokens=tokens, **cached)
        try:
            price = genai_prices.calc_price(
                usage, model.name, provider_id=model.provider, genai_request_timestamp=noon
            )
        except LookupError:
            return None
        rates.append(float(price.input_price * MILLION / tokens))
    plain, read, write = rates
    if rules.hour_write_factor and ttl and ttl >= _HOUR:
        write = plain * rules.hour_write_factor
    return Rates(plain, read, write, f"genai-prices {genai_prices.__version__}")


class Bill:
    """Does each sum, and writes it down in `steps`."""

    def __init__(self, prefix: Rates, history: Rates, base: Rates, traffic: Traffic) -> None:
        # A long history can reach a dearer tier than the prefix, and have a lifetime of its own.
        self.prefix, self.history, self.base_history = prefix, history, base
        self._per_minute = traffic.requests_per_minute
        self.steps = [f"Prices {prefix}"]
        if history != prefix:
            self.steps.append(f"Prices of history {history}")

    def charge(self, label: str, tokens: float, rate: float, factors: str = "") -> float:
        """Price some tokens. `factors` shows how their number came about."""
        amount = round(tokens * rate / MILLION, 8)
        price, total = usd(rate, exact=True), usd(amount, exact=True)
        factors = factors or f"{tokens:,} tokens"
        self.steps.append(f"{label}: {factors} × {price} a million = {total}")
        return amount

    def monthly(
        self, label: str, tokens: int, rate: float, share: float | None = 1
    ) -> float | None:
        """Price `tokens` on a `share` of a month's requests. None if the traffic is not known."""
        if self._per_minute is None or share is None:
            return None
        if share != 1:
            label += f", on {share * 100:.3g}% of requests"
        factors = f"{tokens:,} tokens × {self._per_minute:,g} requests a minute × 30 days"
        total = tokens * share * self._per_minute * _MINUTES_IN_30_DAYS
        return self.charge(label, total, rate, factors)
