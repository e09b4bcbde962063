"""The ways in which head keeps missing a cache, and how much each one loses on a request.

Either a request does not extend the one before it, which is a break, or head asks the provider to
cache less than base did. All sizes here are bytes of the recorded requests.
"""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from statistics import fmean
from typing import Literal, NamedTuple

from drift_bot.block import Block, Json
from drift_bot.block.conversations import comparable_pairs, conversations, paired, recorded_requests
from drift_bot.core.process import raise_if_interrupted
from drift_bot.dialects import CacheRequest
from drift_bot.impact.layout import Layout, Section, Segment, lay_out, sections, shared_start
from drift_bot.impact.model import BreakKind, RequestReuse
from drift_bot.impact.rules import Rules

# Beside its own predecessor, a request can read what these many before it wrote.
_RECENT_REQUESTS = 24
# A marker that states no lifetime has this one at every provider that takes markers.
_MARKER_TTL = 300


class LostBytes(NamedTuple):
    """What one request no longer reads from the cache."""

    prefix: float = 0
    turns: float = 0
    """Of the recorded turns, leaving out those that `histories` counts."""
    histories: float = 0
    """The share of requests that lose all of their history, however long it has grown."""
    recorded_history: float = 0
    """What those histories come to in the recording."""


# One side against itself


class Break:
    """Where a request first departs from the one that it should extend."""

    def __init__(self, earlier: Layout, later: Layout, rules: Rules) -> None:
        index, self.offset = shared_start(earlier, later)
        had, has = earlier.segments[index:], later.segments[index:]
        order = sections(rules)
        self.kind = _kind_of_break(had, has, order)
        segment = had[0] if self.kind == "removed" else has[0]
        self.section, self.place = segment.section, segment.place
        self.old = "" if self.kind == "added" else _text(had[0], has)
        self.new = "" if self.kind == "removed" else _text(has[0], had)
        self.in_a_turn = segment.section == "turns" and bool(segment.data)
        in_section = [each.section == segment.section for each in earlier.segments]
        # How early the break is: by its section and the segments before it, and by those after it.
        self.position = order.index(segment.section), sum(in_section[:index])
        self.segments_lost = sum(in_section[index:])

    def is_earlier_than(self, other: "Break") -> bool:
        # Within a section by both counts, since one turn more or less would shift either alone.
        loses_more = self.section != other.section or self.segments_lost > other.segments_lost
        return self.position < other.position and loses_more


def _kind_of_break(had: list[Segment], has: list[Segment], order: Sequence[Section]) -> BreakKind:
    """Say what happened at a break, from the segments that each request has from there on."""
    if not had or not has:
        return "removed" if had else "added"
    if had[0].section != has[0].section:
        return "removed" if order.index(had[0].section) < order.index(has[0].section) else "added"
    was_sent_before = any(each.key == has[0].key for each in had)
    if any(each.key == had[0].key for each in has):
        return "moved" if was_sent_before else "added"
    return "removed" if was_sent_before else "changed"


def _text(segment: Segment, others: list[Segment]) -> str:
    """Show a segment. Its hidden part is shown only where the rest would look unchanged."""
    looks_alike = bool(others) and others[0].data == segment.data
    text = (segment.hidden if looks_alike or not segment.data else segment.data).decode()
    return str(json.loads(text)) if text.startswith('"') else text


