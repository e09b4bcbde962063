"""How many renders a side takes, and under which seeds."""

import time
from collections.abc import Sequence

import msgspec

from drift_bot.block.model import Block
from drift_bot.core.config.model import Target
from drift_bot.core.tree import Tree
from drift_bot.render.pairing import paired_labels
from drift_bot.render.rendering import FIRST_SEEDS, Render, Rendering, Renderings, Seeds
from drift_bot.render.scheduling import render_seeds
from drift_bot.render.stability import (
    are_alike,
    assess,
    masked_pair,
    masks_fit,
    worse_than,
)

# Any seed reorders about half of all two-string sets. Of seeds 1 to 399, 212 reordered the most of
# 40 everyday ones, such as {"asc", "desc"}: 32, alike on Python 3.11, 3.12 and 3.13.
_SECOND_SEEDS = Seeds(hash=212, random=1)
# Shares one seed with each of the first two renders, and so tells which of them had an effect.
_THIRD_SEEDS = Seeds(hash=0, random=1)
# With 212, the first two reorder each of 50 everyday two-string sets on Python 3.11.
_MORE_SEEDS = tuple(Seeds(seed, seed) for seed in (85, 97, 2, 3, 4, 5))


def sample_once(tree: Tree, target: Target) -> Renderings:
    return _with(None, render_seeds(tree, target, [FIRST_SEEDS], parallel=False))


def sample_fully(
    tree: Tree, target: Target, *, parallel: bool, begun: Renderings | None = None
) -> Renderings:
    """Two renders if they agree, and otherwise as few more as show why they do not."""
    done = begun.renders if begun else 0
    if begun and done > 1:
        return begun
    side = _with(
        begun, render_seeds(tree, target, [FIRST_SEEDS, _SECOND_SEEDS][done:], parallel=parallel)
    )
    if all(are_alike(rendering.samples) for rendering in side.blocks.values()):
        return side
    # Wait for the next second, so that a timestamp is not blamed on the hash seed.
    last = max(rendering.samples[0].finished for rendering in side.blocks.values())
    time.sleep(min(1, max(0, last + 1 - time.time())))
    side = _with(side, render_seeds(tree, target, [_THIRD_SEEDS], parallel=False))
    if not all(map(_is_understood, side.blocks.values())):
        side = _with(side, render_seeds(tree, target, [FIRST_SEEDS] * 2, parallel=parallel))
    if not all(map(_has_steady_prompt, side.blocks.values())):
        # A known instability must not shelter a new one that the second seed happens to miss.
        side = _with(side, render_seeds(tree, target, _MORE_SEEDS[:2], parallel=parallel))
    return side


def _has_steady_prompt(rendering: Rendering) -> bool:
    return all(one.is_remark or one.part == "settings" for one in rendering.instabilities)


def _is_understood(rendering: Rendering) -> bool:
    """All that varies among three renders follows a seed, or is a time or an id."""
    if len(rendering.samples) < 3:
        return True  # an agent that only some random choices lead to
    first, second, third = rendering.samples[:3]
    if are_alike([first, third]) or are_alike([second, third]):
        return True
    return masks_fit(rendering, [second, third])


def sample_more_seeds(tree: Tree, target: Target, begun: Renderings) -> Renderings:
    """For a side that seems cured: a small set often has one order under two seeds."""
    return _with(begun, render_seeds(tree, target, _MORE_SEEDS, parallel=False))


def may_be_chance(base: Renderings, head: Renderings) -> bool:
    """The sides differ, and more renders of base may show that it differs so from itself."""
    for label, new in relabelled(head, base).blocks.items():
        old = base.blocks.get(label)
        if not old or masks_fit(old, new.samples[:1]):
            continue
        if not (masks_fit(old, old.samples) and masks_fit(new, new.samples)):
            return True
        # A tool that says heads or tails can say the same a few times running.
        before, after = masked_pair(old, new)
        rest_is_equal = _parts(before, results=False) == _parts(after, results=False)
        if rest_is_equal and _parts(before, results=True) != _parts(after, results=True):
            return True
    return False


def _parts(block: Block, *, results: bool) -> list[object]:
    """The tools' results in each request, or all else that its prompt holds."""
    found: list[object] = [block.data]
    for request in (block, *block.later):
        found += [part.content for part in request.prompt if (part.kind == "result") == results]
    return found


def sample_again(tree: Tree, target: Target, begun: Renderings) -> Renderings:
    """More renders under the first seeds, to learn what varies that no seed decides."""
    return _with(begun, render_seeds(tree, target, [FIRST_SEEDS] * 3, parallel=False))


def agree(base: Renderings, head: Renderings) -> bool:
    """Head is stable and equals base, so rendering base again cannot change the verdict."""
    if base.failures or head.failures or base.blocks.keys() != head.blocks.keys():
        return False
    for label, new in head.blocks.items():
        first = base.blocks[label].samples[0]
        if not are_alike([first, *(new.samples[:1] if new.stable else new.samples)]):
            return False
    return True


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
        if not are_alike(one for one in rendering.samples if one.seeds.hash == FIRST_SEEDS.hash):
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
    begun = side or Renderings(blocks={}, renders=0)
    samples = {label: [*one.samples] for label, one in begun.blocks.items()}
    failures = dict(begun.failures)
    for render in renders:
        labels = paired_labels(
            {label: taken[0].block() for label, taken in samples.items()},
            {label: sample.block() for label, sample in render.samples.items()},
        )
        for label, sample in render.samples.items():
            # Other random numbers may lead to other agents, which the other side may not meet.
            if labels[label] in samples or sample.seeds == FIRST_SEEDS:
                samples.setdefault(labels[label], []).append(sample)
        failures = render.failures | failures
    every = [one for one in (side, *renders) if one]
    reads = [one.read for one in every if one.read is not None]
    return Renderings(
        contained=all(one.contained for one in every),
        refused=tuple(sorted(set[str]().union(*(one.refused for one in every)))),
        read=frozenset[str]().union(*reads) if len(reads) == len(every) else None,
        blocks={label: assess(taken) for label, taken in samples.items() if label not in failures},
        failures=failures,
        reached_outside=any(one.reached_outside for one in every),
        renders=begun.renders + len(renders),
    )
