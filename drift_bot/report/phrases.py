"""Figures and places as a reader would say them."""

import re

from drift_bot.report.model import Culprit, PackageChange

_ENVELOPE = re.compile(
    r"^(/function|/toolSpec)?(/input_schema|/inputSchema(/json)?|/parameters\w*)?(?=/|$)"
)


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
