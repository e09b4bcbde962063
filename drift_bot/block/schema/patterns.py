"""`pattern` is an ECMA-262 regular expression. This matches one, samples one and compares several.

Each is first translated into Python's syntax. The `regex` package matches it, since that can time
out. Sampling and comparing work on the syntax tree from the standard library's parser. Libraries
that compare patterns lack a bound on work or full look-ahead, which zod and pydantic both write.
"""

import importlib
import math
import re
import string
import sys
import warnings
from array import array
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, partial
from itertools import chain, product
from typing import Any, NamedTuple

from drift_bot.block.schema.values import GAVE_UP, Budget, CannotTell

LOOK_AROUND = "look-around"

_MATCH_SECONDS = 0.25
_UNROLLED_LENGTH = 200_000
_STEPS = 400_000
_SAMPLES = 400
_SAMPLE_LENGTH = 2000

_ADVANCED = {
    LOOK_AROUND: re.compile(r"\(\?<?[=!]"),
    "word boundary": re.compile(r"\\[bB]"),
    "back-reference": re.compile(r"\\(?:[1-9]|k<\w+>)"),
}
_ESCAPE = r"\\(?:[pPu]\{[^{}]*\}|k<\w+>|c[A-Za-z]|.)"
_TOKEN = re.compile(
    rf"(?s){_ESCAPE}|\[(?:\\.|[^\]\\])*+\]|\(\?<?[=!]|\(\?<|\{{[0-9]{{1,12}}(?:,[0-9]*)?\}}|."
)
"""An escape, a character class, the opening of a special group, a count, or one character."""
_CLASS_TOKEN = re.compile(rf"(?s){_ESCAPE}|.")
_SET = re.compile(r"\\(?:[dwsDWS]|[pP]\{)")
# Each starts with an escape, which cannot run into one before it: `[\0\d]` is not `[\00-9]`.
_SETS = {
    r"\d": r"\x30-9",
    r"\w": r"\x30-9A-Za-z_",
    r"\s": r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff",
}
# Where ECMA-262 and Python differ: https://json-schema.org/draft/2020-12/json-schema-core#section-6.4
_OUTSIDE_CLASSES = {
    "$": r"\Z",
    r"\z": r"\Z",
    ".": r"[^\n\r\u2028\u2029]",
    "[^]": r"[\x00-\U0010ffff]",
    "[]": r"[^\x00-\U0010ffff]",
    "(?<": "(?P<",
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
    **{name: f"[{members}]" for name, members in _SETS.items()},
    **{name.upper(): f"[^{members}]" for name, members in _SETS.items()},
}

_READABLE = f"{string.ascii_lowercase}1234567890{string.ascii_uppercase}-_.{string.punctuation}"
"""The characters to prefer in an example, best first."""
_CHARACTER_OPERATORS = ("LITERAL", "NOT_LITERAL", "IN")
_END = ""
"""What the search reads after a string's last character."""

_Tree = Any
"""A sequence of (operator, argument), as `re` parses it."""
_Formula = Any
"""What the rest of a string must satisfy. One of True, False, ("read", ranges, position),
("end",), ("not", formula), ("and", formulas) and ("or", formulas)."""


class _Group(NamedTuple):
    """How far a match has come in one group that is open."""

    tree: _Tree
    item: int = 0
    """The index of the next item to match."""
    least: int = 0
    most: float = 0
    """The group must be repeated `least` more times, and may be up to `most`."""


_Position = tuple[_Group, ...]
"""The groups that are open, the outermost first."""


class Matcher:
    """Matches patterns, and does not try one again once it has run out of time."""

    def __init__(self, *, as_python: bool = False) -> None:
        self._as_python = as_python
        """Read each pattern as Python's validators do, where they can read it."""
        self._timed_out: set[str] = set()

    def search(self, pattern: str, text: str) -> bool:
        """Say whether the pattern matches anywhere in the text, or raise CannotTell."""
        compiled = _compiled(pattern, as_ecma=not self._as_python) or _compiled(
            pattern, as_ecma=True
        )
        if compiled is None or pattern in self._timed_out:
            raise CannotTell("a pattern cannot be evaluated")
        try:
            # The limit is on the process's CPU time, so other threads must not run meanwhile.
            return compiled.search(text, timeout=_MATCH_SECONDS, concurrent=False) is not None
        except (TimeoutError, MemoryError) as error:
            self._timed_out.add(pattern)
            raise CannotTell("a pattern takes too long") from error


