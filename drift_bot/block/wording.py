"""Changes to a description, and whether what it said is still said anywhere in the tool."""

import math
import re
from collections.abc import Iterable
from functools import cached_property
from itertools import chain

from drift_bot.block.edits import edits
from drift_bot.block.finding import Finding, display_json, shortened

_KEPT_SHARE = 0.6
_MOST_CANDIDATES = 500
_WORD = re.compile(r"\w+")
_SENTENCE_END = re.compile(r"(?<=[.!?。])\s+|\n")


class Wording:
    """All the descriptions in head's tool. They are indexed once, when first asked about."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = texts

    def change(self, old: str, new: str, where: str) -> Finding:
        rule, lost = "wording", ""
        message = "description reworded" if old else "description added"
        if old.split() == new.split():
            message = "white space changed in a description"
        elif lost := " ".join(self.lost(old)):
            rule, message = "text-lost", "description lost text"
        elif not new:
            message = "description moved within the tool"
        return Finding(
            rule=rule,
            verdict="cosmetic",
            message=message,
            subject=shortened(lost) or None,
            pointer=where,
            old=display_json(old),
            new=display_json(new),
            edits=edits(old, new),
        )

    def lost(self, old: str) -> list[str]:
        """The sentences of `old` that no description says, even reworded."""
        sentences = (sentence.strip() for sentence in _SENTENCE_END.split(old))
        return [sentence for sentence in sentences if not self._says(sentence)]

    def _says(self, sentence: str) -> bool:
        words = _words(sentence)
        is_heading = len(words) == 1 and sentence.endswith(":")
        if not words or is_heading:
            return True
        needed = math.ceil(_KEPT_SHARE * len(words))
        # A text that has enough of the words has one of the rarest, so only those are looked at.
        holders = sorted((self._holders.get(word, []) for word in words), key=len)
        rarest = holders[: len(words) - needed + 1]
        if len(rarest[-1]) > _MOST_CANDIDATES:
            return True  # most of its words are all over the tool
        return any(len(words & text) >= needed for text in chain(*rarest))

    @cached_property
    def _holders(self) -> dict[str, list[frozenset[str]]]:
        """From a word to the texts that have it, each as its set of words."""
        holders: dict[str, list[frozenset[str]]] = {}
        for text in dict.fromkeys(map(_words, self._texts)):
            for word in text:
                holders.setdefault(word, []).append(text)
        return holders


def _words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.casefold()))
