"""Legacy use by source and day: its trend, when each source goes quiet, and when to retire.

Days are ordinals.
"""

import datetime
import math
import statistics
from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import NamedTuple, get_args

from drift_bot.core.config.tables import Retention, Sources
from drift_bot.history.model import Origin, Rebound, Retirement, SourceStatus

to_date = datetime.date.fromordinal

_AGE_BANDS = ((0, 0), (1, 1), (2, 3), (4, 7), (8, 14), (15, 30), (31, None))
_TROUGH_DAYS = 3
_RISE = Fraction(5, 4)
# Chance alone gives this G statistic about once in 10,000 tries, and every day is a try.
_SIGNIFICANT = 14
_FITTED_DAYS = 14
_SLOWEST_DECAY = -0.01


class Share(NamedTuple):
    """How many of the calls were legacy."""

    legacy: int
    calls: int

    @property
    def rate(self) -> Fraction:
        return Fraction(self.legacy, self.calls)


NO_CALLS = Share(0, 0)
Series = Mapping[int, Share]
"""Holds only the days with data."""


class Timeline:
    """Add all the calls first, and only then ask about them."""

    def __init__(self, quiet_days: int) -> None:
        self.quiet_days = quiet_days
        self.series: dict[Origin, dict[int, Share]] = {each: {} for each in get_args(Origin)}
        self.calls: Counter[int] = Counter()  # by day
        self.undated = NO_CALLS
        self.by_age: dict[tuple[int, int | None], Share] = defaultdict(lambda: NO_CALLS)
        """Live calls, by the first and last day of their conversation's band of age."""
        self.last_sent = 0
        """The last day on which any request held a legacy call, new or re-sent."""
        self.last_unsure = 0
        """The same, for calls of which a re-sending cannot be told from a new call."""
        self._newest_legacy_conversation = 0

    def add(self, source: Origin, day: int | None, age: int | None, share: Share) -> None:
        """Count the calls that a source made on one day, in conversations of one age."""
        if day is None:
            self.undated = _pooled(self.undated, share)
            return
        self.series[source][day] = _pooled(self.series[source].get(day, NO_CALLS), share)
        self.calls[day] += share.calls
        if source == "live" and age is not None:
            band = max(band for band in _AGE_BANDS if band[0] <= age)
            self.by_age[band] = _pooled(self.by_age[band], share)
            if share.legacy:
                self._newest_legacy_conversation = max(self._newest_legacy_conversation, day - age)

    @cached_property
    def days(self) -> list[int]:
        """The days on which any source has data, in order."""
        return sorted(set().union(*self.series.values()))

    def _last_legacy(self, *sources: Origin) -> int | None:
        """Find the last day on which any of the sources sent a legacy call."""
        return max(chain(*(_legacy_days(self.series[each]) for each in sources)), default=None)

    def rebound(self, source: Origin) -> Rebound | None:
        """Find the days on which a source's legacy rate went back up."""
        series = self.series[source]
        if source != "live":
            # A job that replays only old calls has a flat rate of its own; its share moves.
            series = {d: Share(series.get(d, NO_CALLS).legacy, self.calls[d]) for d in self.days}
        days = rises(series, self.quiet_days)
        # The first use of a source that had never sent a legacy call is a start, not a return.
        if not days or days == _legacy_days(series)[:1]:
            return None
        return Rebound(source=source, dates=tuple(map(to_date, days)), period_days=period(days))

    def _usual_gap(self, source: Origin, until: int) -> int:
        """Say how far apart a source's records can be with none missing: 7 for a weekly job."""
        if source == "live":
            return 1
        # Gaps are counted in days with data, so that a hole in the whole log stretches none.
        gaps = {}
        for previous, day in pairwise(sorted(self.series[source])):
            gaps[day] = bisect_right(self.days, day) - bisect_right(self.days, previous)
        if earlier := [gap for day, gap in gaps.items() if day <= until]:
            return max(earlier)
        return statistics.median_low(gaps.values() or [1])

    def _cycle(self, source: Origin, until: int) -> int:
        """Say how many days a source can read zero while it is still sending."""
        rebound = self.rebound(source)
        return max(self._usual_gap(source, until), (rebound and rebound.period_days) or 1)

    def _quiet_run(self, source: Origin, after: int) -> tuple[int | None, int]:
        """Find the day on which a source completed a quiet period, or else the days it lacks."""
        usual_gap = self._usual_gap(source, after)
        needed = max(self.quiet_days, self._cycle(source, after))
        run, previous, last_record = 0, after, 0
        for day in self.days:
            if day in self.series[source]:
                last_record = day
            if day <= after:
                continue
            if day - last_record >= usual_gap:
                run = 0  # This source's records have stopped.
            elif day == previous + 1:
                run += 1
            else:
                run = 1  # The whole log has a hole.
            if run == needed:
                return day, 0
            previous = day
        return None, needed - run

    def statuses(self, named: Sources, retention: Retention) -> Iterator[SourceStatus]:
        """Say for each source whether it is quiet, and when it will be."""
        for source, series in self.series.items():
            if source == "other" and not _legacy_days(series):
                continue
            if series:
                yield self._status(source, retention)
            elif getattr(named, source):
                remedy = f"set {source} = [] in [history.sources]"
                detail = f"no dated records. If there is no such source, {remedy}"
                yield SourceStatus(source=source, state="no-data", detail=detail)
            else:
                yield SourceStatus(source=source, state="absent", detail="none, by the config")

    def _status(self, source: Origin, retention: Retention) -> SourceStatus:
        last = self._last_legacy(source)
        end = self.days[-1]
        after = last or self.days[0] - 1
        status = partial(SourceStatus, source=source, last_legacy=to_date(last) if last else None)
        done, lacking = self._quiet_run(source, after)
        if done:
            detail = f"last legacy call on {to_date(last)}" if last else "no legacy call"
            return status(state="quiet", quiet_on=to_date(done), detail=detail)
        cycle = self._cycle(source, after)
        if last is None or end - last >= cycle:
            last_record = max(self.series[source])
            detail = f"needs {lacking} more {'day' if lacking == 1 else 'days'} of zero"
            if end - last_record >= self._usual_gap(source, after):
                detail += f"; no records since {to_date(last_record)}"
            quiet_on = end + lacking
            # With no record since its last legacy call, it may be a job that has yet to run again.
            if last_record == last and (expires := self.expiry(source, retention)[1]):
                quiet_on = max(quiet_on, expires + self.quiet_days)
            return status(state="waiting", quiet_on=to_date(quiet_on), detail=detail)
        stops, basis = self._stops(source, retention)
        if not stops:
            return status(state="sending", detail=basis)
        quiet_on = stops + max(self.quiet_days, cycle)
        detail = f"still sending; should stop by {to_date(stops)}, {basis}"
        return status(state="sending", quiet_on=to_date(quiet_on), detail=detail)

    def _stops(self, source: Origin, retention: Retention) -> tuple[int | None, str]:
        """Estimate the last day on which a source will send a legacy call, and say why."""
        fades = fades_on(self.series[source])
        key, expires = self.expiry(source, retention)
        if expires and expires < (self._last_legacy(source) or 0):
            return None, f"still sending, although {key} ran out on {to_date(expires)}"
        # Live use decays by itself. What is stored can come back until it is deleted.
        if fades and (not expires or (source == "live" and fades < expires)):
            return fades, "at its present decay"
        if expires:
            return expires, f"when {key} runs out"
        return None, "still sending, with no decay or [retention] to tell when it will stop"

    def expiry(self, source: Origin, retention: Retention) -> tuple[str, int | None]:
        """Give the key of `[retention]` that bounds a source, and the day on which it runs out."""
        key, days = {
            "live": ("session-days", retention.session_days),
            "retry": ("retry-days", retention.retry_days),
            "replay": ("transcript-days", retention.transcript_days),
        }.get(source, ("", None))
        # What is stored was live first, so its window starts when live use ends.
        start = self._last_legacy("live")
        if source == "live":
            start = self._newest_legacy_conversation
        elif start == self.days[-1]:
            start = self._stops("live", retention)[0]
        return key, start + days if start and days is not None else None

    def retirement(self, sources: tuple[SourceStatus, ...]) -> Retirement:
        """It is safe once each source has read zero for a quiet period since any legacy call."""
        if not self.days:
            return Retirement(safe=False, blockers=("no record has a time; set time in [history]",))
        after = self._last_legacy(*self.series) or self.days[0] - 1
        end = self.days[-1]
        blockers: list[str] = []
        dates: list[float] = []  # when each condition is met; infinite if nobody can tell
        if self.undated.legacy:
            blockers.append(f"{self.undated.legacy:,} of the legacy calls cannot be dated")
            dates.append(math.inf)
        if self.last_unsure > max(after, end - self.quiet_days):
            sent = f"an old call with no id of its own was sent on {to_date(self.last_unsure)}"
            blockers.append(f"{sent}, and may be new and not re-sent")
            dates.append(self.last_unsure + self.quiet_days)
        present = [status for status in sources if status.state != "absent"]
        for status in present:
            done, lacking = self._quiet_run(status.source, after)
            if status.state == "quiet" and done:
                dates.append(done)
                continue
            dates += [end + lacking, status.quiet_on.toordinal() if status.quiet_on else math.inf]
            if status.state != "quiet":
                blockers.append(f"{status.source}: {status.detail}")
            elif all(other.state == "quiet" for other in present):
                blockers.append(f"{status.source}: no full period of data after {to_date(after)}")
        latest = max(dates, default=math.inf)
        date = to_date(int(latest)) if latest < math.inf else None
        return Retirement(safe=not blockers, date=date, blockers=tuple(blockers))


