"""The cold window: how many requests miss the shared prefix because of one deploy."""

import math


def warm_chance(per_second: float, ttl: float | None) -> float:
    """The chance that the gap between requests which spans the deploy is shorter than the TTL.

    A given moment tends to fall in a long gap: for Poisson arrivals its length is Gamma(2).
    """
    if ttl is None:
        return 1.0 if per_second else 0.0
    expected = per_second * ttl
    return max(0.0, 1 - math.exp(-expected) * (1 + expected))


def extra_misses(
    per_minute: float, seconds_to_first_token: float, caches: int, ttl: float | None
) -> float:
    """In each cache the first request misses, with all that arrive before its reply starts."""
    per_second = per_minute / 60 / caches
    return caches * warm_chance(per_second, ttl) * (1 + per_second * seconds_to_first_token)
