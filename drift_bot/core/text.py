"""Keeping other people's text inert in terminals and CI logs."""

import re

# Control characters but tab and newline, line separators, bidi overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# The Actions runner obeys `::x::` after leading white space, and `##[x]` anywhere in a line.
_LEADING_COMMAND = re.compile(r"^([^\S\n]*):(?=:)", re.MULTILINE)


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal or reorder what a reader sees."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def inert(text: str) -> str:
    """Make text safe to write to a terminal or an Actions log."""
    return _LEADING_COMMAND.sub(r"\1: ", printable(text)).replace("##[", "## [")
