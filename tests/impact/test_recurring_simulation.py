"""Each recurring price against a simulated cache, which knows nothing of the formulas.

Conversations grow by 1,000 tokens a turn after a prefix of 20,000. Each turn is the last with a
chance of 1 in 16, so a request has 15,000 tokens of history on average.
"""

import math
import random
from functools import cache

import pytest
from pytest import approx

from tests.conversation.bodies import (
    HOUR,
    MARK,
    PROMPT,
    assistant,
    claude,
    dialogue,
    impact,
    responses,
    text,
    user,
)
from tests.impact.blocks import traffic

PREFIX, TURN, PER_MINUTE, PAUSE_SHARE = 20_000, 1000, 60, 0.2
REQUESTS_A_MONTH = PER_MINUTE * 60 * 24 * 30
TRAFFIC = traffic(
    requests_per_minute=PER_MINUTE,
    prefix_tokens=PREFIX,
    history_tokens=15 * TURN,
    tokens_per_turn=TURN,
    pause_share=PAUSE_SHARE,
)
# Dollars for a million tokens: input, read, and write by lifetime.
SONNET = (3, 0.3, {300: 3.75, 3600: 6})
GPT = (2.5, 0.25, {300: 2.5})
SYSTEM = [text(PROMPT, **MARK)]


@cache
def requests(pause_share=0):
    """Each as its time, its conversation and its turn."""
    rng, found = random.Random(1), []
    # Evenly spread quantiles of those lengths have the right mean, as a small sample would not.
    lengths = [math.ceil(math.log((n + 0.5) / 200, 15 / 16)) for n in range(200)]
    rng.shuffle(lengths)
    for conversation, length in enumerate(lengths):
        now = conversation * 16 * 60 / PER_MINUTE
        for turn in range(length):
            found.append((now, conversation, turn))
            now += 900 if rng.random() < pause_share else 20
    return sorted(found)


def monthly(prompt, prices=SONNET, ttl=300, marked=("prefix", "last"), pause_share=0):
    """`prompt` gives a request's blocks. A marker writes an entry, and any entry can be read."""
    input_price, read_price, write_prices = prices
    expires, total = {}, 0
    for now, conversation, turn in requests(pause_share):
        key, tokens, read, written = None, 0, 0, 0
        blocks = prompt(conversation, turn)
        for index, block in enumerate(blocks):
            key, tokens = hash((key, block)), tokens + (TURN if index else PREFIX)
            is_marked = ("last" in marked and index == len(blocks) - 1) or (
                "prefix" in marked and index == 0
            )
            if expires.get(key, -1) >= now:
                read, expires[key] = tokens, now + ttl
            if is_marked:
                written, expires[key] = tokens, now + ttl
        total += read * read_price + max(0, written - read) * write_prices[ttl]
        total += (tokens - max(read, written)) * input_price
    return total / 1e6 / len(requests(pause_share)) * REQUESTS_A_MONTH


def growing(conversation, turn):
    return ["prefix", *((conversation, each) for each in range(turn + 1))]


def recorded(change=lambda number, body: {}, **fields):
    bodies = dialogue(length=6, **{"system": SYSTEM, **MARK} | fields)
    return [body | change(number, body) for number, body in enumerate(bodies)]


def with_turn(index, content):
    def change(number, body):
        turns = list(body["messages"])
        turns[index] = user(f"{turns[index]['content']} {content(number)}")
        return {"messages": turns}

    return change


LOSSES = {
    "the system prompt changes with each request": (
        recorded(lambda number, _: {"system": [text(f"{number} {PROMPT}", **MARK)]}),
        {"prompt": lambda one, turn: [(one, turn), *growing(one, turn)[1:]]},
    ),
    "the first turn changes with each request": (
        recorded(with_turn(0, str)),
        {"prompt": lambda one, turn: ["prefix", ("first", one, turn), *growing(one, turn)[2:]]},
    ),
    "the turns lose their marker": (
        recorded(cache_control=None),
        {"prompt": growing, "marked": ("prefix",)},
    ),
    "nothing is marked": (
        recorded(cache_control=None, system=PROMPT),
        {"prompt": growing, "marked": ()},
    ),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_loss_on_every_turn(loss):
    head, simulated = LOSSES[loss]
    found = impact(recorded(), head, TRAFFIC).recurring
    assert found.monthly_usd == approx(monthly(**simulated) - monthly(growing), rel=0.1)


def test_a_reply_that_is_rewritten_one_turn_later():
    def rewritten(number, body):
        turns = list(body["messages"])
        if number:
            turns[-2] = assistant("latest" + turns[-2]["content"])
        return {"messages": turns}

    def prompt(conversation, turn):
        return [*growing(conversation, turn)[:-1], ("latest", conversation, turn)]

    # With a marker on the last block alone, no entry of the history is ever read again.
    found = impact(recorded(), recorded(rewritten), TRAFFIC).recurring
    assert found.monthly_usd == approx(monthly(prompt) - monthly(growing), rel=0.1)


def test_a_shorter_lifetime():
    base = recorded(system=[text(PROMPT, **HOUR)], **HOUR)
    found = impact(base, recorded(), TRAFFIC).recurring
    before, after = (monthly(growing, ttl=ttl, pause_share=PAUSE_SHARE) for ttl in (3600, 300))
    assert found.monthly_usd == approx(after - before, rel=0.15)


def of_its_own(conversation, turn):
    return [conversation, *growing(conversation, turn)[1:]]


def test_a_prefix_that_each_conversation_has_of_its_own():
    base = [claude(user(name), system=SYSTEM, **MARK) for name in "ab"]
    head = [claude(user(name), system=[text(name + PROMPT, **MARK)], **MARK) for name in "ab"]
    found = impact(base, head, TRAFFIC).recurring
    assert found.monthly_usd == approx(monthly(of_its_own) - monthly(growing), rel=0.1)


def test_a_cache_key_for_each_run():
    base, head = dialogue(responses), dialogue(responses, prompt_cache_key="<id>")
    toml = f"prices.'gpt-5.4' = {{ input = 2.5, cache-read = 0.25 }}\n{TRAFFIC}"
    found = impact(base, head, toml, verdict="unstable", unstable="per-request")
    simulated = monthly(of_its_own, GPT) - monthly(growing, GPT)
    assert found.unstable_monthly_bound_usd == approx(simulated, rel=0.1)


def test_without_the_length_of_a_conversation_no_month_is_made_up():
    base, head = dialogue(responses), dialogue(responses, prompt_cache_key="<id>")
    toml = traffic(requests_per_minute=600)
    found = impact(base, head, toml, verdict="unstable", unstable="per-request")
    assert found.unstable_monthly_bound_usd is None
    assert "tokens-per-turn" in found.reason
