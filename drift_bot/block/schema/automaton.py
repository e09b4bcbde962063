"""Deciding whether some string matches one set of patterns and not another pattern.

A state is a boolean formula over positions in the patterns, which makes look-ahead a conjunction
and "does not match" a negation. The search is breadth first, so it finds a shortest string.
"""

import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from drift_bot.block.schema import syntax
from drift_bot.block.schema.syntax import PatternTree, Ranges
from drift_bot.block.schema.values import Budget, CannotTell

_Formula = Any
"""True, False, ("at", node), _END, ("not", formula), or ("and" | "or", frozenset of formulas)."""

_STEPS = 400_000
_END = ("end", None)
_MATCHED = 0


@lru_cache(maxsize=1024)
def distinguish(matching: tuple[str, ...], failing: str | None) -> str | bool:
    """Such a string; else False when there is none, and True when there may be one."""
    automaton = _Automaton()
    try:
        wanted = [automaton.start(pattern) for pattern in matching]
        unwanted = False if failing is None else automaton.start(failing)
        return automaton.shortest(_join("and", [*wanted, _negate(unwanted)]))
    except (CannotTell, RecursionError):
        return True


def _join(operator: str, formulas: Iterable[_Formula]) -> _Formula:
    decisive = operator == "or"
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
    if operator in ("and", "or"):
        return (all if operator == "and" else any)(map(_matches_empty, inner))
    return not _matches_empty(inner) if operator == "not" else formula == _END


class _Automaton:
    def __init__(self) -> None:
        self._budget = Budget(_STEPS)
        self._nodes: list[tuple[Any, ...]] = [("matched",)]
        self._steps: dict[tuple[_Formula, str], _Formula] = {}

    def start(self, pattern: str) -> _Formula:
        first = self._sequence(syntax.parse(pattern), _MATCHED)
        anywhere = self._add("fork", [first])
        self._nodes[anywhere][1].append(self._add("read", ((0, sys.maxunicode),), anywhere))
        return self._enter(anywhere, at_start=True)

    def shortest(self, start: _Formula) -> str | bool:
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

    def _add(self, *node: Any) -> int:
        self._budget.spend(20)
        self._nodes.append(node)
        return len(self._nodes) - 1

    def _sequence(self, tree: PatternTree, then: int) -> int:
        for operator, argument in reversed(list(tree)):
            then = self._item(str(operator), argument, then)
        return then

    def _item(self, operator: str, argument: Any, then: int) -> int:
        if operator in syntax.CHARACTER_OPERATORS:
            return self._add("read", syntax.ranges_of(operator, argument), then)
        if operator == "BRANCH":
            return self._add("fork", [self._sequence(branch, then) for branch in argument[1]])
        if operator == "SUBPATTERN" and not argument[1] and not argument[2]:
            return self._sequence(argument[3], then)
        if operator in syntax.REPEAT_OPERATORS:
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
            return syntax.holds(ranges, character) and self._enter(then, at_start=False)
        if operator == "not":
            return _negate(self._step(inner, character))
        # A list, not a generator: stopping early would make the step count follow set order.
        return operator != "end" and _join(operator, [self._step(f, character) for f in inner])

    def _alphabet(self) -> list[str]:
        """One character, the most readable, of each group that the patterns cannot tell apart."""
        classes: set[Ranges] = {node[1] for node in self._nodes if node[0] == "read"}
        edges = {edge for ranges in classes for low, high in ranges for edge in (low, high + 1)}
        self._budget.spend(len(edges) * sum(map(len, classes)) // 100)
        others = [chr(edge) for edge in sorted({0, *edges} - {sys.maxunicode + 1})]
        groups: dict[tuple[bool, ...], str] = {}
        for each in (*syntax.READABLE, " ", "é", *others):
            groups.setdefault(tuple(syntax.holds(ranges, each) for ranges in classes), each)
        return list(groups.values())
