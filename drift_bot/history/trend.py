"""The shape of legacy use over time. Days are ordinals."""

import math
import statistics
from collections import Counter, deque
from collections.abc import Collection, Mapping
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple


class Share(NamedTuple):
    legacy: int = 0
    calls: int = 0

    @property
    def rate(self) -> Fraction:
        return Fraction(self.legacy, self.calls)


Series = Mapping[int, Share]
"""Holds only the days with data."""

_TROUGH_DAYS = 3
_RISE = Fraction(5, 4)
# Chance alone gives this G statistic about once in 10,000 tries, and every day is a try.
_SIGNIFICANT = 14
_FITTED_DAYS = 14
_SLOWEST_DECAY = -0.01


def rises(series: Series, quiet_days: int) -> list[int]:
    """The days on which the rate jumps well above its lowest point so far, or ends a silence."""
    found: list[int] = []
    recent: deque[Share] = deque(maxlen=_TROUGH_DAYS)
    trough: Share | None = None
    was_high, last_legacy = False, None
    for index, (day, share) in enumerate(sorted(series.items())):
        ends_silence = last_legacy is not None and index - last_legacy > quiet_days
        high = share.legacy > 0 and (ends_silence or _is_above(share, trough))
        if high and not was_high:
            found.append(day)
        was_high = high
        if share.legacy:
            last_legacy = index
        recent.append(share)
        pooled = _pooled(recent)
        if pooled.calls and (trough is None or pooled.rate <= trough.rate):
            trough = pooled
    return found


def _pooled(shares: Collection[Share]) -> Share:
    return Share(sum(each.legacy for each in shares), sum(each.calls for each in shares))


def _is_above(day: Share, trough: Share | None) -> bool:
    if trough is None or day.rate <= _RISE * trough.rate:
        return False
    gain = _log_likelihood(day) + _log_likelihood(trough) - _log_likelihood(_pooled([day, trough]))
    return 2 * gain >= _SIGNIFICANT


def _log_likelihood(share: Share) -> float:
    counts = share.legacy, share.calls - share.legacy
    return sum(count * math.log(count / share.calls) for count in counts if count)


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
    days = sorted(day for day, share in series.items() if share.legacy)[-_FITTED_DAYS:]
    if len(days) < 3:
        return None
    slope, at_last = statistics.linear_regression(
        [day - days[-1] for day in days], [math.log(series[day].legacy) for day in days]
    )
    return days[-1] + max(0, int(at_last / -slope)) if slope <= _SLOWEST_DECAY else None
