"""Whether a block is the same in every process, and where and why it is not."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from drift_bot.block.edits import common_prefix_length
from drift_bot.block.encoding import Json, compact, strings
from drift_bot.block.instability import Instability, InstabilityCause, VaryingPart
from drift_bot.block.model import Block
from drift_bot.conversation.digest import shared_prefix
from drift_bot.core.process import raise_if_interrupted
from drift_bot.render.masking import blocks as masking
from drift_bot.render.masking.blocks import Mask
from drift_bot.render.masking.clock import MAY_HOLD_TIME, RenderTime
from drift_bot.render.masking.variations import Variation
from drift_bot.render.pairing import first_requests, on_the_same_day, requests_in_common
from drift_bot.render.rendering import CHECKOUT_TOKEN, COMMIT_TOKEN, TREE_TOKEN, Rendering, Sample

_MOST_REPORTED = 100
_EXAMPLE_CHARS = 120
_TOKEN_CAUSES: dict[str, InstabilityCause] = {
    CHECKOUT_TOKEN: "working-folder",
    TREE_TOKEN: "working-folder",
    COMMIT_TOKEN: "commit-id",
}


def assess(samples: Sequence[Sample]) -> Rendering:
    first = samples[0]
    samples = (first, *(on_the_same_day(sample, first) for sample in samples[1:]))
    found = _instabilities(samples)
    reported = {(one.tool, one.pointer) for one in found}
    remarks = [one for one in _remarks(first) if (one.tool, one.pointer) not in reported]
    return Rendering(
        samples=samples,
        stable=not found,
        instabilities=(*found, *remarks)[:_MOST_REPORTED],
        shows_date=any(first.when.todays_dates(first.document)),
    )


def masked(rendering: Rendering) -> Block:
    """The block, without the values that differ between its runs under one hash seed."""
    return _mask(rendering.samples)(rendering.block, rendering.samples[0].when)


def masked_pair(base: Rendering, head: Rendering) -> tuple[Block, Block]:
    """Both blocks under base's masks. Head's own could hide what the update changed."""
    sample = head.samples[0]
    if head.stable and not are_alike([sample, base.samples[0]]) and not are_alike(head.samples):
        # What varies among head's own turns is no drift, such as a tool's rare slow answer.
        sample = next((one for one in head.samples if masks_fit(base, [one])), sample)
    sample = on_the_same_day(sample, base.samples[0])
    ticks = any(one.cause == "timestamp" for one in head.instabilities) or bool(
        _mask(head.samples).others
    )
    when = replace(sample.when, shows_clock=ticks)
    return masked(base), _mask(base.samples)(sample.block(), when)


def masked_again(block: Block, head: Rendering) -> Block:
    """For a head that differs from base: without its own varying values too.

    Or its findings would differ on every run, and no acceptance could ever hold.
    """
    return replace(_mask(head.samples), dates=set())(block, head.samples[0].when)


def masks_fit(rendering: Rendering, samples: Iterable[Sample]) -> bool:
    """Whether its masks leave no difference between its own block and these."""
    mask, own = _mask(rendering.samples), _sent(masked(rendering))
    return all(_sent(mask(sample.block(), sample.when)) == own for sample in samples)


def _sent(block: Block) -> bytes:
    """What the program sent. Our calls to other agents, which a block also holds, may race."""
    requests = [[one.body, one.headers, one.host, one.path] for one in block.requests]
    return compact([block.items, block.instructions, requests])


def are_alike(samples: Iterable[Sample]) -> bool:
    different = {sample.document: sample for sample in samples}.values()
    return len(different) == 1 or len({_sent(sample.block()) for sample in different}) == 1


def worse_than(head: Rendering, base: Rendering) -> tuple[Instability, ...]:
    """Where head differs from itself between processes, and base did not."""
    # A fixed text can pass for the current time. It is fixed if it was there at base's time too.
    if head.stable or are_alike([*head.samples, base.samples[0]]):
        return ()
    head_tools: set[str] = set()
    for block in (head.block, *head.block.later):
        head_tools.update(tool.name for tool in block.tools)
    had, has = _instabilities(base.samples), _instabilities(head.samples)
    known, remaining = set(map(_place, had)), set(map(_place, has))
    # Where a tool or a parameter was renamed, base's instability is head's under another name.
    moved = Counter(_kind(one, head_tools) for one in had if _place(one) not in remaining)
    base_tools = {tool.name for tool in base.block.tools}
    new = []
    for one in has:
        counterpart = _kind(one, base_tools)
        if _place(one) in known:
            continue
        if moved[counterpart] > 0:
            moved[counterpart] -= 1
        else:
            new.append(one)
    return tuple(new[:_MOST_REPORTED])


def _kind(instability: Instability, known_tools: set[str]) -> tuple[object, ...]:
    """Without its pointer, and without its tool's name if the other side does not know that."""
    tool = instability.tool if instability.tool in known_tools else None
    return _cause(instability), instability.part, tool


def _cause(instability: Instability) -> InstabilityCause:
    """Chance can make a short random id look like a word."""
    return "unknown" if instability.cause == "random-id" else instability.cause


