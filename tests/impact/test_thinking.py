import pytest

from tests.impact.blocks import BASE, HEAD, price, request

BOUND = "claude-opus-5-5"


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("claude-fable-5-2", "a plain retry fails again"),
        (BOUND, "HTTP 400 or lose their reasoning"),
        ("claude-opus-5-6", "newer than the bundled rules"),
        ("gpt-6.2-sol", "with no error"),
    ],
)
def test_changed_content_warns_with_remedies(model, words):
    warning = price(model=model).thinking
    assert words in warning.message
    assert any("drop_block" in remedy for remedy in warning.remedies) == ("claude" in model)


def test_order_alone_and_other_models_do_not_warn():
    reordered = [dict(reversed(tool.items())) for tool in reversed(BASE)]
    assert price(BASE, reordered, model=BOUND).thinking is None
    assert price(model="claude-sonnet-4-6").thinking is None


def test_a_new_system_prompt_warns_even_with_caching_off():
    impact = price(request(BASE, BOUND, system="a"), request(BASE, BOUND, system="b"))
    assert "system prompt" in impact.thinking.message


def test_the_requests_own_settings_count():
    def warning(thinking):
        return price(*(request(side, BOUND, thinking=thinking) for side in (BASE, HEAD))).thinking

    assert warning({"type": "disabled"}) is None
    assert (
        "400" not in warning({"block_binding": {"prefix_mismatch_behavior": "drop_block"}}).message
    )
