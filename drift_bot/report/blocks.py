"""The views of `drift-bot render`: blocks on their own, with nothing to compare them to."""

import json
from collections.abc import Mapping

import msgspec

from drift_bot.block.model import Block
from drift_bot.report.codec import FORMAT, dump_report
from drift_bot.report.model import Side
from drift_bot.report.templating import render_template


class _Blocks(msgspec.Struct):
    format: int
    targets: list[dict[str, object]]


def show_blocks(blocks: Mapping[str, Block], sides: Mapping[str, Side], output_format: str) -> str:
    if output_format == "json":
        targets = [
            {"name": name, **msgspec.to_builtins(sides[name]), "block": block.items}
            for name, block in blocks.items()
        ]
        return dump_report(_Blocks(FORMAT, targets))
    texts = {name: json.dumps(b.items, indent=2, ensure_ascii=False) for name, b in blocks.items()}
    template = "blocks.md.j2" if output_format == "markdown" else "blocks.txt.j2"
    return render_template(template, sides=sides, texts=texts)
