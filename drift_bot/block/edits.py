"""The edits between two texts, however long they are and however far in the edits lie."""

import re
from collections.abc import Sequence

import msgspec

_MOST_EDITS = 5
_CONTEXT_CHARS = 60
_EDIT_CHARS = 400
_ANCHOR_CHARS = 32
_SEARCHED_CHARS = 2000
_WORD_END = re.compile(r"\w{1,40}\Z")
_WORD_START = re.compile(r"\b\w|\W")


class TextEdit(msgspec.Struct, frozen=True):
    """`old` became `new`, between `before` and `after`. Long texts are cut, and end in "…"."""

    offset: int
    """In characters of the old text."""
    before: str
    old: str
    new: str
    after: str


def edits(old: str, new: str) -> tuple[TextEdit, ...]:
    """The first few."""
    found: list[TextEdit] = []
    at_old = at_new = 0
    while len(found) < _MOST_EDITS and old[at_old:] != new[at_new:]:
        same = _shared_words(old[at_old:], new[at_new:])
        start, at_new = at_old + same, at_new + same
        removed, added = _until_alike(old[start:], new[at_new:])
        at_old = start + removed
        found.append(
            TextEdit(
                offset=start,
                before=old[max(0, start - _CONTEXT_CHARS) : start],
                old=_cut(old[start:at_old]),
                new=_cut(new[at_new : at_new + added]),
                after=old[at_old : at_old + _CONTEXT_CHARS],
            )
        )
        at_new += added
    return tuple(found)


def _shared_words(old: str, new: str) -> int:
    """The length of the common prefix, less a word that goes on differently."""
    same = common_prefix_length(old, new)
    word = _WORD_END.search(old, max(0, same - _CONTEXT_CHARS), same)
    goes_on = old[same : same + 1].isalnum() or new[same : same + 1].isalnum()
    return word.start() if word and goes_on else same


def _until_alike(old: str, new: str) -> tuple[int, int]:
    """How much of each to skip to reach the nearest place where they agree again."""
    ending = _shared_words(old[::-1], new[::-1])
    best = len(old) - ending, len(new) - ending
    for word in _WORD_START.finditer(old, 0, _SEARCHED_CHARS):
        skipped = word.start()
        if skipped >= sum(best) or skipped + _ANCHOR_CHARS > len(old):
            break
        found = new.find(old[skipped : skipped + _ANCHOR_CHARS])
        if found >= 0 and 0 < skipped + found < sum(best):
            best = skipped, found
    return best


def _cut(text: str) -> str:
    return text if len(text) <= _EDIT_CHARS else f"{text[:_EDIT_CHARS]}…"


def common_prefix_length(first: Sequence[object], *others: Sequence[object]) -> int:
    """The sequences must be of one type: all strings, all bytes, all lists or all tuples."""
    low, high = 0, min(map(len, (first, *others)))
    while low < high:  # comparing slices is far quicker than a Python loop over a large block
        middle = (low + high + 1) // 2
        if all(other[low:middle] == first[low:middle] for other in others):
            low = middle
        else:
            high = middle - 1
    return low
