import pytest

from drift_bot.block import Request
from drift_bot.dialects import parse_block, read
from drift_bot.impact.layout import lay_out
from drift_bot.impact.prices import rates_for
from drift_bot.impact.rules import Model, choose_model, rules_for


@pytest.mark.parametrize(
    ("name", "minimum", "bytes_per_token", "thinking"),
    [
        ("anthropic:claude-sonnet-4-20250514", 1024, 3.5, "unbound"),
        ("anthropic/claude-opus-4-7", 2048, 2.5, "unbound"),
        ("google-vertex:claude-haiku-4-5@20251001", 4096, 3.5, "unbound"),
        ("us.anthropic.claude-opus-4-5-20251101-v1:0", 4096, 3.5, "unbound"),
        ("claude-sonnet-5", 1024, 2.5, "unbound"),
        ("claude-opus-5", 512, 2.5, "unbound"),
        ("bedrock:global.anthropic.claude-sonnet-5-5", 512, 2.5, "rejected-or-dropped"),
        ("Anthropic:Claude-Fable-5-2", 512, 2.5, "rejected"),
        ("us.amazon.nova-lite-v1:0", 1536, 3.5, "unbound"),
        ("azure:o4-mini", 1024, 3.5, "unbound"),
        ("openai:gpt-6.1-sol", 1024, 3.5, "unbound"),
        ("gpt-6.2-sol", 1024, 3.5, "dropped"),
        ("gemini/gemini-2.5-flash", 2048, 3.5, "unbound"),
        ("google-gla:gemini-3.5-flash", 4096, 3.5, "unbound"),
        ("deepseek-chat", 0, 3.5, "unbound"),
    ],
)
def test_each_spelling_finds_its_rules_and_a_price(name, minimum, bytes_per_token, thinking):
    model = Model.parse(name)
    rules = rules_for(model, {})
    assert (rules.minimum_tokens, rules.bytes_per_token) == (minimum, bytes_per_token)
    assert rules.thinking == thinking
    assert rates_for(model, rules, {}, tokens=5000, ttl=None).gap > 0


def test_a_long_prompt_reaches_the_dearer_tier():
    model = Model.parse("anthropic:claude-sonnet-4-5")
    rules = rules_for(model, {})
    gaps = [rates_for(model, rules, {}, tokens=size, ttl=300).gap for size in (10_000, 300_000)]
    assert gaps == pytest.approx([3.45, 6.9])


@pytest.mark.parametrize(
    ("body", "path", "default", "chosen"),
    [
        ({"model": "gpt-4o"}, None, "anthropic:claude-opus-5", "gpt-4o"),
        ({"model": "Qwen/Qwen3"}, None, "vllm:Qwen/Qwen3", "vllm:Qwen/Qwen3"),
        (
            {},
            "/v1/publishers/anthropic/models/claude-opus-5:rawPredict",
            "",
            "vertex:claude-opus-5",
        ),
        ({}, None, "openai:gpt-4o", "openai:gpt-4o"),
    ],
)
def test_the_request_names_the_model(body, path, default, chosen):
    assert str(choose_model(None, read(Request(body, path)), default)) == chosen


@pytest.mark.parametrize(
    ("model", "retention", "seconds"),
    [("gpt-5.4", None, 300), ("gpt-5.4", "24h", 1800), ("gpt-5.5", None, 1800)],
)
def test_a_requests_retention_sets_its_lifetime(model, retention, seconds):
    block = parse_block({"model": model, "input": "hi", "prompt_cache_retention": retention})
    assert lay_out(block, rules_for(Model.parse(model), {})).ttl == seconds


def test_mythos_preview_has_its_own_minimum():
    assert rules_for(Model.parse("claude-mythos-preview"), {}).minimum_tokens == 2048
