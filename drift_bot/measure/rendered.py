"""One side alone, as `render` shows it and `pin` records it."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from drift_bot.block import Block, compact
from drift_bot.block.canonical import canonicalise
from drift_bot.core.config.selection import Selection
from drift_bot.core.progress import Progress
from drift_bot.measure import stored
from drift_bot.measure.entries import side_of
from drift_bot.measure.observation import Observation, Observer
from drift_bot.measure.plans import config_at, entry_name, plan_all
from drift_bot.measure.workbench import workbench
from drift_bot.render.rendering import Rendering, Renderings
from drift_bot.render.stability import assess, masked
from drift_bot.report.model import Side


class Rendered(Struct, frozen=True):
    root: Path
    targets: tuple[str, ...]
    """The configured names that were rendered."""
    blocks: dict[str, Block]
    """By entry, without the values that change on every run."""
    sides: dict[str, Side]
    observations: list[Observation] = []


def render_targets(
    start: Path,
    selection: Selection,
    *,
    ref: str | None = None,
    progress: Progress,
    cache: bool = True,
    canonical: bool = False,
) -> Rendered:
    """Render `ref`, or else the working tree. Raise the error of a target that does not run."""
    with workbench(start, cache=cache) as bench:
        revision, config = config_at(bench.repository, ref, selection)
        rendered = Rendered(bench.repository.root, tuple(config.targets), {}, {})
        for name, plan in plan_all(revision, config).items():
            found = Observer(bench, progress, name).observe(plan, ref or "the working tree")
            for label in found.renderings.failures if found.renderings else [""]:
                if error := found.error_in(label):
                    raise type(error)(f"{entry_name(name, label)}: {error.message}", error.output)
            stored.remember(bench, found)
            rendered.observations.append(found)
            if canonical and found.renderings:
                blocks = {label: _canonical(one) for label, one in found.renderings.blocks.items()}
                found = replace(found, renderings=Renderings(blocks=blocks))
            for entry, (block, side) in entries_of(name, found).items():
                rendered.blocks[entry], rendered.sides[entry] = block, side
            bench.clear_trees()
    return rendered


def entries_of(target: str, found: Observation) -> dict[str, tuple[Block, Side]]:
    """Describe one side's blocks, by the names of their entries."""
    entries = {}
    for label, rendering in found.renderings.blocks.items() if found.renderings else ():
        block = masked(rendering)
        if side := side_of(found, rendering, block):
            entries[entry_name(target, label)] = block, side
    return entries


def _canonical(rendering: Rendering) -> Rendering:
    """Put the samples in canonical form and judge them again, since it may end an instability."""
    samples = []
    for sample in rendering.samples:
        document = compact(canonicalise(sample.block().items)).decode()
        samples.append(replace(sample, document=document))
    return assess(samples)
