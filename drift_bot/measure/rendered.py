"""One side's blocks."""

from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from drift_bot.block.canonical import canonicalise
from drift_bot.block.encoding import compact
from drift_bot.block.model import Block
from drift_bot.core.config.selection import Selection
from drift_bot.core.progress import Progress
from drift_bot.measure.describe import side_of, side_of_block
from drift_bot.measure.plans import config_at, plan_all
from drift_bot.measure.side import Measurer
from drift_bot.measure.workbench import workbench
from drift_bot.render.stability import Rendering, assess, masked
from drift_bot.report.model import Side


@dataclass(frozen=True)
class Rendered:
    root: Path
    blocks: dict[str, Block]
    """By target, without the values that change on every run."""
    renderings: dict[str, Rendering]
    sides: dict[str, Side]


def render_targets(
    start: Path,
    selection: Selection,
    *,
    ref: str | None = None,
    progress: Progress,
    cache: bool = True,
) -> Rendered:
    """Of `ref`, or else of the working tree. Raises the error of a target that does not render."""
    with workbench(start, cache=cache) as bench:
        revision, config = config_at(bench.repository, ref, selection)
        rendered = Rendered(bench.repository.root, {}, {}, {})
        for name, plan in plan_all(revision, config).items():
            found = Measurer(bench, progress, name).measure_side(plan, ref or "the working tree")
            if found.error:
                raise type(found.error)(f"{name}: {found.error.message}", found.error.output)
            assert found.rendering
            rendered.renderings[name] = found.rendering
            rendered.blocks[name] = masked(found.rendering.block, found.rendering)
            side = side_of(found, rendered.blocks[name])
            assert side
            rendered.sides[name] = side
            bench.clear_trees()
    return rendered


def canonicalised(rendered: Rendered) -> Rendered:
    blocks, sides = {}, {}
    for name, rendering in rendered.renderings.items():
        # Canonicalising may cure an instability, so the samples are judged again.
        samples = [
            msgspec.structs.replace(
                sample, document=compact(canonicalise(sample.block().items)).decode()
            )
            for sample in rendering.samples
        ]
        judged = assess(samples)
        blocks[name] = masked(judged.block, judged)
        block_fields = ("fingerprint", "bytes", "content_fingerprint", "offset_map")
        fresh = side_of_block(blocks[name])
        sides[name] = msgspec.structs.replace(
            rendered.sides[name],
            stable=judged.stable,
            instabilities=judged.instabilities,
            **{field: getattr(fresh, field) for field in block_fields},
        )
    return replace(rendered, blocks=blocks, sides=sides)
