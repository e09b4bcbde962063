"""Jinja's sandbox, set up so that a value is text unless the template says otherwise.

A template's name picks the escaping: `NAME.md.j2` is Markdown, `NAME.html.j2` is HTML,
`NAME.ansi.j2` is terminal text that may have colour, and any other is plain text.
Markdown templates have the filters `code`, `fence` and `ticked`, and all have `counted`, `number`
and `usd`.
"""

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import click
import jinja2
import markupsafe
from jinja2 import compiler, nodes, sandbox

from drift_bot.core.text import inert, printable
from drift_bot.impact.model import usd
from drift_bot.report import markup, phrases

_PACKAGE = Path(__file__).parents[1]
TEMPLATES = _PACKAGE / "templates"
if not TEMPLATES.is_dir():
    TEMPLATES = _PACKAGE.parent / "templates"

_Escape = Callable[[object], markupsafe.Markup]


def render_template(name: str, /, **context: Any) -> str:
    return inert(load_template(name).render(context))


def render_terminal(name: str, /, *, colour: bool, **context: Any) -> str:
    coloured = load_template(name).render(context).strip()
    # A workflow command could be made of parts that are each harmless, so the whole is checked.
    plain = click.unstyle(coloured)
    return coloured if colour and inert(plain) == plain else inert(plain)


def load_template(name: str) -> jinja2.Template:
    kind = Path(name).stem.rpartition(".")[2]
    return _environment(kind).get_template(name)


def render_override(source: str, /, **context: Any) -> str:
    """Render a user's Markdown template, which may extend ours."""
    return inert(_environment("md").from_string(source).render(context))


class _Generator(compiler.CodeGenerator):
    def visit_Concat(self, node: nodes.Concat, frame: compiler.Frame) -> None:
        # Jinja's own `~` would escape text for HTML alone when it meets markup.
        self.write("environment.filters['join']((")
        for part in node.nodes:
            self.visit(part, frame)
            self.write(", ")
        self.write("))")


class _Sandbox(sandbox.ImmutableSandboxedEnvironment):
    code_generator_class = _Generator
    intercepted_binops = frozenset("+")

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, str) and isinstance(right, str):
            return self.filters["join"]((left, right))
        return super().call_binop(context, operator, left, right)


def _plain(value: object) -> markupsafe.Markup:
    if isinstance(value, markupsafe.Markup):
        return value
    return markupsafe.Markup(printable(str(value)).replace("\n", "\\n"))


def _joiner(escape: _Escape) -> Callable[..., str]:
    def join(values: Iterable[object], separator: str = "") -> str:
        parts = list(values)
        if not any(isinstance(part, markupsafe.Markup) for part in (separator, *parts)):
            return separator.join(map(str, parts))
        return escape(separator).join(map(escape, parts))

    return join


@cache
def _environment(kind: str) -> _Sandbox:
    escapes: dict[str, _Escape] = {
        "md": markup.escape,
        "html": markupsafe.escape,
        "ansi": markup.for_terminal,
    }
    escape = escapes.get(kind, _plain)
    environment = _Sandbox(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        finalize=escape,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        join=_joiner(escape), counted=phrases.counted, number=phrases.number, usd=usd
    )
    if kind == "md":
        environment.filters.update(code=markup.code, fence=markup.fence, ticked=markup.ticked)
    if kind == "ansi":
        environment.filters.update(style=markup.style)
    return environment
