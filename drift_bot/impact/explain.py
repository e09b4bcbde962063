"""The words around the figures: what was assumed, and why one is zero or missing."""

from collections.abc import Iterator

from drift_bot.core.config.tables import Traffic
from drift_bot.impact.loss import Loss
from drift_bot.impact.model import usd
from drift_bot.impact.prices import Rates
from drift_bot.impact.rules import Model, Rules

LOADED_TOOL = (
    "Conversations that have loaded the changed tool lose their cached history. That is not priced."
)

_ESTIMATE_ERROR = 0.25
_CASES = {
    "off": "The request shows that caching is off, so there is no cache to lose.",
    "turned-on": "Base's request had caching off, so there is no cache to lose.",
    "turned-off": "Head's request has caching off, so every request now pays the full input price.",
    "cold-history": "The tools and system prompt stay cached, and the turns after them do not.",
    "intact": "The change is outside the cached prefix, which stays warm.",
}


def token_steps(loss: Loss, rules: Rules, traffic: Traffic) -> Iterator[str]:
    if loss.case == "off":
        return
    if traffic.prefix_tokens is not None:
        yield f"Prefix: {loss.cached:,} tokens, from prefix-tokens"
    else:
        scope = "from the request" if loss.whole else "tools only; prefix-tokens can add the rest"
        yield f"Prefix: ~{loss.cached:,} tokens at {rules.bytes_per_token:g} bytes each ({scope})"
    if loss.case == "cold":
        kept = {
            "nothing": "no part of a changed prefix is counted as reusable",
            "breakpoints": "the cache keeps only what ends at a breakpoint before the change",
            "blocks": f"the cache keeps {rules.block_tokens:,}-token blocks before the change",
        }[rules.survives]
        yield f"Surviving: {loss.surviving:,} tokens, as {kept}"
    if not loss.whole and rules.breakpoints == "required":
        yield "Assumed: your requests set a cache breakpoint. Without one, a change costs $0"


def price_step(rates: Rates, label: str = "Prices") -> str:
    write, read, gap = (usd(rate, exact=True) for rate in (rates.write, rates.read, rates.gap))
    difference = f"{write} to write - {read} to read = {gap}"
    return f"{label} a million tokens, from {rates.origin}: {difference}"


def rule_steps(rules: Rules) -> Iterator[str]:
    yield from (entry.caveat for entry in rules.entries if entry.caveat)
    oldest_last = sorted(rules.entries, key=lambda entry: entry.checked, reverse=True)
    for source, checked in {entry.source: entry.checked for entry in oldest_last}.items():
        yield f"Cache rules as of {checked}: {source}"
    if rules.overridden:
        yield "Cache rules: your [cache-rules] apply"
    elif not rules.entries:
        yield "Cache rules: none are known for this model, so the whole prefix counts as lost"


def cache_reasons(loss: Loss, rules: Rules, traffic: Traffic) -> Iterator[str]:
    minimum, estimated = rules.minimum_tokens, traffic.prefix_tokens is None
    close = estimated and abs(loss.prompt - minimum) < loss.prompt * _ESTIMATE_ERROR
    if loss.case in _CASES:
        yield _CASES[loss.case]
    elif loss.case == "short":
        size = f"~{loss.prompt:,}" if estimated else f"{loss.prompt:,}"
        under = "probably under" if close else "under"
        yield f"At {size} tokens the prompt is {under} the {minimum:,}-token minimum for caching."
        if not loss.whole:
            yield "Only the tools were counted: set prefix-tokens to include the system prompt."
    elif close:
        yield f"The prompt may be under the {minimum:,}-token minimum, and would then cost $0."


def price_reason(model: Model | None, rules: Rules) -> str:
    if model is None:
        return 'For dollars, set model in the config, such as "anthropic:claude-sonnet-4-6".'
    if rules.self_hosted:
        return "A self-hosted model has no price list: the lost tokens cost prefill time."
    return (
        f"genai-prices has no price for {model}. Check the name (provider:model), or give "
        f'[prices."{model}"] in the config.'
    )


def traffic_reasons(traffic: Traffic) -> Iterator[str]:
    shared = traffic.requests_per_minute is not None
    count, history = traffic.open_conversations, traffic.history_tokens
    conversations = count == 0 or None not in (count, history)
    if not shared and not conversations:
        yield "Set [traffic] to price the whole deploy."
    elif not shared:
        yield "The shared prefix is left out: set requests-per-minute."
    elif not conversations:
        yield "Open conversations are left out: set open-conversations and history-tokens."
    if shared and traffic.seconds_to_first_token is None:
        yield "Requests that miss together are left out: set seconds-to-first-token."
