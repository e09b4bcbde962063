"""A decided report, or the result of `render`, as terminal text, Markdown or JSON."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import msgspec

from drift_bot.block.model import Block
from drift_bot.core.config.model import Config
from drift_bot.report.bot_rules import UpdateBot
from drift_bot.report.codec import FORMAT, dump_report
from drift_bot.report.model import Report, Side
from drift_bot.report.phrases import clipped
from drift_bot.report.view_model import Detail, build_view

COMMENT_BYTES = 58_000
_ON_A_TERMINAL = Detail(sections=1000, changes=100, rows=1000, output=3000)
_FULLEST_FIRST = (
    Detail(sections=10, changes=30, rows=40, output=3000),
    Detail(sections=4, changes=20, rows=30, output=1000),
    Detail(sections=2, changes=10, rows=20, output=500),
    Detail(sections=1, changes=3, rows=5, output=200),
    Detail(sections=1, changes=1, rows=0, output=0),
    Detail(sections=0, changes=0, rows=0, output=0),
)


def show(report: Report, output_format: str, *, config: Config, colour: bool) -> str:
    if output_format == "json":
        return dump_report(report)
    if output_format == "markdown":
        return markdown(report, config=config)
    return text(report, config=config, colour=colour)


def text(report: Report, *, config: Config, colour: bool) -> str:
    from drift_bot.report.templating import render_terminal

    view = build_view(report, config, _ON_A_TERMINAL)
    return render_terminal("report.ansi.j2", colour=colour, view=view)


def markdown(
    report: Report,
    *,
    config: Config,
    template: str | None = None,
    notices: Sequence[str] = (),
    update_bot: UpdateBot | None = None,
    limit: int = COMMENT_BYTES,
) -> str:
    """The fullest comment that fits in `limit` bytes. `template` is a user's own, as source."""
    from drift_bot.report.templating import render_override, render_template

    def fullest(render: Callable[..., str], notices: Sequence[str]) -> str | None:
        for detail in _FULLEST_FIRST:
            comment = render(
                report=report,
                config=config,
                story=build_view(report, config, detail, update_bot=update_bot),
                notices=[clipped(notice, 500) for notice in notices[: detail.changes * 4]],
            )
            if len((comment := tidy(comment)).encode()) <= limit:
                return comment
        return None

    if template is not None:
        try:
            if comment := fullest(partial(render_override, template), notices):
                return comment
            problem = "its output is empty or too long"
        except Exception as error:  # a template can raise whatever the objects it uses can
            line = getattr(error, "lineno", None)
            problem = f"line {line}: {error}" if line else str(error)
        notices = [*notices, f"The custom comment template was not used: {problem}."]
    if comment := fullest(partial(render_template, "comment.md.j2"), notices):
        return comment
    bare = f"drift-bot: {report.verdict}"
    return bare if len(bare) <= limit else ""


def tidy(comment: str) -> str:
    """Templates leave a blank line for each part that had nothing to say."""
    return re.sub(r"\n{3,}", "\n\n", comment).strip()


class _Blocks(msgspec.Struct):
    format: int
    targets: list[dict[str, object]]


def show_blocks(blocks: Mapping[str, Block], sides: Mapping[str, Side], output_format: str) -> str:
    from drift_bot.report.templating import render_template

    if output_format == "json":
        targets = [
            {"name": name, **msgspec.to_builtins(sides[name]), "block": block.items}
            for name, block in blocks.items()
        ]
        return dump_report(_Blocks(FORMAT, targets))
    texts = {name: json.dumps(b.items, indent=2, ensure_ascii=False) for name, b in blocks.items()}
    template = "blocks.md.j2" if output_format == "markdown" else "blocks.txt.j2"
    return render_template(template, sides=sides, texts=texts)