def advanced_features(pattern: str) -> list[str]:
    """Name the pattern's features that a provider's grammar may lack."""
    tokens = _TOKEN.findall(pattern)
    return [name for name, form in _ADVANCED.items() if any(map(form.fullmatch, tokens))]


@lru_cache(maxsize=4096)
def _compiled(pattern: str, as_ecma: bool) -> Any:
    import regex  # It is slow to load, and most comparisons match nothing.

    try:
        translated = _to_python(pattern)  # Either way, this refuses one that is too large.
        return regex.compile(translated if as_ecma else pattern)
    except (regex.error, OverflowError, ValueError, KeyError, *GAVE_UP):
        return None


def _to_python(pattern: str) -> str:
    """Rewrite a pattern so that `re` reads it as ECMA-262 does, with an ASCII `\\d` and so on."""
    tokens = _TOKEN.findall(pattern)
    # Compiling writes counted repeats out, so nested counts would exhaust memory.
    lengths = [0]  # so far, of each group that is open
    last = 0  # the length of the item that a count would repeat
    for token in tokens:
        if token.startswith("("):
            lengths.append(0)
            continue
        if token.startswith("{") and token != "{":
            last *= max(1, int(token[1:-1].partition(",")[0]))
        else:
            last = lengths.pop() if token == ")" and len(lengths) > 1 else 1
        lengths[-1] += last
        if lengths[-1] > _UNROLLED_LENGTH:
            raise CannotTell("a pattern is too large")
    return "".join(map(_translated, tokens))


def _translated(token: str) -> str:
    if token in _OUTSIDE_CLASSES:
        return _OUTSIDE_CLASSES[token]
    if token.startswith(r"\k<"):
        return f"(?P={token[3:-1]})"
    if _SET.match(token):
        return f"[{_spelled_out(token)}]"
    if token.startswith("[") and token != "[":
        return f"[{''.join(_class_members(_CLASS_TOKEN.findall(token[1:-1])))}]"
    # Python lacks the escapes `\u{1F600}` and `\cJ`.
    if re.fullmatch(r"\\u\{[0-9a-fA-F]{1,6}\}", token):
        return f"\\U{token[3:-1]:0>8}"
    if token.startswith(r"\c") and token != r"\c":
        return f"\\x{ord(token[2]) % 32:02x}"
    return token


def _class_members(tokens: list[str]) -> Iterator[str]:
    """Translate what stands between the brackets of a character class."""
    for index, token in enumerate(tokens):
        # A set cannot end a range, so the dash in `[\w-.]` is a dash.
        beside_set = any(map(_SET.match, tokens[max(0, index - 1) : index + 2]))
        if token in "[&|~" or (token == "-" and beside_set):
            yield "\\" + token
        elif token in _SETS:
            yield _SETS[token]
        elif _SET.match(token):  # `re` cannot nest a class, so `\W` or `\p{L}` becomes ranges.
            yield _spelled_out(_OUTSIDE_CLASSES.get(token, token))
        elif token.startswith((r"\u", r"\c")):
            yield _translated(token)
        else:
            yield token


@cache
def _spelled_out(character_class: str) -> str:
    """Write the members of a class such as `\\p{L}` as ranges that `re` can read."""
    import regex

    try:
        runs = regex.finditer(f"{character_class}+", _every_character())
    except regex.error as error:
        raise CannotTell("a pattern names an unknown Unicode property") from error
    return "".join(f"\\U{run.start():08x}-\\U{run.end() - 1:08x}" for run in runs)


@cache
def _every_character() -> str:
    return array("I", range(sys.maxunicode + 1)).tobytes().decode("utf-32", "surrogatepass")


@lru_cache(maxsize=1024)
def _parse(pattern: str) -> _Tree:
    parser = importlib.import_module("re._parser")  # It has no type stubs.
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = parser.parse(_to_python(pattern))
    except (re.error, OverflowError, ValueError) as error:
        raise CannotTell("a pattern cannot be read") from error
    if tree.state.flags & ~re.UNICODE:
        raise CannotTell("a pattern sets flags")
    return tree


