"""Lining up two renders, so that what is left between them is not of our own making."""

import functools
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

import msgspec

from drift_bot.block import (
    SYSTEM_ROLES,
    Block,
    Finding,
    Request,
    ScriptedCall,
    compact,
    map_strings,
    strings,
    value_at,
)
from drift_bot.dialects import ID_PATTERN, parse_requests, read
from drift_bot.render import rendering
from drift_bot.render.masking import clock
from drift_bot.render.rendering import SECOND_RUN, Ending, Renderings, Sample
from drift_bot.render.script.identity import Identity, unique

_LEAST_LIKENESS = 0.5


def paired_labels(reference: Mapping[str, Block], other: Mapping[str, Block]) -> dict[str, str]:
    """Maps each label of `other` to that of the same agent in `reference`, or to a free one.

    A label from a prompt's first words changes with them, and agents that run at once can swap.
    """
    if reference.keys() == other.keys() == {""} or not all(new.request for new in other.values()):
        return {label: label for label in other}
    old = {label: Identity.of(block) for label, block in reference.items()}
    new = {label: Identity.of(block) for label, block in other.items()}
    swapped = "" in old and "" in new and new[""] in old.values() and old[""] in new.values()
    ranks = {}
    for theirs, ours in product(new, old):
        is_main = theirs == ours == "" and not swapped
        is_equal = new[theirs] == old[ours]
        likeness = new[theirs].likeness(old[ours])
        if is_equal or theirs == ours or likeness >= _LEAST_LIKENESS:
            ranks[theirs, ours] = is_main, is_equal, theirs == ours, likeness
    pairs: dict[str, str] = {}
    for theirs, ours in sorted(ranks, key=ranks.__getitem__, reverse=True):
        if theirs not in pairs and ours not in pairs.values():
            pairs[theirs] = ours
    for label in new:
        if label not in pairs:
            pairs[label] = unique(label, {*old, *pairs.values()})
    return pairs


def unfinished(base: Renderings, head: Renderings, partial: bool) -> Ending | None:
    """Gives the ending, if any, after which it proves nothing that two sides look alike."""
    if partial and base.ending and head.ending and base.ending.kind == head.ending.kind:
        return None
    if head.ending and head.ending.kind != "own-limit":
        return head.ending
    # An update may mend a crash of base's. But a faster machine would have shown more of base.
    if base.ending and base.ending.kind == "busy":
        return base.ending
    return None


def on_the_same_day(sample: Sample, reference: Sample) -> Sample:
    """Gives `sample` the dates of `reference`, if they differ because a midnight passed."""
    if sample.document == reference.document or not sample.when.may_span_midnight(reference.when):
        return sample
    ours, theirs = _dates(sample), _dates(reference)
    pairs = zip(ours, theirs, strict=False)
    moved = {own: other for own, other in pairs if clock.are_a_day_apart(own, other)}
    if len(ours) != len(theirs) or not any(sample.when.todays_dates(" ".join(moved))):
        return sample
    restore = functools.partial(clock.replace_timestamps, change=lambda day: moved.get(day, day))
    document = compact(map_strings(json.loads(sample.document), restore)).decode()
    return msgspec.structs.replace(sample, document=document)


def _dates(sample: Sample) -> list[str]:
    return clock.dates_in("\0".join(text for _, text in strings(json.loads(sample.document))))


def requests_in_common(first: Sample, second: Sample) -> int | None:
    """Says how many requests can be compared, or gives None if all of both can.

    The count stops where the script gave the two sides replies of different kinds, since what
    follows differs by our doing.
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
    """Gives our calls to other agents that a request repeats. Some clients replace the ids."""
    turns = compact(read(request).turns).decode()
    if re.search(f"call_{ID_PATTERN}", turns):
        return [call for call in request.earlier_calls if str(call.id) in turns]
    return [call for call in request.earlier_calls if call.name in turns]


def _are_alike_replies(ours: Sequence[ScriptedCall], theirs: Sequence[ScriptedCall]) -> bool:
    """Whether they are as many turns, and each shares a call with its counterpart."""
    first, second = _tools_by_turn(ours), _tools_by_turn(theirs)
    return len(first) == len(second) and all(map(set.intersection, first, second))


def _tools_by_turn(calls: Sequence[ScriptedCall]) -> list[set[str]]:
    turns: dict[str, set[str]] = {}
    for call in calls:
        turns.setdefault(_turn_of(call), set()).add(call.name if call.valid else "")
    return list(turns.values())


def _turn_of(call: ScriptedCall) -> str:
    """Gives the part of a call's id that it shares with the other calls of its turn."""
    return "".join(re.findall(ID_PATTERN, call.id or ""))


