"""The spans of a string that change from run to run, each widened to a whole time or id."""

import difflib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from drift_bot.block.common_prefix import common_prefix_length
from drift_bot.block.instability import InstabilityCause
from drift_bot.render.masking import clock

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_NUMBER = r"\d+(?:\.\d+)?(?:e-\d+)?(?![A-Za-z0-9])"
_TIME_OR_UUID = f"{clock.TIMESTAMP.pattern}|{_UUID}"
_SMALL_TOKENS = re.compile(rf"(?:{_TIME_OR_UUID})(?![A-Za-z0-9])|{_NUMBER}|[A-Za-z0-9]+|(?s:.)")
# URL-safe and base64 ids hold punctuation, in other places each time.
_LARGE_TOKENS = re.compile(
    rf"(?:{_TIME_OR_UUID})(?![A-Za-z0-9])|{_NUMBER}(?![\w+/=-])|[\w+/=-]+|(?s:.)"
)
_CONTEXT_CHARS = 40
_MOST_TOKENS_DIFFED = 2000
_PLACEHOLDERS: dict[InstabilityCause, str] = {"timestamp": "<timestamp>", "random-id": "<id>"}

_ITEM = r"""(?:'[^'\n]*'|"[^"\n]*"|`[^`\n]*`|[\w-]+(?:\.[\w-]+)*)"""
_SEPARATOR = r"(?:, ?| ?\| ?|/|; | or | and )"
_LIST = re.compile(rf"(?<![\w.-]){_ITEM}(?:{_SEPARATOR}{_ITEM})+")


@dataclass(frozen=True)
class VaryingSpan:
    before: str
    after: str
    """The fixed text on either side, as far as the neighbouring spans."""
    pattern: str
    cause: InstabilityCause


@dataclass(frozen=True)
class TextMask:
    spans: tuple[VaryingSpan, ...]

    def __call__(self, text: str) -> str:
        """Blank the spans. Only text of a span's own shape is ever blanked."""
        masked, position = "", 0
        for span in self.spans:
            last = span is self.spans[-1]
            if found := _in_place(span, text, position, last) or _moved(span, text, position):
                masked += text[position : found.start()] + _PLACEHOLDERS.get(span.cause, "<varies>")
                position = found.end()
        return masked + text[position:]


def _in_place(span: VaryingSpan, text: str, position: int, last: bool) -> re.Match[str] | None:
    if not text.startswith(span.before, position):
        return None
    after = re.escape(span.after) + (r"\Z" if last else "")
    pattern = re.compile(f"(?:{span.pattern})(?={after})")
    return pattern.match(text, position + len(span.before))


def _moved(span: VaryingSpan, text: str, position: int) -> re.Match[str] | None:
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
    return max(pattern.finditer(text, position), key=shared_context, default=None)


def text_mask(texts: Sequence[str], when: clock.RenderTime) -> TextMask:
    """What varies among `texts`, and what in the first of them tells the time of its render."""
    found: list[tuple[int, int, str, InstabilityCause]] = []
    for start, values in _differences(texts):
        found.append((start, start + len(values[0]), *_shape(values)))
    for now in when.current_times(texts[0]):
        if not any(start < now.end() and now.start() < end for start, end, *_ in found):
            found.append((*now.span(), clock.shape(now[0]), "timestamp"))
    found.sort()
    ends = [0, *(end for _, end, *_ in found)]
    starts = [*(start for start, *_ in found), len(texts[0])]
    fixed = [texts[0][end:start] for end, start in zip(ends, starts, strict=True)]
    return TextMask(
        tuple(
            VaryingSpan(fixed[index], fixed[index + 1], pattern, cause)
            for index, (_, _, pattern, cause) in enumerate(found)
        )
    )


def _differences(texts: Sequence[str]) -> list[tuple[int, list[str]]]:
    """Each span's offset in the first text, and its value in every text."""
    if len(set(texts)) == 1:
        return []
    rows = [_SMALL_TOKENS.findall(text) for text in texts]
    if not _tokens_align(rows):
        rows = [_LARGE_TOKENS.findall(text) for text in texts]
    found, offset = [], 0
    for column in _columns(rows):
        if len(set(column)) > 1:
            lead = re.match(r"(?:[A-Za-z]+[-_=/]+|/)*", column[0][: common_prefix_length(*column)])
            kept = lead.end() if lead else 0
            found.append((offset + kept, [value[kept:] for value in column]))
        offset += len(column[0])
    return found


def _tokens_align(rows: list[list[str]]) -> bool:
    return len(set(map(len, rows))) == 1 and all(
        len(set(map(len, column))) == 1
        or all(re.fullmatch(f"{_TIME_OR_UUID}|{_NUMBER}", token) for token in column)
        for column in zip(*rows, strict=True)
    )


def _columns(rows: list[list[str]]) -> list[list[str]]:
    """The texts cut at the same points: at the tokens that all of them share."""
    if len(set(map(len, rows))) == 1:
        return [list(column) for column in zip(*rows, strict=True)]
    places = [_matching_tokens(rows[0], row) for row in rows]
    anchors = [index for index in places[0] if all(index in place for place in places)]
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
    # Leading zeros get dropped, so the next id may be a little shorter or longer.
    about = f"{{{max(1, shortest - 2)},{longest + 2}}}"
    if every(_UUID):
        return _UUID, "random-id"
    if all(map(clock.TIMESTAMP.fullmatch, values)) and not _are_far_apart(values):
        return "|".join(dict.fromkeys(map(clock.shape, values))), "timestamp"
    if every(_NUMBER):
        return _NUMBER, "random-id"
    if every(r"[a-z]+|[A-Z][a-z]*") and shortest != longest:
        return "[A-Za-z]+", "unknown"
    if every("(0x)?[0-9a-f]+"):
        return f"(?:0x)?[0-9a-f]{about}", "random-id"
    if every("[a-z0-9_]+"):
        return f"[a-z0-9]{about}|[a-z0-9_]{{{longest}}}", "random-id"
    if every(r"[\w+/=-]+"):
        length = f"{{{longest}}}" if shortest == longest else about
        return rf"[\w+/=-]{length}", "random-id"
    return f"(?s:.{{0,{2 * longest}}}?)", "unknown"


def _are_far_apart(values: list[str]) -> bool:
    """Random numbers can have as many digits as a Unix time."""
    return all(value.isdigit() for value in values) and len({value[:4] for value in values}) > 1


def sorter(texts: Sequence[str]) -> Callable[[str], str] | None:
    """The least rearrangement that makes the texts equal, if they differ only in order."""
    if len(set(map(len, texts))) > 1:
        return None
    sorters = (_sorted_lists, _sorted_lines, _sorted_words)
    return next((sort for sort in sorters if len(set(map(sort, texts))) == 1), None)


def _sorted_lists(text: str) -> str:
    def in_order(run: re.Match[str]) -> str:
        parts = re.findall(f"({_ITEM})({_SEPARATOR})?", run[0])
        items = sorted(item for item, _ in parts)
        return "".join(item + part[1] for item, part in zip(items, parts, strict=True))

    return _LIST.sub(in_order, text)


def _sorted_lines(text: str) -> str:
    return "\n".join(sorted(text.split("\n")))


def _sorted_words(text: str) -> str:
    """White space is kept, since a change of indentation is a change."""
    return "|".join(sorted(re.findall(r"\w+|\s+|.", text)))
