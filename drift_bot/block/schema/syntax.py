"""A pattern's syntax tree, from the standard library's parser, and strings that exercise it."""

import importlib
import re
import string
import sys
import warnings
from functools import lru_cache
from typing import Any

from drift_bot.block.schema.patterns import to_python
from drift_bot.block.schema.values import CannotTell

Ranges = tuple[tuple[int, int], ...]
PatternTree = Any
"""A sequence of (operator, argument), as `re` parses it."""

READABLE = (
    string.ascii_lowercase + "1234567890" + string.ascii_uppercase + "-_." + string.punctuation
)
CHARACTER_OPERATORS = ("LITERAL", "NOT_LITERAL", "IN")
REPEAT_OPERATORS = ("MAX_REPEAT", "MIN_REPEAT")

_SAMPLES = 400
_SAMPLE_LENGTH = 2000


@lru_cache(maxsize=1024)
def parse(pattern: str) -> PatternTree:
    parser = importlib.import_module("re._parser")  # it has no type stubs
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = parser.parse(to_python(pattern))
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise CannotTell("a pattern cannot be read") from error
    if tree.state.flags & ~re.UNICODE:
        raise CannotTell("a pattern sets flags")
    return tree


def ranges_of(operator: str, argument: Any) -> Ranges:
    """The code points that one of CHARACTER_OPERATORS matches."""
    members = argument if operator == "IN" else [("LITERAL", argument)]
    negated = operator == "NOT_LITERAL"
    ranges = []
    for kind, member in members:
        if str(kind) == "NEGATE":
            negated = True
        elif str(kind) in ("LITERAL", "RANGE"):
            ranges.append(member if str(kind) == "RANGE" else (member, member))
        else:
            raise CannotTell("a pattern has an unknown class")
    if not negated:
        return tuple(ranges)
    outside, start = [], 0
    for low, high in [*sorted(ranges), (sys.maxunicode + 1, 0)]:
        if start < low:
            outside.append((start, low - 1))
        start = max(start, high + 1)
    return tuple(outside)


def holds(ranges: Ranges, character: str) -> bool:
    code = ord(character)
    return any(low <= code <= high for low, high in ranges)


@lru_cache(maxsize=1024)
def samples(pattern: str) -> tuple[str, ...]:
    """A typical match, then others that each make one other choice. Look-arounds are ignored."""
    try:
        return tuple(_sequence(parse(pattern)))
    except CannotTell:
        return ()


def _sequence(tree: PatternTree) -> list[str]:
    choices = [_choices(str(operator), argument) for operator, argument in tree]
    if not all(choices):
        return []
    typical = [each[0] for each in choices]
    found = {"".join(typical): None}
    for index, each in enumerate(choices):
        for other in each[1 : max(0, _SAMPLES - len(found))]:
            found["".join([*typical[:index], other, *typical[index + 1 :]])] = None
    return [text for text in found if len(text) <= _SAMPLE_LENGTH]


def _choices(operator: str, argument: Any) -> list[str]:
    if operator in CHARACTER_OPERATORS:
        ranges = ranges_of(operator, argument)
        typical = next(([each] for each in READABLE if holds(ranges, each)), [])
        ends = [chr(end) for pair in ranges[:16] for end in pair]
        return list(dict.fromkeys(typical + [end for end in ends if end.isprintable()])) or ends
    if operator == "BRANCH":
        branches = [found for branch in argument[1] if (found := _sequence(branch))]
        return [each[0] for each in branches] + [text for each in branches for text in each[1:]]
    if operator == "SUBPATTERN":
        return _sequence(argument[3])
    if operator in REPEAT_OPERATORS:
        least, most, body = argument
        first, *others = _sequence(body) or [""]
        usual = min(max(least, 1), most)
        counts = [usual, least, min(most, least + 2), min(most, least + 300)]
        fitting = [count for count in counts if count * len(first) <= _SAMPLE_LENGTH]
        varied = [text * usual for text in others if usual * len(text) <= _SAMPLE_LENGTH]
        return list(dict.fromkeys([first * count for count in fitting] + varied))
    return [""]
