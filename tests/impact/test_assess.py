import pytest
from pytest import approx

from drift_bot.core.errors import InputError
from tests.impact.blocks import BASE, HEAD, MARK, config, price, request, text, tool, traffic

SUPPORT = traffic(
    requests_per_minute=600,
    seconds_to_first_token=3,
    prefix_tokens=20_000,
    open_conversations=200,
    history_tokens=15_000,
)
KEYS = (
    *("requests_per_minute", "prefix_tokens", "seconds_to_first_token", "prefixes"),
    *("open_conversations", "history_tokens", "rollout_minutes", "tokens_per_turn"),
)


@pytest.mark.parametrize(
    ("model", "inputs", "shared", "conversations", "rolling"),
    [
        ("sonnet", (10, 6000, 2, 1, 5, 8000, 0, 0), 0.0192, 0.096, 0),
        ("sonnet", (600, 20_000, 3, 1, 200, 15_000, 10, 1000), 1.488, 7.20, 14.40),
        ("opus", (6000, 30_000, 5, 200, 3000, 80_000, 15, 1500), 100.8, 1152, 648),
    ],
    ids=["internal bot", "support agent", "coding fleet"],
)
def test_worked_examples(model, inputs, shared, conversations, rolling):
    toml = traffic(**dict(zip(KEYS, inputs, strict=True)))
    impact = price(model=f"anthropic:claude-{model}-5-5", toml=toml)
    assert impact.shared_prefix_usd == approx(shared)
    assert impact.open_conversations_usd == approx(conversations)
    assert impact.one_off_usd == approx(shared + conversations)
    assert impact.rolling_bound_usd == approx(rolling)
    assert (impact.tokens_lost, impact.tokens_estimated, impact.reason) == (inputs[1], False, None)


def test_the_arithmetic_gives_the_figures():
    impact = price(toml=SUPPORT)
    assert (impact.per_miss_usd, impact.one_off_usd) == approx((0.069, 12.489))
    assert "One miss: 20,000 tokens × $3.45 a million = $0.069" in impact.arithmetic
    assert "Open conversations: 200 × 15,000 tokens × $3.45 a million = $10.35" in impact.arithmetic


def test_an_image_in_the_captured_request_does_not_raise_the_price_tier():
    toml = traffic(open_conversations=200, history_tokens=15_000)

    def cost(size):
        turn = {"role": "user", "content": [{"type": "image", "source": {"data": "A" * size}}]}
        body = {"model": "claude-sonnet-4-5", "messages": [turn], **MARK}
        return price(request(BASE, **body), request(HEAD, **body), toml=toml).one_off_usd

    assert cost(10) == cost(1_000_000) == approx(10.35)


def test_traffic_is_never_invented():
    impact = price(head=[*HEAD, tool("three")])
    assert impact.per_miss_usd == approx(impact.tokens_lost * 3.45e-6)
    assert impact.tokens_estimated
    assert impact.growth_tokens == approx(2000, rel=0.02)
    assert impact.one_off_usd is impact.monthly_growth_usd is impact.rolling_bound_usd is None


def test_partial_traffic_says_what_is_left_out():
    impact = price(toml=traffic(requests_per_minute=600))
    assert impact.one_off_usd == approx(impact.per_miss_usd)
    assert "open-conversations" in impact.reason
    assert "seconds-to-first-token" in impact.reason


@pytest.mark.parametrize("sign", [1, -1])
def test_growth_is_paid_at_the_read_price_every_month(sign):
    pair = [tool("one")], [tool("one", size=7500)]
    impact = price(*pair[::sign], model="anthropic:claude-sonnet-5-5", toml=SUPPORT)
    assert (impact.growth_tokens, impact.monthly_growth_usd) == approx((sign * 200, sign * 518.4))


def test_an_unstable_block_has_a_running_cost_and_no_one_off():
    settings = {"model": "anthropic:claude-sonnet-5-5", "toml": SUPPORT, "verdict": "unstable"}
    impact = price(BASE, BASE, unstable="per-request", **settings)
    assert impact.unstable_monthly_bound_usd / (30 * 24 * 60) == approx(50.4)
    assert (impact.unstable_per_start_usd, impact.one_off_usd) == (approx(0.048), None)
    assert price(BASE, BASE, unstable="per-process", **settings).unstable_monthly_bound_usd is None


def test_old_instability_is_not_billed_as_a_change():
    impact = price(
        model="anthropic:claude-opus-5-5", toml=SUPPORT, verdict="clean", unstable="per-request"
    )
    assert impact.unstable_per_start_usd > 0
    assert impact.one_off_usd is impact.thinking is None


def test_nothing_to_price():
    assert price(BASE, BASE, verdict="clean") is None
    assert price(BASE, [], verdict="broken") is None


