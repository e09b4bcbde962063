"""One request, laid out in the order in which a provider's cache reads it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Literal

from drift_bot.block.common_prefix import common_prefix_length
from drift_bot.block.encoding import Json, compact, sha256
from drift_bot.block.form import Form, PromptPart
from drift_bot.block.model import Block
from drift_bot.block.request import Request, value_at
from drift_bot.core.config.cost import DeferredTools, PrefixPart
from drift_bot.dialects import read
from drift_bot.impact.rules import Rules
from drift_bot.impact.settings import is_under, settings_of

Section = Literal["start", "turns"] | PrefixPart

# Images, files and sealed reasoning. Their size in bytes says nothing of their size in tokens.
_OPAQUE_FIELDS = (
    *("data", "bytes", "url", "image_url", "file_data"),
    *("signature", "thoughtSignature", "encrypted_content"),
)
_OPAQUE_TEXT = re.compile(r"\S{200}")
_AUTOMATIC_MARKER = {"type": "ephemeral"}
_SECONDS = {"m": 60, "h": 3600}


@dataclass(frozen=True)
class Segment:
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
    def counted(self) -> bytes:
        """What its size is estimated from. In prose, a space joins the next word's token."""
        return self.data.replace(b" ", b"") if self.section in ("system", "turns") else self.data


@dataclass(frozen=True)
class Layout:
    """Sizes and offsets are in counted bytes. The prefix is all that comes before the turns."""

    segments: tuple[Segment, ...]
    automatic: bool
    """The provider caches all of the request, with or without markers."""
    default_ttl: int | None

    @cached_property
    def ends(self) -> list[int]:
        return list(accumulate(len(segment.counted) for segment in self.segments))

    @cached_property
    def size(self) -> int:
        return self.ends[-1]

    @cached_property
    def prefix(self) -> "Layout":
        before_turns = tuple(each for each in self.segments if each.section != "turns")
        return replace(self, segments=before_turns)

    @cached_property
    def markers(self) -> dict[int, Json]:
        """By the offset at which each one ends a cache entry."""
        pairs = zip(self.ends, self.segments, strict=True)
        return {end: segment.marker for end, segment in pairs if segment.marker}

    @property
    def cached(self) -> int:
        return self.size if self.automatic else max(self.markers, default=0)

    @property
    def cached_prefix(self) -> int:
        return min(self.cached, self.prefix.size)

    @property
    def caches_history(self) -> bool:
        return self.automatic or self.cached > self.prefix.size

    @property
    def ttl(self) -> int | None:
        """Of the entry that holds the prefix."""
        on_prefix = list(self.prefix.markers.values())
        first = next(iter(self.markers.values()), None)
        return self.ttl_of(on_prefix[-1] if on_prefix else first)

    @property
    def history_ttl(self) -> int | None:
        return self.ttl_of(self.markers.get(max(self.markers, default=0)))

    def ttl_of(self, marker: Json) -> int | None:
        return stated_ttl(marker) or self.default_ttl

    def span(self, section: Section) -> tuple[int, int]:
        """Where a section starts and ends; (0, 0) if it is empty."""
        bounds = zip([0, *self.ends], self.ends, self.segments, strict=False)
        spans = [(start, end) for start, end, each in bounds if each.section == section]
        return (spans[0][0], spans[-1][1]) if spans else (0, 0)


