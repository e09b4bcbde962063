import pytest
from pytest import approx

from tests.impact.blocks import BASE, HEAD, MARK, price, request, text, tool, traffic


def tokens(*pair, **settings):
    impact = price(*pair, **settings)
    return impact.tokens_surviving, impact.tokens_lost


def about(*counts):
    return approx(counts, rel=0.03)


@pytest.mark.parametrize(
    ("model", "surviving"),
    [
        ("anthropic:claude-sonnet-4-6", 0),
        ("openai:gpt-5.6", 0),
        ("openai:gpt-5.5", 2048),
        ("openai:gpt-4o", 23 * 128),
        ("google:gemini-2.5-pro", 0),
        ("deepseek:deepseek-v4-pro", 0),
        ("vllm:Qwen/Qwen3-32B", 189 * 16),
        ("sglang:Qwen/Qwen3-32B", 3027),
    ],
)
def test_what_survives_3027_equal_tokens(model, surviving):
    first = tool("one", size=10_500)
    kept, lost = tokens([first, tool("two")], [first, tool("two", "b")], model=model)
    assert (kept, kept + lost) == (surviving, approx(5036, abs=3))


@pytest.mark.parametrize(("size", "surviving"), [(7000, 2019), (700, 0)])
def test_an_earlier_breakpoint_survives_if_it_meets_the_minimum(size, surviving):
    first = tool("one", size=size, **MARK)
    assert tokens([first, BASE[1]], [first, HEAD[1]])[0] == surviving


def test_a_new_system_prompt_spares_only_marked_tools():
    def pair(tools):
        return [request(tools, system=[text(letter, **MARK)]) for letter in "st"]

    assert tokens(*pair(BASE)) == about(0, 6000)
    assert tokens(*pair([BASE[0], BASE[1] | MARK])) == about(4000, 2000)


def test_a_change_after_the_last_marker_is_free():
    impact = price(*(request(BASE, system=[text("s", **MARK), text(day, 9)]) for day in "12"))
    assert (impact.tokens_lost, impact.per_miss_usd) == (0, 0)


def test_bedrock_cache_points_are_markers():
    def converse(letter):
        point = {"cachePoint": {"type": "default"}}
        spec = {"name": "one", "description": "a" * 7000, "inputSchema": {"json": {}}}
        system = [{"text": letter * 7000}, point]
        return {"toolConfig": {"tools": [{"toolSpec": spec}, point]}, "system": system}

    path = "/model/us.anthropic.claude-sonnet-4-5-20250929-v1%3A0/converse"
    old, new = ({"path": path, "body": converse(text)} for text in "st")
    impact = price(old, new, model=None)
    assert (impact.tokens_surviving, impact.tokens_lost) == about(2000, 2000)
    assert impact.per_miss_usd == approx(impact.tokens_lost * 3.795e-6)  # the regional price


def test_another_model_has_another_cache():
    tools = [BASE[0], BASE[1] | MARK]
    assert tokens(request(tools), request(tools, "claude-sonnet-4-5")) == about(0, 4000)


def test_a_system_prompt_that_comes_first_survives():
    toml = traffic(prefix_tokens=10_000)
    assert tokens(model="sglang:m", toml=toml) == about(8000, 2000)
    assert tokens(model="openai:gpt-4o", toml=toml) == (1920, 8080)


def test_deferred_tools():
    base = [BASE[0], tool("two", defer_loading=True)]
    reworded = [BASE[0], tool("two", "b", defer_loading=True)]
    new_schema = [BASE[0], base[1] | {"input_schema": {"type": "object", "title": "Two"}}]
    assert tokens(base, reworded) == about(2000, 0)
    assert tokens(base, new_schema, model="openai:gpt-5.6") == about(4000, 0)
    assert tokens(base, reworded, model="openai:gpt-5.6") == about(0, 4000)


def test_a_changed_deferred_tool_is_not_called_free():
    base = [BASE[0], tool("two", defer_loading=True)]
    toml = traffic(open_conversations=200, history_tokens=15_000)
    changed = price(base, [BASE[0], tool("two", "b", defer_loading=True)], toml=toml)
    assert (changed.one_off_usd, "have loaded" in changed.reason) == (None, True)
    added = price(base, [*base, tool("three", defer_loading=True)], toml=toml)
    assert added.one_off_usd == 0
