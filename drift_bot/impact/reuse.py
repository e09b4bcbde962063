"""One side against itself: how much of each request a cache could read, and where that ends."""

import json
from dataclasses import dataclass

from drift_bot.block.conversations import conversations, recorded_requests
from drift_bot.block.model import Block
from drift_bot.core.process import raise_if_interrupted
from drift_bot.impact.layout import Layout, Section, Segment, lay_out, sections, shared_start
from drift_bot.impact.model import BreakKind
from drift_bot.impact.rules import Rules

# Beside its own predecessor, a request can read what these many before it wrote.
_RECENT_REQUESTS = 24


@dataclass(frozen=True)
class Break:
    """Where a request first departs from the one that it should extend."""

    section: Section
    place: str
    kind: BreakKind
    old: str
    new: str
    offset: int
    position: tuple[int, int]
    """The section's rank, and the segment's index within it."""
    segments_lost: int
    """How many of the section's segments come at or after the break."""
    in_a_turn: bool

    def is_earlier_than(self, other: "Break") -> bool:
        if self.section != other.section:
            return self.position < other.position
        # Both, since one turn more or less in the conversation would shift either alone.
        return self.position < other.position and self.segments_lost > other.segments_lost


@dataclass(frozen=True)
class Reuse:
    """One request against those before it. Sizes are in bytes."""

    layout: Layout
    continues: bool = False
    """It is a later request of a conversation. A first one should share only the prefix."""
    first_break: Break | None = None
    known: bool = False
    """False for the very first request, and for one whose history the provider holds."""
    shared: int = 0
    """How much of it an earlier request began with too."""
    read: int = 0
    """How much of that the provider's cache would hold."""
    read_if_unbroken: int = 0
    history_if_unbroken: int = 0
    """The size of the turns that it should repeat, whether or not they are cached."""

    @property
    def share_read(self) -> float:
        return round(self.read / max(1, self.layout.size), 4)

    @property
    def history_kept(self) -> float | None:
        """The share of those turns that comes before the first break."""
        if not (self.continues and self.history_if_unbroken):
            return None
        kept = max(0, self.shared - self.layout.prefix.size)
        return round(min(1, kept / self.history_if_unbroken), 4)


def reuse_of(block: Block, rules: Rules) -> dict[int, Reuse]:
    """By the number of each request."""
    requests = recorded_requests(block.unmasked or block)
    layouts = {each.number: lay_out(each.block, rules) for each in requests}
    found: dict[int, Reuse] = {}
    opening: Layout | None = None
    for conversation in conversations(requests):
        previous = opening
        opening = layouts[conversation[0].number]
        for index, each in enumerate(conversation):
            raise_if_interrupted()
            layout = layouts[each.number]
            recent = range(max(1, each.number - _RECENT_REQUESTS), each.number)
            if previous is None or each.form.has_stored_history:
                found[each.number] = Reuse(layout, continues=index > 0)
            else:
                earlier = [previous, *(layouts[number] for number in recent)]
                found[each.number] = _reuse(layout, earlier, rules, continues=index > 0)
            previous = layout
    return dict(sorted(found.items()))


def readable(earlier: Layout, later: Layout, shared: int, rules: Rules) -> int:
    """What `later` reads of the entries that `earlier` wrote, given `shared` equal bytes."""
    limit = min(shared, earlier.cached, later.cached)
    if rules.survives == "blocks":
        block = rules.block_tokens * rules.bytes_per_token
        return round(limit // block * block)
    if rules.survives == "nothing" and earlier.automatic:
        return limit  # unpublished, so take the best case and never overstate a recurring loss
    ends = [*earlier.markers, earlier.cached]
    return max((end for end in ends if end <= limit), default=0)


def _reuse(layout: Layout, earlier: list[Layout], rules: Rules, *, continues: bool) -> Reuse:
    """The first of `earlier` is the one to extend."""
    previous = earlier[0]
    shared = [shared_start(other, layout)[1] for other in earlier]
    if continues:
        first_break = _first_break(previous, layout, rules)
    else:
        first_break = _first_break(previous.prefix, layout.prefix, rules)
    # A new conversation that opens with the same turns could have read those too.
    is_repeated = continues or previous.keys_in("turns") == layout.keys_in("turns")
    expected = previous if is_repeated else previous.prefix
    return Reuse(
        layout,
        continues,
        first_break,
        known=True,
        shared=max(shared),
        read=max(
            readable(other, layout, size, rules)
            for other, size in zip(earlier, shared, strict=True)
        ),
        read_if_unbroken=readable(previous, layout, expected.size, rules),
        history_if_unbroken=expected.size - previous.prefix.size,
    )


def _first_break(earlier: Layout, later: Layout, rules: Rules) -> Break | None:
    index, offset = shared_start(earlier, later)
    had, has = earlier.segments[index:], later.segments[index:]
    if not had and (not has or has[0].section == "turns"):
        return None
    kind = _kind(had, has, sections(rules))
    segment = had[0] if kind == "removed" else has[0]
    in_section = [each.section == segment.section for each in earlier.segments]
    return Break(
        segment.section,
        segment.place,
        kind,
        old="" if kind == "added" else _text(had[0], has),
        new="" if kind == "removed" else _text(has[0], had),
        offset=offset,
        position=(sections(rules).index(segment.section), sum(in_section[:index])),
        segments_lost=sum(in_section[index:]),
        in_a_turn=segment.section == "turns" and bool(segment.data),
    )


def _kind(
    had: tuple[Segment, ...], has: tuple[Segment, ...], order: tuple[Section, ...]
) -> BreakKind:
    if not had or not has:
        return "removed" if had else "added"
    if had[0].section != has[0].section:
        return "removed" if order.index(had[0].section) < order.index(has[0].section) else "added"
    still_sent = any(each.key == had[0].key for each in has)
    sent_before = any(each.key == has[0].key for each in had)
    if still_sent:
        return "moved" if sent_before else "added"
    return "removed" if sent_before else "changed"


def _text(segment: Segment, others: tuple[Segment, ...]) -> str:
    """The hidden part is shown only where the rest would look unchanged."""
    looks_alike = bool(others) and others[0].data == segment.data
    text = (segment.hidden if looks_alike or not segment.data else segment.data).decode()
    return str(json.loads(text)) if text.startswith('"') else text
