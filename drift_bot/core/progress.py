"""How the layers say what they are doing, without knowing who listens."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol


class Advance(Protocol):
    def __call__(self, amount: int = 1, /) -> None: ...


class Progress:
    """Says nothing. The command line passes subclasses that write to stderr. Thread-safe."""

    @contextmanager
    def step(self, description: str, total: int | None = None) -> Iterator[Advance]:
        """Mark a piece of work. With `total`, call the yielded function as parts get done."""
        yield lambda amount=1: None

    def note(self, message: str) -> None:
        """Tell the user something that is not part of the result."""
