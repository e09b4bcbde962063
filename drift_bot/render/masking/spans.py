"""The spans of a string that change from run to run, each widened to a whole time or id."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from drift_bot.block.edits import common_prefix_length
from drift_bot.block.instability import InstabilityCause
from drift_bot.render.masking import clock

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_NUMBER = r"(?:(?<![\w-])-)?\d+(?:\.\d+)?(?:e-\d+)?(?![A-Za-z0-9])"
_TIME_OR_UUID = f"{clock.TIMESTAMP}|{_UUID}"
_SMALL_TOKENS = rf"(?:{_TIME_OR_UUID})(?![A-Za-z0-9])|{_NUMBER}|[A-Za-z0-9]+|(?s:.)"
# URL-safe and base64 ids hold punctuation, in other places each time.
_LARGE_TOKENS = rf"(?:{_TIME_OR_UUID})(?![A-Za-z0-9])|{_NUMBER}(?![\w+/=-])|[\w+/=-]+|(?s:.)"
_CONTEXT_CHARS = 40
_MOST_SECONDS_SAMPLING = 3600
_MOST_TOKENS_DIFFED = 2000
_SHORTEST_LETTER_ID = 8
_PLACEHOLDERS: dict[InstabilityCause, str] = {"timestamp": "<timestamp>", "random-id": "<id>"}


@dataclass(frozen=True)
class VaryingSpan:
    before: str
    after: str
    """The fixed text on either side, as far as the neighbouring spans."""
    pattern: str
    cause: InstabilityCause
    distances: tuple[clock.Distance, ...] = ()
    """For a time that follows the clock: how far from the time of its render it was."""
    ticks: bool = True
    """False for a recent time that every sample shared, which may be that of the build."""

    def shift(self, value: str, when: clock.RenderTime) -> int:
        """How many seconds further from its render's time `value` is than this span's was."""
        shifts = []
        for old in self.distances:
            for new in when.distances(value):
                if new.is_recent and old.is_recent and not self.ticks:
                    return 0
                shifts.append(new.shift_from(old))
        return min(shifts, key=abs, default=0)

    def placeholder(self, value: str, when: clock.RenderTime) -> str:
        if shift := self.shift(value, when):
            return f"<timestamp {clock.shift_text(shift)}>" if when.shows_clock else value
        return _PLACEHOLDERS.get(self.cause, "<varies>")


@dataclass(frozen=True)
class TextMask:
    spans: tuple[VaryingSpan, ...]

    def __call__(self, text: str, when: clock.RenderTime) -> str:
        """Blank the spans in a text rendered at `when`. Only text of a span's shape is blanked."""
        masked, position = "", 0
        for span in self.spans:
            last = span is self.spans[-1]
            if found := _in_place(span, text, position, last) or _moved(span, text, position, when):
                masked += text[position : found.start()] + span.placeholder(found[0], when)
                position = found.end()
        return masked + text[position:]


def _in_place(span: VaryingSpan, text: str, position: int, last: bool) -> re.Match[str] | None:
    if not text.startswith(span.before, position):
        return None
    after = re.escape(span.after) + (r"\Z" if last else "")
    pattern = re.compile(f"(?:{span.pattern})(?={after})")
    return pattern.match(text, position + len(span.before))


def _moved(
    span: VaryingSpan, text: str, position: int, when: clock.RenderTime
) -> re.Match[str] | None:
    """Find a span whose surroundings were edited, so that the edit reads the same on every run."""
    if span.cause == "unknown":
        return None

    def shared_context(match: re.Match[str]) -> int:
        before = text[max(0, match.start() - _CONTEXT_CHARS) : match.start()]
        after = text[match.end() : match.end() + _CONTEXT_CHARS]
        return common_prefix_length(before[::-1], span.before[::-1]) + common_prefix_length(
            after, span.after
        )

    pattern = re.compile(f"(?<![A-Za-z0-9])(?:{span.pattern})(?![A-Za-z0-9])")
    candidates = (
        found for found in pattern.finditer(text, position) if not span.shift(found[0], when)
    )
    return max(candidates, key=shared_context, default=None)


def text_mask(texts: Sequence[str], when: clock.RenderTime) -> TextMask:
    """What varies among `texts`, and what in the first of them tells the time of its render."""
    found: dict[tuple[int, int], VaryingSpan] = {}
    for start, values in _differences(texts):
        span = VaryingSpan("", "", *_shape(values))
        if span.cause == "timestamp" and _follow_the_clock(values):
            span = replace(span, distances=tuple(when.distances(values[0])))
        found[start, start + len(values[0])] = span
    for now in when.current_times(texts[0]):
        if not any(start < now.end() and now.start() < end for start, end in found):
            distances = tuple(when.distances(now[0]))
            pattern = clock.shape(now[0])
            found[now.span()] = VaryingSpan("", "", pattern, "timestamp", distances, ticks=False)
    extents = sorted(found)
    ends = [0, *(end for _, end in extents)]
    starts = [*(start for start, _ in extents), len(texts[0])]
    fixed = [texts[0][end:start] for end, start in zip(ends, starts, strict=True)]
    return TextMask(
        tuple(
            replace(found[extent], before=fixed[index], after=fixed[index + 1])
            for index, extent in enumerate(extents)
        )
    )


