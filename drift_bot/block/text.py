"""Comparing two texts: where they were edited, and whether a description has lost what it said."""

import re
from collections.abc import Iterable, Iterator, Sequence

from drift_bot.block.finding import Finding, TextEdit, shortened

_MOST_EDITS = 5
_CONTEXT_CHARS = 60
_EDIT_CHARS = 400
# After an edit, two texts agree again where this many characters in a row are the same.
_ANCHOR_CHARS = 32
_SEARCHED_CHARS = 2000
# A sentence is still said if one description has this share of its words.
_KEPT_SHARE = 0.6
# Looking for each sentence in each description takes quadratic time. In a tool with more
# descriptions than this, a sentence that moves from one to another counts as lost.
_MOST_DESCRIPTIONS = 1000


def edits(old: str, new: str) -> tuple[TextEdit, ...]:
    """Find the first few edits. difflib takes quadratic time, which a long prompt cannot afford."""
    found: list[TextEdit] = []
    at_old = at_new = 0
    while len(found) < _MOST_EDITS and old[at_old:] != new[at_new:]:
        same = _shared_words(old[at_old:], new[at_new:])
        start = at_old + same
        at_new = at_new + same
        removed, added = _until_alike(old[start:], new[at_new:])
        at_old = start + removed
        before = old[max(0, start - _CONTEXT_CHARS) : start]
        after = old[at_old : at_old + _CONTEXT_CHARS]
        was = _cut(old[start:at_old])
        now = _cut(new[at_new : at_new + added])
        found.append(TextEdit(start, before, was, now, after))
        at_new += added
    return tuple(found)


def _shared_words(old: str, new: str) -> int:
    """Measure the common prefix, but stop before a word that goes on differently."""
    same = common_prefix_length(old, new)
    word = re.search(r"\w{1,40}\Z", old[max(0, same - _CONTEXT_CHARS) : same])
    goes_on = old[same : same + 1].isalnum() or new[same : same + 1].isalnum()
    if word and goes_on:
        return same - len(word[0])
    return same


def _until_alike(old: str, new: str) -> tuple[int, int]:
    """Say how much of each to skip to reach the nearest place where they agree again."""
    # At worst, they agree again only in the ending that they share.
    ending = _shared_words(old[::-1], new[::-1])
    best = len(old) - ending, len(new) - ending
    for word in re.finditer(r"\b\w|\W", old[:_SEARCHED_CHARS]):
        skipped = word.start()
        if skipped >= sum(best) or skipped + _ANCHOR_CHARS > len(old):
            break
        found = new.find(old[skipped : skipped + _ANCHOR_CHARS])
        if found >= 0 and 0 < skipped + found < sum(best):
            best = skipped, found
    return best


def _cut(text: str) -> str:
    if len(text) <= _EDIT_CHARS:
        return text
    return f"{text[:_EDIT_CHARS]}…"


def common_prefix_length(first: Sequence[object], *others: Sequence[object]) -> int:
    """Count the items with which all the sequences start.

    The sequences must be of one type: all strings, all bytes, all lists or all tuples.
    """
    # A binary search over slices is far quicker than a Python loop over a large block.
    low, high = 0, min(map(len, (first, *others)))
    while low < high:
        middle = (low + high + 1) // 2
        if all(other[low:middle] == first[low:middle] for other in others):
            low = middle
        else:
            high = middle - 1
    return low


class Wording:
    """All the descriptions in head's tool. Libraries move text from one of them to another."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._word_sets = set(map(_words, texts))
        if len(self._word_sets) > _MOST_DESCRIPTIONS:
            self._word_sets = set()

    def change(self, old: str, new: str, where: str) -> Finding:
        """Make the finding for one description that changed."""
        rule, lost = "wording", ""
        message = "description reworded" if old else "description added"
        if old.split() == new.split():
            message = "white space changed in a description"
        elif lost := shortened(" ".join(self._lost(old, new))):
            rule, message = "text-lost", "description lost text"
        elif not new:
            message = "description moved within the tool"
        found = edits(old, new)
        return Finding.of(rule, message, old, new, subject=lost or None, pointer=where, edits=found)

    def _lost(self, old: str, new: str) -> Iterator[str]:
        """Find the sentences of `old` that no description says, even reworded."""
        candidates = [_words(new), *self._word_sets]
        for sentence in map(str.strip, re.split(r"(?<=[.!?。])\s+|\n", old)):
            words = _words(sentence)
            is_heading = len(words) == 1 and sentence.endswith(":")
            needed = _KEPT_SHARE * len(words)
            if not is_heading and all(len(words & text) < needed for text in candidates):
                yield sentence


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text.casefold()))
