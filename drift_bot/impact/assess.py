"""What going from one block to another costs."""

from typing import Literal

from msgspec.structs import replace

from drift_bot.block.encoding import compact
from drift_bot.block.model import Block
from drift_bot.block.verdict import Verdict
from drift_bot.core.config.model import Config, Target
from drift_bot.core.config.tables import Traffic
from drift_bot.impact import explain
from drift_bot.impact.bill import OPENING_KEYS, Bill
from drift_bot.impact.loss import Loss, measure_loss
from drift_bot.impact.model import Impact
from drift_bot.impact.open_conversations import retirement, thinking_warning
from drift_bot.impact.prices import rates_for
from drift_bot.impact.recurring import has_broken_prefix
from drift_bot.impact.recurring_cost import recurring_figures
from drift_bot.impact.rules import Model, Rules, choose_model, given, rules_for

Unstable = Literal["per-process", "per-request"]

# There is no cache to lose, whatever the prices.
_FREE = ("off", "turned-on", "short")
_ONCE_A_CONVERSATION = (
    "Only the first request of a conversation misses. "
    f"For the cost of a month, set {OPENING_KEYS} in [traffic]."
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
    if not (changed or unstable or has_broken_prefix(head, rules)):
        return None
    traffic = config.traffic
    if target and target.traffic:
        traffic = replace(traffic, **given(target.traffic))
    if not changed:
        base = head  # whatever differs is the instability itself, and not a change to pay for
    loss = measure_loss(base, head, rules, traffic)
    bill = _bill_for(model, config, loss, rules, traffic)
    repeated = recurring_figures(base, head, rules, traffic, loss, bill)
    impact = Impact(
        model=str(model) if model else None,
        recurring=repeated.loss,
        reuse=repeated.reuse,
        reuse_if_marked=repeated.if_marked,
        thinking=thinking_warning(base, head, str(model), rules.thinking),
    )
    if verdict == "breaking":
        days, reason = retirement(config.retention)
        impact = replace(impact, retirement_days=days, retirement_reason=reason)

    keeps_missing = verdict == "unstable" or bool(repeated.loss and repeated.loss.new)
    once = changed and not keeps_missing
    if loss.case == "intact" and unstable:
        # The sides are alike, yet no process can read what another one wrote.
        impact = _with_tokens(impact, loss, traffic)
        impact = replace(impact, tokens_lost=loss.cached, tokens_surviving=0)
    elif loss.case != "intact" or once:
        impact = _with_tokens(impact, loss, traffic)
        impact = _with_reasons(impact, *explain.cache_reasons(loss, rules, traffic))
        impact = _with_deploy_cost(impact, loss, traffic, bill, once=once)
    if loss.case == "intact" and loss.head.caches_history and _a_tool_changed(base, head):
        # It is deferred, so it is outside the prefix, but in the history of whoever loaded it.
        impact = _with_reasons(replace(impact, one_off_usd=None), explain.LOADED_TOOL)

    if bill:
        impact = _with_running_costs(impact, bill, unstable, repeated.history_survives)
    elif loss.case not in _FREE or rules.self_hosted:
        impact = _with_reasons(impact, explain.price_reason(model, rules))
    steps = [*explain.token_steps(loss, rules, traffic), *(bill.steps if bill else ())]
    return replace(impact, arithmetic=(*steps, *explain.rule_steps(rules)))


def _bill_for(
    model: Model | None, config: Config, loss: Loss, rules: Rules, traffic: Traffic
) -> Bill | None:
    if model is None:
        return None
    # Not `loss.prompt`: one captured image would look like a long context, and double the price.
    prefix, longest = loss.head, loss.cached + loss.history
    rates = rates_for(model, rules, config.prices, tokens=loss.cached, ttl=prefix.ttl)
    history_rates = rates_for(model, rules, config.prices, tokens=longest, ttl=prefix.history_ttl)
    base_rates = rates_for(model, rules, config.prices, tokens=longest, ttl=loss.base.history_ttl)
    if rates is None or history_rates is None or base_rates is None:
        return None
    steps = [explain.price_step(rates)]
    if history_rates != rates:
        steps.append(explain.price_step(history_rates, "Prices of history"))
    return Bill(loss, rules, traffic, rates, history_rates, base_rates, steps)


def _with_tokens(impact: Impact, loss: Loss, traffic: Traffic) -> Impact:
    return replace(
        impact,
        tokens_lost=loss.lost,
        tokens_surviving=loss.surviving,
        tokens_estimated=traffic.prefix_tokens is None or 0 < loss.surviving < loss.cached,
        growth_tokens=loss.growth,
    )


def _with_deploy_cost(
    impact: Impact, loss: Loss, traffic: Traffic, bill: Bill | None, *, once: bool
) -> Impact:
    """`once` is False for a cache that keeps missing, of which no one-off cost is given."""
    if bill and loss.case in ("cold", "cold-history"):
        impact = replace(impact, per_miss_usd=bill.per_miss(loss.lost, "One miss"))
        return _with_one_off(impact, bill) if once else impact
    if bill and loss.case == "turned-off":
        each, monthly = bill.uncached()
        return replace(impact, per_miss_usd=each, uncached_monthly_usd=monthly)
    if bill is None and loss.case not in _FREE:
        return impact
    has_traffic = (traffic.requests_per_minute, traffic.open_conversations) != (None, None)
    return replace(impact, per_miss_usd=0.0, one_off_usd=0.0 if has_traffic and once else None)


def _a_tool_changed(base: Block, head: Block) -> bool:
    kept = {compact(tool.value) for tool in head.tools}
    return any(compact(tool.value) not in kept for tool in base.tools)


def _with_running_costs(
    impact: Impact, bill: Bill, unstable: Unstable | None, history_survives: bool
) -> Impact:
    if unstable and bill.loss.case in ("cold", "cold-history", "intact", "turned-on"):
        per_start = bill.per_miss(bill.loss.cached, "Each new process")
        impact = replace(impact, unstable_per_start_usd=per_start)
        if unstable == "per-request":
            bound = bill.unstable_bound(history_survives=history_survives)
            impact = replace(impact, unstable_monthly_bound_usd=bound)
            if bound is None and history_survives:
                impact = _with_reasons(impact, _ONCE_A_CONVERSATION)
        if bill.loss.case == "intact":
            impact = replace(impact, per_miss_usd=per_start)
    if not bill.rates.gap:
        impact = _with_reasons(impact, f"By {bill.rates.origin}, cached tokens are no cheaper.")
    return replace(impact, monthly_growth_usd=bill.growth())


def _with_one_off(impact: Impact, bill: Bill) -> Impact:
    shared, conversations = bill.shared_prefix(), bill.open_conversations()
    known = [part for part in (shared, conversations) if part is not None]
    return replace(
        _with_reasons(impact, *explain.traffic_reasons(bill.traffic)),
        shared_prefix_usd=shared,
        open_conversations_usd=conversations,
        one_off_usd=round(sum(known), 8) if known else None,
        rolling_bound_usd=bill.rolling_bound(),
    )


def _with_reasons(impact: Impact, *reasons: str) -> Impact:
    return replace(impact, reason=" ".join(filter(None, (impact.reason, *reasons))) or None)
