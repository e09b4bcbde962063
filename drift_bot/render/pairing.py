"""Lining up two renders, so that what is left between them is not of our own making."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace

import msgspec

from drift_bot.block.encoding import compact
from drift_bot.block.model import Block
from drift_bot.block.request import SYSTEM_ROLES, Request, ScriptedCall, value_at
from drift_bot.dialects import read
from drift_bot.dialects.parse import parse_requests
from drift_bot.render.masking import clock
from drift_bot.render.masking.variations import map_strings, strings
from drift_bot.render.rendering import Ending, Renderings, Sample
from drift_bot.render.script.identity import Identity, unique
from drift_bot.render.script.roster import holds

_LEAST_LIKENESS = 0.5


def paired_labels(reference: Mapping[str, Block], other: Mapping[str, Block]) -> dict[str, str]:
    """A new label for each of `other`'s: that of the same agent in `reference`, if it has one.

    A label from a prompt's first words changes with them, and agents that run at once can swap.
    """
    if reference.keys() == other.keys() == {""} or not all(one.request for one in other.values()):
        return {label: label for label in other}
    old = {label: Identity.of(block) for label, block in reference.items()}
    new = {label: Identity.of(block) for label, block in other.items()}
    pairs: dict[str, str] = {}

    def pair_where(matches: Callable[[str, str], bool]) -> None:
        candidates = [(theirs, ours) for theirs in new for ours in old if matches(theirs, ours)]
        candidates.sort(key=lambda pair: -new[pair[0]].likeness(old[pair[1]]))
        for theirs, ours in candidates:
            if theirs not in pairs and ours not in pairs.values():
                pairs[theirs] = ours

    swapped = "" in old and "" in new and new[""] in old.values() and old[""] in new.values()
    pair_where(lambda theirs, ours: theirs == ours == "" and not swapped)
    pair_where(lambda theirs, ours: theirs == ours and new[theirs] == old[ours])
    pair_where(lambda theirs, ours: new[theirs] == old[ours])
    pair_where(lambda theirs, ours: theirs == ours)
    pair_where(lambda theirs, ours: new[theirs].likeness(old[ours]) >= _LEAST_LIKENESS)
    for label in new:
        if label not in pairs:
            pairs[label] = unique(label, {*old, *pairs.values()})
    return pairs


def unfinished(base: Renderings, head: Renderings, partial: bool) -> Ending | None:
    """Why finding no difference between two sides is no evidence that there is none."""
    if head.ending is None or head.ending.kind == "own-limit":
        return None
    if partial and base.ending and base.ending.kind == head.ending.kind:
        return None
    return head.ending


def on_the_same_day(sample: Sample, reference: Sample) -> Sample:
    """`sample` with the dates that `reference` has, if they differ because a midnight passed."""
    if sample.document == reference.document or not sample.when.may_span_midnight(reference.when):
        return sample
    ours, theirs = _dates(sample), _dates(reference)
    if len(ours) != len(theirs):
        return sample
    moved = {a: b for a, b in zip(ours, theirs, strict=True) if clock.are_a_day_apart(a, b)}
    if not any(next(sample.when.todays_dates(written), None) for written in moved):
        return sample
    restored = iter(b if moved.get(a) == b else a for a, b in zip(ours, theirs, strict=True))
    document = map_strings(
        json.loads(sample.document), lambda text: clock.with_dates(text, restored)
    )
    return msgspec.structs.replace(sample, document=compact(document).decode())


def _dates(sample: Sample) -> list[str]:
    texts = strings(json.loads(sample.document))
    return [written for _, text in texts for written in clock.dates_in(text)]


def requests_in_common(first: Sample, second: Sample) -> int | None:
    """How many requests can be compared, or None if all of both can.

    A request cannot be if its history holds other calls of ours than its counterpart's does.
    """
    ours, theirs = first.block().requests, second.block().requests
    common = min(len(ours), len(theirs))
    for index in range(common):
        if _made(ours, index) != _made(theirs, index) and _held(ours, index) != _held(
            theirs, index
        ):
            return index
    if len(ours) == len(theirs):
        return None
    shorter = first if len(ours) < len(theirs) else second
    return common if shorter.cut_short or _made(ours, common) != _made(theirs, common) else None


def _calls_before(requests: tuple[Request, ...], index: int) -> list[ScriptedCall]:
    to_others = requests[min(index, len(requests) - 1)].earlier_calls
    return [*to_others, *(call for request in requests[:index] for call in request.calls)]


def _kind(call: ScriptedCall) -> str:
    return call.name if call.valid else ""


def _made(requests: tuple[Request, ...], index: int) -> list[str]:
    return [_kind(call) for call in _calls_before(requests, index)]


def _held(requests: tuple[Request, ...], index: int) -> list[str]:
    turns = compact(read(requests[index]).turns).decode()
    return [_kind(call) for call in _calls_before(requests, index) if holds(turns, call)]


def first_requests(block: Block, count: int | None) -> Block:
    """With a count of 0, the first request without its turns."""
    if count is None or not block.request:
        return block
    requests = block.requests[:count] or (_without_turns(block.request),)
    unmasked = block.unmasked and first_requests(block.unmasked, count)
    return replace(parse_requests(requests), unmasked=unmasked)


def _without_turns(request: Request) -> Request:
    form = read(request)
    system = [turn for turn in form.turns if value_at(turn, "role") in SYSTEM_ROLES]
    body = request.body | {form.turns_key: system} if form.turns_key else request.body
    return replace(request, body=body, calls=(), earlier_calls=())
