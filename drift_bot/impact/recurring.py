"""The ways in which head keeps missing a cache, and how much each one loses on a request."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile
from statistics import fmean
from typing import Literal

from drift_bot.block.conversations import comparable_pairs, paired, recorded_requests
from drift_bot.block.encoding import Json
from drift_bot.block.model import Block
from drift_bot.dialects.settings import cache_request
from drift_bot.impact.layout import Layout, Section, lay_out, sections
from drift_bot.impact.reuse import Break, Reuse, reuse_of
from drift_bot.impact.rules import Rules

# A marker that states no lifetime has this one at every provider that takes markers.
_MARKER_TTL = 300
# A recording leaves no tick to chance in a time that is written so.
_USUAL_CLOCK = re.compile(r"\d:\d\d:\d\d|\d{10}")


@dataclass(frozen=True)
class LostBytes:
    """What one request no longer reads from the cache."""

    prefix: float = 0
    turns: float = 0
    """Of the recorded turns, leaving out those that `histories` counts."""
    histories: float = 0
    """The share of requests that lose all of their history, however long it has grown."""
    recorded_history: float = 0
    """What those histories come to in the recording."""


@dataclass(frozen=True)
class BrokenPrefix:
    """A request of head's that does not extend the one before it."""

    first_break: Break
    continues: bool
    new: bool
    base_cached: bool


@dataclass(frozen=True)
class WeakerCaching:
    """Head asks the provider to cache less than base did, or for a shorter time."""

    kind: Literal["off", "earlier", "unshared", "shorter"]
    section: Section
    lost: LostBytes
    old: Layout
    new: Layout
    old_ttl: int = 0
    new_ttl: int = 0


@dataclass(frozen=True)
class RequestPair:
    number: int
    """Of head's request."""
    base: Reuse | None
    head: Reuse


def reuse_pairs(base: Block, head: Block, rules: Rules) -> list[RequestPair]:
    old, new = reuse_of(base, rules), reuse_of(head, rules)
    requests = recorded_requests(head)
    partners = {b.number: a.number for a, b in paired(recorded_requests(base), requests)}
    return [
        RequestPair(each.number, old.get(partners.get(each.number, 0)), new[each.number])
        for each in requests
    ]


def broken_prefixes(base: Block, pairs: list[RequestPair], rules: Rules) -> Iterator[BrokenPrefix]:
    for pair in pairs:
        found = pair.head.first_break
        before = _counterpart(pair, pairs) if found else None
        if found is None or before is None:
            continue
        cached = max(before.layout.cached_prefix, pair.head.layout.cached_prefix)
        if not pair.head.continues and found.offset >= cached:
            continue  # text that varies by conversation belongs after the last marker
        new = before.first_break is None or found.is_earlier_than(before.first_break)
        new = new and not _is_bases_clock(found, base, rules)
        if new or pair.head.read < pair.head.read_if_unbroken:
            yield BrokenPrefix(found, pair.head.continues, new, bool(before.layout.cached))


def has_broken_prefix(block: Block, rules: Rules) -> bool:
    return any(broken_prefixes(block, reuse_pairs(block, block, rules), rules))


def lost_to_breaks(requests: list[Reuse], *, if_marked: bool = False) -> LostBytes:
    """The mean over `requests`. `if_marked` supposes that a marker closed each one's turns."""
    broken = [request for request in requests if request.first_break]
    # All of the history is lost, however long it grows, if the break stays at one turn. The same
    # holds if the break moves along, but always spoils the only turn that had a marker.
    places = {request.first_break and request.first_break.position for request in broken}
    by_markers = not if_marked and not any(request.layout.automatic for request in broken)
    reads_no_more = by_markers and len({request.read for request in broken}) == 1
    is_total = len(broken) > 1 and (len(places) == 1 or reads_no_more)
    if is_total:
        requests = list(dropwhile(lambda request: not request.first_break, requests))
    each = [_lost_to_break(request, if_marked, is_total) for request in requests] or [LostBytes()]
    return LostBytes(
        fmean(lost.prefix for lost in each),
        fmean(lost.turns for lost in each),
        fmean(lost.histories for lost in each),
        fmean(lost.recorded_history for lost in each),
    )


def weaker_caching(base: Block, head: Block, rules: Rules) -> Iterator[WeakerCaching]:
    """For each pair of requests, or for two tool lists."""
    blocks = [(old.block, new.block) for old, new in comparable_pairs(base, head)]
    if not base.request and not head.request:
        blocks = [(base, head)]
    for before, after in blocks:
        old, new = (_by_markers(block, before, rules) for block in (before, after))
        if _retention(before) is None and _retention(after) == "in_memory":
            # Unset, it is either, by the organisation's data retention policy.
            old = replace(old, default_ttl=rules.retention_seconds.get("24h", old.default_ttl))
        if old.cached and not new.cached:
            yield WeakerCaching("off", "start", _uncovered(old, new), old, new)
        elif old.cached:
            yield from _less_covered(old, new, rules)
            yield from _shorter_lived(old, new, rules)


