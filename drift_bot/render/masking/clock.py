"""Timestamps in text: their extent, their shape, and whether they show the time of the render."""

import calendar
import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from itertools import product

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
_EPOCH = r"[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?"
_DIGITS_ONLY = r"(20\d\d)([01]\d)([0-3]\d)[T_-]?([0-2]\d)([0-5]\d)([0-5]\d)?"
_FORMS = (
    rf"{_DATE}(?:(?:T|,? | at |_){_TIME}{_ZONE}|[T ]\d\d(?![\d:]| ?[a-z]))?",
    rf"{_WEEKDAY} {_MONTH} +\d\d? {_TIME}{_ZONE} \d{{4}}",
    rf"{_TIME}{_ZONE}(?:(?:,? | on ){_DATE})?",
    _DIGITS_ONLY.replace("(", "(?:"),
    _EPOCH,
)
# The long patterns stay strings, so that a check which needs none does not compile them.
TIMESTAMP = rf"(?<![A-Za-z0-9])(?:{'|'.join(_FORMS)})(?!\d)"

# Far quicker, and found in every date or time. Each branch starts with a literal, for speed.
MAY_HOLD_TIME = re.compile(r":(?<=\d:)\d\d|20\d\d|1\d{9}|2\d{9}")
_LONGEST_TIMESTAMP = 80

_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?(?:[.,]\d+)?(?:\s?([AaPp])[Mm]\b)?")
_FRACTION = re.compile(r"[.,]\d{3}|(?<!\d)(\d{3})+\d{10}(?!\d)")
_SECONDS = re.compile(r"\d:\d\d:\d\d|^\d{10}$|^\d{8}[T_-]?\d{6}$")
_SAYS_NOW = re.compile(r"(?i)\b(now|current(ly)?|time is|as of|it is|generated)\b[^.]*$")
_SHAPE_PARTS = (
    rf"(?P<fraction>(?<=:\d\d)[.,]\d+|(?<=\d{{10}})\.\d+)|(?P<number> *\d+{_ORDINAL}?)"
    rf"|(?P<name>{_MONTH}|{_WEEKDAY}|[AaPp][Mm]\b|(?<= )[A-Z]{{1,3}}T\b)|(?s:.)"
)
_HOUR = 3600
_DAY = 24 * _HOUR
# Time zones run from UTC-12 to UTC+14, in steps of a quarter of an hour.
_ZONES_BEHIND, _ZONES_AHEAD, _ZONE_STEP = 12 * _HOUR, 14 * _HOUR, 900
_ROUNDINGS = (_DAY, _HOUR, 1800, 900, 600, 300, 60, 1)
_UNITS = {"d": _DAY, "h": _HOUR, "m": 60, "s": 1}
_DATES = rf"(?<!\d){_DATE}(?!\d)"