class Reuse:
    """How much of one request a cache could read, given the `earlier` ones.

    The first of those is the one to extend. There are none for the very first request, nor for one
    whose history the provider holds.
    """

    def __init__(
        self, number: int, layout: Layout, earlier: list[Layout], rules: Rules, *, continues: bool
    ) -> None:
        self.number, self.layout, self.is_known = number, layout, bool(earlier)
        self.base: Reuse | None = None
        """For a request of head's, the same request on base."""
        self.continues = continues
        """It is a later request of a conversation. A first one should share only the prefix."""
        self.first_break: Break | None = None
        self.shared = self.read = 0
        """How much of it an earlier request began with too, and how much of that is cached."""
        self.read_if_unbroken = self.history = 0
        """What it would read with no break, and the size of the turns that it should repeat."""
        for other in earlier:
            _, shared = shared_start(other, layout)
            self.shared = max(self.shared, shared)
            self.read = max(self.read, _readable(other, layout, shared, rules))
        if earlier:
            previous = earlier[0]
            # A conversation's first request is expected to repeat only the prefix.
            old, new = previous.prefix, layout.prefix
            if continues:
                old, new = previous, layout
            count, _ = shared_start(old, new)
            if count < max(len(old.segments), len(new.prefix.segments)):
                self.first_break = Break(old, new, rules)
            # A new conversation that opens with the same turns could have read those too.
            if previous.keys_in("turns") == layout.keys_in("turns"):
                old = previous
            self.read_if_unbroken = _readable(previous, layout, old.size, rules)
            self.history = old.size - previous.prefix.size
        self.added = layout.size - layout.prefix.size - self.history
        """The size of its new turns."""
        self.share_read = round(self.read / max(1, layout.size), 4)

        kept = max(0, self.shared - layout.prefix.size)
        self.history_kept = None
        """The share of its history that comes before the first break."""
        if continues and self.history:
            self.history_kept = round(min(1, kept / self.history), 4)

    def row(self, rules: Rules) -> RequestReuse:
        return RequestReuse(
            request=self.number,
            base=self.base.share_read if self.base and self.base.is_known else None,
            head=self.share_read,
            tokens=rules.tokens(self.layout.size),
            first_break=self.first_break.place if self.first_break else None,
            change=self.first_break.kind if self.first_break else None,
            base_history=self.base.history_kept if self.base else None,
            head_history=self.history_kept,
        )


