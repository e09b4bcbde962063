"""How the layers say what they are doing, without knowing who listens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Call it with the amount of work that has just been done, or with nothing for one part.
Advance = Callable[..., None]


class Progress:
    """Says nothing. The command line passes subclasses that write to stderr. Thread-safe."""

    @contextmanager
    def step(self, description: str, total: int | None = None) -> Iterator[Advance]:
        """Mark a piece of work. With `total`, call the yielded function as parts get done."""
        yield lambda amount=1: None

    def note(self, message: str) -> None:
        """Tell the user something that is not part of the result."""