def lined_up(base: Block, head: Block, common: int | None, *, same_depth: bool) -> list[Block]:
    """Cuts both blocks to what can be compared, and marks the calls that only one was given."""
    old, new = first_requests(base, common), first_requests(head, common)
    if not (base.request and head.request):  # a tool list holds no calls
        return [old, new]
    return [_marked_against(old, new, same_depth), _marked_against(new, old, same_depth)]


def _marked_against(block: Block, other: Block, same_depth: bool) -> Block:
    """Marks each call that `other` was not given alike, so that its result is no drift."""
    from drift_bot.render.script.record import without_attachments  # only `capture` needs these

    counterparts: set[tuple[str, int, bytes]] = set()
    for request in other.requests:
        counterparts.update(_keys(request.calls), _keys(request.earlier_calls))
    same_tools = {key[:2] for key in counterparts}

    def marked(calls: Sequence[ScriptedCall]) -> tuple[ScriptedCall, ...]:
        found = []
        for call, key in zip(calls, _keys(calls), strict=True):
            if counterparts and key not in counterparts:
                call = replace(call, compared="form" if key[:2] in same_tools else "nothing")
            found.append(call)
        return tuple(found)

    requests = []
    for sent in block.requests:
        sent = replace(sent, calls=marked(sent.calls), earlier_calls=marked(sent.earlier_calls))
        if not same_depth:
            # Whether a client shows its provider's name depends on how the run was isolated, and
            # some scan states hold their images whole.
            sent = without_attachments(replace(sent, host=None))
        requests.append(sent)
    if tuple(requests) == block.requests:
        return block
    return replace(parse_requests(requests), unmasked=block.unmasked)


def _keys(calls: Sequence[ScriptedCall]) -> Iterator[tuple[str, int, bytes]]:
    """Gives each call's tool, how many equal calls come before it in its turn, and its arguments.

    All invalid calls count as equal.
    """
    seen: Counter[tuple[str, str, bytes]] = Counter()
    for call in calls:
        tool, arguments = (call.name, compact(call.arguments)) if call.valid else ("", b"")
        yield tool, seen[_turn_of(call), tool, arguments], arguments
        seen[_turn_of(call), tool, arguments] += 1


def new_failures(base: Sample, head: Sample) -> Iterator[Finding]:
    """Finds where head does not get as far through the script as base did."""
    old, new = base.course, head.course
    if old.depth != new.depth:
        return
    had, has = len(base.block().requests), len(head.block().requests)
    base_got_through = not (old.ending or old.crashed or old.cut_short)
    failure = functools.partial(Finding.of, "conversation-fails")
    if new.crashed and (base_got_through or has < had):
        yield failure("the program no longer gets as far through its conversation", had, has)
    called: set[str] = set()
    for request in base.block().requests:
        called.update(call.name for call in request.calls)
    for what in sorted(set(new.fails_on) - set(old.fails_on)):
        if what in called:
            yield failure(f"the program no longer gets past a call to {what}", new=what)
        elif what in (rendering.UNKNOWN_CALL, rendering.SEVERAL_CALLS, SECOND_RUN) and called:
            yield failure(f"the program no longer gets past {what}", new=what)
    if old.resumes and not (new.resumes or new.cut_short or SECOND_RUN in new.fails_on):
        message = "the program no longer sends the earlier turns of a saved session"
        yield failure(message, "resumed", "new")


def first_requests(block: Block, count: int | None) -> Block:
    """Cuts a block down to so many requests. For 0, it keeps the first without its turns."""
    if count is None or not (form := block.form):
        return block
    system = [turn for turn in form.turns if value_at(turn, "role") in SYSTEM_ROLES]
    body = form.request.body | ({form.turns_key: system} if form.turns_key else {})
    bare = replace(form.request, body=body, calls=(), earlier_calls=())
    unmasked = block.unmasked and first_requests(block.unmasked, count)
    return replace(parse_requests(block.requests[:count] or [bare]), unmasked=unmasked)
