"""Lining up two renders, so that what is left between them is not of our own making."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import msgspec

from drift_bot.block.encoding import Json, compact, map_strings, strings
from drift_bot.block.finding import Finding, display_json
from drift_bot.block.model import Block
from drift_bot.block.request import SYSTEM_ROLES, Request, ScriptedCall, value_at
from drift_bot.dialects import ID_PATTERN, read
from drift_bot.dialects.parse import parse_requests
from drift_bot.render.masking import clock
from drift_bot.render.rendering import (
    SECOND_RUN,
    SEVERAL_CALLS,
    UNKNOWN_CALL,
    Ending,
    Renderings,
    Sample,
)
from drift_bot.render.script.identity import Identity, unique
from drift_bot.render.script.record import without_attachments

_LEAST_LIKENESS = 0.5


class _CallKey(NamedTuple):
    kind: str
    repeat: int
    """How many equal calls come before it in its turn."""
    arguments: bytes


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
        candidates = [pair for pair in product(new, old) if matches(*pair)]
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
    if partial and base.ending and head.ending and base.ending.kind == head.ending.kind:
        return None
    if head.ending and head.ending.kind != "own-limit":
        return head.ending
    # An update may mend a crash of base's. But a faster machine would have shown more of base.
    if base.ending and base.ending.kind == "busy":
        return base.ending
    return None


def on_the_same_day(sample: Sample, reference: Sample) -> Sample:
    """`sample` with the dates that `reference` has, if they differ because a midnight passed."""
    if sample.document == reference.document or not sample.when.may_span_midnight(reference.when):
        return sample
    ours, theirs = _dates(sample), _dates(reference)
    if len(ours) != len(theirs):
        return sample
    moved, dates = [], []
    for own, other in zip(ours, theirs, strict=True):
        if clock.are_a_day_apart(own, other):
            moved.append(own)
            dates.append(other)
        else:
            dates.append(own)
    if not any(sample.when.todays_dates(" ".join(moved))):
        return sample
    restored = iter(dates)
    document = map_strings(
        json.loads(sample.document), lambda text: clock.with_dates(text, restored)
    )
    return msgspec.structs.replace(sample, document=compact(document).decode())


def _dates(sample: Sample) -> list[str]:
    dates = []
    for _, text in strings(json.loads(sample.document)):
        dates += clock.dates_in(text)
    return dates


def requests_in_common(first: Sample, second: Sample) -> int | None:
    """How many requests can be compared, or None if all of both can.

    A request cannot be if our earlier replies to it were of another kind than to its counterpart.
    """
    ours, theirs = first.block().requests, second.block().requests
    if ours and theirs and first.course.depth != second.course.depth:
        deeper = max(first.course, second.course, key=lambda course: course.depth)
        return 1 if deeper.speaks_first else 0
    common = min(len(ours), len(theirs))
    for index in range(common):
        pair = ours[index], theirs[index]
        made_alike = _are_alike_replies(pair[0].earlier_calls, pair[1].earlier_calls)
        if not made_alike and not _are_alike_replies(*map(_passed_on, pair)):
            return index
        is_last = index + 1 == len(ours) == len(theirs)
        if not is_last and not _are_alike_replies(ours[index].calls, theirs[index].calls):
            return index + 1
    if len(ours) == len(theirs):
        return None
    shorter = first if len(ours) < len(theirs) else second
    return common if shorter.course.cut_short else None


def _passed_on(request: Request) -> list[ScriptedCall]:
    """Our calls to other agents that a request repeats. Some clients drop or replace ids."""
    turns = compact(read(request).turns).decode()
    if re.search(f"call_{ID_PATTERN}", turns):
        return [call for call in request.earlier_calls if str(call.id) in turns]
    return [call for call in request.earlier_calls if call.name in turns]


def _are_alike_replies(ours: Sequence[ScriptedCall], theirs: Sequence[ScriptedCall]) -> bool:
    """They are as many turns, and each turn has a call in common with its counterpart."""
    first, second = _by_turn(ours), _by_turn(theirs)
    if len(first) != len(second):
        return False
    return all(one & other for one, other in zip(first, second, strict=True))


def _by_turn(calls: Sequence[ScriptedCall]) -> list[set[str]]:
    turns: dict[str, set[str]] = {}
    for call in calls:
        turns.setdefault(_serial(call), set()).add(_kind(call))
    return list(turns.values())


def _serial(call: ScriptedCall) -> str:
    """The calls of one turn have it in common."""
    return "".join(re.findall(ID_PATTERN, call.id or ""))


def _kind(call: ScriptedCall) -> str:
    return call.name if call.valid else ""


def lined_up(base: Block, head: Block, common: int | None, *, same_depth: bool) -> list[Block]:
    """Both blocks as far as they can be compared, with the calls that differed marked as such."""
    blocks = [first_requests(base, common), first_requests(head, common)]
    if not (base.request and head.request):
        return blocks
    old, new = blocks
    return [_marked_against(old, new, same_depth), _marked_against(new, old, same_depth)]


def _marked_against(block: Block, other: Block, same_depth: bool) -> Block:
    counterparts: set[_CallKey] = set()
    for request in other.requests:
        counterparts.update(_keys(request.calls), _keys(request.earlier_calls))
    requests = []
    for request in block.requests:
        calls = _marked(request.calls, counterparts)
        earlier_calls = _marked(request.earlier_calls, counterparts)
        marked = replace(request, calls=calls, earlier_calls=earlier_calls)
        if not same_depth:
            # Whether a client shows its provider's name depends on how the run was isolated, and
            # some scan states hold their images whole.
            marked = without_attachments(replace(marked, host=None))
        requests.append(marked)
    if tuple(requests) == block.requests:
        return block
    return replace(parse_requests(requests), unmasked=block.unmasked)


def _keys(calls: Sequence[ScriptedCall]) -> Iterator[_CallKey]:
    seen: Counter[tuple[str, str, bytes]] = Counter()
    for call in calls:
        arguments = compact(call.arguments) if call.valid else b""
        same = _serial(call), _kind(call), arguments
        yield _CallKey(_kind(call), seen[same], arguments)
        seen[same] += 1


def _marked(calls: Sequence[ScriptedCall], others: set[_CallKey]) -> tuple[ScriptedCall, ...]:
    marked = []
    for call, key in zip(calls, _keys(calls), strict=True):
        if key in others or not others:
            marked.append(call)
        elif any((other.kind, other.repeat) == (key.kind, key.repeat) for other in others):
            marked.append(replace(call, compared="form"))
        else:
            marked.append(replace(call, compared="nothing"))
    return tuple(marked)


def new_failures(base: Sample, head: Sample) -> Iterator[Finding]:
    """Failing on our script is not `broken`, but head must get as far as base did."""
    old, new = base.course, head.course
    had, has = len(base.block().requests), len(head.block().requests)
    base_got_through = not (old.ending or old.crashed or old.cut_short)
    same_script = old.depth == new.depth
    if new.crashed and same_script and (base_got_through or has < had):
        yield _failure("no longer gets as far through its conversation", had, has)
    if not same_script:
        return
    called: set[str] = set()
    for request in base.block().requests:
        called.update(call.name for call in request.calls)
    for what in sorted(set(new.fails_on) - set(old.fails_on)):
        if what in called:
            yield _failure(f"no longer gets past a call to {what}", None, what)
        elif what in (UNKNOWN_CALL, SEVERAL_CALLS, SECOND_RUN) and called:
            yield _failure(f"no longer gets past {what}", None, what)
    if old.resumes and not (new.resumes or new.cut_short or SECOND_RUN in new.fails_on):
        yield _failure("no longer sends the earlier turns of a saved session", "resumed", "new")


def _failure(what: str, old: Json, new: Json) -> Finding:
    return Finding(
        rule="conversation-fails",
        verdict="interface",
        message=f"the program {what}",
        old=None if old is None else display_json(old),
        new=display_json(new),
    )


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