@pytest.mark.parametrize(
    ("model", "why"),
    [(None, "set model"), ("anthropic:claude-next", "[prices."), ("vllm:gpt-4o", "self-hosted")],
)
def test_without_a_price_there_are_tokens_and_a_reason(model, why):
    impact = price(model=model, toml=SUPPORT)
    assert impact.tokens_lost > 0
    assert impact.per_miss_usd is impact.one_off_usd is None
    assert why in impact.reason


def test_a_prompt_under_the_minimum_is_free():
    small = [tool("one", size=100)], [tool("one", "b", size=100)]
    impact = price(*small, toml=traffic(requests_per_minute=600))
    assert (impact.per_miss_usd, impact.one_off_usd) == (0, 0)
    assert "under the 1,024-token minimum" in impact.reason
    assert "prefix-tokens" in impact.reason


def test_an_estimate_near_the_minimum_is_hedged():
    assert "may be under" in price([tool("a", size=3700)], [tool("b", size=3700)]).reason


def test_a_short_prefix_is_cached_only_as_part_of_each_conversation():
    impact = price(toml=SUPPORT.replace("20000", "500"))
    assert impact.shared_prefix_usd == 0
    assert impact.open_conversations_usd == approx(200 * 15_500 * 3.45e-6)


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"model": "gpt-5.6", "prompt_cache_options": {"mode": "explicit"}},
        {"model": "gemini-2.5-pro", "cache_control": {"mode": "OFF"}},
    ],
)
def test_a_request_with_caching_off_is_free(body):
    impact = price(request(BASE, **body), request(HEAD, **body), toml=SUPPORT)
    assert (impact.tokens_lost, impact.per_miss_usd, impact.one_off_usd) == (0, 0, 0)
    assert "caching is off" in impact.reason


def test_losing_the_last_marker_is_a_running_cost():
    impact = price(request(BASE, **MARK), request(BASE), toml=SUPPORT, verdict="interface")
    assert impact.per_miss_usd == approx(20_000 * 2.7e-6)
    assert impact.uncached_monthly_usd == approx(impact.per_miss_usd * 600 * 43_200)
    assert impact.one_off_usd is None


def test_turns_after_the_last_marker_are_not_billed():
    system = [text("s", **MARK)]
    impact = price(request(BASE, system=system), request(HEAD, system=system), toml=SUPPORT)
    assert impact.open_conversations_usd == 0
    assert impact.one_off_usd == approx(2.139)


def test_a_one_hour_marker_raises_the_price_of_its_own_part():
    body = {"system": [text("s", cache_control={"type": "ephemeral", "ttl": "1h"})], **MARK}
    impact = price(request(BASE, **body), request(HEAD, **body), toml=SUPPORT)
    assert impact.per_miss_usd == approx(20_000 * 5.7e-6)
    assert impact.open_conversations_usd == approx(10.35)


def test_openai_spreads_heavy_traffic_over_caches():
    impact = price(model="openai:gpt-5.6", toml=SUPPORT)
    assert impact.shared_prefix_usd / impact.per_miss_usd == approx(40 + 10 * 3)


def test_a_target_has_its_own_model_and_overrides_traffic_key_by_key():
    target = '[targets.t]\nmcp = "x"\nmodel = "claude-opus-5-5"\ntraffic.open-conversations = 1\n'
    impact = price(request(BASE, **MARK), request(HEAD, **MARK), toml=SUPPORT + target)
    assert impact.model == "claude-opus-5-5"
    assert impact.open_conversations_usd == approx(15_000 * 4.8e-6)


def test_the_config_overrides_prices_and_rules():
    toml = """
        prices."*" = { input = 9, cache-read = 9 }
        prices."acme:m1" = { input = 2, cache-write = 3, cache-read = 1 }
        cache-rules."acme:*" = { survives = "blocks", block-tokens = 1500, bytes-per-token = 4 }
    """
    impact = price(model="acme:m1", toml=toml)
    assert (impact.tokens_surviving, impact.tokens_lost) == (1500, approx(2030, abs=10))
    assert impact.per_miss_usd == approx(impact.tokens_lost * 2e-6)


@pytest.mark.parametrize(
    ("retention", "days"),
    [
        ("session-days = 14\ntranscript-days = 30", 44),
        ("session-days = 14\ntranscript-days = 30\nretry-days = 7", 44),
        ("session-days = 14\ntranscript-days = 3\nretry-days = 7", 21),
        ("", None),
    ],
)
def test_retention_windows_chain(retention, days):
    toml = f"[retention]\n{retention}"
    assert price(toml=toml, verdict="breaking").retirement_days == days
    assert price(toml=toml, verdict="interface").retirement_days is None


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("prices.m = { input = 1, cache-read = 2 }", "cache-read cannot be more"),
        ("prices.m = { input = nan, cache-read = 0 }", "prices.m.input"),
        ("cache-rules.m.order = ['system']", 'must include "tools"'),
        ("cache-rules.m.survives = 'block'", "Did you mean blocks"),
        ("traffic.prefixes = 0", "traffic.prefixes"),
    ],
)
def test_impossible_settings_are_refused(toml, message):
    with pytest.raises(InputError, match=message):
        config(toml)
