"""Figures and places as a reader would say them, and sentences that every view can style.

A sentence that quotes other people's text is a `Line`: a row of strings whose classes say which
parts are code, bold or struck out. Each view escapes the parts in its own way, so nothing that is
quoted can ever become markup.
"""

import re
from collections.abc import Iterable
from itertools import groupby

import msgspec

from drift_bot.report.model import Culprit, PackageChange

# Where each model API keeps a tool's schema.
_ENVELOPE = r"^(/function|/toolSpec)?(/input_schema|/inputSchema(/json)?|/parameters\w*)?(?=/|$)"
# One huge value must not crowd everything else out of a comment.
_PART_CHARS = 500


def number(amount: float) -> str:
    return f"{amount:,}" if isinstance(amount, int) else f"{amount:,.6g}"


def counted(amount: int, noun: str, plural: str | None = None) -> str:
    """Give an amount with its noun, such as "1 tool" or "1,200 tools"."""
    if amount != 1:
        noun = plural or f"{noun}s"
    return f"{amount:,} {noun}"


def moved(package: PackageChange | Culprit) -> str:
    """Say what an update did to a package, such as "pydantic 2.11 → 2.12"."""
    if package.base and package.head:
        return f"{package.name} {package.base} → {package.head}"
    if package.head:
        return f"adding {package.name} {package.head}"
    return f"removing {package.name} {package.base}"


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def place(pointer: str) -> str:
    """Name a JSON pointer into a tool as a reader would, such as `rows.items`."""
    steps = re.sub(r"/properties(/[^/]*)", r"\1", re.sub(_ENVELOPE, "", pointer)).split("/")[1:]
    return ".".join(step.replace("~1", "/").replace("~0", "~") for step in steps)


class Code(str):
    """Text to show as code."""


class Strong(str):
    """Text to show in bold."""


class Removed(str):
    """Words that an edit took out."""


class Added(str):
    """Words that an edit put in."""


class Line(msgspec.Struct, frozen=True):
    parts: tuple[str, ...]

    def __bool__(self) -> bool:
        return any(self.parts)

    def __str__(self) -> str:
        return "".join(self.parts)

    def runs(self) -> list[str]:
        """The parts, with neighbours of one kind merged."""
        return [kind("".join(parts)) for kind, parts in groupby(filter(None, self.parts), type)]


Text = str | Line


def fill(pattern: str, *values: Text) -> Line:
    """Put the values in place of the pattern's `{}`. In the pattern, backticks mark code."""
    parts: list[str] = []
    remaining = iter(values)
    for index, stretch in enumerate(pattern.split("`")):
        is_code = index % 2 == 1
        for piece in re.split("({})", stretch):
            value = next(remaining) if piece == "{}" else piece
            if isinstance(value, Line):
                parts += value.parts
            else:
                kind = Code if is_code else type(value)
                parts.append(kind(clipped(value, _PART_CHARS)))
    return Line(tuple(parts))


def if_any(pattern: str, value: Text | None) -> Text:
    """Fill the pattern with one value, or give nothing where there is no value."""
    return fill(pattern, value) if value else ""


def with_code(message: str, most: int = _PART_CHARS) -> Line:
    """Read a finished message of ours, in which backticks mark code."""
    parts = re.split(r"`([^`]+)`(?!`)", clipped(message, most))
    parts[1::2] = map(Code, parts[1::2])
    return Line(tuple(parts))


def joined(texts: Iterable[Text | None], separator: str = " ") -> Line:
    """Like `str.join`, but it leaves out whatever is empty."""
    kept = [text for text in texts if text]
    return fill(separator.join(["{}"] * len(kept)), *kept)


def series(items: Iterable[Text], most: int = 4) -> Line:
    """List the items as "a, b and c", or as "a, b, c and 9 more"."""
    shown = list(items)
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1:,} more"]
    return joined([joined(shown[:-1], ", "), *shown[-1:]], " and ")


def names(items: Iterable[str], most: int = 4) -> Line:
    """List the items as a series, with each one shown as code."""
    return series((Code(clipped(item, 80)) for item in items), most)
