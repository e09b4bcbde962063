"""Jinja's sandbox, set up so that a value is text unless the template says otherwise.

A template's name picks the escaping: `NAME.md.j2` is Markdown, `NAME.html.j2` is HTML,
`NAME.ansi.j2` is terminal text that may have colour, and any other is plain text. Whichever it is,
other people's text reads the same afterwards, and does nothing.
"""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import click
import jinja2
from jinja2 import compiler, nodes, sandbox
from markupsafe import Markup

from drift_bot.core.text import inert, printable
from drift_bot.impact.model import usd
from drift_bot.report import phrases
from drift_bot.report.phrases import Added, Code, Line, Removed, Strong

TEMPLATES = Path(__file__).parents[1] / "templates"
if not TEMPLATES.is_dir():  # a checkout has them beside the package, and a wheel inside it
    TEMPLATES = Path(__file__).parents[2] / "templates"

_ACTIVE_IN_MARKDOWN = re.compile(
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
_SAFE_IN_BACKTICKS = re.compile(r"[^`|<@#\s]([^`|<@#]*[^`|<@#\s])?")
_ZERO_WIDTH_SPACE = "&#8203;"
_TAGS: dict[type, str] = {Code: "code", Strong: "b", Removed: "del", Added: "ins"}
_ON_A_TERMINAL: dict[type, str] = {
    Code: click.style("{}", fg="cyan"),
    Strong: click.style("{}", bold=True),
    # As `git diff --word-diff` writes them, so that they show without colour too.
    Removed: click.style("[-{}-]", fg="red"),
    Added: click.style("{{+{}+}}", fg="green"),
}


def render_template(name: str, /, **context: Any) -> str:
    return inert(load_template(name).render(context))


def render_view(name: str, output_format: str, /, **context: Any) -> str:
    """Render NAME.md.j2 or NAME.txt.j2, whichever `--format` asks for."""
    kind = "md" if output_format == "markdown" else "txt"
    return render_template(f"{name}.{kind}.j2", **context)


def render_override(source: str, /, **context: Any) -> str:
    """Render a user's Markdown template, which may extend ours."""
    return inert(_sandbox("md").from_string(source).render(context))


def load_template(name: str) -> jinja2.Template:
    kind = Path(name).stem.rpartition(".")[2]
    return _sandbox(kind).get_template(name)


def escape(value: object, kind: str) -> Markup:
    """Turn a value into one harmless line for a template of this kind, such as "md"."""
    if isinstance(value, Markup):
        return value
    if isinstance(value, Line):
        return Markup("").join(escape(run, kind) for run in value.runs())
    if kind == "html":
        text = Markup.escape(value)
    elif kind == "md" and isinstance(value, Code):
        return _code(value)
    elif kind == "md":
        one_line = printable(re.sub(r"\r?\n|\t", " ", str(value)))
        text = Markup(_ACTIVE_IN_MARKDOWN.sub(_defuse, one_line))
    else:
        one_line = printable(str(value)).replace("\n", "\\n")
        if kind == "ansi" and type(value) in _ON_A_TERMINAL:
            one_line = _ON_A_TERMINAL[type(value)].format(one_line)
        return Markup(one_line)
    tag = _TAGS.get(type(value))
    return Markup(f"<{tag}>{text}</{tag}>") if tag else text


def _defuse(match: re.Match[str]) -> str:
    if match["linked"] in ("#", ":"):
        return _entity(match[0]) + _ZERO_WIDTH_SPACE
    if match["linked"]:
        return match[0] + _ZERO_WIDTH_SPACE
    if match["math"]:
        return "<span>$</span>"
    return (match["list"] or "") + _entity(match[0][-1])


def _entity(character: str) -> str:
    # Unlike a backslash, an entity also works in a table cell and inside <summary>.
    return f"&#{ord(character)};"


def _code(value: object) -> Markup:
    """Make a Markdown code span whose text can be copied out exactly."""
    text = printable(str(value)).replace("\n", "\\n").replace("\t", "\\t")
    if _SAFE_IN_BACKTICKS.fullmatch(text):
        return Markup(f"`{text}`")
    spelled = re.sub(r"[\\`*_\[\]<>&|~#:$]|(?<=www)\.", lambda match: _entity(match[0]), text)
    return Markup(f"<code>{spelled.replace('@', '<span>@</span>')}</code>")


def _fence(value: object, language: str = "") -> Markup:
    """Make a fenced block. It must start a line, outside any list or quotation."""
    # No quoted text may look like the hidden marker of one of our comments.
    text = inert(str(value).replace("\r\n", "\n")).replace("<!--", "<\u200b!--")
    longest = max(map(len, re.findall("`+", text)), default=0)
    ticks = "`" * max(3, longest + 1)
    return Markup(f"{ticks}{language}\n{text}\n{ticks}")


def _style(value: object, colour: str | None = None, bold: bool | None = None) -> Markup:
    return Markup(click.style(escape(value, "ansi"), fg=colour, bold=bold))


# Where markup meets text, Jinja's own `~`, `+` and `join` escape the text for HTML alone. These two
# classes make all three use the escaping of the template's kind.
class _Generator(compiler.CodeGenerator):
    def visit_Concat(self, node: nodes.Concat, frame: compiler.Frame) -> None:
        self.write("environment.join((")
        for part in node.nodes:
            self.visit(part, frame)
            self.write(", ")
        self.write("))")


class _Sandbox(sandbox.ImmutableSandboxedEnvironment):
    code_generator_class = _Generator
    intercepted_binops = frozenset("+")
    kind: str

    def join(self, values: Iterable[object], separator: str = "") -> str:
        parts = list(values)
        if not any(isinstance(part, Markup) for part in (separator, *parts)):
            return separator.join(map(str, parts))
        return escape(separator, self.kind).join(escape(part, self.kind) for part in parts)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, str) and isinstance(right, str):
            return self.join((left, right))
        return super().call_binop(context, operator, left, right)


@cache
def _sandbox(kind: str) -> _Sandbox:
    environment = _Sandbox(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        finalize=lambda value: escape(value, kind),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.kind = kind
    filters = environment.filters
    filters.update(join=environment.join, code=_code, fence=_fence, style=_style, usd=usd)
    filters.update(counted=phrases.counted, number=phrases.number, clipped=phrases.clipped)
    filters.update(ticked=lambda message: phrases.with_code(str(message), most=2000))
    return environment
