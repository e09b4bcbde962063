"""Finding strings from patterns: samples of one, and a string that tells several apart.

Both work on the syntax tree from the standard library's parser. For the second, a state is a
boolean formula over positions in the patterns, which makes look-ahead a conjunction and "does not
match" a negation. The search is breadth first, so it finds a shortest string.
"""

import importlib
import re
import string
import sys
import warnings
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from typing import Any

from drift_bot.block.schema.patterns import to_python
from drift_bot.block.schema.values import Budget, CannotTell, bounded_depth

_Ranges = tuple[tuple[int, int], ...]
"""Of code points, with both ends included."""
_Tree = Any
"""A sequence of (operator, argument), as `re` parses it."""

_READABLE = (
    string.ascii_lowercase + "1234567890" + string.ascii_uppercase + "-_." + string.punctuation
)
"""The characters to prefer in an example, best first."""
_CHARACTER_OPERATORS = ("LITERAL", "NOT_LITERAL", "IN")
_REPEAT_OPERATORS = ("MAX_REPEAT", "MIN_REPEAT")

_SAMPLES = 400
_SAMPLE_LENGTH = 2000

_Formula = Any
"""True, False, ("at", node), _END, ("not", formula), or ("and" | "or", frozenset of formulas)."""

_STEPS = 400_000
_END = ("end", None)
_MATCHED = 0  # the node at which a pattern has matched


@lru_cache(maxsize=1024)
def _parse(pattern: str) -> _Tree:
    parser = importlib.import_module("re._parser")  # it has no type stubs
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = bounded_depth(parser.parse)(to_python(pattern))
    except (re.error, OverflowError, ValueError) as error:
        raise CannotTell("a pattern cannot be read") from error
    if tree.state.flags & ~re.UNICODE:
        raise CannotTell("a pattern sets flags")
    return tree


def _ranges_of(operator: str, argument: Any) -> _Ranges:
    """The code points that one of _CHARACTER_OPERATORS matches."""
    members = argument if operator == "IN" else [("LITERAL", argument)]
    negated = operator == "NOT_LITERAL"
    ranges = []
    for kind, member in members:
        if str(kind) == "NEGATE":
            negated = True
        elif str(kind) == "RANGE":
            ranges.append(member)
        elif str(kind) == "LITERAL":
            ranges.append((member, member))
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


def _holds(ranges: _Ranges, character: str) -> bool:
    code = ord(character)
    return any(low <= code <= high for low, high in ranges)


@lru_cache(maxsize=1024)
def samples(pattern: str) -> tuple[str, ...]:
    """A typical match, then others that each make one other choice. Look-arounds are ignored."""
    try:
        return tuple(_samples_of(_parse(pattern)))
    except CannotTell:
        return ()


def _samples_of(tree: _Tree) -> list[str]:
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
    """Strings that one item of a tree matches, a typical one first."""
    if operator in _CHARACTER_OPERATORS:
        ranges = _ranges_of(operator, argument)
        typical = [each for each in _READABLE if _holds(ranges, each)][:1]
        ends = [chr(end) for end in chain(*ranges[:16])]
        return list(dict.fromkeys([*typical, *filter(str.isprintable, ends)])) or ends
    if operator == "BRANCH":
        firsts, others = [], []
        for branch in map(_samples_of, argument[1]):
            firsts += branch[:1]
            others += branch[1:]
        return firsts + others
    if operator == "SUBPATTERN":
        return _samples_of(argument[3])
    if operator in _REPEAT_OPERATORS:
        least, most, body = argument
        first, *others = _samples_of(body) or [""]
        usual = min(max(least, 1), most)
        counts = [usual, least, min(most, least + 2), min(most, least + 300)]
        fitting = [count for count in counts if count * len(first) <= _SAMPLE_LENGTH]
        varied = [text * usual for text in others if usual * len(text) <= _SAMPLE_LENGTH]
        return list(dict.fromkeys([first * count for count in fitting] + varied))
    return [""]


@lru_cache(maxsize=1024)
def distinguish(matching: tuple[str, ...], failing: str | None) -> str | bool:
    """A string that matches all the first patterns and fails the other.

    False if there is none, and True if the search gave up, so that there may be one.
    """
    try:
        return _Automaton().search(matching, failing)
    except CannotTell:
        return True


def _join(operator: str, formulas: Iterable[_Formula]) -> _Formula:
    """Their "and" or their "or", flattened so that equal states compare equal."""
    decisive = operator == "or"  # True settles an "or", and False an "and"
    members: set[_Formula] = set()
    for formula in formulas:
        if formula is decisive:
            return decisive
        if not isinstance(formula, bool):
            members.update(formula[1] if formula[0] == operator else [formula])
    if len(members) > 1:
        return operator, frozenset(members)
    return members.pop() if members else not decisive


def _negate(formula: _Formula) -> _Formula:
    return not formula if isinstance(formula, bool) else ("not", formula)


def _matches_empty(formula: _Formula) -> bool:
    if isinstance(formula, bool):
        return formula
    operator, inner = formula
    if operator == "and":
        return all(map(_matches_empty, inner))
    if operator == "or":
        return any(map(_matches_empty, inner))
    if operator == "not":
        return not _matches_empty(inner)
    return bool(operator == "end")


