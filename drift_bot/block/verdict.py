"""The verdicts, and their order."""

from collections.abc import Iterable
from typing import Literal, get_args

Verdict = Literal[
    "broken", "error", "breaking", "unstable", "interface", "cosmetic", "new", "clean"
]
WORST_FIRST: tuple[Verdict, ...] = get_args(Verdict)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=WORST_FIRST.index, default="clean")
