"""Sentences that every view can set: plain text, with parts marked as code or for emphasis."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby, zip_longest

from drift_bot.report.phrases import clipped

_PART_CHARS = 500


class Code(str):
    tag = "code"


class Strong(str):
    tag = "b"


class Removed(str):
    tag = "del"


class Added(str):
    tag = "ins"


@dataclass(frozen=True)
class Line:
    parts: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return any(self.parts)

    def __str__(self) -> str:
        return "".join(self.parts)

    def runs(self) -> list[str]:
        """The parts, with neighbours of one kind merged."""
        return [kind("".join(parts)) for kind, parts in groupby(filter(None, self.parts), type)]


def format_line(pattern: str, *values: str | Line) -> Line:
    """Put the values in place of the pattern's `{}`. A very long value is clipped."""
    parts: list[str] = []
    for words, value in zip_longest(pattern.split("{}"), values, fillvalue=""):
        parts.append(str(words))
        if isinstance(value, Line):
            parts += value.parts
        else:
            parts.append(type(value)(clipped(value, _PART_CHARS)))
    return Line(tuple(parts))


def with_code(text: str) -> Line:
    """One of our own sentences, in which backticks mark code."""
    parts = re.split(r"`([^`]+)`(?!`)", clipped(text, _PART_CHARS))
    return Line(tuple(Code(part) if index % 2 else part for index, part in enumerate(parts)))


def joined(lines: Iterable[str | Line | None], separator: str = " ") -> Line:
    kept = [line for line in lines if line]
    return format_line(separator.join(["{}"] * len(kept)), *kept)


def series(items: Iterable[str | Line], most: int = 4) -> Line:
    """Such as "a, b and c", or "a, b, c and 9 more"."""
    shown = list(items)
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1:,} more"]
    return joined([joined(shown[:-1], ", "), *shown[-1:]], " and ")


def names(items: Iterable[str], most: int = 4) -> Line:
    return series((Code(clipped(item, 80)) for item in items), most)