def _ranges_of(operator: str, argument: Any) -> list[tuple[int, int]]:
    """List the code points that one of _CHARACTER_OPERATORS matches, with both ends included."""
    members = argument if operator == "IN" else [("LITERAL", argument)]
    ranges = []
    for kind, member in members:
        if str(kind) in ("RANGE", "LITERAL"):
            ranges.append(member if str(kind) == "RANGE" else (member, member))
        elif str(kind) != "NEGATE":
            raise CannotTell("a pattern has an unknown class")
    if operator != "NOT_LITERAL" and str(members[0][0]) != "NEGATE":
        return ranges
    # A negated class matches the gaps between its ranges.
    outside, start = [], 0
    for low, high in [*sorted(ranges), (sys.maxunicode + 1, 0)]:
        if start < low:
            outside.append((start, low - 1))
        start = max(start, high + 1)
    return outside


def _holds(ranges: Iterable[tuple[int, int]], character: str) -> bool:
    return any(low <= ord(character) <= high for low, high in ranges)


@lru_cache(maxsize=1024)
def samples(pattern: str) -> tuple[str, ...]:
    """Give a typical match, then others that each make one other choice. Look-arounds may fail."""
    try:
        return tuple(_samples_of(_parse(pattern)))
    except GAVE_UP:
        return ()


def _samples_of(tree: _Tree) -> list[str]:
    choices = [_choices(str(operator), argument) for operator, argument in tree]
    if not all(choices):
        return []
    typical = [each[0] for each in choices]
    texts = {"".join(typical): None}
    for index, each in enumerate(choices):
        room = max(0, _SAMPLES - len(texts))
        for other in each[1:room]:
            varied = typical.copy()
            varied[index] = other
            texts["".join(varied)] = None
    return [text for text in texts if len(text) <= _SAMPLE_LENGTH]


def _choices(operator: str, argument: Any) -> list[str]:
    """List strings that one item of a tree matches, a typical one first."""
    choices: list[str] = []
    match operator, argument:
        case _ if operator in _CHARACTER_OPERATORS:
            ranges = _ranges_of(operator, argument)
            typical = [each for each in _READABLE if _holds(ranges, each)]
            ends = list(map(chr, chain(*ranges[:16])))
            choices = [*typical[:1], *filter(str.isprintable, ends)] or ends
        case "BRANCH", (_, branches):
            sampled = list(filter(None, map(_samples_of, branches)))
            # One sample of every branch comes before the second sample of any.
            choices = [texts[0] for texts in sampled] + list(chain(*sampled))
        case "SUBPATTERN", (*_, body):
            choices = _samples_of(body)
        case "MAX_REPEAT" | "MIN_REPEAT", (least, most, body):
            first, *others = _samples_of(body) or [""]
            usual = min(max(least, 1), most)
            counts = usual, least, min(most, least + 2), min(most, least + 300)
            for text, count in chain(product([first], counts), product(others, [usual])):
                if count * len(text) <= _SAMPLE_LENGTH:
                    choices.append(text * count)
        case _:  # An anchor or a look-around reads nothing.
            choices = [""]
    return list(dict.fromkeys(choices))


@lru_cache(maxsize=1024)
def distinguish(matching: tuple[str, ...], failing: str | None) -> str | bool:
    """Find a shortest string that matches all the first patterns and fails the other.

    Gives False if there is none, and True if the search gave up, so that there may be one.
    """
    try:
        return _Search().run(matching, failing)
    except GAVE_UP:
        return True


def _join(operator: str, formulas: Iterable[_Formula]) -> _Formula:
    """Join formulas with "and" or "or". The result is flat, so that equal states compare equal."""
    decisive = operator == "or"  # True settles an "or", and False an "and".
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


