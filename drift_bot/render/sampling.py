"""How many renders a side takes, and under which hash seeds."""

import time
from collections.abc import Sequence

import msgspec

from drift_bot.core.config.model import Target
from drift_bot.core.tree import Tree
from drift_bot.render.pairing import paired_labels
from drift_bot.render.rendering import Render, Rendering, Renderings
from drift_bot.render.scheduling import render_seeds
from drift_bot.render.stability import (
    are_alike,
    are_alike_when_masked,
    assess,
    mask_fits_all,
    worse_than,
)

# Any seed reorders about half of all two-string sets. Of seeds 1 to 399, this one reordered the
# most of 40 everyday ones, such as {"asc", "desc"}: 32, alike on Python 3.11, 3.12 and 3.13.
SEEDS = (0, 212)

# With 212, these reorder each of 50 everyday two-string sets on Python 3.11.
_FURTHER_SEEDS = (85, 97)
_MORE_SEEDS = (1, 2, 3, 4, 5, 6)


def sample_once(tree: Tree, target: Target) -> Renderings:
    return _with(None, render_seeds(tree, target, SEEDS[:1], parallel=False))


def sample_fully(
    tree: Tree, target: Target, *, parallel: bool, begun: Renderings | None = None
) -> Renderings:
    """Both seeds. If they differ, more renders tell the seed's effect from every run's."""
    done = begun.renders if begun else 0
    if done >= len(SEEDS):
        assert begun
        return begun
    side = _with(begun, render_seeds(tree, target, SEEDS[done:], parallel=parallel))
    if all(are_alike(rendering.samples) for rendering in side.blocks.values()):
        return side
    # Wait for the next second, so that a timestamp is not blamed on the hash seed.
    last = max(rendering.samples[0].finished for rendering in side.blocks.values())
    time.sleep(min(1, max(0, last + 1 - time.time())))
    rounds: list[Sequence[int]] = [SEEDS, SEEDS]
    if all(map(_prompt_is_steady, side.blocks.values())):
        # Usually an id in a cache key or a turn. One more render may be enough to mask it.
        side = _with(side, render_seeds(tree, target, SEEDS[:1], parallel=False))
        if all(_prompt_is_steady(one) and mask_fits_all(one) for one in side.blocks.values()):
            return side
        rounds[0] = SEEDS[1:]
    for seeds in rounds:
        side = _with(side, render_seeds(tree, target, seeds, parallel=parallel))
    if not side.stable:
        # A known instability must not shelter a new one that the first seeds happen to miss.
        side = _with(side, render_seeds(tree, target, _FURTHER_SEEDS, parallel=parallel))
    return side


def _prompt_is_steady(rendering: Rendering) -> bool:
    return all(one.is_remark or one.part == "settings" for one in rendering.instabilities)


def sample_more_seeds(tree: Tree, target: Target, begun: Renderings) -> Renderings:
    """For a side that seems cured: a small set often has one order under two seeds."""
    return _with(begun, render_seeds(tree, target, _MORE_SEEDS, parallel=False))


def may_be_chance(base: Renderings, head: Renderings) -> bool:
    """The sides differ under base's masks, and one of them also differs from itself."""
    for label, new in relabelled(head, base).blocks.items():
        old = base.blocks.get(label)
        varies = old and not (are_alike(old.samples) and are_alike(new.samples))
        if old and varies and not are_alike_when_masked(old, new):
            return True
    return False


def sample_again(tree: Tree, target: Target, begun: Renderings) -> Renderings:
    """More renders under the first seed, to learn what varies that no seed decides."""
    return _with(begun, render_seeds(tree, target, SEEDS[:1] * 3, parallel=False))


def agree(base: Renderings, head: Renderings) -> bool:
    """Head agrees with itself and with base, so rendering base again cannot change the verdict."""
    if base.failures or head.failures or base.blocks.keys() != head.blocks.keys():
        return False
    return all(
        are_alike([base.blocks[label].samples[0], *rendering.samples])
        for label, rendering in head.blocks.items()
    )


def seems_cured(base: Renderings, head: Renderings) -> bool:
    return any(
        not base.blocks[label].stable and rendering.stable
        for label, rendering in relabelled(head, base).blocks.items()
        if label in base.blocks
    )


def needs_samples(base: Renderings, head: Renderings) -> bool:
    """Whether one render of a tree between the two could hide what head shows.

    One cannot show an instability, nor mask a value that changes on every run.
    """
    for label, rendering in relabelled(head, base).blocks.items():
        if label in base.blocks and worse_than(rendering, base.blocks[label]):
            return True
        if not are_alike(sample for sample in rendering.samples if sample.seed == SEEDS[0]):
            return True
    return False


def relabelled(side: Renderings, reference: Renderings) -> Renderings:
    """`side` with each agent under the label that it has in `reference`."""
    labels = paired_labels(
        {label: rendering.block for label, rendering in reference.blocks.items()},
        {label: rendering.block for label, rendering in side.blocks.items()},
    )
    blocks = {labels[label]: rendering for label, rendering in side.blocks.items()}
    own_first = sorted(blocks, key=bool)
    return msgspec.structs.replace(side, blocks={label: blocks[label] for label in own_first})


def _with(side: Renderings | None, renders: Sequence[Render]) -> Renderings:
    samples = {label: [*one.samples] for label, one in side.blocks.items()} if side else {}
    failures = dict(side.failures) if side else {}
    for render in renders:
        labels = paired_labels(
            {label: taken[0].block() for label, taken in samples.items()},
            {label: sample.block() for label, sample in render.samples.items()},
        )
        for label, sample in render.samples.items():
            samples.setdefault(labels[label], []).append(sample)
        failures = render.failures | failures
    every = [one for one in (side, *renders) if one]
    reads = [one.read for one in every if one.read is not None]
    return Renderings(
        contained=all(one.contained for one in every),
        refused=tuple(sorted({address for one in every for address in one.refused})),
        read=frozenset[str]().union(*reads) if len(reads) == len(every) else None,
        blocks={label: assess(taken) for label, taken in samples.items() if label not in failures},
        failures=failures,
        reached_outside=any(one.reached_outside for one in every),
        renders=(side.renders if side else 0) + len(renders),
    )
