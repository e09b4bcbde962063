"""Legacy use as lines of text, which read the same in a terminal and in a code block."""

import datetime
import math
from collections.abc import Sequence
from typing import get_args

from drift_bot.history.model import Age, Day, Origin

_WIDTH = 70
_LEVELS = "▁▂▃▄▅▆▇█"
_ZERO, _NO_DATA = "·", " "
_WEEK = "M      "
_BAR = 30


def by_day(rows: Sequence[Day]) -> list[str]:
    """Draw the last ten weeks, a character a day. Each source has its own row and scale."""
    if not rows:
        return []
    last = rows[-1].date
    span = min(_WIDTH, (last - rows[0].date).days + 1)
    dates = [last - datetime.timedelta(days=back) for back in reversed(range(span))]
    lines = []
    for source in get_args(Origin):
        counts = {row.date: row.legacy for row in rows if row.source == source}
        if counts:
            shown = [counts.get(date) for date in dates]
            peak = max(count or 0 for count in shown)
            marks = "".join(_mark(count, peak) for count in shown)
            lines.append(f"{source:<7}|{marks}| peak {peak:,}")
    mondays = "".join(_WEEK[date.weekday()] for date in dates)
    lines.append(f"{'':8}{mondays}".rstrip())
    lines.append(f"{'':8}{dates[0]} to {last}; M Monday, {_ZERO} zero, blank no data")
    return lines


def _mark(count: int | None, peak: int) -> str:
    if count is None:
        return _NO_DATA
    if count == 0:
        return _ZERO
    return _LEVELS[math.ceil(count * len(_LEVELS) / peak) - 1]


def by_age(ages: Sequence[Age]) -> list[str]:
    """Draw the share of calls that are legacy, with a bar for each age of conversation."""
    lines = []
    for age in ages:
        bar = "█" * math.ceil(_BAR * age.legacy / age.calls)
        figures = f"{age.legacy / age.calls:4.0%}  {age.legacy:,} of {age.calls:,}"
        lines.append(f"{_band(age):<11}|{bar:<{_BAR}}| {figures}")
    return lines


def _band(age: Age) -> str:
    if age.to_days is None:
        return f"{age.from_days}+ days"
    return {0: "same day", 1: "1 day"}.get(age.to_days, f"{age.from_days}-{age.to_days} days")
