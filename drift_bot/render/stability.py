"""Whether a block is the same in every process, where and why it is not, and if that is new."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from drift_bot.block import (
    Block,
    Finding,
    Instability,
    InstabilityCause,
    Json,
    VaryingPart,
    children,
    common_prefix_length,
    compact,
    distinct,
    pointer,
    strings,
)
from drift_bot.conversation import shared_prefix
from drift_bot.render.masking.blocks import Mask, Place, Variation, block_variations, orderless
from drift_bot.render.masking.clock import MAY_HOLD_TIME, RenderTime
from drift_bot.render.masking.text import are_anagrams
from drift_bot.render.pairing import first_requests, on_the_same_day, requests_in_common
from drift_bot.render.rendering import CHECKOUT_TOKEN, COMMIT_TOKEN, TREE_TOKEN, Rendering, Sample

_MOST_REPORTED = 100
_EXAMPLE_CHARS = 120
_ANY_TOKEN = re.compile(f"{CHECKOUT_TOKEN}|{TREE_TOKEN}|{COMMIT_TOKEN}")
_PARTS: dict[str, VaryingPart] = {"system": "system", "instructions": "instructions"}
_RULES = {"tools": "tool-order", "system": "system-prompt", "instructions": "mcp-instructions"}
_PLACEHOLDER = r"<(?:timestamp|id|varies)>"
_MOST_WORDS_AROUND = 7  # enough for "The current date and time is"


def assess(samples: Sequence[Sample]) -> Rendering:
    """Judges whether the samples of one block agree, and says where they do not."""
    first = samples[0]
    samples = (first, *(on_the_same_day(sample, first) for sample in samples[1:]))
    found = _instabilities(samples)
    reported = {(item.tool, item.pointer) for item in found}
    remarks = [item for item in _remarks(first) if (item.tool, item.pointer) not in reported]
    return Rendering(
        samples=samples,
        stable=not found,
        instabilities=(*found, *remarks)[:_MOST_REPORTED],
        shows_date=any(first.when.todays_dates(first.document)),
    )


def masked(rendering: Rendering, sample: Sample | None = None) -> Block:
    """Gives its block, or another sample's, without what differs between its own runs."""
    sample = sample or rendering.first
    return _mask(rendering.samples)(sample.block(), sample.when)


def masked_pair(base: Rendering, head: Rendering) -> tuple[Block, Block]:
    """Gives both blocks under base's masks. Head's own could hide what the update changed."""
    sample = head.first
    if head.stable and not are_alike([sample, base.first]) and not are_alike(head.samples):
        # What varies among head's own turns is no drift, such as a tool's rare slow answer.
        sample = next((other for other in head.samples if masks_fit(base, [other])), sample)
    sample = on_the_same_day(sample, base.first)
    # If head shows no clock of its own, a time in it is fixed text, and must stay in sight.
    shows_clock = any(item.cause == "timestamp" for item in head.instabilities)
    shows_clock |= any(isinstance(place, int) for place in _mask(head.samples).places)
    when = sample.when._replace(shows_clock=shows_clock)
    return masked(base), _mask(base.samples)(sample.block(), when)


def masked_again(block: Block, head: Rendering) -> Block:
    """Also hides head's own varying values, in a block that differs from base's.

    Otherwise its findings would differ on every run, and no acceptance could ever hold.
    """
    return _mask(head.samples)(block, head.first.when, dates=False)


def masks_fit(rendering: Rendering, samples: Iterable[Sample], any_order: bool = False) -> bool:
    """Whether its masks leave no difference between its own block and these."""
    texts = [_sent(masked(rendering, sample)) for sample in (rendering.first, *samples)]
    return are_anagrams(texts) if any_order else len(set(texts)) == 1


def are_alike(samples: Iterable[Sample]) -> bool:
    """Whether the program sent the same in all of these samples."""
    different = {sample.document: sample for sample in samples}.values()
    return len(different) == 1 or len({_sent(sample.block()) for sample in different}) == 1


def _sent(block: Block) -> bytes:
    """Gives what the program sent. A block also holds our calls to other agents, which may race."""
    requests = [[sent.body, sent.headers, sent.host, sent.path] for sent in block.requests]
    return compact([block.items, block.instructions, requests])


