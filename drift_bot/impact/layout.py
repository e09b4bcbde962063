"""One request, laid out in the order in which a provider's cache reads it."""

import re
from collections.abc import Iterator
from itertools import accumulate, chain, pairwise
from typing import Literal, NamedTuple

from drift_bot.block import (
    Block,
    Form,
    Json,
    PromptPart,
    Request,
    common_prefix_length,
    compact,
    value_at,
)
from drift_bot.core.config.tables import DeferredTools, PrefixPart
from drift_bot.dialects import CacheRequest, read, settings_of, without_usual
from drift_bot.impact.rules import Rules

Section = Literal["start", "turns"] | PrefixPart

_SECONDS = {"m": 60, "h": 3600}


class Segment(NamedTuple):
    """One tool, setting or part of the prompt. A cache `marker` closes an entry after it."""

    section: Section
    place: str
    data: bytes = b""
    hidden: bytes = b""
    """What the cache tells apart and we count no tokens for, such as a setting's value."""
    marker: Json = None

    @property
    def key(self) -> tuple[bytes, bytes]:
        return self.hidden, self.data

    @property
    def size(self) -> int:
        """The bytes that tokens are estimated from. In prose, a space joins the next word."""
        is_prose = self.section in ("system", "turns")
        return len(self.data) - is_prose * self.data.count(b" ")


class Layout:
    """A request as a row of segments. The prefix is all that comes before the turns.

    Sizes and offsets are in counted bytes, as `Segment.size` gives them.
    """

    def __init__(self, segments: list[Segment], automatic: bool, default_ttl: int | None) -> None:
        self.segments, self.default_ttl = segments, default_ttl
        self.automatic = automatic
        """The provider caches all of the request, with or without markers."""
        self.keys = [segment.key for segment in segments]
        self.ends = list(accumulate(segment.size for segment in segments))
        """The offset at which each segment ends."""
        self.size = self.ends[-1]
        self.settings = [segment.hidden for segment in segments if not segment.data]
        placed = zip(self.ends, segments, strict=True)
        self.markers = {end: segment.marker for end, segment in placed if segment.marker}
        """By the offset at which each one ends a cache entry."""
        section_ends = dict(zip((segment.section for segment in segments), self.ends, strict=True))
        self._spans = dict(zip(section_ends, pairwise([0, *section_ends.values()]), strict=True))
        self.cached = self.size if automatic else max(self.markers, default=0)
        """The size of what the provider is asked to cache."""
        before_turns = [segment for segment in segments if segment.section != "turns"]
        self.prefix: Layout = self
        if len(before_turns) < len(segments):
            self.prefix = Layout(before_turns, automatic, default_ttl)
        self.cached_prefix = min(self.cached, self.prefix.size)
        self.caches_history = automatic or self.cached > self.prefix.size

    @property
    def ttl(self) -> int | None:
        """The lifetime in seconds of the entry that holds the prefix."""
        end = max(self.prefix.markers, default=min(self.markers, default=0))
        return self.ttl_of(self.prefix.markers.get(end) or self.markers.get(end))

    @property
    def history_ttl(self) -> int | None:
        return self.ttl_of(self.markers.get(max(self.markers, default=0)))

    def keys_in(self, section: Section) -> list[tuple[bytes, bytes]]:
        return [each.key for each in self.segments if each.section == section]

    def ttl_of(self, marker: Json) -> int | None:
        return stated_ttl(marker) or self.default_ttl

    def coverage(self, section: Section) -> tuple[int, int]:
        """How many of a section's bytes are cached, and how many are not."""
        start, end = self._spans.get(section, (0, 0))
        covered = max(0, min(self.cached, end) - start)
        return covered, end - start - covered


def lay_out(block: Block, rules: Rules) -> Layout:
    """Lay out a request as the cache sees it, which on some models is without any reasoning."""
    key = "layout", id(rules)
    if key not in block.memo:
        parts = block.prompt
        if rules.drops_old_reasoning:
            parts = [part for part in parts if part.kind != "reasoning" or part.marker]
        # The rules are kept too, so that no others can come to have their id.
        block.memo[key] = lay_out_parts(block, parts, rules), rules
    layout: Layout = block.memo[key][0]
    return layout


