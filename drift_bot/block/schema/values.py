"""JSON values as JSON Schema sees them, and the bound on work over them."""

from collections.abc import Hashable
from fractions import Fraction
from typing import cast

from drift_bot.block import Json

Exact = Fraction | int


class CannotTell(Exception):
    """The answer needs something that is not at hand, or more work than is allowed."""


# The limit on a file's nesting does not protect the stack here. A flat file can hold a long chain
# of `$ref`s, or a pattern with a thousand nested groups.
GAVE_UP = (CannotTell, RecursionError)


class Budget:
    """Work is bounded in steps, not seconds, so that every machine gives the same verdict."""

    def __init__(self, steps: float) -> None:
        self._left = steps

    def spend(self, steps: int = 1) -> None:
        self._left -= steps
        if self._left < 0:
            raise CannotTell("the schema is too intricate")


def identity(value: Json) -> Hashable:
    """Make a key that is equal for equal JSON values: `1` is `1.0` but not `true`."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return frozenset((key, identity(item)) for key, item in value.items())
    if isinstance(value, list):
        return ("array", *map(identity, value))
    if isinstance(value, bool) or value != value:  # NaN equals nothing, not even itself
        return ("literal", repr(value))
    return cast(Hashable, value)


def exact(number: float) -> Exact:
    """Give the decimal that was written, and not its nearest binary fraction."""
    return Fraction(repr(number)) if isinstance(number, float) else number


def plain(number: Exact) -> float:
    """Turn an exact number back into one that JSON can hold."""
    return int(number) if number.denominator == 1 else float(number)
