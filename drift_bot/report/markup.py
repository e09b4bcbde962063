"""Other people's text in GitHub's Markdown: it reads the same, and does nothing.

Characters are written as entities rather than with backslashes, because entities also work in a
table cell and inside an HTML element such as <summary>.
"""

import re

from markupsafe import Markup

from drift_bot.core.text import inert, printable

_BREAK = "&#8203;"  # a zero-width space

_SYNTAX = re.compile(
    r"""[\\`*\[\]<>&|~"]
      | (?<![^\W_])_ | _(?![^\W_])     # inside a word, an underscore is plain
      | ^[-+=:\ ] | [!:]$ | \ $        # would join the template's own text to start something
      | (?:(?<=\d)[.)])(?=\ |$)        # would number a list
    """,
    re.VERBOSE,
)
# GitHub makes links, mentions and emoji from the rendered text, so escaping does not stop them.
_LINKED = re.compile(r"[@#]|:(?=[\w+/-])|www(?=\.)|gh-(?=\d)", re.IGNORECASE)
_MATH = re.compile(r"\$(?!\d)")
_IN_TEXT = re.compile(
    f"(?P<linked>{_LINKED.pattern}) | (?P<math>{_MATH.pattern}) | {_SYNTAX.pattern}",
    re.VERBOSE | re.IGNORECASE,
)
_PLAIN_CODE = re.compile(r"[^`|<@#\s]([^`|<@#]*[^`|<@#\s])?")


def escape(value: object) -> Markup:
    """Text on one line, safe in a paragraph, heading, list item, table cell or <summary>."""
    if isinstance(value, Markup):
        return value
    return Markup(_IN_TEXT.sub(_defuse, printable(re.sub(r"\r?\n|\t", " ", str(value)))))


def _defuse(match: re.Match[str]) -> str:
    if match["linked"]:
        return (_entity(match[0]) if match[0] in "#:" else match[0]) + _BREAK
    return "<span>$</span>" if match["math"] else _entity(match[0])


def _entity(character: str) -> str:
    return f"&#{ord(character)};"


def code(value: object) -> Markup:
    """A code span that copies out exactly, and is safe wherever `escape` is."""
    text = printable(str(value)).replace("\n", "\\n").replace("\t", "\\t")
    if _PLAIN_CODE.fullmatch(text):
        return Markup(f"`{text}`")
    spelled = re.sub(r"[\\`*_\[\]<>&|~#:$]|(?<=www)\.", lambda match: _entity(match[0]), text)
    return Markup(f"<code>{spelled.replace('@', '<span>@</span>')}</code>")


def fence(value: object, language: str = "") -> Markup:
    """A fenced block. It must start a line, outside any list or quotation."""
    text = inert(str(value).replace("\r\n", "\n")).replace("<!--", "<\u200b!--")
    ticks = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return Markup(f"{ticks}{language}\n{text}\n{ticks}")
