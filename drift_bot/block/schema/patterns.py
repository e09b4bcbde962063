"""`pattern` is an ECMA-262 regular expression. This reads it so, and matches it in bounded time."""

import re
import sys
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from drift_bot.block.schema.values import CannotTell, bounded_depth

if TYPE_CHECKING:
    import regex

LOOK_AROUND = "look-around"

_MATCH_SECONDS = 0.25
_UNROLLED_LENGTH = 200_000
_ADVANCED = {
    LOOK_AROUND: re.compile(r"\(\?<?[=!]"),
    "word boundary": re.compile(r"\\[bB]"),
    "back-reference": re.compile(r"\\(?:[1-9]|k<\w+>)"),
}
_ESCAPE = r"\\(?:[pPu]\{[^{}]*\}|k<\w+>|c[A-Za-z]|.)"
_TOKEN = re.compile(
    rf"{_ESCAPE}|\[(?:\\.|[^\]\\])*+\]|\(\?<?[=!]|\(\?<|\{{[0-9]{{1,12}}(?:,[0-9]*)?\}}|.",
    re.DOTALL,
)
"""An escape, a character class, the opening of a special group, a count, or one character."""
_CLASS_TOKEN = re.compile(rf"{_ESCAPE}|.", re.DOTALL)
_SET = re.compile(r"\\[dwspDWSP]")
# Each starts with an escape, which cannot run into one before it: `[\0\d]` is not `[\00-9]`.
_SETS = {
    "d": r"[\x30-9]",
    "w": r"[\x30-9A-Za-z_]",
    "s": r"[\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff]",
}
_CLASS_BODIES = {
    **{name: members[1:-1] for name, members in _SETS.items()},
    "D": r"\x00-/:-\U0010ffff",
    "W": r"\x00-/:-@\[-\^`{-\U0010ffff",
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
    **{f"\\{name}": members for name, members in _SETS.items()},
    **{f"\\{name.upper()}": f"[^{members[1:]}" for name, members in _SETS.items()},
}


class Matcher:
    """Remembers the patterns that ran out of time, so that each costs its limit only once."""

    def __init__(self) -> None:
        self._timed_out: set[str] = set()

    def search(self, pattern: str, text: str, *, as_python: bool = False) -> bool:
        """`as_python` reads the pattern as Python's validators do, where they can read it."""
        compiled = (as_python and _compiled(pattern, False)) or _compiled(pattern, True)
        if compiled is None or pattern in self._timed_out:
            raise CannotTell("a pattern cannot be evaluated")
        try:
            # The limit is on the process's CPU time, so other threads must not run meanwhile.
            return compiled.search(text, timeout=_MATCH_SECONDS, concurrent=False) is not None
        except (TimeoutError, MemoryError) as error:
            self._timed_out.add(pattern)
            raise CannotTell("a pattern takes too long") from error


def advanced_features(pattern: str) -> list[str]:
    """Those that a provider's grammar may lack, by name."""
    tokens = _TOKEN.findall(pattern)
    return [name for name, form in _ADVANCED.items() if any(map(form.fullmatch, tokens))]


def to_python(pattern: str) -> str:
    """The same language in the syntax of `re`: an ASCII `\\d`, a `$` only at the end, and so on."""
    if _unrolled_length(pattern) > _UNROLLED_LENGTH:
        raise CannotTell("a pattern is too large")
    return "".join(map(_translated, _TOKEN.findall(pattern)))


@lru_cache(maxsize=4096)
def _compiled(pattern: str, as_ecma: bool) -> "regex.Pattern[str] | None":
    import regex

    try:
        translated = to_python(pattern)
        return bounded_depth(regex.compile)(translated if as_ecma else pattern)
    except (regex.error, CannotTell, OverflowError, ValueError, KeyError):
        return None


def _unrolled_length(pattern: str) -> int:
    """Compiling writes counted repeats out, so nested counts would exhaust memory."""
    groups = [0]  # the length so far of each group that is open
    last = 0  # of the item that a count would repeat
    for token in _TOKEN.findall(pattern):
        if token.startswith("("):
            groups.append(0)
            continue
        if token == ")" and len(groups) > 1:
            last = groups.pop()
        elif token.startswith("{") and token != "{":
            last *= max(1, int(token[1:-1].partition(",")[0]))
        else:
            last = 1
        last = min(last, _UNROLLED_LENGTH + 1)
        groups[-1] += last
    return sum(groups)


def _translated(token: str) -> str:
    if token in _OUTSIDE_CLASSES:
        return _OUTSIDE_CLASSES[token]
    if token.startswith("[") and token != "[":
        return f"[{''.join(_class_members(_CLASS_TOKEN.findall(token[1:-1])))}]"
    if token.startswith(r"\k<"):
        return f"(?P={token[3:-1]})"
    if token.startswith((r"\p{", r"\P{")):
        return f"[{_ranges_of(token)}]"
    return _character(token)


def _class_members(tokens: list[str]) -> Iterator[str]:
    for index, token in enumerate(tokens):
        # A set cannot end a range, so the dash in `[\w-.]` is a dash.
        beside_set = any(map(_SET.match, tokens[max(0, index - 1) : index + 2]))
        yield r"\-" if token == "-" and beside_set else _in_class(token)


def _in_class(token: str) -> str:
    if token in "[&|~":
        return "\\" + token
    if token == r"\S":
        return _ranges_of(_OUTSIDE_CLASSES[token])
    if token.startswith((r"\p{", r"\P{")):
        return _ranges_of(token)
    return _CLASS_BODIES.get(token[1:]) or _character(token)


def _character(token: str) -> str:
    """Python lacks the escapes `\\u{1F600}` and `\\cJ`."""
    if re.fullmatch(r"\\u\{[0-9a-fA-F]{1,6}\}", token):
        return f"\\U{token[3:-1]:0>8}"
    if token.startswith(r"\c") and token != r"\c":
        return f"\\x{ord(token[2]) % 32:02x}"
    return token


@cache
def _ranges_of(character_class: str) -> str:
    """The members of a class such as `\\p{L}`, as ranges that `re` can read."""
    import regex

    try:
        runs = regex.finditer(f"{character_class}+", _every_character())
    except regex.error as error:
        raise CannotTell("a pattern names an unknown Unicode property") from error
    return "".join(f"\\U{run.start():08x}-\\U{run.end() - 1:08x}" for run in runs)


@cache
def _every_character() -> str:
    planes = range(0, sys.maxunicode, 0x10000)
    return "".join("".join(map(chr, range(start, start + 0x10000))) for start in planes)
