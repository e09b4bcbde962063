"""One side's blocks."""

from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from drift_bot.block.canonical import canonicalise
from drift_bot.block.encoding import compact
from drift_bot.block.model import Block
from drift_bot.core.config.selection import Selection
from drift_bot.core.progress import Progress
from drift_bot.measure.describe import side_of
from drift_bot.measure.plans import config_at, plan_all
from drift_bot.measure.side import Measurer
from drift_bot.measure.workbench import workbench
from drift_bot.render.stability import Rendering, assess, masked
from drift_bot.report.model import Side


@dataclass(frozen=True)
class Rendered:
    root: Path
    targets: tuple[str, ...]
    blocks: dict[str, Block]
    """By target, without the values that change on every run."""
    sides: dict[str, Side]


def render_targets(
    start: Path,
    selection: Selection,
    *,
    ref: str | None = None,
    progress: Progress,
    cache: bool = True,
    canonical: bool = False,
) -> Rendered:
    """Of `ref`, or else of the working tree. Raises the error of a target that does not render."""
    with workbench(start, cache=cache) as bench:
        revision, config = config_at(bench.repository, ref, selection)
        rendered = Rendered(bench.repository.root, tuple(config.targets), {}, {})
        for name, plan in plan_all(revision, config).items():
            found = Measurer(bench, progress, name).measure_side(plan, ref or "the working tree")
            if found.error:
                raise type(found.error)(f"{name}: {found.error.message}", found.error.output)
            assert found.rendering
            rendering = _canonical(found.rendering) if canonical else found.rendering
            rendered.blocks[name] = masked(rendering.block, rendering)
            side = side_of(replace(found, rendering=rendering), rendered.blocks[name])
            assert side
            rendered.sides[name] = side
            bench.clear_trees()
    return rendered


def _canonical(rendering: Rendering) -> Rendering:
    """Canonicalising may cure an instability, so the samples are judged again."""
    samples = []
    for sample in rendering.samples:
        document = compact(canonicalise(sample.block().items)).decode()
        samples.append(msgspec.structs.replace(sample, document=document))
    return assess(samples)
