"""Timestamps in text: their extent, their shape, and whether they show the time of the render."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import product
from typing import NamedTuple

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*"
_ORDINAL = r"(?:st|nd|rd|th)"
_DATE = (
    rf"(?:{_WEEKDAY},? )?(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}"
    rf"|{_MONTH} +\d\d?{_ORDINAL}?,? \d{{4}}|\d\d?{_ORDINAL}? {_MONTH},? \d{{4}})"
    rf"(?:,? {_WEEKDAY}| \({_WEEKDAY}\))?"
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[AaPp][Mm]\b)?"
_ZONE = r"(?:Z\b| ?(?:UTC|GMT)?[+-]\d\d:?\d\d| [A-Z]{1,3}T\b| UTC)?"
# Unix time, in seconds or a finer unit.
_EPOCH = r"[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?"
# Such as 20261231_235910.
_DIGITS_ONLY = r"(20\d\d)([01]\d)([0-3]\d)[T_-]?([0-2]\d)([0-5]\d)([0-5]\d)?"
_FORMS = (
    rf"{_DATE}(?:(?:T|,? | at |_){_TIME}{_ZONE}|[T ]\d\d(?![\d:]| ?[a-z]))?",
    rf"{_WEEKDAY} {_MONTH} +\d\d? {_TIME}{_ZONE} \d{{4}}",  # as `date` and `ctime` write it
    rf"{_TIME}{_ZONE}(?:(?:,? | on ){_DATE})?",
    _DIGITS_ONLY.replace("(", "(?:"),
    _EPOCH,
)
TIMESTAMP = rf"(?<![A-Za-z0-9])(?:{'|'.join(_FORMS)})(?!\d)"

_DATES = rf"(?<!\d){_DATE}(?!\d)"
# Far quicker, and found in every date or time. Each branch starts with a literal, for speed.
MAY_HOLD_TIME = re.compile(r":(?<=\d:)\d\d|20\d\d|1\d{9}|2\d{9}")
_LONGEST_TIMESTAMP = 80

_SHAPE_PARTS = (
    rf"(?P<fraction>(?<=:\d\d)[.,]\d+|(?<=\d{{10}})\.\d+)|(?P<number> *\d+{_ORDINAL}?)"
    rf"|(?P<name>{_MONTH}|{_WEEKDAY}|[AaPp][Mm]\b|(?<= )[A-Z]{{1,3}}T\b)|(?s:.)"
)
_HOUR = 3600
_DAY = 24 * _HOUR
_UNITS = {_DAY: "d", _HOUR: "h", 60: "m", 1: "s"}
_ROUNDINGS = (_DAY, _HOUR, 1800, 900, 600, 300, 60, 1)
# Time zones run from UTC-12 to UTC+14, in steps of a quarter of an hour.
_ZONES_BEHIND, _ZONES_AHEAD, _ZONE_STEP = 12 * _HOUR, 14 * _HOUR, 900

Distance = tuple[float, float]
"""The least and the most seconds, since a render takes time and a timestamp may be rounded down."""


def timestamps(text: str, pattern: str = TIMESTAMP) -> Iterator[re.Match[str]]:
    """Finds each timestamp. The pattern is slow, so it is tried only near likely digits."""
    position = 0
    while digits := MAY_HOLD_TIME.search(text, position):
        start = max(position, digits.start() - _LONGEST_TIMESTAMP // 2)
        found = re.compile(pattern).search(text, start, digits.end() + 2 * _LONGEST_TIMESTAMP)
        position = digits.end()
        if found and found.start() < position:
            yield found
            position = found.end()


def replace_timestamps(text: str, change: Callable[[str], str]) -> str:
    pieces, position = [], 0
    for found in timestamps(text):
        pieces += [text[position : found.start()], change(found[0])]
        position = found.end()
    return "".join(pieces) + text[position:]


def shape(timestamp: str) -> str:
    """Makes a pattern for the same format at any other moment. Another format does not match."""
    pattern = ""
    for part in re.finditer(_SHAPE_PARTS, timestamp):
        if part["fraction"]:
            pattern += r"(?:[.,]\d+)?"
        elif re.fullmatch(_EPOCH, part[0]):
            pattern += rf"\d{{{len(part[0])}}}(?!\d)"  # seconds are not milliseconds
        elif part["number"]:
            padding = " +" if part[0].startswith(" ") else ""
            pattern += rf"{padding}\d++{_ORDINAL}?"
        else:
            pattern += "[A-Za-z]+" if part["name"] else re.escape(part[0])
    return pattern


def moments(stamp: str) -> list[int]:
    """Gives each reading of a timestamp as Unix time, as if in UTC. A bare time is on day one."""
    if re.fullmatch(_EPOCH, stamp):
        return [int(stamp[:10])]
    seconds, _ = _time_of_day(stamp)
    if midnights := _midnights(stamp):
        return [midnight + (seconds or 0) for midnight in midnights]
    return [] if seconds is None else [seconds]


def dates_in(text: str) -> list[str]:
    """Finds the dates that have no time of day, or only their midnight."""
    stamps = (found[0] for found in timestamps(text))
    return [stamp for stamp in stamps if re.match(_DATES, stamp) and not _time_of_day(stamp)[0]]


def are_a_day_apart(first: str, second: str) -> bool:
    """Whether two dates are neighbours, written in one format."""
    gaps = {abs(a - b) for a, b in product(_midnights(first), _midnights(second))}
    return _DAY in gaps and bool(re.fullmatch(shape(first), second))


def shift_text(seconds: int) -> str:
    """Writes a number of seconds in the largest unit that fits, such as "-364d"."""
    unit = next(unit for unit in _UNITS if seconds % unit == 0)
    return f"{seconds // unit:+}{_UNITS[unit]}"


class RenderTime(NamedTuple):
    """When a render ran, in Unix time."""

    started: float
    finished: float
    shows_clock: bool = True
    """False for a block whose times are known to be fixed text."""

    def current_times(self, text: str) -> Iterator[re.Match[str]]:
        """Finds the timestamps that tell the time of the render, however coarsely."""
        for found in timestamps(text):
            seconds, step = _time_of_day(found[0])
            if self._is_current(found[0]):
                yield found
            elif seconds and not _midnights(found[0]) and self._recurs(seconds, step, _DAY):
                # A bare time of day is usually an example, so its sentence must say otherwise.
                says_now = r"(?i)\b(now|current(ly)?|time is|as of|it is|generated)\b[^.]*$"
                if re.search(says_now, text[max(0, found.start() - 40) : found.start()]):
                    yield found

    def coarse_readings(self, text: str) -> Iterator[str]:
        """Finds the timestamps that a clock no finer than seconds may have given just now."""
        for stamp in (found[0] for found in timestamps(text)):
            if re.search(r"[.,]\d{3}|(?<!\d)(\d{3})+\d{10}(?!\d)", re.sub(_DATES, "", stamp)):
                continue
            seconds, step = _time_of_day(stamp)
            if seconds is None or _midnights(stamp):
                if self._is_current(stamp):
                    yield stamp
            elif self._recurs(seconds, step, _HOUR // 2):  # in any time zone
                yield stamp

    def shows_seconds(self, text: str) -> bool:
        """Whether the text tells the current time in whole seconds."""
        has_seconds = r"\d:\d\d:\d\d|^\d{10}$|^\d{8}[T_-]?\d{6}$"
        return any(re.search(has_seconds, stamp) for stamp in self.coarse_readings(text))

    def todays_dates(self, text: str) -> Iterator[str]:
        """Finds the dates that are today's in some time zone."""
        first, last = self.started - _ZONES_BEHIND - _DAY, self.finished + _ZONES_AHEAD
        for written in timestamps(text, _DATES):
            if any(first < midnight <= last for midnight in _midnights(written[0])):
                yield written[0]

    def may_span_midnight(self, other: "RenderTime") -> bool:
        """Whether a day ended, in some time zone, during or between the two renders."""
        start, end = min(self.started, other.started), max(self.finished, other.finished)
        return start // _ZONE_STEP != end // _ZONE_STEP

    def distances(self, stamp: str) -> list[Distance]:
        """Says how far ahead of this render a timestamp lies, for each way of reading it."""
        found = []
        for moment in moments(stamp):
            rounding = next(unit for unit in _ROUNDINGS if moment % unit == 0)
            least = moment - self.finished
            if moment < _DAY:  # a time of day alone
                least = (least + _DAY / 2) % _DAY - _DAY / 2
            found.append((least, least + self.finished - self.started + rounding))
        return found

    def shift(self, stamp: str, usual: Sequence[Distance], *, ticks: bool) -> int:
        """Gives the roundest number of seconds by which a timestamp lies beyond the usual.

        If base says "expires in 7 days" and head "in 1 day", that is minus 6 days. Unless the time
        `ticks`, it may be that of a build, and then any recent time is as usual.
        """
        shifts = []
        for (old_least, old_most), (new_least, new_most) in product(usual, self.distances(stamp)):
            least = new_least - old_most
            most = new_most - old_least
            are_recent = max(old_least, new_least) <= 0 and min(old_most, new_most) >= -_HOUR
            if least <= 0 <= most or (are_recent and not ticks):
                return 0
            rounded = (round((least + most) / 2 / unit) * unit for unit in _UNITS)
            shifts.append(next(shift for shift in rounded if least - 1 <= shift <= most + 1))
        return min(shifts, key=abs, default=0)

    def _is_current(self, stamp: str) -> bool:
        """Whether a full timestamp is that of the render, in any zone or whole days away."""
        seconds, step = _time_of_day(stamp)
        if re.fullmatch(_EPOCH, stamp):
            step = 1
        elif not (seconds and _midnights(stamp)):
            return False  # a time alone, a date alone, or a date spelled with its midnight
        for moment in moments(stamp):
            age = self.finished - moment
            is_now = 0 <= age < _HOUR + self.finished - self.started  # perhaps rounded down
            in_another_zone = abs(age) <= _ZONES_AHEAD and self._recurs(moment, step, _HOUR // 2)
            # "A week ago", to the second. Examples that people type end in :00.
            days_away = abs(age) <= 32 * _DAY and moment % 60 and self._recurs(moment, step, _DAY)
            if is_now or in_another_zone or days_away:
                return True
        return False

    def _recurs(self, moment: int, step: int, period: int) -> bool:
        """Whether the moment, moved by whole periods, falls within the render."""
        return (self.finished - moment) % period < self.finished - self.started + step


class SteadyClock:
    """Rewrites one agent's requests, in order, so that its clock ticks only where it had to.

    Whether a clock in whole seconds or minutes ticks between two requests is otherwise chance, and
    must not decide a verdict. A finer one always does, and is left alone.
    """

    def __init__(self, when: RenderTime) -> None:
        self._when = when
        self._written: dict[str, str] = {}
        """What each stamp has become, so that one which is sent again stays the same."""
        self._earlier: list[str] = []
        """The stamps of earlier requests, which a new reading is set back to."""
        self._before_tick: list[str] = []
        self.rewrite = cache(self._rewrite)  # each request repeats most of the one before

    def begin_request(self, *, ticked: bool) -> None:
        self._earlier = list(dict.fromkeys(self._written.values()))
        if ticked:
            self._before_tick = self._earlier

    def _rewrite(self, text: str) -> str:
        for stamp in self._when.coarse_readings(text):
            if stamp not in self._written:
                same_clock = (old for old in self._earlier if self._may_become(stamp, old))
                self._written[stamp] = next(same_clock, stamp)
        return replace_timestamps(text, lambda stamp: self._written.get(stamp, stamp))

    def _may_become(self, stamp: str, earlier: str) -> bool:
        """Whether both are readings of one clock, with no forced tick between them."""
        now, then = moments(stamp)[0], moments(earlier)[0]
        in_minutes = now % 60 == then % 60 == 0
        longest = self._when.finished - self._when.started + (60 if in_minutes else 1)
        is_same_clock = abs(now - then) <= longest and re.fullmatch(shape(earlier), stamp)
        return bool(is_same_clock) and (in_minutes or earlier not in self._before_tick)


def _time_of_day(stamp: str) -> tuple[int | None, int]:
    """Gives the seconds since midnight, if the stamp has a time, and its precision in seconds."""
    second = half = None
    if packed := re.fullmatch(_DIGITS_ONLY, stamp):
        hour, minute, second = packed.groups()[3:]
    elif found := re.search(r"(\d\d?):(\d\d)(?::(\d\d))?(?:[.,]\d+)?(?:\s?([AaPp])[Mm]\b)?", stamp):
        hour, minute, second, half = found.groups()
    elif only_hour := re.fullmatch(rf"{_DATE}[T ](\d\d)", stamp):
        hour, minute = only_hour[1], "0"
    else:
        return None, _DAY
    hours = int(hour) % 12 + 12 * (half in "Pp") if half else int(hour)
    seconds = int(second or 0)
    return hours * _HOUR + int(minute) * 60 + seconds, 1 if seconds else 60


def _midnights(stamp: str) -> list[int]:
    """Gives the start of each reading of the date, as Unix time. 01/02/2026 has two."""
    numbers = re.findall(r"\d+", re.sub(_TIME + _ZONE, "", stamp))
    if packed := re.fullmatch(_DIGITS_ONLY, stamp):
        numbers = list(packed.groups()[:3])
    years = [int(number) for number in numbers if len(number) == 4]
    others = [int(number) for number in numbers if len(number) <= 2]
    if name := re.search(_MONTH, stamp):
        others.insert(0, _MONTHS.index(name[0][:3]) + 1)
    if not years or len(others) < 2:
        return []
    readings = [others[:2]]
    if not name and len(numbers[0]) != 4:  # the day may come before the month
        readings.append([others[1], others[0]])
    found = []
    for month, day in readings:
        with contextlib.suppress(ValueError):
            found.append(int(datetime(years[0], month, day, tzinfo=UTC).timestamp()))
    return found