class _Automaton:
    def __init__(self) -> None:
        self._budget = Budget(_STEPS)
        self._nodes: list[tuple[Any, ...]] = [("matched",)]
        self._steps: dict[tuple[_Formula, str], _Formula] = {}

    @bounded_depth
    def search(self, matching: tuple[str, ...], failing: str | None) -> str | bool:
        conditions = [self._start(pattern) for pattern in matching]
        if failing is not None:
            conditions.append(_negate(self._start(failing)))
        start = _join("and", conditions)
        alphabet = self._alphabet()
        queue, seen = [(start, "")], {start, False}
        for state, text in queue:
            if _matches_empty(state):
                return text
            for character in alphabet:
                if (following := self._step(state, character)) not in seen:
                    seen.add(following)
                    queue.append((following, text + character))
        return False

    def _start(self, pattern: str) -> _Formula:
        """A pattern is not anchored, so any characters may come before its match."""
        first = self._sequence(_parse(pattern), _MATCHED)
        anywhere = self._add("fork", [first])
        self._nodes[anywhere][1].append(self._add("read", ((0, sys.maxunicode),), anywhere))
        return self._enter(anywhere, at_start=True)

    def _add(self, *node: Any) -> int:
        self._budget.spend(20)
        self._nodes.append(node)
        return len(self._nodes) - 1

    def _sequence(self, tree: _Tree, then: int) -> int:
        """Add the nodes that match `tree` and go on to the node `then`. Gives the first."""
        for operator, argument in reversed(list(tree)):
            then = self._item(str(operator), argument, then)
        return then

    def _item(self, operator: str, argument: Any, then: int) -> int:
        if operator in _CHARACTER_OPERATORS:
            return self._add("read", _ranges_of(operator, argument), then)
        if operator == "BRANCH":
            return self._add("fork", [self._sequence(branch, then) for branch in argument[1]])
        if operator == "SUBPATTERN" and not argument[1] and not argument[2]:
            return self._sequence(argument[3], then)
        if operator in _REPEAT_OPERATORS:
            return self._repeat(argument, then)
        if operator in ("ASSERT", "ASSERT_NOT") and argument[0] == 1:
            return self._add(operator, self._sequence(argument[1], _MATCHED), then)
        if operator == "AT" and str(argument) in ("AT_BEGINNING", "AT_BEGINNING_STRING"):
            return self._add("start", then)
        if operator == "AT" and str(argument) == "AT_END_STRING":
            return self._add("end", then)
        raise CannotTell("a pattern looks behind, refers back or sets flags")

    def _repeat(self, argument: Any, then: int) -> int:
        least, most, body = argument
        entry = then
        if str(most) == "MAXREPEAT":
            entry = self._add("fork", [then])
            self._nodes[entry][1].append(self._sequence(body, entry))
        else:
            for _ in range(most - least):
                entry = self._add("fork", [then, self._sequence(body, entry)])
        for _ in range(least):
            self._budget.spend()
            entry = self._sequence(body, entry)
        return entry

    def _enter(self, node: int, at_start: bool, path: tuple[int, ...] = ()) -> _Formula:
        """What the rest of the string must satisfy on reaching a node."""
        self._budget.spend()
        kind, *parts = self._nodes[node]
        if kind == "read":
            return "at", node
        if kind == "matched":
            return True
        if node in path or (kind == "start" and not at_start):
            return False
        targets = parts[0] if kind == "fork" else parts
        entered = [self._enter(target, at_start, (*path, node)) for target in targets]
        if kind == "ASSERT_NOT":
            entered[0] = _negate(entered[0])
        if kind == "end":
            entered.append(_END)
        return _join("or" if kind == "fork" else "and", entered)

    def _step(self, formula: _Formula, character: str) -> _Formula:
        self._budget.spend()
        if isinstance(formula, bool):
            return formula
        if (formula, character) not in self._steps:
            self._steps[formula, character] = self._advance(formula[0], formula[1], character)
        return self._steps[formula, character]

    def _advance(self, operator: str, inner: Any, character: str) -> _Formula:
        if operator == "at":
            _, ranges, then = self._nodes[inner]
            return _holds(ranges, character) and self._enter(then, at_start=False)
        if operator == "not":
            return _negate(self._step(inner, character))
        # A list, not a generator: stopping early would make the step count follow set order.
        return operator != "end" and _join(operator, [self._step(f, character) for f in inner])

    def _alphabet(self) -> list[str]:
        """One character, the most readable, of each group that the patterns cannot tell apart."""
        classes: set[_Ranges] = {node[1] for node in self._nodes if node[0] == "read"}
        edges: set[int] = set()
        for low, high in chain(*classes):
            edges.update((low, high + 1))
        self._budget.spend(len(edges) * sum(map(len, classes)) // 100)
        others = [chr(edge) for edge in sorted({0, *edges} - {sys.maxunicode + 1})]
        groups: dict[tuple[bool, ...], str] = {}
        for each in (*_READABLE, " ", "é", *others):
            groups.setdefault(tuple(_holds(ranges, each) for ranges in classes), each)
        return list(groups.values())
