"""Other people's text in GitHub's Markdown or on a terminal: it reads the same, and does nothing.

In Markdown, characters are written as entities and not with backslashes, because entities also
work in a table cell and inside an HTML element such as <summary>.
"""

import re
from typing import Any

import click
from markupsafe import Markup

from drift_bot.core.text import inert, printable
from drift_bot.report.phrases import Added, Code, Line, Removed, Strong, with_code

_BREAK = "&#8203;"  # a zero-width space

_IN_TEXT = re.compile(
    r"""
    # GitHub finds links, mentions and emoji in the rendered text, so escaping does not stop them.
      (?P<linked> [@\#] | :(?=//|[\w+-]{1,60}:) | www(?=\.) | gh-(?=\d) )
    | (?P<math> \$(?!\d) )
    | (?P<list> ^\d{1,9} ) [.)] (?=\ |$)
    | [\\`*\[\]<>&|]
    | (?<=\S)~ | ~(?![\d$])          # "~$12" can open a strike-through, but nothing can close it
    | (?<![^\W_])_ | _(?![^\W_])     # inside a word, an underscore is plain
    | ^[-+=] | ^:(?!\ |$) | ^\ (?![^\W\d]|\() | !$  # these would start a block, or an image
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PLAIN_CODE = re.compile(r"[^`|<@#\s]([^`|<@#]*[^`|<@#\s])?")
_STYLES: dict[type, dict[str, Any]] = {
    Code: {"fg": "cyan"},
    Strong: {"bold": True},
    Removed: {"fg": "red"},
    Added: {"fg": "green"},
}
# As `git diff --word-diff` writes them, so that they show without colour.
_WORD_DIFF: dict[type, str] = {Removed: "[-{}-]", Added: "{{+{}+}}"}


def escape(value: object) -> Markup:
    """Text on one line, safe in a paragraph, heading, list item, table cell or <summary>."""
    if isinstance(value, Markup):
        return value
    if isinstance(value, Line):
        return Markup("".join(map(escape, value.runs())))
    if isinstance(value, Code):
        return code(value)
    if isinstance(value, Strong | Removed | Added):
        return Markup(f"<{value.tag}>{_text(str(value))}</{value.tag}>")
    return _text(str(value))


def _text(value: str) -> Markup:
    return Markup(_IN_TEXT.sub(_defuse, printable(re.sub(r"\r?\n|\t", " ", value))))


def _defuse(match: re.Match[str]) -> str:
    if match["linked"]:
        return (_entity(match[0]) if match[0] in "#:" else match[0]) + _BREAK
    if match["math"]:
        return "<span>$</span>"
    return (match["list"] or "") + _entity(match[0][-1])


def _entity(character: str) -> str:
    return f"&#{ord(character)};"


def code(value: object) -> Markup:
    """A code span that copies out exactly, and is safe wherever `escape` is."""
    text = printable(str(value)).replace("\n", "\\n").replace("\t", "\\t")
    if _PLAIN_CODE.fullmatch(text):
        return Markup(f"`{text}`")
    spelled = re.sub(r"[\\`*_\[\]<>&|~#:$]|(?<=www)\.", lambda match: _entity(match[0]), text)
    return Markup(f"<code>{spelled.replace('@', '<span>@</span>')}</code>")


def ticked(value: object) -> Markup:
    return escape(with_code(str(value), most=None))


def fence(value: object, language: str = "") -> Markup:
    """A fenced block. It must start a line, outside any list or quotation."""
    text = inert(str(value).replace("\r\n", "\n")).replace("<!--", "<\u200b!--")
    ticks = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return Markup(f"{ticks}{language}\n{text}\n{ticks}")


def for_terminal(value: object) -> Markup:
    """Text on one line, in the colours of its parts."""
    if isinstance(value, Markup):
        return value
    if isinstance(value, Line):
        return Markup("".join(map(for_terminal, value.runs())))
    kind = type(value)
    text = _WORD_DIFF.get(kind, "{}").format(printable(str(value)).replace("\n", "\\n"))
    return Markup(click.style(text, **_STYLES[kind]) if kind in _STYLES else text)


def style(value: object, colour: str | None = None, bold: bool | None = None) -> Markup:
    return Markup(click.style(for_terminal(value), fg=colour, bold=bold))
