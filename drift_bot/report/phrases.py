"""Figures and places as a reader would say them, and sentences that every view can set."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby, zip_longest

from drift_bot.report.model import Culprit, PackageChange

_ENVELOPE = re.compile(
    r"^(/function|/toolSpec)?(/input_schema|/inputSchema(/json)?|/parameters\w*)?(?=/|$)"
)
_PART_CHARS = 500


def number(amount: float) -> str:
    return f"{amount:,}" if isinstance(amount, int) else f"{amount:,.6g}"


def counted(amount: int, noun: str, plural: str | None = None) -> str:
    """Such as "1 tool" and "1,200 tools"."""
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def moved(package: PackageChange | Culprit) -> str:
    if package.base and package.head:
        return f"{package.name} {package.base} → {package.head}"
    if package.head:
        return f"adding {package.name} {package.head}"
    return f"removing {package.name} {package.base}"


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def place(pointer: str) -> str:
    """A pointer into a tool as a reader names it: `rows.items`, without the envelope."""
    steps = re.sub(r"/properties(/[^/]*)", r"\1", _ENVELOPE.sub("", pointer)).split("/")[1:]
    return ".".join(step.replace("~1", "/").replace("~0", "~") for step in steps)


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


def with_code(text: str, most: int | None = _PART_CHARS) -> Line:
    """One of our own sentences, in which backticks mark code."""
    parts = re.split(r"`([^`]+)`(?!`)", clipped(text, most) if most else text)
    parts[1::2] = map(Code, parts[1::2])
    return Line(tuple(parts))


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
