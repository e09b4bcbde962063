"""From a time, however a logger wrote it, to seconds since 1970. A time with no zone is in UTC."""

import datetime
import re

from drift_bot.block.encoding import Json

_DAY_SECONDS = 86_400
_EPOCH_DAY = datetime.date(1970, 1, 1).toordinal()
_EARLIEST = datetime.datetime(2000, 1, 1, tzinfo=datetime.UTC).timestamp()
_LATEST = datetime.datetime(2100, 1, 1, tzinfo=datetime.UTC).timestamp()
_LONGEST_CHARS = 100

# Nine digits or more, but not 20260303010203; or a float as Python and JavaScript print one.
_UNIX = re.compile(r"(?!20\d{12}\Z)\d{9,}(\.\d*)?|\d(\.\d+)?e\+?\d+", re.ASCII)
# 03/04/2026 or 3.4.26, in which the day and the month may be either way round.
_THREE_NUMBERS = re.compile(r"(?<![\d:./-])(\d\d?)[./-](\d\d?)[./-](\d\d|\d{4})(?![\d.:/-])")
# Eight digits in a row, three numbers, or two numbers and a month's name.
_WHOLE_DATE = re.compile(r"\d{8}|\d+\D+\d+\D+\d|(?=.*[A-Za-z]{3})\D*\d+\D+\d")
# What dateutil misreads: JavaScript's "GMT+0100 (Name)", Go's "-0800 PST", and the first colon of
# "03/Mar/2026:01:02:03".
_MISLEADING = re.compile(r"(GMT|UTC)(?=[+-]\d)|\(.*\)|(?<=[+-]\d{4}) [A-Z]{3,4}\b|(?<=/\d{4}):")
# Those of RFC 2822, and others that mean one thing. "IST" and "BST" each name several zones.
_ZONE_HOURS = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8}
_ZONE_HOURS |= {"PDT": -7, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9}


def to_seconds(value: Json) -> float | None:
    """None for what is not clearly a time of this century, such as "03/04/2026"."""
    if value is None:
        return None
    text = str(value).strip()
    try:
        is_unix = ":" not in text and _UNIX.fullmatch(text)
        seconds = _unix_seconds(text) if is_unix else _written_seconds(text)
    except (ValueError, ArithmeticError):
        return None
    return seconds if _EARLIEST <= seconds < _LATEST else None


def to_day(seconds: float | None) -> int | None:
    """The UTC day, as an ordinal."""
    return None if seconds is None else _EPOCH_DAY + int(seconds // _DAY_SECONDS)


def _unix_seconds(text: str) -> float:
    number = float(text)
    while 1e11 < number < 1e20:  # milliseconds, or finer
        number /= 1000
    return number


def _written_seconds(text: str) -> float:
    try:
        moment = datetime.datetime.fromisoformat(text)  # far quicker, for the usual spelling
    except ValueError:
        moment = _parsed(text)
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=datetime.UTC)
    return moment.timestamp()


def _parsed(text: str) -> datetime.datetime:
    from dateutil.parser import parse

    if len(text) > _LONGEST_CHARS or _is_ambiguous(text):
        raise ValueError("not clearly a time")
    # With no year of its own, it stays in year 1 and so out of range.
    return parse(_MISLEADING.sub(" ", text), default=datetime.datetime.min, tzinfos=_offset)


def _is_ambiguous(text: str) -> bool:
    if not _WHOLE_DATE.search(text):  # "2026-03" or "March 2026"
        return True
    if not (found := _THREE_NUMBERS.search(text)):
        return False
    first, second = int(found[1]), int(found[2])
    return len(found[3]) == 2 or (first != second and max(first, second) <= 12)


def _offset(zone: str | None, stated: int | None) -> int | None:
    if stated is None and zone is not None:
        if zone not in _ZONE_HOURS:
            raise ValueError("an unknown time zone")
        return _ZONE_HOURS[zone] * 3600
    return stated
