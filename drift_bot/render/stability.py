"""Whether a side's block is the same in every process, and where and why it is not."""

import functools
import time
from collections.abc import Iterator, Sequence

import msgspec

from drift_bot.block.common_prefix import common_prefix_length
from drift_bot.block.encoding import Json, compact, pointer
from drift_bot.block.instability import Instability, InstabilityCause
from drift_bot.block.model import Block
from drift_bot.core.config.model import Target
from drift_bot.core.tree import Tree
from drift_bot.render.masking.blocks import Mask, block_variations, parts
from drift_bot.render.masking.clock import MAY_HOLD_TIME, RenderTime
from drift_bot.render.sample import CHECKOUT_TOKEN, TREE_TOKEN, Sample
from drift_bot.render.sampling import take_samples

# Any seed reorders about half of all two-string sets. Of seeds 1 to 399, this one reordered the
# most of 40 everyday ones, such as {"asc", "desc"}: 32, alike on Python 3.11, 3.12 and 3.13.
SEEDS = (0, 212)

_MORE_SEEDS = (1, 2, 3, 4, 5, 6)
_EXTRA_ROUNDS = 2
_MOST_REPORTED = 100
_EXAMPLE_CHARS = 120


class Rendering(msgspec.Struct, frozen=True, kw_only=True):
    samples: tuple[Sample, ...]
    """The first is under seed 0."""
    stable: bool
    instabilities: tuple[Instability, ...] = ()
    """A stable side can have some too: today's date, or the working folder."""

    @property
    def block(self) -> Block:
        return _parsed(self.samples[0])


def sample_side(tree: Tree, target: Target, *, parallel: bool) -> Rendering:
    samples = take_samples(tree, target, SEEDS, parallel=parallel)
    if _compared(_parsed(samples[0])) != _compared(_parsed(samples[1])):
        # Wait for the next second, so that a timestamp is not blamed on the hash seed.
        time.sleep(min(1, max(0, samples[0].finished + 1 - time.time())))
        for _ in range(_EXTRA_ROUNDS):
            samples += take_samples(tree, target, SEEDS, parallel=parallel)
    return assess(samples)


def confirmed(tree: Tree, target: Target, rendering: Rendering) -> Rendering:
    """More seeds for a side that seems cured: a small set often has one order under two."""
    return assess([*rendering.samples, *take_samples(tree, target, _MORE_SEEDS, parallel=False)])


def assess(samples: Sequence[Sample]) -> Rendering:
    found: dict[tuple[str | None, str | None, bool], Instability] = {}
    for instability in _instabilities(samples):
        found.setdefault(
            (instability.tool, instability.pointer, instability.every_run), instability
        )
    reported = {key[:2] for key in found}
    remarks = [one for one in _remarks(samples[0]) if (one.tool, one.pointer) not in reported]
    return Rendering(
        samples=tuple(samples),
        stable=not found,
        instabilities=(*found.values(), *remarks)[:_MOST_REPORTED],
    )


def masked(block: Block, by: Rendering) -> Block:
    """`block` without the values that differ between `by`'s runs under one hash seed."""
    return block if by.stable else _mask(by.samples)(block)


def worse_than(head: Rendering, base: Rendering) -> tuple[Instability, ...]:
    """What makes head `unstable`: it differs from itself between processes, and base did not."""
    if head.stable or not base.stable:
        return ()
    # A fixed text can pass for the current time. It is fixed if it was there at base's time too.
    if all(_compared(_parsed(sample)) == _compared(base.block) for sample in head.samples):
        return ()
    return tuple(one for one in head.instabilities if not one.is_remark)


@functools.lru_cache(maxsize=8)
def _parsed(sample: Sample) -> Block:
    return sample.block()


def _compared(block: Block) -> bytes:
    return block.data + compact(parts(block).get(None))


def _render_time(sample: Sample) -> RenderTime:
    return RenderTime(sample.started, sample.finished)


def _by_seed(samples: Sequence[Sample]) -> list[tuple[list[Block], RenderTime]]:
    seeds = dict.fromkeys(sample.seed for sample in samples)
    groups = [[sample for sample in samples if sample.seed == seed] for seed in seeds]
    return [([_parsed(sample) for sample in group], _render_time(group[0])) for group in groups]


@functools.lru_cache(maxsize=4)
def _mask(samples: tuple[Sample, ...]) -> Mask:
    mask = Mask()
    for index, (blocks, when) in enumerate(_by_seed(samples)):
        mask.learn(blocks, when, other_seed=index > 0)
    return mask


def _instabilities(samples: Sequence[Sample]) -> Iterator[Instability]:
    agree = len({_compared(_parsed(sample)) for sample in samples}) == 1
    groups = _by_seed(samples[:1] if agree else samples)
    every_run = set()
    for blocks, when in groups:
        for tool, place in block_variations(blocks, when):
            every_run.add((tool, place.pointer))
            yield _instability(place.cause, tool, place.pointer, place.values, every_run=True)
    if agree:
        return
    firsts = [_mask(tuple(samples))(blocks[0]) for blocks, _ in groups]
    explained = bool(every_run)
    for tool, place in block_variations(firsts, groups[0][1]):
        explained = True
        if place.cause == "set-order" or (tool, place.pointer) not in every_run:
            yield _instability(place.cause, tool, place.pointer, place.values, every_run=False)
    if not explained:
        yield Instability(cause="unknown")


def _instability(
    cause: InstabilityCause, tool: str | None, at: str, values: Sequence[Json], *, every_run: bool
) -> Instability:
    texts = list(dict.fromkeys(v if isinstance(v, str) else compact(v).decode() for v in values))
    start = max(0, common_prefix_length(*texts) - _EXAMPLE_CHARS // 2) if len(texts) > 1 else 0
    examples = tuple(_excerpt(text, start) for text in texts[:2])
    return Instability(
        cause=cause, tool=tool, pointer=at or None, every_run=every_run, examples=examples
    )


def _excerpt(text: str, start: int) -> str:
    end = start + _EXAMPLE_CHARS
    return ("…" if start else "") + text[start:end] + ("…" if len(text) > end else "")


def _remarks(sample: Sample) -> Iterator[Instability]:
    """What one sample shows will differ on another day or another machine."""
    when = _render_time(sample)
    for key, value in parts(_parsed(sample)).items():
        tool = key[0] if key else None
        whole = compact(value).decode()
        if not (MAY_HOLD_TIME.search(whole) or CHECKOUT_TOKEN in whole or TREE_TOKEN in whole):
            continue
        for at, text in _strings(value):
            if today := next(when.todays_dates(text), None):
                yield Instability(cause="date", tool=tool, pointer=at, examples=(today,))
            if CHECKOUT_TOKEN in text or TREE_TOKEN in text:
                yield _instability("working-folder", tool, at, [text], every_run=False)


def _strings(value: Json, at: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield at, value
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _strings(item, at + pointer(step))
