"""One side's blocks."""

from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from drift_bot.block.canonical import canonicalise
from drift_bot.block.encoding import compact
from drift_bot.block.model import Block
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.core.progress import Progress
from drift_bot.measure.entries import entries_of, entry_name
from drift_bot.measure.observation import Observation, Observer
from drift_bot.measure.plans import config_at, plan_all
from drift_bot.measure.workbench import workbench
from drift_bot.render.rendering import Rendering, Renderings
from drift_bot.render.stability import assess
from drift_bot.report.model import Side


@dataclass(frozen=True)
class Rendered:
    root: Path
    targets: tuple[str, ...]
    """The configured names that were rendered."""
    blocks: dict[str, Block]
    """By entry, without the values that change on every run."""
    sides: dict[str, Side]
    observations: tuple[Observation, ...] = ()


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
        entries: dict[str, tuple[Block, Side]] = {}
        observations = []
        for name, plan in plan_all(revision, config).items():
            observer = Observer(bench, progress, name)
            found = observer.observe(plan, ref or "the working tree")
            renderings = _require_rendered(name, found)
            observer.remember(found)
            observations.append(found)
            if canonical:
                blocks = {label: _canonical(one) for label, one in renderings.blocks.items()}
                found = replace(found, renderings=Renderings(blocks=blocks))
            entries |= entries_of(name, found)
            bench.clear_trees()
    return Rendered(
        root=bench.repository.root,
        targets=tuple(config.targets),
        blocks={name: block for name, (block, _) in entries.items()},
        sides={name: side for name, (_, side) in entries.items()},
        observations=tuple(observations),
    )


def _require_rendered(name: str, found: Observation) -> Renderings:
    if found.error:
        raise type(found.error)(f"{name}: {found.error.message}", found.error.output)
    assert found.renderings
    for label, failed in found.renderings.failures.items():
        error = Broken if failed.broken else Undetermined
        raise error(f"{entry_name(name, label)}: {failed.message}", failed.output)
    return found.renderings


def _canonical(rendering: Rendering) -> Rendering:
    """Canonicalising may cure an instability, so the samples are judged again."""
    samples = []
    for sample in rendering.samples:
        document = compact(canonicalise(sample.block().items)).decode()
        samples.append(msgspec.structs.replace(sample, document=document))
    return assess(samples)
