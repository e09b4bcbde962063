"""Waiting until a server has had some time with nothing to do."""

import time
from pathlib import Path

from drift_bot.core.process import Child
from drift_bot.render.activity.threads import Thread, stay_asleep, threads_of

# Some servers never rest. This is processor time, which other programs' load does not use up.
_MOST_CPU_SECONDS = 10
_LONGEST_STEP = 0.1


class Rest:
    """Time in which the server works, or waits for a processor, does not count.

    The wait ends early once nothing can wake the server in what is left of it. For a remote server,
    and on a system with no /proc, it is plain time.
    """

    def __init__(
        self,
        server: Child | None,
        seconds: float,
        *,
        client: Child | None = None,
        most_cpu_seconds: float | None = None,
    ) -> None:
        """A `client` must rest too."""
        self._programs = [program for program in (server, client) if program]
        self._seconds = self._left = seconds
        self._most_cpu_seconds = most_cpu_seconds or _MOST_CPU_SECONDS
        self._began = self._read_at = time.monotonic()
        self._threads: list[Thread] = []
        self._cpu_at_first: dict[Path, float] = {}
        self._cpu_used: dict[Path, float] = {}

    @property
    def never_came(self) -> bool:
        return sum(self._cpu_used.values()) > self._most_cpu_seconds

    @property
    def rested(self) -> float:
        return self._seconds - self._left

    def is_over(self) -> bool:
        """Call this often, and read the server's output between calls."""
        return self.is_complete() or self.never_came

    def is_complete(self) -> bool:
        """As `is_over`, however long the server works."""
        step = time.monotonic() - self._read_at
        if self._left > 0 and step >= min(_LONGEST_STEP, self._read_at - self._began):
            self._read(step)
        return self._left <= 0

    def disturb(self) -> None:
        """We are about to send it something, so what was seen of its sleep proves nothing."""
        self._threads = []

    def _read(self, step: float) -> None:
        earlier, self._threads = self._threads, self._look()
        self._read_at = time.monotonic()
        for thread in self._threads:
            at_first = self._cpu_at_first.setdefault(thread.folder, thread.cpu_seconds)
            self._cpu_used[thread.folder] = thread.cpu_seconds - at_first
        if any(thread.is_busy for thread in self._threads):
            return
        # If we were kept waiting ourselves, it may have been too.
        self._left -= min(step, 2 * _LONGEST_STEP)
        # Threads are read one by one. Equal readings before and after show that none ran meanwhile.
        is_asleep = earlier == self._threads and stay_asleep(earlier, self._left)
        if is_asleep and earlier == self._look():
            self._left = 0

    def _look(self) -> list[Thread]:
        return threads_of({pid for program in self._programs for pid in program.pids()})
