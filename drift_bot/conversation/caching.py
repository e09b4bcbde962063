"""Findings on the cache: markers, lifetimes, and whether each request extends the last.

`impact` works out what a provider would cache. This module words what it finds.
"""

from collections.abc import Iterator
from typing import NamedTuple

from drift_bot.block import Block, Finding, Json, compact, distinct, edits, without, worst_first
from drift_bot.block.conversations import comparable_pairs
from drift_bot.dialects import CacheRequest
from drift_bot.impact import recurring
from drift_bot.impact.layout import Section, lay_out, lay_out_parts, stated_ttl
from drift_bot.impact.rules import Rules

_SECTIONS: dict[Section, str] = {
    "start": "the prompt",
    "tools": "the tools",
    "output-schema": "the output schema",
    "system": "the system prompt",
    "turns": "the turns",
}
_BROKEN_PARTS = _SECTIONS | {"start": "the settings", "turns": "the earlier turns"}
_NOTHING_CACHED = "the last cache marker is gone, so nothing is cached"


def cache_changes(base: Block, head: Block, rules: Rules) -> Iterator[Finding]:
    if base.later or head.later:
        yield from _prefix_changes(base, head, rules)
    weaker = list(recurring.weaker_caching(base, head, rules))
    # Later requests mostly repeat the first of each kind.
    for found in distinct(weaker, lambda each: (each.kind, each.section)):
        yield _weaker(found, base)
    if not weaker:
        yield from _other_marker_changes(base, head, rules)


def _prefix_changes(base: Block, head: Block, rules: Rules) -> Iterator[Finding]:
    requests = recurring.reuse_pairs(base, head, rules)
    broken = list(recurring.broken_prefixes(base, requests, rules))
    # Later requests mostly repeat the first of each kind, one place further on.
    for found in distinct(broken, lambda one: (one.new, one.continues, one.first_break.section)):
        yield _broken(found)
    goes_as_far = len(head.later) >= len(base.later)
    if not broken and goes_as_far and recurring.has_broken_prefix(base, rules):
        message = "requests now extend the ones before them, which they did not on base"
        yield Finding.of("prefix-mended", message)


def _broken(broken: recurring.BrokenPrefix) -> Finding:
    found = broken.first_break
    # A break costs nothing yet if base cached nothing.
    verdict = "unstable" if broken.base_cached else "interface"
    if not broken.new:
        verdict = "clean"
        rule, claim = "prefix-broken-base", "as on base, separate conversations do not start alike"
        if broken.continues:
            claim = "as on base, a request does not extend the one before it"
    elif broken.continues:
        rule, claim = "prefix-broken", "a request no longer extends the one before it"
    else:
        rule, claim = "prefix-not-shared", "separate conversations no longer start alike"
    return Finding.of(
        rule,
        f"{claim}: {found.place} is {found.kind}",
        # This leaves out the text, which can differ on every run and would then undo an acceptance.
        new=[found.place, found.kind, broken.continues],
        verdict=verdict,
        part=_BROKEN_PARTS[found.section],
        edits=() if found.kind == "moved" else edits(found.old, found.new),
    )


def _weaker(weaker: recurring.WeakerCaching, base: Block) -> Finding:
    if weaker.kind == "off":
        if markers := _distinct_markers(base):
            return Finding.of("marker-lost", _NOTHING_CACHED, markers)
        return Finding.of("caching-off", "the request turns caching off")
    if weaker.kind == "shorter":
        old, new = recurring.duration(weaker.old_ttl), recurring.duration(weaker.new_ttl)
        return Finding.of("lifetime-shorter", "the cache's lifetime is shorter", old, new)
    claim = "cache markers cover"
    if weaker.kind == "unshared":
        claim = "separate conversations can share"
    old = ", ".join(each.place for each in weaker.old.segments if each.marker)
    new = ", ".join(each.place for each in weaker.new.segments if each.marker)
    return Finding.of("marker-earlier", f"{claim} less of {_SECTIONS[weaker.section]}", old, new)


def _other_marker_changes(base: Block, head: Block, rules: Rules) -> Iterator[Finding]:
    """Report the changes to markers that lose no cache hit in the recording."""
    # A saved tool list says nothing of the request, so it cannot have lost what a request had.
    both = base.request and head.request
    had = _distinct_markers(base if both else _bare(base))
    if had and _marker_places(base, rules) and not _marker_places(head, rules):
        if both or rules.survives == "blocks":
            message = "the last cache marker is gone, though this model caches without markers"
            yield Finding.of("marker-lost", message, had, verdict="interface")
        else:
            yield Finding.of("marker-lost", _NOTHING_CACHED, had)
        return
    # A lifetime is longer if it is shorter with the sides swapped.
    for each in recurring.weaker_caching(head, base, rules):
        if each.kind == "shorter":
            message = "the cache's lifetime is longer, which can make each write dearer"
            old, new = recurring.duration(each.new_ttl), recurring.duration(each.old_ttl)
            yield Finding.of("lifetime-longer", message, old, new)
    pairs = [(old.block, new.block) for old, new in comparable_pairs(base, head)]
    changes = [_marker_change(*pair, rules) for pair in pairs or [(_bare(base), _bare(head))]]
    yield from worst_first(filter(None, changes))[:1]


def _bare(block: Block) -> Block:
    """Leave out the request, so that a block can be compared with a saved tool list."""
    return Block(block.items, block.tools, block.breakpoints)


def _marker_change(base: Block, head: Block, rules: Rules) -> Finding | None:
    old, new = _marker_places(base, rules), _marker_places(head, rules)
    had, has = marker_outline(base, rules), marker_outline(head, rules)
    # An edit before a marker changes its place, but not its outline.
    if old == new or had == has:
        return None
    # Either of these can cost a hit that no recording shows, as on a prompt that varies by user.
    if base.request and len(has) < len(had):
        return Finding.of("marker-changed", "a cache marker is gone", old, new)
    if had and {each.fields for each in has} != {each.fields for each in had}:
        return Finding.of("marker-changed", "a cache marker has other fields", old, new)
    message = "cache markers moved or changed" if old else "cache markers added"
    return Finding.of("marker-moved", message, old, new)


def _marker_places(block: Block, rules: Rules) -> list[list[Json]]:
    """List each marker of one request, after the place that it closes."""
    return [[each.place, each.marker] for each in lay_out(block, rules).segments if each.marker]


def _distinct_markers(block: Block) -> list[Json]:
    found = [each.marker for each in block.breakpoints]
    if block.form:
        found.append(CacheRequest(block.form).marker)
        found += [part.marker for part in block.prompt]
    return distinct(filter(None, found), compact)


class MarkerOutline(NamedTuple):
    """A marker, in terms that an edit before it does not change. Pins hold hashes of these."""

    section: Section
    from_end: int
    """How many parts of its section come after it."""
    ttl: int | None
    fields: str


def marker_outline(block: Block, rules: Rules) -> list[MarkerOutline]:
    layout = lay_out_parts(block, block.prompt, rules)
    sections = [each.section for each in layout.segments]
    found = []
    for index, segment in enumerate(layout.segments):
        if marker := segment.marker:
            ttl = layout.ttl_of(marker)
            if stated_ttl(marker):  # The default lifetime, written out, is no change.
                marker = without(marker, "ttl")
            fields = compact(marker, sort_keys=True).decode()
            from_end = sections[index + 1 :].count(segment.section)
            found.append(MarkerOutline(segment.section, from_end, ttl, fields))
    return found
