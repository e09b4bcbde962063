"""Dollars per million input tokens, from the config or from genai-prices."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass

from drift_bot.core.config.tables import Prices
from drift_bot.impact.rules import Model, Rules

MILLION = 1_000_000
_HOUR = 3600


@dataclass(frozen=True)
class Rates:
    input: float
    read: float
    write: float
    origin: str

    @property
    def gap(self) -> float:
        """What a million tokens cost extra when they are written and not read."""
        return max(0.0, self.write - self.read)


def preload() -> None:
    """Load the price list, which takes a second, so that it can overlap other work."""
    from genai_prices.data_snapshot import get_snapshot

    get_snapshot()


def rates_for(
    model: Model, rules: Rules, own: Mapping[str, Prices], *, tokens: int, ttl: int | None
) -> Rates | None:
    """The rates for a prompt of `tokens` that is cached for `ttl` seconds; None if unknown."""
    if tables := model.tables(own):
        return Rates(tables[-1].input, tables[-1].cache_read, tables[-1].write, "your config")
    if rules.self_hosted:
        return None
    try:
        rates = _listed(model, max(tokens, 1))
    except LookupError:
        return None
    if rules.hour_write_factor and ttl and ttl >= _HOUR:
        return Rates(rates.input, rates.read, rates.input * rules.hour_write_factor, rates.origin)
    return rates


def _listed(model: Model, tokens: int) -> Rates:
    import genai_prices

    # A fixed hour, so that a provider's off-peak discount does not move a report between runs.
    noon = datetime.datetime.now(datetime.UTC).replace(hour=12, minute=0, second=0)

    def rate(**cached: int) -> float:
        # Prices can be tiered by prompt size, so price a whole prompt and divide.
        price = genai_prices.calc_price(
            genai_prices.Usage(input_tokens=tokens, **cached),
            model.name,
            provider_id=model.provider,
            genai_request_timestamp=noon,
        )
        return float(price.input_price * MILLION / tokens)

    return Rates(
        rate(),
        rate(cache_read_tokens=tokens),
        rate(cache_write_tokens=tokens),
        f"genai-prices {genai_prices.__version__}",
    )
