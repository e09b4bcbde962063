"""The shape of legacy use over time. Days are ordinals."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping
from itertools import pairwise

Series = Mapping[int, tuple[int, int]]
"""From a day with data to its legacy calls, and the calls that they are a share of."""

_TROUGH_DAYS = 3
_RISE = 1.25
# Chance alone gives this G statistic about once in 10,000 tries, and every day is a try.
_SIGNIFICANT = 14
_FITTED_DAYS = 14
_SLOWEST_DECAY = -0.01


def rises(series: Series, quiet_days: int) -> list[int]:
    """The days on which the rate jumps well above its lowest point so far, or ends a silence."""
    days = sorted(series)
    found: list[int] = []
    trough: tuple[int, int] | None = None
    was_high, seen_legacy, zeros = False, False, 0
    for index, day in enumerate(days):
        legacy, calls = series[day]
        high = legacy > 0 and (
            (seen_legacy and zeros >= quiet_days)
            or (trough is not None and _is_above((legacy, calls), trough))
        )
        if high and not was_high:
            found.append(day)
        was_high, seen_legacy = high, seen_legacy or legacy > 0
        zeros = 0 if legacy else zeros + 1
        window = [series[each] for each in days[max(0, index + 1 - _TROUGH_DAYS) : index + 1]]
        pooled = sum(old for old, _ in window), sum(total for _, total in window)
        if pooled[1] and (trough is None or pooled[0] * trough[1] <= trough[0] * pooled[1]):
            trough = pooled
    return found


def _is_above(day: tuple[int, int], trough: tuple[int, int]) -> bool:
    if day[0] * trough[1] <= _RISE * trough[0] * day[1]:
        return False
    both = day[0] + trough[0], day[1] + trough[1]
    return 2 * (_likelihood(*day) + _likelihood(*trough) - _likelihood(*both)) >= _SIGNIFICANT


def _likelihood(hits: int, total: int) -> float:
    return sum(count * math.log(count / total) for count in (hits, total - hits) if count)


def period(days: list[int]) -> int | None:
    """The gap that recurs between the days, allowing for some that were missed or stray."""
    gaps = [later - earlier for earlier, later in pairwise(days)]
    if len(gaps) < 2:
        return None
    counts = Counter(gaps)
    usual = min(counts, key=lambda gap: (-counts[gap], gap))
    [(_, in_step)] = Counter(day % usual for day in days).most_common(1)
    return usual if usual > 1 and in_step >= max(3, len(days) * 2 / 3) else None


def fades_on(series: Series) -> int | None:
    """When recent legacy use falls under one call, if it goes on decaying; None if it is not."""
    days = sorted(day for day, (legacy, _) in series.items() if legacy)[-_FITTED_DAYS:]
    if len(days) < 3:
        return None
    slope, at_last = statistics.linear_regression(
        [day - days[-1] for day in days], [math.log(series[day][0]) for day in days]
    )
    return days[-1] + max(0, int(at_last / -slope)) if slope <= _SLOWEST_DECAY else None
