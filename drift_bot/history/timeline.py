"""Legacy use by source and day, and which days can be said to read zero. Days are ordinals."""

import datetime
import statistics
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import get_args

from drift_bot.history import trend
from drift_bot.history.model import Day, Origin, Rebound
from drift_bot.history.store import CallStore, Uses
from drift_bot.history.trend import Share

to_date = datetime.date.fromordinal


class Timeline:
    def __init__(self, uses: Iterable[Uses], store: CallStore, quiet_days: int) -> None:
        self.quiet_days = quiet_days
        self.last_sent, self.last_unsure = store.old_last_sent, store.old_last_unsure
        self.series: dict[Origin, dict[int, Share]] = {each: {} for each in get_args(Origin)}
        self.undated_legacy = 0
        self.newest_legacy_conversation = 0
        self.calls: Counter[int] = Counter()
        for source, day in store.days_with_data:
            self.series[source][day] = Share()
        for use in uses:
            self._add(use)
        self.days = sorted({day for series in self.series.values() for day in series})
        self.rebounds = {
            source: rebound for source in self.series if (rebound := self._rebound(source))
        }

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
        return tuple(
            Day(date=to_date(day), source=source, **series[day]._asdict())
            for day in self.days
            for source, series in self.series.items()
            if day in series
        )

    def last_legacy(self, *sources: Origin) -> int | None:
        days = (day for source in sources or self.series for day in self._legacy_days(source))
        return max(days, default=None)

    def _legacy_days(self, source: Origin) -> list[int]:
        return [day for day, share in self.series[source].items() if share.legacy]

    def _rebound(self, source: Origin) -> Rebound | None:
        series = self.series[source]
        if source != "live":
            # A job that replays only old calls has a flat rate of its own; its share moves.
            series = {
                day: Share(series.get(day, Share()).legacy, self.calls[day]) for day in self.days
            }
        days = trend.rises(series, self.quiet_days)
        # The first use of a source that had never sent a legacy call is a start, not a return.
        if not days or days == [min(self._legacy_days(source))]:
            return None
        dates = tuple(map(to_date, days))
        return Rebound(source=source, dates=dates, period_days=trend.period(days))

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
            last_record = day if day in self.series[source] else last_record
            if day <= after:
                continue
            if last_record is None or day - last_record >= usual_gap:
                run = 0
            else:
                run = run + 1 if day == previous + 1 else 1
            if run == needed:
                return day, 0
            previous = day
        return None, needed - run