class _Search:
    """Tries all strings breadth first, and goes on only from those that reach a new state.

    A state is a formula over positions in the patterns. That makes look-ahead an "and", and "does
    not match" a "not".
    """

    def __init__(self) -> None:
        self._budget = Budget(_STEPS)
        self._step = cache(self._work_out_step)

    def run(self, matching: tuple[str, ...], failing: str | None) -> str | bool:
        conditions = [self._start(pattern) for pattern in matching]
        if failing is not None:
            conditions.append(_negate(self._start(failing)))
        start = _join("and", conditions)
        alphabet = self._alphabet([*matching, failing or ""])
        queue, seen = [(start, "")], {start, False}
        for state, text in queue:
            self._budget.spend(len(alphabet))
            if self._step(state, _END):
                return text
            for character in alphabet:
                if (following := self._step(state, character)) not in seen:
                    seen.add(following)
                    queue.append((following, text + character))
        return False

    def _start(self, pattern: str) -> _Formula:
        # A pattern is not anchored, so any characters may come before its match.
        return self._enter((_Group(_parse(pattern)), _Group(_parse("[^]*"))), at_start=True)

    def _enter(self, here: _Position, at_start: bool, path: tuple[_Position, ...] = ()) -> _Formula:
        """Work out what the rest of the string must satisfy on reaching a position.

        `path` holds the positions that were passed since the last character was read.
        """
        self._budget.spend()
        if not here:  # Every group is closed, so the pattern has matched.
            return True
        path += (here,)
        enter = partial(self._enter, at_start=at_start, path=path)
        outer = here[:-1]
        tree, item, least, most = here[-1]
        if item == len(tree):  # A round has ended, so the group goes round again or is left.
            # A round that read nothing can be repeated to meet any least count, and is of no other
            # use. Following such rounds one by one would not end for `(a?)*`.
            if (*outer, _Group(tree, 0, least, most)) in path:
                most = most if least else 0
                least = 0
            next_round = _Group(tree, 0, max(least - 1, 0), most - 1)
            again = most > 0 and enter((*outer, next_round))
            return _join("or", [again, least == 0 and enter(outer)])
        operator, argument = tree[item]
        then = (*outer, _Group(tree, item + 1, least, most))
        match str(operator), argument:
            case name, _ if name in _CHARACTER_OPERATORS:
                return "read", frozenset(_ranges_of(name, argument)), then
            case "BRANCH", (_, branches):
                return _join("or", [enter((*then, _Group(branch))) for branch in branches])
            case "SUBPATTERN", (_, 0, 0, body):  # The zeros say that it changes no flags.
                return enter((*then, _Group(body)))
            case "MAX_REPEAT" | "MIN_REPEAT", (least, most, body):
                most = math.inf if str(most) == "MAXREPEAT" else most
                return enter((*then, _Group(body, len(body), least, most)))
            case "ASSERT" | "ASSERT_NOT" as name, (1, body):  # With -1, it looks behind.
                ahead = enter((_Group(body),))
                return _join("and", [ahead if name == "ASSERT" else _negate(ahead), enter(then)])
            case "FAILURE", _:  # Newer Pythons parse `(?!)` to this.
                return False
            case "AT", anchor if str(anchor).startswith("AT_BEGINNING"):
                return at_start and enter(then)
            case "AT", anchor if str(anchor) == "AT_END_STRING":
                return _join("and", [("end",), enter(then)])
        raise CannotTell("a pattern looks behind, refers back or sets flags")

    def _work_out_step(self, formula: _Formula, character: str) -> _Formula:
        """Work out what is left to satisfy after a character. After _END, that is True or False."""
        match formula:
            case "read", ranges, then:
                fits = character != _END and _holds(ranges, character)
                return fits and self._enter(then, at_start=False)
            case "not", inner:
                return _negate(self._step(inner, character))
            case operator, members:
                self._budget.spend(len(members))
                # Stopping early would make the count of steps follow the set's order.
                return _join(operator, [self._step(each, character) for each in members])
            case ("end",):
                return character == _END
        return formula

    def _alphabet(self, patterns: list[str]) -> list[str]:
        """Pick the most readable character of each group that the patterns cannot tell apart."""
        classes = set(_classes_in([_parse(pattern) for pattern in patterns]))
        edges = {0}
        for low, high in chain(*classes):
            edges.update((low, high + 1))
        self._budget.spend(len(edges) * sum(map(len, classes)) // 100)
        groups: dict[tuple[bool, ...], str] = {}
        edges.discard(sys.maxunicode + 1)
        for each in (*_READABLE, " ", "é", *map(chr, sorted(edges))):
            groups.setdefault(tuple(_holds(ranges, each) for ranges in classes), each)
        return list(groups.values())


def _classes_in(part: Any) -> Iterator[frozenset[tuple[int, int]]]:
    """Find the ranges of each character and class, anywhere in a tree or in a part of one."""
    if not part or isinstance(part, int):
        return
    if isinstance(part, tuple) and str(part[0]) in _CHARACTER_OPERATORS:
        yield frozenset(_ranges_of(str(part[0]), part[1]))
    else:
        for each in part:
            yield from _classes_in(each)
