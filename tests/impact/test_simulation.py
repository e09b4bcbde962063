"""The formula against a prefix cache that is run twice on the same requests: with a deploy and
without. The cache knows nothing of the formula."""

import random

import pytest
from pytest import approx

from drift_bot.impact.estimate import extra_misses
from tests.impact.blocks import price, traffic

TTL = 300


class Cache:
    """An entry can be read once its writer's reply starts, until a TTL after its last use."""

    def __init__(self, latency):
        self.latency, self.entries, self.written = latency, {}, 0

    def serve(self, now, prefixes):
        """`prefixes` are a prompt's keys and token counts, shortest first."""
        read = 0
        for key, tokens in prefixes:
            readable, expires = self.entries.get(key, (0, float("-inf")))
            if expires < now:
                readable = now + self.latency
            elif readable <= now:
                read = tokens
            self.entries[key] = readable, now + TTL
        self.written += tokens - read


def extra_tokens(requests, latency, is_new):
    deployed, unchanged = Cache(latency), Cache(latency)
    for now, prefixes in requests:
        version = is_new(now)
        deployed.serve(now, [((version, key), tokens) for key, tokens in prefixes])
        unchanged.serve(now, prefixes)
    return deployed.written - unchanged.written


def arrivals(rng, per_minute, start, end):
    while (start := start + rng.expovariate(per_minute / 60)) < end:
        yield start


@pytest.mark.parametrize(
    ("per_minute", "latency", "caches", "trials"),
    [(0.1, 2, 1, 12_000), (0.4, 2, 1, 3000), (1, 3, 1, 1000), (600, 3, 1, 100), (600, 5, 20, 30)],
)
def test_extra_misses(per_minute, latency, caches, trials):
    rng = random.Random(1)
    reach = min(2 * TTL, 10 * 60 * caches / per_minute + 2 * latency)
    total = 0
    for _ in range(trials):
        times = arrivals(rng, per_minute, -reach, reach)
        requests = [(now, [(rng.randrange(caches), 1)]) for now in times]
        total += extra_tokens(requests, latency, lambda now: now >= 0)
    assert total / trials == approx(extra_misses(per_minute, latency, caches, TTL), rel=0.08)


def conversations(rng):
    """200 at a time, a turn every 20 s or so, growing by 1,000 tokens for 30 turns."""
    requests = []
    for slot in range(200):
        now, serial = -60 - rng.uniform(0, 20), rng.randrange(31)
        while now < 720:
            conversation, turn = divmod(serial, 31)
            history = [((slot, conversation, n), 20_000 + 1000 * n) for n in range(1, turn + 1)]
            requests.append((now, [("shared", 20_000), *history]))
            now, serial = now + rng.uniform(10, 30), serial + 1
    return sorted(requests, key=lambda request: request[0])


def test_one_off_cost_and_rolling_bound():
    rng = random.Random(2)
    requests = conversations(rng)
    toml = "prices.m = { input = 1e6, cache-read = 0 }\ncache-rules.m.ttl-seconds = 300\n"
    toml += traffic(
        requests_per_minute=600,
        seconds_to_first_token=3,
        prefix_tokens=20_000,
        open_conversations=200,
        history_tokens=14_000,
        rollout_minutes=10,
        tokens_per_turn=1000,
    )
    impact = price(model="m", toml=toml)  # at a dollar a token
    instant = extra_tokens([r for r in requests if r[0] < 60], 3, lambda now: now >= 0)
    rolling = extra_tokens(requests, 3, lambda now: rng.random() < now / 600)
    assert instant == approx(impact.one_off_usd, rel=0.1)
    assert instant < rolling < impact.one_off_usd + impact.rolling_bound_usd