def timestamps(text: str, pattern: str = TIMESTAMP) -> Iterator[re.Match[str]]:
    """The pattern is slow, so it is tried only near the digits that every timestamp has."""
    position = 0
    while digits := MAY_HOLD_TIME.search(text, position):
        start = max(position, digits.start() - _LONGEST_TIMESTAMP // 2)
        found = re.compile(pattern).search(text, start, digits.end() + 2 * _LONGEST_TIMESTAMP)
        if found and found.start() < digits.end():
            yield found
            position = found.end()
        else:
            position = digits.end()


def replace_timestamps(text: str, change: Callable[[str], str]) -> str:
    pieces, position = [], 0
    for found in timestamps(text):
        pieces += [text[position : found.start()], change(found[0])]
        position = found.end()
    return "".join(pieces) + text[position:]


def shape(timestamp: str) -> str:
    """A pattern for the same format at any other moment. Another format does not match it."""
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


@dataclass(frozen=True)
class RenderTime:
    """When a render ran, in Unix time."""

    started: float
    finished: float
    shows_clock: bool = True
    """False for a block whose times are known to be fixed text."""

    def current_times(self, text: str) -> Iterator[re.Match[str]]:
        """The timestamps that tell the time of the render, however coarsely."""
        for match in timestamps(text):
            if self._is_current(match[0], text[max(0, match.start() - 40) : match.start()]):
                yield match

    def coarse_readings(self, text: str) -> Iterator[re.Match[str]]:
        """The timestamps that may have been read just now from a clock no finer than seconds."""
        for match in timestamps(text):
            stamp = match[0]
            if _FRACTION.search(re.sub(_DATES, "", stamp)) or not moments(stamp):
                continue
            seconds, step = _time_of_day(stamp)
            if seconds is None or any(_dates(stamp)):
                may_be_now = self._is_current(stamp, "")
            else:
                may_be_now = self._recurs(seconds, step, _HOUR // 2)  # in any time zone
            if may_be_now:
                yield match

    def shows_seconds(self, text: str) -> bool:
        return any(_SECONDS.search(found[0]) for found in self.coarse_readings(text))

    def todays_dates(self, text: str) -> Iterator[str]:
        """The dates that are today's in some time zone."""
        first = datetime.fromtimestamp(self.started - _ZONES_BEHIND, UTC).date()
        last = datetime.fromtimestamp(self.finished + _ZONES_AHEAD, UTC).date()
        for written in timestamps(text, _DATES):
            if any(first <= day <= last for day in _dates(written[0])):
                yield written[0]

    def may_span_midnight(self, other: "RenderTime") -> bool:
        """Whether a day ended, in some time zone, during or between the two renders."""
        start, end = min(self.started, other.started), max(self.finished, other.finished)
        return start // _ZONE_STEP != end // _ZONE_STEP

    def distances(self, stamp: str) -> list["Distance"]:
        """How far ahead of this render a timestamp lies: one range for each way of reading it."""
        found = []
        for moment in moments(stamp):
            rounding = next(unit for unit in _ROUNDINGS if moment % unit == 0)
            least = moment - self.finished
            if moment < _DAY:  # a time of day alone
                least = (least + _DAY / 2) % _DAY - _DAY / 2
            found.append(Distance(least, least + self.finished - self.started + rounding))
        return found

    def _is_current(self, stamp: str, before: str) -> bool:
        if re.fullmatch(_EPOCH, stamp) and self._is_near(int(stamp[:10]), 1):
            return True
        seconds, step = _time_of_day(stamp)
        if not seconds:
            return False  # a date alone, or spelled with its midnight
        if days := list(_dates(stamp)):
            return any(self._is_near(calendar.timegm(d.timetuple()) + seconds, step) for d in days)
        # A bare time of day is usually an example, so its sentence must say otherwise.
        return bool(_SAYS_NOW.search(before)) and self._recurs(seconds, step, _DAY)

    def _is_near(self, moment: int, step: int) -> bool:
        age = self.finished - moment
        if 0 <= age < _HOUR + self.finished - self.started:
            return True  # now, perhaps rounded down
        if abs(age) <= 14 * _HOUR and self._recurs(moment, step, _HOUR // 2):
            return True  # now, in another time zone
        # "A week ago", to the second. Examples that people type end in :00.
        return abs(age) <= 32 * _DAY and moment % 60 > 0 and self._recurs(moment, step, _DAY)

    def _recurs(self, moment: int, step: int, period: int) -> bool:
        return (self.finished - moment) % period < self.finished - self.started + step


@dataclass(frozen=True)
class Distance:
    """In seconds. It is a range, since a render takes time and a timestamp may be rounded down."""

    least: float
    most: float

    @property
    def is_recent(self) -> bool:
        return self.most >= -_HOUR and self.least <= 0

    def shift_from(self, other: "Distance") -> int:
        """The roundest number of seconds by which the two may differ. 0 if they may be equal."""
        least, most = self.least - other.most, self.most - other.least
        if least <= 0 <= most:
            return 0
        nearest = (round((least + most) / 2 / unit) * unit for unit in _UNITS.values())
        return next(shift for shift in nearest if least - 1 <= shift <= most + 1)


def shift_text(seconds: int) -> str:
    letter, unit = next(item for item in _UNITS.items() if seconds % item[1] == 0)
    return f"{seconds // unit:+}{letter}"


def moments(stamp: str) -> list[int]:
    """Each reading of a timestamp as Unix time, whatever its zone. A bare time is on day one."""
    if re.fullmatch(_EPOCH, stamp):
        return [int(stamp[:10])]
    seconds, _ = _time_of_day(stamp)
    midnights = [calendar.timegm(day.timetuple()) for day in _dates(stamp)]
    if not midnights and seconds is not None:
        return [seconds]
    return [midnight + (seconds or 0) for midnight in midnights]


def dates_in(text: str) -> list[str]:
    """The dates that have no time of day, or only their midnight."""
    return [found[0] for found in timestamps(text) if _is_date(found[0])]


def with_dates(text: str, dates: Iterator[str]) -> str:
    """`text` with each of `dates_in` it replaced by the next of `dates`."""
    return replace_timestamps(text, lambda stamp: next(dates) if _is_date(stamp) else stamp)


def _is_date(stamp: str) -> bool:
    return bool(re.match(_DATES, stamp)) and not _time_of_day(stamp)[0]


def are_a_day_apart(first: str, second: str) -> bool:
    """Whether two dates are neighbours, written in one format."""
    neighbours = any(abs((a - b).days) == 1 for a, b in product(_dates(first), _dates(second)))
    return neighbours and bool(re.fullmatch(shape(first), second))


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
        """The stamps of earlier requests that a new reading is set back to."""
        self._before_tick: set[str] = set()
        self._texts: dict[str, str] = {}

    def begin_request(self, *, ticked: bool) -> None:
        self._earlier = list(dict.fromkeys(self._written.values()))
        if ticked:
            self._before_tick = set(self._earlier)

    def rewrite(self, text: str) -> str:
        if text not in self._texts:  # each request repeats most of the one before
            for found in self._when.coarse_readings(text):
                if found[0] not in self._written:
                    self._written[found[0]] = self._set_back(found[0])
            self._texts[text] = replace_timestamps(text, lambda one: self._written.get(one, one))
        return self._texts[text]

    def _set_back(self, stamp: str) -> str:
        moment = moments(stamp)[0]
        for earlier in self._earlier:
            at = moments(earlier)[0]
            in_minutes = moment % 60 == at % 60 == 0
            longest = self._when.finished - self._when.started + (60 if in_minutes else 1)
            is_same_clock = abs(moment - at) <= longest and re.fullmatch(shape(earlier), stamp)
            if is_same_clock and (in_minutes or earlier not in self._before_tick):
                return earlier
        return stamp


def _time_of_day(stamp: str) -> tuple[int | None, int]:
    """Seconds since midnight, and how far behind the clock that may be."""
    if packed := re.fullmatch(_DIGITS_ONLY, stamp):
        hour, minute, second, half = *packed.groups()[3:], None
    elif clock := _CLOCK.search(stamp):
        hour, minute, second, half = clock.groups()
    elif only_hour := re.fullmatch(rf"{_DATE}[T ](\d\d)", stamp):
        return int(only_hour[1]) * _HOUR, 60
    else:
        return None, _DAY
    hours = int(hour) % 12 + 12 * (half in "Pp") if half else int(hour)
    step = 1 if second and int(second) else 60
    return hours * _HOUR + int(minute) * 60 + int(second or 0), step


def _dates(stamp: str) -> Iterator[date]:
    """Each reading of the date: 01/02/2026 has two."""
    packed = re.fullmatch(_DIGITS_ONLY, stamp)
    numbers = (
        packed.groups()[:3] if packed else re.findall(r"\d+", re.sub(_TIME + _ZONE, "", stamp))
    )
    year = next((int(number) for number in numbers if len(number) == 4), None)
    others = [int(number) for number in numbers if len(number) <= 2]
    if name := re.search(_MONTH, stamp):
        others.insert(0, _MONTHS.index(name[0][:3]) + 1)
    if year is None or len(others) < 2:
        return
    readings = [others[:2]] if name or len(numbers[0]) == 4 else [others[:2], others[1::-1]]
    for month, day in readings:
        with contextlib.suppress(ValueError):
            yield date(year, month, day)