def _legacy_days(series: Series) -> list[int]:
    return sorted(day for day, share in series.items() if share.legacy)


def _pooled(*shares: Share) -> Share:
    return Share(sum(each.legacy for each in shares), sum(each.calls for each in shares))


def rises(series: Series, quiet_days: int) -> list[int]:
    """Find the days on which the rate jumps well above its lowest so far, or ends a silence."""
    days: list[int] = []
    recent: deque[Share] = deque(maxlen=_TROUGH_DAYS)
    trough: Share | None = None
    was_high, last_legacy = False, math.inf
    for index, (day, share) in enumerate(sorted(series.items())):
        high = share.legacy > 0 and (index - last_legacy > quiet_days or _is_above(share, trough))
        if high and not was_high:
            days.append(day)
        was_high = high
        if share.legacy:
            last_legacy = index
        recent.append(share)
        pooled = _pooled(*recent)
        if pooled.calls and (trough is None or pooled.rate <= trough.rate):
            trough = pooled
    return days


def _is_above(day: Share, trough: Share | None) -> bool:
    """Say whether the rate is clearly higher, beyond chance: https://en.wikipedia.org/wiki/G-test"""
    if trough is None or day.rate <= _RISE * trough.rate:
        return False
    gain = _log_likelihood(day) + _log_likelihood(trough) - _log_likelihood(_pooled(day, trough))
    return 2 * gain >= _SIGNIFICANT


def _log_likelihood(share: Share) -> float:
    counts = share.legacy, share.calls - share.legacy
    return sum(count * math.log(count / share.calls) for count in counts if count)


def period(days: list[int]) -> int | None:
    """Find the gap that recurs between the days. Some may be missing or out of step."""
    gaps = [later - earlier for earlier, later in pairwise(days)]
    usual = min(statistics.multimode(gaps), default=1)
    in_step = max(Counter(day % usual for day in days).values())
    return usual if usual > 1 and in_step >= max(3, len(days) * 2 / 3) else None


def fades_on(series: Series) -> int | None:
    """Estimate when legacy use falls under one call a day. Gives None if it is not decaying."""
    days = _legacy_days(series)[-_FITTED_DAYS:]
    if len(days) < 3:
        return None
    logs = [math.log(series[day].legacy) for day in days]
    slope, at_last = statistics.linear_regression([day - days[-1] for day in days], logs)
    if slope > _SLOWEST_DECAY:
        return None
    return days[-1] + max(0, int(at_last / -slope))