def _readable(earlier: Layout, later: Layout, shared: int, rules: Rules) -> int:
    """Count what `later` reads of the entries that `earlier` wrote, if `shared` bytes match."""
    limit = min(shared, earlier.cached, later.cached)
    if rules.survives == "blocks":
        block = rules.block_tokens * rules.bytes_per_token
        return round(limit // block * block)
    if rules.survives == "nothing" and earlier.automatic:
        return limit  # unpublished, so take the best case and never overstate a recurring loss
    return max((end for end in [*earlier.markers, earlier.cached] if end <= limit), default=0)


def _reuse_of(block: Block, rules: Rules) -> dict[int, Reuse]:
    """Hold each of a side's requests against those before it. They are numbered from 1."""
    sent = block.unmasked or block
    layouts = {each.number: lay_out(each.block, rules) for each in recorded_requests(sent)}
    found = {}
    opening: Layout | None = None
    for conversation in conversations(sent):
        # A conversation's first request is held against the first of the conversation before.
        previous, opening = opening, layouts[conversation[0].number]
        for index, each in enumerate(conversation):
            raise_if_interrupted()
            earlier = []
            if previous and not each.form.has_stored_history:
                recent = range(max(1, each.number - _RECENT_REQUESTS), each.number)
                earlier = [previous, *(layouts[number] for number in recent)]
            previous = layouts[each.number]
            found[each.number] = Reuse(each.number, previous, earlier, rules, continues=index > 0)
    return found


def lost_to_breaks(requests: list[Reuse], *, if_marked: bool = False) -> LostBytes:
    """Work out what an average one of `requests` loses to its first break.

    `if_marked` supposes that a marker closed each request's turns.
    """
    broken = [request for request in requests if request.first_break]
    # All of the history is lost, however long it grows, if the break stays at one turn. The same
    # holds if the break moves along, but always spoils the only turn that had a marker.
    places = {request.first_break and request.first_break.position for request in broken}
    by_markers = not if_marked and not any(request.layout.automatic for request in broken)
    reads_no_more = by_markers and len({request.read for request in broken}) == 1
    is_total = len(broken) > 1 and (len(places) == 1 or reads_no_more)
    if is_total:
        requests = list(dropwhile(lambda request: not request.first_break, requests))

    losses = []
    for request in requests:
        prefix_size, expected = request.layout.prefix.size, request.read_if_unbroken
        prefix = max(0, min(expected, prefix_size) - request.read)
        if request.first_break is None:
            losses.append(LostBytes())
        elif not request.continues or not (if_marked or request.layout.caches_history):
            losses.append(LostBytes(prefix))
        elif is_total or not request.first_break.in_a_turn:
            losses.append(LostBytes(prefix, histories=1, recorded_history=request.history))
        elif if_marked:
            losses.append(LostBytes(prefix, max(0, prefix_size + request.history - request.shared)))
        else:
            losses.append(LostBytes(prefix, max(0, expected - request.read - prefix)))
    return LostBytes(*map(fmean, zip(*losses, strict=True)))


# Head's breaks against base's


class BrokenPrefix(NamedTuple):
    """A request of head's that does not extend the one before it."""

    first_break: Break
    continues: bool
    new: bool
    """Base had no break there, or had one only further on."""
    base_cached: bool


def reuse_pairs(base: Block, head: Block, rules: Rules) -> list[Reuse]:
    """List head's requests in order, each linked to base's where there is one."""
    old, new = _reuse_of(base, rules), _reuse_of(head, rules)
    for had, has in paired(base, head):
        new[has.number].base = old.get(had.number)
    return [new[request.number] for request in recorded_requests(head)]


def broken_prefixes(base: Block, requests: list[Reuse], rules: Rules) -> Iterator[BrokenPrefix]:
    """Yield the breaks that are new, and those that base had too if they cost something."""
    # For a request that base never sent, base's last one of the same kind stands in.
    last_of_kind = {head.base.continues: head.base for head in requests[1:] if head.base}
    for head in requests:
        found = head.first_break
        before = head.base or last_of_kind.get(head.continues)
        if found is None or before is None:
            continue
        cached = max(before.layout.cached_prefix, head.layout.cached_prefix)
        if not head.continues and found.offset >= cached:
            continue  # text that varies by conversation belongs after the last marker
        new = before.first_break is None or found.is_earlier_than(before.first_break)
        new = new and not _is_bases_clock(found, base, rules)
        if new or head.read < head.read_if_unbroken:
            yield BrokenPrefix(found, head.continues, new, bool(before.layout.cached))


def has_broken_prefix(block: Block, rules: Rules) -> bool:
    return any(broken_prefixes(block, reuse_pairs(block, block, rules), rules))


def _is_bases_clock(found: Break, base: Block, rules: Rules) -> bool:
    """Whether base shows the time there too, and sent both its requests between two ticks."""
    only_digits_differ = re.sub(r"\d", "", found.old) == re.sub(r"\d", "", found.new)
    # A recording leaves no tick to chance in a time that is written in one of these ways.
    is_usual_clock = re.search(r"\d:\d\d:\d\d|\d{10}", found.old)
    if base.unmasked is None or is_usual_clock or not only_digits_differ:
        return False
    masked, sent = lay_out(base, rules), lay_out(base.unmasked, rules)
    return masked.keys_in(found.section) != sent.keys_in(found.section)


# What each side asks the provider to cache


class WeakerCaching(NamedTuple):
    """Head asks the provider to cache less than base did, or for a shorter time."""

    kind: Literal["off", "earlier", "unshared", "shorter"]
    """Nothing is cached; markers cover less; a new conversation can read less; or it expires."""
    section: Section
    lost: LostBytes
    old: Layout
    new: Layout
    old_ttl: int = 0
    new_ttl: int = 0


def weaker_caching(base: Block, head: Block, rules: Rules) -> Iterator[WeakerCaching]:
    """Find where head caches less than base, in each pair of requests or in two tool lists."""
    blocks = [(old.block, new.block) for old, new in comparable_pairs(base, head)]
    if not (base.request or head.request):
        blocks = [(base, head)]
    for before, after in blocks:
        old, new = lay_out(before, rules), lay_out(after, rules)
        # Where we cannot tell how the provider caches, base's markers show that it needs them.
        if old.markers and rules.survives != "blocks":
            if rules.survives == "nothing" or not before.request:
                old = _by_markers(old)
            if rules.survives == "nothing" or not after.request:
                new = _by_markers(new)
        retentions = [side.form and CacheRequest(side.form).retention for side in (before, after)]
        longest = rules.retention_seconds.get("24h")
        if longest and retentions == [None, "in_memory"]:
            # Unset, it is either, by the organisation's data retention policy.
            old = Layout(old.segments, old.automatic, longest)
        if old.cached and not new.cached:
            yield WeakerCaching("off", "start", _uncovered(old, new), old, new)
        elif old.cached:
            yield from _less_covered(old, new, rules)


def _by_markers(layout: Layout) -> Layout:
    """Suppose that only what a marker covers is cached."""
    return Layout(layout.segments, False, layout.default_ttl)


def _less_covered(old: Layout, new: Layout, rules: Rules) -> Iterator[WeakerCaching]:
    """Find markers that cover less than they did, or that last a shorter time."""
    if section := _first_less_covered(old, new, rules):
        yield WeakerCaching("earlier", section, _uncovered(old, new), old, new)
    elif old.caches_history and rules.survives != "blocks":
        # A new conversation can read only an entry that ends before the turns.
        had, has = _by_markers(old.prefix), _by_markers(new.prefix)
        if section := _first_less_covered(had, has, rules):
            yield WeakerCaching("unshared", section, _uncovered(had, has), old, new)
    for ttl in sorted(_lifetimes(old), reverse=True):
        if shorter := [other for other in _lifetimes(new) if other < ttl]:
            had, has = _lasting(old, ttl), _lasting(new, ttl)
            if section := _first_less_covered(had, has, rules):
                lost = _uncovered(had, has)
                yield WeakerCaching("shorter", section, lost, old, new, ttl, max(shorter))
                break


def _first_less_covered(old: Layout, new: Layout, rules: Rules) -> Section | None:
    for section in sections(rules):
        (had, left_before), (has, left_now) = old.coverage(section), new.coverage(section)
        # Both, since a section that merely shrank or grew would change either alone.
        if has < had and left_now > left_before:
            return section
    return None


def _uncovered(old: Layout, new: Layout) -> LostBytes:
    """Work out what `old` had cached and `new` has not."""
    prefix = max(0, min(old.cached_prefix, new.prefix.size) - new.cached_prefix)
    had, has = old.coverage("turns")[0], new.coverage("turns")[0]
    if old.caches_history and not new.caches_history:
        # The last turn is new, and so is never read.
        last = old.segments[-1].size if old.cached == old.size else 0
        return LostBytes(prefix, histories=1, recorded_history=max(0, had - last))
    return LostBytes(prefix, turns=max(0, had - has))


def _lifetimes(layout: Layout) -> set[int]:
    """List how long each of a request's cache entries lasts. An automatic one has no marker."""
    markers = [*layout.markers.values(), None] if layout.automatic else layout.markers.values()
    return {_lifetime(layout, marker) for marker in markers}


def _lifetime(layout: Layout, marker: Json) -> int:
    return layout.ttl_of(marker) or _MARKER_TTL


def _lasting(layout: Layout, ttl: int) -> Layout:
    """Keep only the cache entries that last at least `ttl` seconds."""
    segments = list(layout.segments)
    for index, segment in enumerate(segments):
        if segment.marker and _lifetime(layout, segment.marker) < ttl:
            segments[index] = segment._replace(marker=None)
    automatic = layout.automatic and _lifetime(layout, None) >= ttl
    return Layout(segments, automatic, layout.default_ttl)


def duration(seconds: int) -> str:
    count, unit = seconds / 60, "minute"
    if seconds % 3600 == 0:
        count, unit = seconds / 3600, "hour"
    return f"{count:g} {unit}" if count == 1 else f"{count:g} {unit}s"
