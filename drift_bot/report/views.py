"""A decided report, or the result of `render`, in the format that `--format` names.

Every check ends here. The wording and Jinja are imported only for a format that needs them, so that
writing JSON costs next to nothing.
"""

import json
from collections.abc import Mapping

import msgspec

from drift_bot.block.model import Block
from drift_bot.core.config.model import Config
from drift_bot.core.files import FORMAT
from drift_bot.report.codec import dump_report
from drift_bot.report.model import Report, Side


def show(report: Report, output_format: str, *, config: Config, colour: bool) -> str:
    if output_format == "json":
        return dump_report(report)
    from drift_bot.report import layout

    if output_format == "markdown":
        return layout.markdown(report, config=config)
    return layout.text(report, config=config, colour=colour)


def show_blocks(blocks: Mapping[str, Block], sides: Mapping[str, Side], output_format: str) -> str:
    if output_format == "json":
        targets = []
        for name, block in blocks.items():
            targets.append({"name": name, **msgspec.to_builtins(sides[name]), "block": block.items})
        return dump_report({"format": FORMAT, "targets": targets})
    from drift_bot.report.templating import render_view

    texts = {name: json.dumps(b.items, indent=2, ensure_ascii=False) for name, b in blocks.items()}
    return render_view("blocks", output_format, sides=sides, texts=texts)
