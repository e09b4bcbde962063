"""What a target's shell commands mention. Nothing here claims to know what they do."""

import re
from collections.abc import Iterable

from drift_bot.core.config.model import Target

_WORD = re.compile(r"""[^\s'"`=:,;&|<>()]+""")
_QUOTED = re.compile(r""""([^"\n]+)"|'([^'\n]+)'""")
_CHANGE_OF_FOLDER = re.compile(r"""(?:\bcd|\bpushd|--directory|\s-C)[ =]+["']?([^\s"';&|)]+)""")


def of_program(target: Target) -> list[str]:
    """What starts the program: the source's value, and the server behind it."""
    return [text for text in (target.source[1], target.serve) if text]


def words(texts: Iterable[str]) -> list[str]:
    """Each word, and each quoted string whole, since a path may have a space in it."""
    found = []
    for text in texts:
        found += _WORD.findall(text)
        found += [double or single for double, single in _QUOTED.findall(text)]
    return list(dict.fromkeys(found))


def folders(texts: Iterable[str], start: str) -> list[str]:
    """Where these commands may be when they open a file, as written from the repository's root."""
    moves = [move for text in texts for move in _CHANGE_OF_FOLDER.findall(text)]
    in_turn = ["/".join([start, *moves[:count]]) for count in range(len(moves) + 1)]
    return list(dict.fromkeys([*in_turn, *(f"{start}/{move}" for move in moves)]))