def worse_than(head: Rendering, base: Rendering) -> tuple[Instability, ...]:
    """Finds where head differs from itself between processes, and base did not."""
    # A fixed text can pass for the current time. It is fixed if it was there at base's time too.
    if head.stable or are_alike([*head.samples, base.first]):
        return ()

    def where(item: Instability) -> tuple[object, ...]:
        return _cause(item), item.part, item.tool, re.sub(r"/\d+(?=/|$)", "/#", item.pointer or "")

    def kind(item: Instability, other_sides_tools: set[str]) -> tuple[object, ...]:
        return _cause(item), item.part, item.tool if item.tool in other_sides_tools else None

    base_tools = {tool.name for tool in base.block.tools}
    head_tools = set[str]()
    for block in (head.block, *head.block.later):
        head_tools.update(tool.name for tool in block.tools)
    had = _instabilities(base.samples)
    has = _instabilities(head.samples)
    known = set(map(where, had))
    remaining = set(map(where, has))
    # Where a tool or a parameter was renamed, base's instability is head's under another name.
    moved = Counter(kind(item, head_tools) for item in had if where(item) not in remaining)
    new = []
    for item in has:
        if where(item) not in known:
            moved[kind(item, base_tools)] -= 1
            if moved[kind(item, base_tools)] < 0:
                new.append(item)
    return tuple(new[:_MOST_REPORTED])


def _cause(instability: Instability) -> InstabilityCause:
    """Chance can make a short random id look like a word, so the two count as one cause."""
    return "unknown" if instability.cause == "random-id" else instability.cause


def _by_hash_seed(samples: Sequence[Sample]) -> list[tuple[list[Block], RenderTime]]:
    """Groups the blocks by hash seed, each cut to where it had the first sample's calls."""
    groups: dict[int, tuple[list[Block], RenderTime]] = {}
    for sample in samples[:1] if are_alike(samples) else samples:
        block = first_requests(sample.block(), requests_in_common(samples[0], sample))
        groups.setdefault(sample.seeds.hash, ([], sample.when))[0].append(block)
    return list(groups.values())


@functools.lru_cache(maxsize=32)
def _mask(samples: tuple[Sample, ...]) -> Mask:
    """Learns what varies under one hash seed. What follows that seed stays in sight."""
    mask = Mask()
    (blocks, when), *other_seeds = _by_hash_seed(samples)
    if len(blocks) > 1:
        # Both sides draw the same random numbers, so a mask for free text could only hide a change.
        mask.learn(blocks, when, skip=lambda varying: varying.cause == "unknown")
    same_seeds = [sample for sample in samples if sample.seeds == samples[0].seeds]
    mask.learn(_by_hash_seed(same_seeds)[0][0], when, skip=lambda _: False)
    for blocks, when in other_seeds:
        # There an index may stand for another item than it does in the render that is compared.
        mask.learn(blocks, when, skip=lambda varying: re.search(r"/\d+(/|$)", varying.pointer))
    return mask


@functools.lru_cache(maxsize=32)
def _instabilities(samples: tuple[Sample, ...]) -> tuple[Instability, ...]:
    """Finds what varies in the prefix that processes would share. The turns are not in it."""
    groups = _by_hash_seed(samples)
    found: list[Instability] = []
    for blocks, when in groups:
        for place, variation in block_variations(blocks, when, _prefix):
            found.append(_instability(place, variation, every_run=True))
    if len(groups) > 1:
        known = {(item.tool, item.pointer) for item in found}
        firsts = [_mask(samples)(blocks[0], when) for blocks, when in groups]
        for place, variation in block_variations(firsts, groups[0][1], _prefix):
            item = _instability(place, variation)
            if item.cause == "set-order" or (item.tool, item.pointer) not in known:
                found.append(item)
    if not found and len({sample.block().data for sample in samples}) > 1:
        found.append(Instability(cause="unknown"))
    return tuple(distinct(found, lambda one: (one.tool, one.pointer, one.every_run, _cause(one))))


def _prefix(block: Block) -> Json:
    """Gives all but the tools that processes would share in a provider's cache."""
    if not block.request:
        return shared_prefix(block)
    # The order of a header's items means nothing to a provider.
    sent = block.request.headers.items()
    headers = {name: ",".join(sorted(map(str.strip, value.split(",")))) for name, value in sent}
    return shared_prefix(block) | {"headers": headers}