def _place(instability: Instability) -> tuple[object, ...]:
    pointer = re.sub(r"/\d+(?=/|$)", "/#", instability.pointer or "")
    return _cause(instability), instability.part, instability.tool, pointer


def _by_hash_seed(samples: Sequence[Sample]) -> list[tuple[list[Block], RenderTime]]:
    """Each seed's blocks, as far as they were given the same calls as the first sample."""
    groups: dict[int, tuple[list[Block], RenderTime]] = {}
    for sample in samples[:1] if are_alike(samples) else samples:
        block = first_requests(sample.block(), requests_in_common(samples[0], sample))
        groups.setdefault(sample.seeds.hash, ([], sample.when))[0].append(block)
    return list(groups.values())


@functools.lru_cache(maxsize=32)
def _mask(samples: tuple[Sample, ...]) -> Mask:
    mask = Mask()
    (blocks, when), *others = _by_hash_seed(samples)
    if len(blocks) > 1:
        mask.learn(blocks, when, "other random numbers")
    same_seeds = [sample for sample in samples if sample.seeds == samples[0].seeds]
    mask.learn(_by_hash_seed(same_seeds)[0][0], when, "the same seeds")
    for blocks, when in others:
        mask.learn(blocks, when, "another hash seed")
    return mask


@functools.lru_cache(maxsize=32)
def _instabilities(samples: tuple[Sample, ...]) -> tuple[Instability, ...]:
    groups = _by_hash_seed(samples)
    found: list[Instability] = []
    for blocks, when in groups:
        found += _among(blocks, when, every_run=True)
    if len(groups) > 1:
        every_run = {(one.tool, one.pointer) for one in found}
        firsts = [_mask(samples)(blocks[0], when) for blocks, when in groups]
        found += [
            one
            for one in _among(firsts, groups[0][1], every_run=False)
            if one.cause == "set-order" or (one.tool, one.pointer) not in every_run
        ]
    if not found and len({sample.block().data for sample in samples}) > 1:
        found.append(Instability(cause="unknown"))
    by_place: dict[object, Instability] = {}
    for one in found:
        by_place.setdefault((one.tool, one.pointer, one.every_run, _cause(one)), one)
    return tuple(by_place.values())


def _among(blocks: list[Block], when: RenderTime, *, every_run: bool) -> Iterator[Instability]:
    """What varies in the prefix that processes would share. A conversation's turns are its own."""
    seen: set[tuple[bytes, ...]] = set()
    for requests in masking.by_request(blocks):
        raise_if_interrupted()
        if (listed := tuple(block.data for block in requests)) not in seen:
            seen.add(listed)
            if order := masking.order_variation(requests):
                yield _instability(order, None, every_run=every_run, in_tools=True)
            for (tool, _), found in masking.tool_variations(requests, when):
                yield from (_instability(one, tool, every_run=every_run) for one in found)
        for one in masking.any_variations([_prefix(block) for block in requests], when):
            yield _instability(one, None, every_run=every_run)


def _prefix(block: Block) -> Json:
    """A header's items are sorted, since their order means nothing to a provider."""
    if not block.request:
        return shared_prefix(block)
    sent = block.request.headers.items()
    headers = {name: ",".join(sorted(map(str.strip, value.split(",")))) for name, value in sent}
    return shared_prefix(block) | {"headers": headers}


def _instability(
    variation: Variation, tool: str | None, *, every_run: bool = False, in_tools: bool = False
) -> Instability:
    texts = list(dict.fromkeys(map(_as_text, variation.values)))
    start = max(0, common_prefix_length(*texts) - _EXAMPLE_CHARS // 2) if len(texts) > 1 else 0
    return Instability(
        cause=variation.cause,
        part="tools" if tool is not None or in_tools else _part(variation.pointer),
        tool=tool,
        pointer=variation.pointer or None,
        every_run=every_run,
        examples=tuple(_excerpt(text, start) for text in texts[:2]),
    )


def _as_text(value: Json) -> str:
    return value if isinstance(value, str) else compact(value).decode()


def _part(pointer: str) -> VaryingPart:
    key = pointer.split("/")[1] if pointer else ""
    if key == "system":
        return "system"
    return "instructions" if key == "instructions" else "settings"


def _excerpt(text: str, start: int) -> str:
    end = start + _EXAMPLE_CHARS
    return ("…" if start else "") + text[start:end] + ("…" if len(text) > end else "")


def _remarks(sample: Sample) -> Iterator[Instability]:
    """What one sample shows will differ on another day, machine or commit."""
    block = sample.block()
    parts: list[tuple[str | None, Json]] = [(tool.name, tool.value) for tool in block.tools]
    for tool, value in [*parts, (None, shared_prefix(block))]:
        whole = compact(value).decode()
        if not (MAY_HOLD_TIME.search(whole) or any(token in whole for token in _TOKEN_CAUSES)):
            continue
        for at, text in strings(value):
            if today := next(sample.when.todays_dates(text), None):
                yield _instability(Variation(at, "date", [today]), tool)
            for cause in dict.fromkeys(c for token, c in _TOKEN_CAUSES.items() if token in text):
                yield _instability(Variation(at, cause, [text]), tool)