def _follow_the_clock(stamps: list[str]) -> bool:
    """Made-up dates vary too, but by more than the time between two samples."""
    readings = [clock.moments(stamp) for stamp in stamps]
    if not all(readings):
        return False
    moments = [reading[0] for reading in readings]
    return max(moments) - min(moments) <= _MOST_SECONDS_SAMPLING


def _differences(texts: Sequence[str]) -> list[tuple[int, list[str]]]:
    """Each span's offset in the first text, and its value in every text."""
    if len(set(texts)) == 1:
        return []
    # Only the part in which they differ is cut into tokens, since that is slow.
    offset = max(0, texts[0].rfind("\n", 0, common_prefix_length(*texts)))
    shared_end = common_prefix_length(*(text[offset:][::-1] for text in texts))
    tail = len(texts[0][len(texts[0]) - shared_end :].partition("\n")[2])
    texts = [text[offset : len(text) - tail] for text in texts]
    rows = [re.findall(_SMALL_TOKENS, text) for text in texts]
    if not _tokens_align(rows):
        rows = [re.findall(_LARGE_TOKENS, text) for text in texts]
    found = []
    for column in _columns(rows):
        if len(set(column)) > 1:
            lead = re.match(r"(?:[A-Za-z]+[-_=/]+|/)*", column[0][: common_prefix_length(*column)])
            kept = lead.end() if lead else 0
            found.append((offset + kept, [value[kept:] for value in column]))
        offset += len(column[0])
    return found


def _tokens_align(rows: list[list[str]]) -> bool:
    if len(set(map(len, rows))) > 1:
        return False
    for column in zip(*rows, strict=True):
        has_one_length = len(set(map(len, column))) == 1
        pattern = f"{_TIME_OR_UUID}|{_NUMBER}"
        if not (has_one_length or all(re.fullmatch(pattern, token) for token in column)):
            return False
    return True


def _columns(rows: list[list[str]]) -> list[list[str]]:
    """The texts cut at the same points: at the tokens that all of them share."""
    if len(set(map(len, rows))) == 1:
        return [list(column) for column in zip(*rows, strict=True)]
    places = [_matching_tokens(rows[0], row) for row in rows]
    anchors = sorted(set(places[0]).intersection(*places))
    columns, starts = [], [0] * len(rows)
    for anchor in anchors:
        ends = [place[anchor] for place in places]
        gap = ["".join(row[start:end]) for row, start, end in zip(rows, starts, ends, strict=True)]
        columns += [gap, [rows[0][anchor]]]
        starts = [end + 1 for end in ends]
    return [*columns, ["".join(row[start:]) for row, start in zip(rows, starts, strict=True)]]


def _matching_tokens(first: list[str], other: list[str]) -> dict[int, int]:
    lead = common_prefix_length(first, other)
    tail = common_prefix_length(first[lead:][::-1], other[lead:][::-1])
    places = {index: index for index in range(lead)}
    old, new = first[lead : len(first) - tail], other[lead : len(other) - tail]
    if max(len(old), len(new)) <= _MOST_TOKENS_DIFFED:
        for here, there, size in difflib.SequenceMatcher(None, old, new).get_matching_blocks():
            if size > 2:  # a space or a short word in common is chance
                places |= {lead + here + step: lead + there + step for step in range(size)}
    return places | {len(first) - back: len(other) - back for back in range(tail, 0, -1)}


def _shape(values: list[str]) -> tuple[str, InstabilityCause]:
    def every(pattern: str) -> bool:
        return all(re.fullmatch(pattern, value) for value in values)

    shortest, longest = min(map(len, values)), max(map(len, values))
    # An id that has always had one length must keep it, or a new prefix would pass for part of it.
    length = (
        f"{{{longest}}}" if shortest == longest else f"{{{max(1, shortest - 2)},{longest + 2}}}"
    )
    if every(_UUID):
        return _UUID, "random-id"
    if every(clock.TIMESTAMP) and not _are_far_apart(values):
        return "|".join(dict.fromkeys(map(clock.shape, values))), "timestamp"
    if every(_NUMBER):
        return _NUMBER, "random-id"
    if every("0x[0-9a-f]+"):
        return "0x[0-9a-f]+", "random-id"
    if every("[0-9a-f]+"):
        return f"[0-9a-f]{length}", "random-id"
    if every(r"[a-z]+|[A-Z][a-z]*") and (shortest != longest or longest < _SHORTEST_LETTER_ID):
        return "[A-Za-z]+", "unknown"
    if every("[a-z0-9_]+"):
        return f"[a-z0-9]{length}|[a-z0-9_]{{{longest}}}", "random-id"
    if every(r"[\w+/=-]+"):
        return rf"[\w+/=-]{length}", "random-id"
    return f"(?s:.{{0,{2 * longest}}}?)", "unknown"


def _are_far_apart(values: list[str]) -> bool:
    """Random numbers can have as many digits as a Unix time."""
    return all(value.isdigit() for value in values) and len({value[:4] for value in values}) > 1
