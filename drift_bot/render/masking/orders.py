"""Text in which a list comes in another order on every run."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

_Run = list[re.Match[str]]
_RunKey = tuple[tuple[str, ...], int]
"""A list's sorted members, and how many lists before it have the same ones."""

_SEPARATOR = re.compile(r", ?| ?\| ?|/|; | or | and ")
_BULLET = re.compile(r"\W*")


@dataclass(frozen=True)
class _ListForm:
    member: re.Pattern[str]
    joins: Callable[[str, str, str], object]
    """Whether two members, with this text between them, are in one list."""


def _lines_join(line: str, between: str, following: str) -> bool:
    same_bullet = _BULLET.findall(line)[0] == _BULLET.findall(following)[0]
    return between == "\n" and same_bullet and not line.endswith(":")


# The narrowest comes first.
_FORMS = (
    _ListForm(
        re.compile(r"""(?<!\w)'[^'\n]*'|"[^"\n]*"|`[^`\n]*`|[\w-]+(?:\.[\w-]+)*"""),
        lambda _, between, __: _SEPARATOR.fullmatch(between),
    ),
    _ListForm(re.compile(r"[^\n]+"), _lines_join),
    _ListForm(re.compile(r"\w+"), lambda _, between, __: not re.search(r"[.:!?]\s|\n", between)),
    # Members of several words, or with punctuation of their own.
    _ListForm(re.compile(r"\w+|[^\n\w]"), lambda _, between, __: not between),
)


def sorter(texts: Sequence[str]) -> Callable[[str], str] | None:
    """Sorts the lists whose order differs among `texts`, if nothing else does. Others stay."""
    if len(set(map(len, texts))) > 1:
        return None
    for form in _FORMS:
        first, *others = (_lists(form, text) for text in texts)
        varied: set[_RunKey] = set()
        for other in others:
            varied.update(key for key in first if other.get(key) != first[key])
        sort = partial(_sorted, form, varied)
        if len(set(map(sort, texts))) == 1:
            return sort
    return None


def _lists(form: _ListForm, text: str) -> dict[_RunKey, list[str]]:
    return {key: _members(run) for key, run in _runs(form, text)}


def _members(run: _Run) -> list[str]:
    return [member[0] for member in run]


def _runs(form: _ListForm, text: str) -> Iterator[tuple[_RunKey, _Run]]:
    runs: list[_Run] = []
    for member in form.member.finditer(text):
        last = runs[-1][-1] if runs else None
        if last and form.joins(last[0], text[last.end() : member.start()], member[0]):
            runs[-1].append(member)
        else:
            runs.append([member])
    seen: Counter[tuple[str, ...]] = Counter()
    for run in runs:
        members = tuple(sorted(_members(run)))
        yield (members, seen[members]), run
        seen[members] += 1


def _sorted(form: _ListForm, varied: set[_RunKey], text: str) -> str:
    pieces, position = [], 0
    for key, run in _runs(form, text):
        if key in varied:
            for member, replacement in zip(run, key[0], strict=True):
                pieces += [text[position : member.start()], replacement]
                position = member.end()
    return "".join(pieces) + text[position:]
