"""What changes in a string from run to run: a time, an id, or the order of a list."""

import difflib
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from functools import partial
from typing import NamedTuple

from drift_bot.block import InstabilityCause, common_prefix_length
from drift_bot.render.masking import clock
from drift_bot.render.masking.clock import RenderTime

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_NUMBER = r"(?:(?<![\w-])-)?\d+(?:\.\d+)?(?:e-\d+)?(?![A-Za-z0-9])"
_TIME_OR_UUID = f"{clock.TIMESTAMP}|{_UUID}"
# Texts are compared token by token, so that a span covers a whole time or id.
_SMALL_TOKENS = rf"(?:{_TIME_OR_UUID})(?![A-Za-z0-9])|{_NUMBER}|[A-Za-z0-9]+|(?s:.)"
# URL-safe and base64 ids hold punctuation, in other places each time.
_LARGE_TOKENS = rf"(?:{_TIME_OR_UUID})(?![A-Za-z0-9])|{_NUMBER}(?![\w+/=-])|[\w+/=-]+|(?s:.)"
_CONTEXT_CHARS = 40
_MOST_TOKENS_DIFFED = 2000
_SHORTEST_LETTER_ID = 8

# The ways of writing a list, the narrowest first. Each has a pattern for a member, and one for what
# joins a member to the next.
_WORD_OR_QUOTE = r"""(?<!\w)'[^'\n]*'|"[^"\n]*"|`[^`\n]*`|[\w-]+(?:\.[\w-]+)*"""
_LIST_FORMS = (
    (_WORD_OR_QUOTE, r", ?| ?\| ?|/|; | or | and "),
    (r"[^\n]+", r"\n"),
    (r"\w+", r"(?:(?![.:!?]\s).)*"),  # the words of one clause
    (r"\w+|[^\n\w]", ""),  # members of several words, or with punctuation of their own
)
_ListKey = tuple[tuple[str, ...], int]
"""A list's sorted members, and how many lists before it have the same ones."""


class VaryingSpan(NamedTuple):
    """A stretch of a string that differs between runs, and the pattern that its values fit."""

    pattern: str
    cause: InstabilityCause
    distances: Sequence[clock.Distance] = ()
    """For a time that follows the clock: how far from the time of its render it was."""
    ticks: bool = True
    """False for a recent time that every sample shared, which may be that of the build."""
    before: str = ""
    after: str = ""
    """The fixed text on either side, as far as the neighbouring spans."""

    def shift(self, value: str, when: RenderTime) -> int:
        return when.shift(value, self.distances, ticks=self.ticks) if self.distances else 0

    def placeholder(self, value: str, when: RenderTime) -> str:
        """Gives what stands for a value. A time that has moved says by how much."""
        if shift := self.shift(value, when):
            return f"<timestamp {clock.shift_text(shift)}>" if when.shows_clock else value
        return {"timestamp": "<timestamp>", "random-id": "<id>"}.get(self.cause, "<varies>")

    def find(self, text: str, start: int, when: RenderTime, *, last: bool) -> re.Match[str] | None:
        """Finds the span's value in a text, from `start`. `last` says that no span follows."""
        after = re.escape(self.after) + (r"\Z" if last else "")
        in_place = re.compile(f"(?:{self.pattern})(?={after})")
        found = in_place.match(text, start + len(self.before))
        if found and text.startswith(self.before, start):
            return found
        if self.cause == "unknown":
            return None

        # The text around it has been edited. It must still be found, or the edit would read
        # differently on every run.
        def shared_context(found: re.Match[str]) -> int:
            before = text[max(0, found.start() - _CONTEXT_CHARS) : found.start()]
            shared = common_prefix_length(text[found.end() :][:_CONTEXT_CHARS], self.after)
            return shared + common_prefix_length(before[::-1], self.before[::-1])

        anywhere = re.compile(f"(?<![A-Za-z0-9])(?:{self.pattern})(?![A-Za-z0-9])")
        fitting = (hit for hit in anywhere.finditer(text, start) if not self.shift(hit[0], when))
        return max(fitting, key=shared_context, default=None)


def blank(spans: Sequence[VaryingSpan], text: str, when: RenderTime) -> str:
    """Blank the spans in a text rendered at `when`. Only text of a span's shape is blanked."""
    masked, position = "", 0
    for span in spans:
        if found := span.find(text, position, when, last=span is spans[-1]):
            masked += text[position : found.start()] + span.placeholder(found[0], when)
            position = found.end()
    return masked + text[position:]


