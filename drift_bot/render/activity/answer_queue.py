"""Answering requests that run at once in an order that is the same on every run.

Otherwise a race would decide whose reply comes first in a history that they share, and which of
them a guardrail or the limit cuts off.
"""

import contextlib
import itertools
import threading
import time
from collections.abc import Callable, Iterator

from drift_bot.core import reaper
from drift_bot.render.activity.threads import threads_of

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.001, 0.05
# Some programs never rest, and some are woken by a timer more often than we look.
_MOST_CPU_SECONDS = 5
_MOST_IDLE_LOOKS = 12
_ALWAYS_SEARCHED = 30

Ticket = tuple[str, int]


class AnswerQueue:
    """An answer waits until the program has sent all that it can. Then the lowest rank goes."""

    def __init__(self, mark: str, has_unread: Callable[[], bool]) -> None:
        """`mark` is in the environment of the program's processes, or of their parents."""
        self._mark, self._has_unread = mark, has_unread
        self._changed = threading.Condition()
        self._waiting: list[Ticket] = []
        self._numbers = itertools.count()
        self._gone = 0
        self._is_taken = False
        self._never_rests = False
        self._pids: set[int] = set()
        self._found_at = 0.0

    def answers(self) -> int | None:
        """How many have gone. None while one is waiting."""
        return None if self._waiting else self._gone

    def join(self, rank: str) -> Ticket:
        with self._changed:
            self._waiting.append(ticket := (rank, next(self._numbers)))
        return ticket

    @contextlib.contextmanager
    def turn(self, ticket: Ticket) -> Iterator[None]:
        """Send the answer inside this, so that the next one finds the program at work on it."""
        is_first = False
        while not is_first:
            with self._changed:
                self._changed.wait_for(lambda: not self._is_taken and min(self._waiting) == ticket)
                self._is_taken = True
            try:
                self._wait_for_rest()
                if is_first := min(self._waiting) == ticket:
                    yield
            finally:
                with self._changed:
                    self._is_taken = False
                    if is_first:
                        self._gone += 1
                        self._waiting.remove(ticket)
                    self._changed.notify_all()

    def _wait_for_rest(self) -> None:
        # Finding them takes longer than a request does, so a long conversation does it less often.
        if self._gone < _ALWAYS_SEARCHED or time.monotonic() > self._found_at + 1:
            self._pids, self._found_at = reaper.family(self._mark), time.monotonic()
        pids = self._pids
        threads = threads_of(pids)
        used_before = sum(thread.cpu_seconds for thread in threads)
        pause, idle_looks = _SHORTEST_PAUSE, 0
        while threads and not self._never_rests and idle_looks < _MOST_IDLE_LOOKS:
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
            has_unread = self._has_unread()
            earlier, threads = threads, threads_of(pids)
            if any(thread.is_busy for thread in threads):
                used = sum(thread.cpu_seconds for thread in threads) - used_before
                self._never_rests = used > _MOST_CPU_SECONDS
            elif threads == earlier and not has_unread:
                return  # no thread has run since the last look
            else:
                idle_looks += 1