def lay_out(block: Block, rules: Rules) -> Layout:
    """Without a whole request, nothing shows that caching is off, so it is taken to be on."""
    form = block.form or read(Request({}))
    schema = form.output_schema
    contents: dict[Section, list[Segment]] = {
        "start": [Segment("start", "model", hidden=compact(form.model))],
        "tools": _tools(block, rules.deferred_tools),
        "output-schema": [],
        "system": [_of_part(part) for part in block.prompt if part.in_system],
        "turns": [_of_part(part) for part in block.prompt if not part.in_system],
    }
    if schema is not None:
        contents["output-schema"].append(Segment("output-schema", "output schema", compact(schema)))
    if block.instructions:
        contents["system"].append(Segment("system", "instructions", compact(block.instructions)))
    settings = list(setting_segments(form, rules))
    segments: list[Segment] = []
    for section in sections(rules):
        segments += [each for each in settings if each.section == section] + contents[section]
    if marker := _top_level_marker(form):
        segments[-1] = replace(segments[-1], marker=segments[-1].marker or marker)
    options = form.body.get("prompt_cache_options")
    by_marker = rules.breakpoints == "required" or value_at(options, "mode") == "explicit"
    automatic = block.request is None or not by_marker
    if str(value_at(form.body, "cache_control", "mode")).upper() == "OFF":
        automatic, segments = False, [replace(segment, marker=None) for segment in segments]
    retention = str(form.body.get("prompt_cache_retention"))
    ttl = stated_ttl(options) or rules.retention_seconds.get(retention) or rules.ttl_seconds
    return Layout(tuple(segments), automatic, ttl)


def sections(rules: Rules) -> tuple[Section, ...]:
    return ("start", *rules.order, "turns")


def setting_segments(form: Form, rules: Rules) -> Iterator[Segment]:
    """The settings that reach the cache, each in the first section that it invalidates."""
    reach = [pair for entry in rules.settings for pair in entry.invalidates.items()]
    for name, value in settings_of(form, rules).items():
        for section, parents in reach:
            if any(is_under(name, parent) for parent in parents):
                yield Segment(section, name, hidden=compact({name: value}, sort_keys=True))
                break


def shared_start(earlier: Layout, later: Layout) -> tuple[int, int]:
    """How many whole segments the two have in common, and how many bytes."""
    count = common_prefix_length(*([each.key for each in one.segments] for one in (earlier, later)))
    size = earlier.ends[count - 1] if count else 0
    if count < min(len(earlier.segments), len(later.segments)):
        old, new = earlier.segments[count], later.segments[count]
        if old.hidden == new.hidden:
            alike = old.data[: common_prefix_length(old.data, new.data)]
            size += len(replace(old, data=alike).counted)
    return count, size


def _top_level_marker(form: Form) -> Json:
    """The provider puts it on the request's last block."""
    if value_at(form.body, "providerOptions", "gateway", "caching") == "auto":
        return _AUTOMATIC_MARKER
    from_options = value_at(form.body, "providerOptions", "anthropic", "cacheControl")
    return form.body.get("cache_control") or from_options


def _tools(block: Block, deferred: DeferredTools) -> list[Segment]:
    markers = {breakpoint.items - 1: breakpoint.marker for breakpoint in block.breakpoints}
    segments: list[Segment] = []
    for index, item in enumerate(block.items):
        shown = item if deferred == "inside" else _loaded(item, deferred)
        if shown is not None:
            segments.append(Segment("tools", f"tools[{index}]", compact(shown) + b","))
        if index in markers and segments:
            segments[-1] = replace(segments[-1], marker=markers[index])
    return segments


def _loaded(item: dict[str, Json], deferred: DeferredTools) -> Json:
    """What the prefix holds of a tool that may be loaded only on demand."""
    if item.get("type") == "namespace" and isinstance(members := item.get("tools"), list):
        return {**item, "tools": [tool for tool in members if not tool.get("defer_loading")]}
    if not item.get("defer_loading"):
        return item
    return None if deferred == "outside" else [item.get("name"), item.get("description")]


def _of_part(part: PromptPart) -> Segment:
    return Segment(
        "system" if part.in_system else "turns",
        part.place,
        compact(_without_opaque_text(part.value)),
        hidden=compact([part.role, part.call_id]),
        marker=part.marker,
    )


def _without_opaque_text(value: Json, key: str = "") -> Json:
    if isinstance(value, dict):
        return {name: _without_opaque_text(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_opaque_text(item) for item in value]
    if key in _OPAQUE_FIELDS and isinstance(value, str) and _OPAQUE_TEXT.match(value):
        return sha256(compact(value))
    return value


def stated_ttl(marker: Json) -> int | None:
    found = re.fullmatch(r"([0-9]{1,4})([mh])", str(value_at(marker, "ttl")))
    return int(found[1]) * _SECONDS[found[2]] if found else None