def _instability(place: Place, variation: Variation, *, every_run: bool = False) -> Instability:
    texts = list(dict.fromkeys(map(_as_text, variation.values)))
    # The examples show the text around the first difference.
    start = max(0, common_prefix_length(*texts) - _EXAMPLE_CHARS // 2) if len(texts) > 1 else 0
    top_key = variation.pointer[1:].partition("/")[0]
    return Instability(
        cause=variation.cause,
        part=_PARTS.get(top_key, "settings") if isinstance(place, int) else "tools",
        tool=place[0] if isinstance(place, tuple) else None,
        pointer=variation.pointer or None,
        every_run=every_run,
        examples=tuple(_excerpt(text, start) for text in texts[:2]),
    )


def _as_text(value: Json) -> str:
    return value if isinstance(value, str) else compact(value).decode()


def _excerpt(text: str, start: int) -> str:
    end = start + _EXAMPLE_CHARS
    return ("…" if start else "") + text[start:end] + ("…" if text[end:] else "")


def _remarks(sample: Sample) -> Iterator[Instability]:
    """Finds what one sample shows will differ on another day, machine or commit."""
    block = sample.block()
    values: list[tuple[Place, Json]] = [((tool.name, 0), tool.value) for tool in block.tools]
    for place, value in [*values, (0, shared_prefix(block))]:
        whole = compact(value).decode()
        if not (MAY_HOLD_TIME.search(whole) or _ANY_TOKEN.search(whole)):
            continue
        for at, text in strings(value):
            if today := next(sample.when.todays_dates(text), None):
                yield _instability(place, Variation(at, "date", [today]))
            if CHECKOUT_TOKEN in text or TREE_TOKEN in text:
                yield _instability(place, Variation(at, "working-folder", [text]))
            if COMMIT_TOKEN in text:
                yield _instability(place, Variation(at, "commit-id", [text]))


def is_only_the_cure(
    findings: Iterable[Finding], cured: Iterable[Instability], base: Block, head: Block
) -> bool:
    """Whether all that an update changed was needed to end base's instabilities, `cured`.

    Both blocks are under base's masks.
    """
    places = [item for item in cured if not item.is_remark]
    for finding in findings:
        is_mild = finding.verdict in ("cosmetic", "interface")
        is_explained = is_mild and any(_is_at(finding, place) for place in places)
        if finding.verdict != "clean" and not is_explained:
            return False
    return all(_kept_the_rest(place, base, head) for place in places)


def _is_at(finding: Finding, place: Instability) -> bool:
    """Whether a finding is about the place of an instability, or a value around or in it."""
    if place.tool is None and place.part in _RULES:
        return finding.rule == _RULES[place.part]
    here, there = f"{finding.pointer or ''}/", f"{place.pointer or ''}/"
    is_nested = here.startswith(there) or there.startswith(here)
    return finding.tool == place.tool and is_nested and bool(finding.pointer or not place.pointer)


def _kept_the_rest(place: Instability, base: Block, head: Block) -> bool:
    """Whether head has all that base had at this place, but for the value that varied."""
    if place.part == "tools" and place.tool is None:
        return True  # their order
    old, new = _value_at(place, base), _value_at(place, head)
    if not isinstance(old, str) or not (isinstance(new, str) or re.search(_PLACEHOLDER, old)):
        return place.cause != "set-order" or orderless(old) == orderless(new)
    new = new if isinstance(new, str) else ""
    sentences = _sentences(old)
    holders = [sentence for sentence in sentences if re.search(_PLACEHOLDER, sentence)]
    if not holders:  # its words came in any order
        return _words(old) == _words(new) and len(sentences) == len(_sentences(new))
    # Other sentences must stay as they are. One that held the value may change by a few words.
    for sentence in sentences:
        if sentence not in holders:
            if sentence not in new:
                return False
            new = new.replace(sentence, "", 1)
    had, has = _words(" ".join(holders)), _words(new)
    return max((had - has).total(), (has - had).total()) <= _MOST_WORDS_AROUND * len(holders)


def _value_at(place: Instability, block: Block) -> Json:
    """Gives the value at a place. For a place in a prompt, that is the whole prompt's text."""
    tools = {tool.name: tool.value for tool in reversed(block.tools)}
    node = shared_prefix(block) if place.tool is None else tools.get(place.tool)
    if place.part in _PARTS:
        texts = strings((node or {}).get(place.part))
        return "\n".join(text for at, text in texts if not at.endswith(("/role", "/type")))
    for step in (place.pointer or "").split("/")[1:]:
        node = {pointer(key): item for key, item in children(node)}.get(f"/{step}")
    return node


def _sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?])\s+|\n+", text.strip())


def _words(text: str) -> Counter[str]:
    return Counter(re.findall(r"\w+", re.sub(_PLACEHOLDER, "", text)))