def duration(seconds: int) -> str:
    count, unit = (seconds // 3600, "hour") if seconds % 3600 == 0 else (seconds / 60, "minute")
    return f"{count:g} {unit}" if count == 1 else f"{count:g} {unit}s"


def _retention(block: Block) -> str | None:
    return cache_request(block.form).retention if block.form else None


def _counterpart(pair: RequestPair, pairs: list[RequestPair]) -> Reuse | None:
    """For a request that base never sent, base's last one of the same kind stands in."""
    if pair.base:
        return pair.base
    alike = [
        each.base for each in pairs[1:] if each.base and each.base.continues == pair.head.continues
    ]
    return alike[-1] if alike else None


def _is_bases_clock(found: Break, base: Block, rules: Rules) -> bool:
    """Base may show the time too, and have sent both of its requests between two ticks."""
    only_digits_differ = re.sub(r"\d", "", found.old) == re.sub(r"\d", "", found.new)
    if base.unmasked is None or not only_digits_differ or _USUAL_CLOCK.search(found.old):
        return False
    masked, sent = lay_out(base, rules), lay_out(base.unmasked, rules)
    return masked.keys_in(found.section) != sent.keys_in(found.section)


def _lost_to_break(request: Reuse, if_marked: bool, is_total: bool) -> LostBytes:
    if request.first_break is None:
        return LostBytes()
    prefix_size, history = request.layout.prefix.size, request.history_if_unbroken
    expected = request.read_if_unbroken
    prefix = max(0, min(expected, prefix_size) - request.read)
    if not request.continues or not (if_marked or request.layout.caches_history):
        return LostBytes(prefix)
    if is_total or not request.first_break.in_a_turn:
        return LostBytes(prefix, histories=1, recorded_history=history)
    if if_marked:
        return LostBytes(prefix, turns=max(0, prefix_size + history - request.shared))
    return LostBytes(prefix, turns=max(0, expected - request.read - prefix))


def _by_markers(block: Block, base: Block, rules: Rules) -> Layout:
    """Where we cannot tell how the provider caches, base's markers show that it needs them."""
    layout = lay_out(block, rules)
    unknown = rules.survives == "nothing" or (rules.survives != "blocks" and not block.request)
    if unknown and lay_out(base, rules).markers:
        return replace(layout, automatic=False)
    return layout


def _less_covered(old: Layout, new: Layout, rules: Rules) -> Iterator[WeakerCaching]:
    if section := _first_less_covered(old, new, rules):
        yield WeakerCaching("earlier", section, _uncovered(old, new), old, new)
    elif old.caches_history and rules.survives != "blocks":
        # A new conversation can read only an entry that ends before the turns.
        had, has = (replace(layout.prefix, automatic=False) for layout in (old, new))
        if section := _first_less_covered(had, has, rules):
            yield WeakerCaching("unshared", section, _uncovered(had, has), old, new)


def _first_less_covered(old: Layout, new: Layout, rules: Rules) -> Section | None:
    for section in sections(rules):
        (had, left_before), (has, left_now) = _coverage(old, section), _coverage(new, section)
        # Both, since a section that merely shrank or grew would change either alone.
        if has < had and left_now > left_before:
            return section
    return None


def _coverage(layout: Layout, section: Section) -> tuple[int, int]:
    """How many of a section's bytes are cached, and how many are not."""
    start, end = layout.span(section)
    covered = max(0, min(layout.cached, end) - start)
    return covered, end - start - covered


def _uncovered(old: Layout, new: Layout) -> LostBytes:
    prefix = max(0, min(old.cached_prefix, new.prefix.size) - new.cached_prefix)
    turns = _coverage(old, "turns")[0] - _coverage(new, "turns")[0]
    if old.caches_history and not new.caches_history:
        return LostBytes(prefix, histories=1, recorded_history=_history_size(old))
    return LostBytes(prefix, turns=max(0, turns))


def _history_size(layout: Layout) -> int:
    """The cached turns but the last, which is new and so is never read."""
    last = layout.segments[-1].size if layout.cached == layout.size else 0
    return max(0, layout.cached - layout.prefix.size - last)


def _shorter_lived(old: Layout, new: Layout, rules: Rules) -> Iterator[WeakerCaching]:
    for old_ttl in sorted(_lifetimes(old), reverse=True):
        shorter = [ttl for ttl in _lifetimes(new) if ttl < old_ttl]
        if not shorter:
            continue
        had, has = _lasting(old, old_ttl), _lasting(new, old_ttl)
        if section := _first_less_covered(had, has, rules):
            lost = _uncovered(had, has)
            yield WeakerCaching("shorter", section, lost, old, new, old_ttl, max(shorter))
            return


def _lifetimes(layout: Layout) -> set[int]:
    markers = list(layout.markers.values())
    if layout.automatic:
        markers.append(None)
    return {_lifetime(layout, marker) for marker in markers}


def _lifetime(layout: Layout, marker: Json) -> int:
    return layout.ttl_of(marker) or _MARKER_TTL


def _lasting(layout: Layout, ttl: int) -> Layout:
    """With only the cache entries that last at least `ttl` seconds."""
    segments = list(layout.segments)
    for index, segment in enumerate(segments):
        if segment.marker and _lifetime(layout, segment.marker) < ttl:
            segments[index] = segment._replace(marker=None)
    automatic = layout.automatic and _lifetime(layout, None) >= ttl
    return replace(layout, segments=tuple(segments), automatic=automatic)
