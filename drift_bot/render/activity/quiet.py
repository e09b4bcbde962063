"""Noticing that a program which has not ended has nothing more to say."""

import sys
from collections.abc import Callable

from drift_bot.core.process import Child
from drift_bot.render.activity.rest import Rest

# Elsewhere a busy program cannot be told from an idle one.
_FACTOR = 1 if sys.platform == "linux" else 5


class QuietWatch:
    """A program is quiet once it has rested, or computed for very long, since its last answer."""

    def __init__(
        self,
        programs: tuple[Child | None, Child | None],
        answers: Callable[[], int | None],
        *,
        seconds: float,
        most_cpu_seconds: float,
    ) -> None:
        """`programs` are a server and its client. `answers` counts them, or is None during one."""
        self._programs, self._answers = programs, answers
        self._seconds, self._most_cpu_seconds = _FACTOR * seconds, most_cpu_seconds
        self._rest: Rest | None = None
        self._answers_before_rest: int | None = None
        self._earlier_rests = 0.0

    @property
    def rested(self) -> float:
        """In all, in seconds."""
        return self._earlier_rests + (self._rest.rested if self._rest else 0)

    def is_quiet(self) -> bool:
        """Call this often."""
        answers = self._answers()
        if answers is None:
            return False
        if not self._rest or answers != self._answers_before_rest:
            server, client = self._programs
            self._earlier_rests, self._answers_before_rest = self.rested, answers
            self._rest = Rest(
                server, self._seconds, client=client, most_cpu_seconds=self._most_cpu_seconds
            )
        return self._rest.is_over()
