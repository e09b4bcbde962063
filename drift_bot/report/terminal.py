"""Other people's text on a terminal: the only escape sequences in it are ours."""

from typing import Any

import click
from markupsafe import Markup

from drift_bot.core.text import printable
from drift_bot.report.prose import Added, Code, Line, Removed, Strong

_STYLES: dict[type, dict[str, Any]] = {
    Code: {"fg": "cyan"},
    Strong: {"bold": True},
    Removed: {"fg": "red"},
    Added: {"fg": "green"},
}
# As `git diff --word-diff` writes them, so that they show without colour.
_WORD_DIFF: dict[type, str] = {Removed: "[-{}-]", Added: "{{+{}+}}"}


def escape(value: object) -> Markup:
    """Text on one line, in the colours of its parts."""
    if isinstance(value, Markup):
        return value
    if isinstance(value, Line):
        return Markup("".join(map(escape, value.runs())))
    kind = type(value)
    text = _WORD_DIFF.get(kind, "{}").format(printable(str(value)).replace("\n", "\\n"))
    return Markup(click.style(text, **_STYLES[kind]) if kind in _STYLES else text)


def style(value: object, colour: str | None = None, bold: bool | None = None) -> Markup:
    return Markup(click.style(escape(value), fg=colour, bold=bold))