def lay_out_parts(block: Block, parts: list[PromptPart], rules: Rules) -> Layout:
    """Lay out a request with these `parts` as its prompt.

    A bare tool list does not show that caching is off, so it is taken to be on.
    """
    form = block.form or read(Request({}))
    # Within a section, its settings come first.
    model = Segment("start", "model", hidden=compact(form.model))
    segments = [*setting_segments(form, rules), model, *_tools(block, rules.deferred_tools)]
    for part in parts:
        section: Section = "system" if part.in_system else "turns"
        segments.append(Segment(section, part.place, part.sized_data, part.speaker, part.marker))
    if form.output_schema is not None:
        segments.append(Segment("output-schema", "output schema", compact(form.output_schema)))
    if block.instructions:
        segments.append(Segment("system", "instructions", compact(block.instructions)))
    order = sections(rules)
    segments = [segment for segment in segments if segment.section in order]
    segments.sort(key=lambda segment: order.index(segment.section))

    asked = CacheRequest(form)
    if asked.is_off:
        segments = [segment._replace(marker=None) for segment in segments]
    elif asked.marker and not segments[-1].marker:
        segments[-1] = segments[-1]._replace(marker=asked.marker)
    needs_markers = rules.breakpoints == "required" or asked.only_marked
    automatic = block.form is None or not (needs_markers or asked.is_off)
    retained = rules.retention_seconds.get(asked.retention or "")
    return Layout(segments, automatic, stated_ttl(asked.options) or retained or rules.ttl_seconds)


def sections(rules: Rules) -> tuple[Section, ...]:
    return ("start", *rules.order, "turns")


def setting_segments(form: Form, rules: Rules) -> Iterator[Segment]:
    """Yield the settings that reach the cache, each in the first section that it invalidates."""
    reach = list(chain.from_iterable(entry.invalidates.items() for entry in rules.settings))
    for name, value in without_usual(settings_of(form, rules.settings), rules.settings).items():
        for section, parents in reach:
            if any(f"{name}.".startswith(f"{parent}.") for parent in parents):
                yield Segment(section, name, hidden=compact({name: value}, sort_keys=True))
                break


def shared_start(earlier: Layout, later: Layout) -> tuple[int, int]:
    """Count the whole segments that two requests both begin with, and the bytes."""
    count = common_prefix_length(earlier.keys, later.keys)
    size = earlier.ends[count - 1] if count else 0
    if count < min(len(earlier.segments), len(later.segments)):
        old, new = earlier.segments[count], later.segments[count]
        if old.hidden == new.hidden:
            alike = old.data[: common_prefix_length(old.data, new.data)]
            size += old._replace(data=alike).size
    return count, size


def _tools(block: Block, deferred: DeferredTools) -> list[Segment]:
    markers = {breakpoint.items - 1: breakpoint.marker for breakpoint in block.breakpoints}
    segments: list[Segment] = []
    for index, item in enumerate(block.items):
        shown = item if deferred == "inside" else _loaded(item, deferred)
        if shown is not None:
            segments.append(Segment("tools", f"tools[{index}]", compact(shown) + b","))
        if index in markers and segments:
            segments[-1] = segments[-1]._replace(marker=markers[index])
    return segments


def _loaded(item: dict[str, Json], deferred: DeferredTools) -> Json:
    """What the prefix holds of a tool that may be loaded only on demand."""
    if item.get("type") == "namespace" and isinstance(members := item.get("tools"), list):
        return {**item, "tools": [tool for tool in members if not tool.get("defer_loading")]}
    if not item.get("defer_loading"):
        return item
    return None if deferred == "outside" else [item.get("name"), item.get("description")]


def stated_ttl(marker: Json) -> int | None:
    found = re.fullmatch(r"([0-9]{1,4})([mh])", str(value_at(marker, "ttl")))
    return int(found[1]) * _SECONDS[found[2]] if found else None
