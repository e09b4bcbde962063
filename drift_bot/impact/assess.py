"""What going from one block to another costs."""

from typing import Literal

from msgspec.structs import replace

from drift_bot.block.model import Block
from drift_bot.block.verdict import Verdict
from drift_bot.core.config.cost import Traffic
from drift_bot.core.config.model import Config, Target
from drift_bot.impact import explain
from drift_bot.impact.bill import Bill
from drift_bot.impact.dollars import usd
from drift_bot.impact.loss import Loss, measure_loss
from drift_bot.impact.model import Impact
from drift_bot.impact.naming import Model, choose_model
from drift_bot.impact.prices import rates_for
from drift_bot.impact.retirement import retirement
from drift_bot.impact.rules import Rules, given, rules_for
from drift_bot.impact.thinking import thinking_warning

Unstable = Literal["per-process", "per-request"]


def assess(
    base: Block,
    head: Block,
    *,
    verdict: Verdict,
    config: Config,
    target: Target | None = None,
    unstable: Unstable | None = None,
) -> Impact | None:
    """None when there is nothing to price. `unstable` says how head differs from itself."""
    changed = verdict not in ("clean", "new", "error")
    if not head.tools or not (changed or unstable):
        return None
    model = choose_model(target.model if target else None, head.request, config.model)
    rules = rules_for(model, config.cache_rules)
    traffic = config.traffic
    if target and target.traffic:
        traffic = replace(traffic, **given(target.traffic))
    # Under `clean`, whatever differs is the instability itself and not a change to pay for.
    loss = measure_loss(base if changed else head, head, rules, traffic)
    days, retirement_reason = None, None
    if verdict == "breaking":
        days, retirement_reason = retirement(config.retention)
    impact = Impact(
        model=str(model) if model else None,
        tokens_lost=loss.lost,
        tokens_surviving=loss.surviving,
        tokens_estimated=traffic.prefix_tokens is None or 0 < loss.surviving < loss.cached,
        growth_tokens=loss.growth,
        retirement_days=days,
        retirement_reason=retirement_reason,
        thinking=thinking_warning(base, head, str(model), rules.thinking) if changed else None,
        arithmetic=tuple(explain.token_steps(loss, rules, traffic)),
    )
    if not (unstable and loss.case == "intact"):
        impact = _with_reasons(impact, *explain.cache_reasons(loss, rules, traffic))
    elif not changed or base.data == head.data:
        impact = replace(impact, tokens_lost=loss.cached, tokens_surviving=0)
    if bill := _bill_for(model, config, loss, rules, traffic):
        impact = _with_prices(impact, bill, unstable)
    elif loss.case in ("off", "turned-on", "short") and not rules.self_hosted:
        impact = _at_no_cost(impact, traffic)
    else:
        impact = _with_reasons(impact, explain.price_reason(model, rules))
    return replace(impact, arithmetic=(*impact.arithmetic, *explain.rule_steps(rules)))


def _bill_for(
    model: Model | None, config: Config, loss: Loss, rules: Rules, traffic: Traffic
) -> Bill | None:
    if model is None:
        return None
    # Not `loss.prompt`: one captured image would look like a long context, and double the price.
    prefix, longest = loss.head, loss.cached + loss.history
    rates = rates_for(model, rules, config.prices, tokens=loss.cached, ttl=prefix.ttl)
    history_rates = rates_for(model, rules, config.prices, tokens=longest, ttl=prefix.history_ttl)
    if rates is None or history_rates is None:
        return None
    steps = [explain.price_step(rates)]
    if history_rates != rates:
        steps.append(explain.price_step(history_rates, "Prices of history"))
    return Bill(loss, rules, traffic, rates, history_rates, steps)


def _with_prices(impact: Impact, bill: Bill, unstable: Unstable | None) -> Impact:
    case = bill.loss.case
    if case == "cold":
        impact = _with_one_off(impact, bill)
    elif case == "turned-off":
        each, monthly = bill.uncached()
        impact = replace(impact, per_miss_usd=each, uncached_monthly_usd=monthly)
        if monthly is not None:
            amount = usd(monthly, exact=True)
            impact = _with_reasons(impact, f"That is about {amount} more in 30 days.")
    else:
        impact = _at_no_cost(impact, bill.traffic)
    if unstable and case in ("cold", "intact", "turned-on"):
        per_start = bill.per_miss(bill.loss.cached, "Each new process")
        bound = bill.unstable_bound() if unstable == "per-request" else None
        impact = replace(impact, unstable_per_start_usd=per_start, unstable_monthly_bound_usd=bound)
        if case == "intact":
            impact = replace(impact, per_miss_usd=per_start, one_off_usd=None)
    if not bill.rates.gap:
        impact = _with_reasons(impact, f"By {bill.rates.origin}, cached tokens are no cheaper.")
    impact = replace(impact, monthly_growth_usd=bill.growth())
    return replace(impact, arithmetic=(*impact.arithmetic, *bill.steps))


def _with_one_off(impact: Impact, bill: Bill) -> Impact:
    per_miss = bill.per_miss(bill.loss.lost, "One miss")
    shared, conversations = bill.shared_prefix(), bill.open_conversations()
    known = [part for part in (shared, conversations) if part is not None]
    return replace(
        _with_reasons(impact, *explain.traffic_reasons(bill.traffic)),
        per_miss_usd=per_miss,
        shared_prefix_usd=shared,
        open_conversations_usd=conversations,
        one_off_usd=round(sum(known), 8) if known else None,
        rolling_bound_usd=bill.rolling_bound(),
    )


def _at_no_cost(impact: Impact, traffic: Traffic) -> Impact:
    has_traffic = (traffic.requests_per_minute, traffic.open_conversations) != (None, None)
    return replace(impact, per_miss_usd=0.0, one_off_usd=0.0 if has_traffic else None)


def _with_reasons(impact: Impact, *reasons: str) -> Impact:
    return replace(impact, reason=" ".join(filter(None, (impact.reason, *reasons))) or None)