def varying_spans(texts: Sequence[str], when: RenderTime) -> list[VaryingSpan]:
    """Finds what varies among `texts`, and what in the first tells the time of its render."""
    found: dict[tuple[int, int], VaryingSpan] = {}
    for start, values in _differences(texts):
        found[start, start + len(values[0])] = _span_for(values, when)
    for now in when.current_times(texts[0]):
        if not any(start < now.end() and now.start() < end for start, end in found):
            distances = when.distances(now[0])
            found[now.span()] = VaryingSpan(clock.shape(now[0]), "timestamp", distances, False)
    spans = []
    position = 0
    extents = sorted(found)
    for (start, end), (next_start, _) in itertools.pairwise([*extents, (len(texts[0]), 0)]):
        before, after = texts[0][position:start], texts[0][end:next_start]
        spans.append(found[start, end]._replace(before=before, after=after))
        position = end
    return spans


def _differences(texts: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """Gives each differing span's offset in the first text, and its value in every text."""
    if len(set(texts)) == 1:
        return
    # Only the lines in which they differ are cut into tokens, since that is slow.
    offset = max(0, texts[0].rfind("\n", 0, common_prefix_length(*texts)))
    shared_end = common_prefix_length(*(text[offset:][::-1] for text in texts))
    tail = len(texts[0][len(texts[0]) - shared_end :].partition("\n")[2])
    texts = [text[offset : len(text) - tail] for text in texts]
    rows = [re.findall(_SMALL_TOKENS, text) for text in texts]
    if not (have_one_length(rows) and all(map(_are_one_token, zip(*rows, strict=True)))):
        rows = [re.findall(_LARGE_TOKENS, text) for text in texts]
    for column in _aligned(rows):
        if len(set(column)) > 1:
            # A prefix such as "req_" stays in sight.
            lead = re.match(r"(?:[A-Za-z]+[-_=/]+|/)*", column[0][: common_prefix_length(*column)])
            kept = lead.end() if lead else 0
            yield offset + kept, [value[kept:] for value in column]
        offset += len(column[0])


def _are_one_token(column: Sequence[str]) -> bool:
    return have_one_length(column) or _all_match(f"{_TIME_OR_UUID}|{_NUMBER}", column)


def have_one_length(values: Iterable[Sized]) -> bool:
    return len(set(map(len, values))) == 1


def _all_match(pattern: str, values: Sequence[str]) -> bool:
    return all(re.fullmatch(pattern, value) for value in values)


def _aligned(rows: list[list[str]]) -> Iterator[Sequence[str]]:
    """Gives columns of tokens. Rows of different lengths are cut at the tokens that all share."""
    if have_one_length(rows):
        yield from zip(*rows, strict=True)
        return
    places = [_matching_tokens(rows[0], row) for row in rows]
    starts = [0] * len(rows)
    for anchor in sorted(set(places[0]).intersection(*places)):
        ends = [place[anchor] for place in places]
        yield ["".join(row[start:end]) for row, start, end in zip(rows, starts, ends, strict=True)]
        yield [rows[0][anchor]]
        starts = [end + 1 for end in ends]
    yield ["".join(row[start:]) for row, start in zip(rows, starts, strict=True)]


def _matching_tokens(first: list[str], other: list[str]) -> dict[int, int]:
    """Maps the index of a token in `first` to that of its counterpart in `other`."""
    lead = common_prefix_length(first, other)
    tail = common_prefix_length(first[lead:][::-1], other[lead:][::-1])
    places = {index: index for index in range(lead)}
    old, new = first[lead : len(first) - tail], other[lead : len(other) - tail]
    if max(len(old), len(new)) <= _MOST_TOKENS_DIFFED:
        for here, there, size in difflib.SequenceMatcher(None, old, new).get_matching_blocks():
            if size > 2:  # a space or a short word in common is chance
                places |= {lead + here + step: lead + there + step for step in range(size)}
    return places | {len(first) - back: len(other) - back for back in range(tail, 0, -1)}


def _span_for(values: list[str], when: RenderTime) -> VaryingSpan:
    """Describes these values with the narrowest pattern that will also fit those of other runs."""
    # Random numbers can have as many digits as a Unix time, but they do not all begin alike.
    are_random = all(map(str.isdigit, values)) and len({value[:4] for value in values}) > 1
    if _all_match(clock.TIMESTAMP, values) and not are_random:
        pattern = "|".join(dict.fromkeys(map(clock.shape, values)))
        moments = [reading[0] for reading in map(clock.moments, values) if reading]
        # Made-up dates vary too, but by more than the hour that sampling may take.
        is_clock = len(moments) == len(values) and max(moments) - min(moments) <= 3600
        return VaryingSpan(pattern, "timestamp", when.distances(values[0]) if is_clock else ())

    shortest, longest = min(map(len, values)), max(map(len, values))
    # An id that has always had one length must keep it, or a new prefix would pass for part of it.
    length = str(longest)
    if shortest != longest:
        length = f"{max(1, shortest - 2)},{longest + 2}"
    # What the values look like, and what others of their kind will.
    ids = {
        _UUID: _UUID,
        _NUMBER: _NUMBER,
        "0x[0-9a-f]+": "0x[0-9a-f]+",
        "[0-9a-f]+": f"[0-9a-f]{{{length}}}",
        "[a-z0-9_]+": f"[a-z0-9]{{{length}}}|[a-z0-9_]{{{longest}}}",
        r"[\w+/=-]+": rf"[\w+/=-]{{{length}}}",
    }
    are_words = _all_match(r"[a-z]+|[A-Z][a-z]*", values) and not _all_match("[a-f]+", values)
    if are_words and (shortest != longest or longest < _SHORTEST_LETTER_ID):
        return VaryingSpan("[A-Za-z]+", "unknown")
    for seen, pattern in ids.items():
        if _all_match(seen, values):
            return VaryingSpan(pattern, "random-id")
    return VaryingSpan(f"(?s:.{{0,{2 * longest}}}?)", "unknown")


def are_anagrams(texts: Sequence[str] | Sequence[bytes]) -> bool:
    """Whether texts have the same characters, as they do if only their order differs."""
    if not have_one_length(texts):
        return False
    return all(text == texts[0] or Counter(text) == Counter(texts[0]) for text in texts)


def list_sorter(texts: Sequence[str]) -> Callable[[str], str] | None:
    """Gives a function that sorts the lists whose order differs among `texts`, and no others.

    Gives None if anything else differs too.
    """
    if not are_anagrams(texts):
        return None
    for form in _LIST_FORMS:
        orders: set[tuple[_ListKey, tuple[str, ...]]] = set()
        for text in texts:
            for key, members in _lists(form, text).items():
                orders.add((key, tuple(member[0] for member in members)))
        counts = Counter(key for key, _ in orders)
        sort = partial(_with_sorted_lists, form, {key for key in counts if counts[key] > 1})
        if len(set(map(sort, texts))) == 1:
            return sort
    return None


def _lists(form: tuple[str, str], text: str) -> dict[_ListKey, list[re.Match[str]]]:
    """Finds the lists that are written in one of `_LIST_FORMS`, each with its members."""
    lists: list[list[re.Match[str]]] = []
    for member in re.finditer(form[0], text):
        last = lists[-1][-1] if lists else None
        joint = last and re.fullmatch(form[1], text[last.end() : member.start()])
        if last and joint and (joint[0] != "\n" or _have_one_bullet(last[0], member[0])):
            lists[-1].append(member)
        else:
            lists.append([member])
    found = {}
    seen: Counter[tuple[str, ...]] = Counter()
    for members in lists:
        in_order = tuple(sorted(member[0] for member in members))
        found[in_order, seen[in_order]] = members
        seen[in_order] += 1
    return found


def _have_one_bullet(line: str, following: str) -> bool:
    """Whether two lines are items of one list. One that ends in a colon is a heading."""
    bullets = {re.split(r"\w", text, maxsplit=1)[0] for text in (line, following)}
    return len(bullets) == 1 and not line.endswith(":")


def _with_sorted_lists(form: tuple[str, str], varied: set[_ListKey], text: str) -> str:
    pieces, position = [], 0
    for key, members in _lists(form, text).items():
        if key in varied:
            for member, replacement in zip(members, key[0], strict=True):
                pieces += [text[position : member.start()], replacement]
                position = member.end()
    return "".join(pieces) + text[position:]
