"""Legacy use by source and day: its trend, and which days read zero. Days are ordinals."""

import datetime
import math
import statistics
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Collection, Mapping
from fractions import Fraction
from itertools import chain, pairwise, product
from typing import NamedTuple, get_args

from drift_bot.history.model import Day, Origin, Rebound
from drift_bot.history.store import CallCounts, Uses

to_date = datetime.date.fromordinal


class Share(NamedTuple):
    """How many of the calls were legacy."""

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


class Timeline:
    def __init__(self, counts: CallCounts, quiet_days: int) -> None:
        self.quiet_days = quiet_days
        self.last_sent, self.last_unsure = counts.old_last_sent, counts.old_last_unsure
        self.series: dict[Origin, dict[int, Share]] = {each: {} for each in get_args(Origin)}
        self.undated_legacy = 0
        self.newest_legacy_conversation = 0
        self.calls: Counter[int] = Counter()  # by day
        for source, day in counts.days_with_data:
            self.series[source][day] = Share()
        for use in counts.uses:
            self._add(use)
        self.days = sorted(set().union(*self.series.values()))
        self.rebounds: dict[Origin, Rebound] = {}
        for source in self.series:
            if rebound := self._rebound(source):
                self.rebounds[source] = rebound

    def _add(self, use: Uses) -> None:
        old = use.calls if use.is_old else 0
        if use.day is None:
            self.undated_legacy += old
            return
        legacy, calls = self.series[use.source].get(use.day, Share())
        self.series[use.source][use.day] = Share(legacy + old, calls + use.calls)
        self.calls[use.day] += use.calls
        if old and use.source == "live" and use.age is not None:
            started = use.day - use.age
            self.newest_legacy_conversation = max(self.newest_legacy_conversation, started)

    def rows(self) -> tuple[Day, ...]:
        rows = []
        for day, source in product(self.days, self.series):
            if share := self.series[source].get(day):
                rows.append(Day(date=to_date(day), source=source, **share._asdict()))
        return tuple(rows)

    def last_legacy(self, *sources: Origin) -> int | None:
        """The last day on which any of the sources, or any at all, sent a legacy call."""
        return max(chain(*map(self._legacy_days, sources or self.series)), default=None)

    def _legacy_days(self, source: Origin) -> list[int]:
        return [day for day, share in self.series[source].items() if share.legacy]

    def _rebound(self, source: Origin) -> Rebound | None:
        series = self.series[source]
        if source != "live":
            # A job that replays only old calls has a flat rate of its own; its share moves.
            series = {
                day: Share(series.get(day, Share()).legacy, self.calls[day]) for day in self.days
            }
        days = rises(series, self.quiet_days)
        # The first use of a source that had never sent a legacy call is a start, not a return.
        if not days or days == [min(self._legacy_days(source))]:
            return None
        dates = tuple(map(to_date, days))
        return Rebound(source=source, dates=dates, period_days=period(days))

    def usual_gap(self, source: Origin, until: int) -> int:
        """How many days apart a source's records can be with none missing: 7 for a weekly job."""
        if source == "live":
            return 1
        # Counted in days with data, so that a hole in the whole log does not stretch it.
        places = [(day, bisect_right(self.days, day)) for day in sorted(self.series[source])]
        gaps = {day: place - before for (_, before), (day, place) in pairwise(places)}
        earlier = [gap for day, gap in gaps.items() if day <= until]
        return max(earlier) if earlier else statistics.median_low(gaps.values() or [1])

    def cycle(self, source: Origin, until: int) -> int:
        """How long a source can read zero while it is still sending."""
        rebound = self.rebounds.get(source)
        return max(self.usual_gap(source, until), (rebound and rebound.period_days) or 1)

    def quiet_run(self, source: Origin, after: int) -> tuple[int | None, int]:
        """The day on which a source completed a quiet period, or else how many days it lacks."""
        usual_gap = self.usual_gap(source, after)
        needed = max(self.quiet_days, self.cycle(source, after))
        run, previous, last_record = 0, after, None
        for day in self.days:
            if day in self.series[source]:
                last_record = day
            if day <= after:
                continue
            if last_record is None or day - last_record >= usual_gap:
                run = 0  # this source's records have stopped
            elif day == previous + 1:
                run += 1
            else:
                run = 1  # the whole log has a hole
            if run == needed:
                return day, 0
            previous = day
        return None, needed - run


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
    """By a clear margin, and beyond chance: https://en.wikipedia.org/wiki/G-test"""
    if trough is None or day.rate <= _RISE * trough.rate:
        return False
    gain = _log_likelihood(day) + _log_likelihood(trough) - _log_likelihood(_pooled([day, trough]))
    return 2 * gain >= _SIGNIFICANT


def _log_likelihood(share: Share) -> float:
    counts = share.legacy, share.calls - share.legacy
    return sum(count * math.log(count / share.calls) for count in counts if count)


def period(days: list[int]) -> int | None:
    """The gap that recurs between the days, allowing for some that are missing or out of step."""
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
