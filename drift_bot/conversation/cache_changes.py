"""Findings on the cache: markers, lifetimes, and whether each request extends the last."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from drift_bot.block.conversations import comparable_pairs
from drift_bot.block.edits import edits
from drift_bot.block.encoding import Json, compact
from drift_bot.block.finding import Finding, display_json, worst_first
from drift_bot.block.model import Block
from drift_bot.block.verdict import Verdict
from drift_bot.dialects.settings import cache_request
from drift_bot.impact.layout import Layout, Section, lay_out, lay_out_parts, stated_ttl
from drift_bot.impact.recurring import (
    BrokenPrefix,
    WeakerCaching,
    broken_prefixes,
    duration,
    has_broken_prefix,
    reuse_pairs,
    weaker_caching,
)
from drift_bot.impact.rules import Rules

_SECTIONS: dict[Section, str] = {
    "start": "the prompt",
    "tools": "the tools",
    "output-schema": "the output schema",
    "system": "the system prompt",
    "turns": "the turns",
}

_BROKEN_PARTS = _SECTIONS | {"start": "the settings", "turns": "the earlier turns"}


class MarkerOutline(NamedTuple):
    """A marker, in terms that an edit before it does not change."""

    section: Section
    from_end: int
    ttl: int | None
    fields: str


def cache_changes(base: Block, head: Block, rules: Rules) -> Iterator[Finding]:
    yield from _prefix_changes(base, head, rules)
    weaker: dict[tuple[str, Section], WeakerCaching] = {}
    for each in weaker_caching(base, head, rules):
        weaker.setdefault((each.kind, each.section), each)
    yield from (_weaker(each, base) for each in weaker.values())
    if not weaker:
        yield from _other_marker_changes(base, head, rules)


def _marker_places(block: Block, rules: Rules) -> list[list[Json]]:
    """Each marker of one request, after the place that it closes."""
    segments = lay_out(block, rules).segments
    return [[each.place, each.marker] for each in segments if each.marker]


def _prefix_changes(base: Block, head: Block, rules: Rules) -> Iterator[Finding]:
    if not (base.later or head.later):
        return
    broken = list(broken_prefixes(base, reuse_pairs(base, head, rules), rules))
    # The first of each kind: later requests mostly repeat it one place further on.
    firsts: dict[tuple[bool, bool, Section], BrokenPrefix] = {}
    for each in broken:
        firsts.setdefault((each.new, each.continues, each.first_break.section), each)
    yield from map(_broken, firsts.values())
    if not broken and len(head.later) >= len(base.later) and has_broken_prefix(base, rules):
        message = "requests now extend the ones before them, which they did not on base"
        yield Finding(rule="prefix-mended", message=message)


def _broken(broken: BrokenPrefix) -> Finding:
    found = broken.first_break
    verdict: Verdict = "unstable" if broken.base_cached else "interface"
    if broken.new and broken.continues:
        rule, claim = "prefix-broken", "a request no longer extends the one before it"
    elif broken.new:
        rule, claim = "prefix-not-shared", "separate conversations no longer start alike"
    else:
        verdict, rule = "clean", "prefix-broken-base"
        claim = "as on base, separate conversations do not start alike"
        if broken.continues:
            claim = "as on base, a request does not extend the one before it"
    return Finding(
        rule=rule,
        verdict=verdict,
        message=f"{claim}: {found.place} is {found.kind}",
        part=_BROKEN_PARTS[found.section],
        # Not the text, which can differ on every run and would then undo an acceptance.
        new=display_json([found.place, found.kind, broken.continues]),
        edits=() if found.kind == "moved" else edits(found.old, found.new),
    )


def _weaker(weaker: WeakerCaching, base: Block) -> Finding:
    if weaker.kind == "off":
        if markers := _markers(base, with_request=True):
            return _marker_lost(markers, "unstable", "so nothing is cached")
        message = "the request turns caching off"
        return Finding(rule="caching-off", verdict="unstable", message=message)
    if weaker.kind == "shorter":
        old, new = duration(weaker.old_ttl), duration(weaker.new_ttl)
        return Finding(
            rule="lifetime-shorter",
            verdict="unstable",
            message="the cache's lifetime is shorter",
            old=display_json(old),
            new=display_json(new),
        )
    message = f"cache markers cover less of {_SECTIONS[weaker.section]}"
    if weaker.kind == "unshared":
        message = f"separate conversations can share less of {_SECTIONS[weaker.section]}"
    had, has = _marked_places(weaker.old), _marked_places(weaker.new)
    return Finding(rule="marker-earlier", verdict="unstable", message=message, old=had, new=has)


def _marked_places(layout: Layout) -> str:
    return display_json(", ".join(each.place for each in layout.segments if each.marker))


def _other_marker_changes(base: Block, head: Block, rules: Rules) -> Iterator[Finding]:
    # A saved tool list says nothing of the request, so it cannot have lost what a request had.
    both = base.request is not None and head.request is not None
    had = _markers(base, with_request=both)
    if had and _marker_places(base, rules) and not _marker_places(head, rules):
        if both or rules.survives == "blocks":
            yield _marker_lost(had, "interface", "though this model caches without markers")
        else:
            yield _marker_lost(had, "unstable", "so nothing is cached")
        return
    for each in weaker_caching(head, base, rules):
        if each.kind == "shorter":
            yield Finding(
                rule="lifetime-longer",
                verdict="interface",
                message="the cache's lifetime is longer, which can make each write dearer",
                old=display_json(duration(each.new_ttl)),
                new=display_json(duration(each.old_ttl)),
            )
    pairs = comparable_pairs(base, head)
    blocks = [(old.block, new.block) for old, new in pairs] or [(_bare(base), _bare(head))]
    changes = [found for pair in blocks if (found := _marker_change(*pair, rules))]
    yield from worst_first(changes)[:1]


def _marker_change(base: Block, head: Block, rules: Rules) -> Finding | None:
    old, new = _marker_places(base, rules), _marker_places(head, rules)
    if old == new:
        return None
    had, has = marker_outline(base, rules), marker_outline(head, rules)
    if had == has:
        return None
    found = Finding(
        rule="marker-moved",
        message="cache markers moved or changed" if old else "cache markers added",
        old=display_json(old),
        new=display_json(new),
    )
    # Either can cost a hit that no recording shows, such as on a prompt that varies by user.
    if base.request and len(has) < len(had):
        message = "a cache marker is gone"
    elif had and {each.fields for each in has} != {each.fields for each in had}:
        message = "a cache marker has other fields"
    else:
        return found
    return replace(found, rule="marker-changed", verdict="interface", message=message)


def marker_outline(block: Block, rules: Rules) -> list[MarkerOutline]:
    layout = lay_out_parts(block, block.prompt, rules)
    sections = [each.section for each in layout.segments]
    return [
        MarkerOutline(
            each.section,
            sections[index + 1 :].count(each.section),
            layout.ttl_of(each.marker),
            _other_fields(each.marker),
        )
        for index, each in enumerate(layout.segments)
        if each.marker
    ]


def _other_fields(marker: Json) -> str:
    if stated_ttl(marker):
        marker = {key: value for key, value in marker.items() if key != "ttl"}
    return compact(marker, sort_keys=True).decode()


def _bare(block: Block) -> Block:
    return Block(block.items, block.tools, block.breakpoints)


def _markers(block: Block, *, with_request: bool) -> list[Json]:
    found = [each.marker for each in block.breakpoints]
    if block.form and with_request:
        found.append(cache_request(block.form).marker)
        found += [part.marker for part in block.prompt]
    return [marker for marker in found if marker]


def _marker_lost(markers: list[Json], verdict: Verdict, effect: str) -> Finding:
    distinct = list({compact(marker): marker for marker in markers}.values())
    message = f"the last cache marker is gone, {effect}"
    return Finding(rule="marker-lost", verdict=verdict, message=message, old=display_json(distinct))
