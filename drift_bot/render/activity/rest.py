"""Waiting until a program has had some time with nothing to do."""

import time
from collections import defaultdict
from pathlib import Path

from drift_bot.core.process import Child
from drift_bot.render.activity.threads import ProcessThread, has_timer, stay_asleep, threads_of

# Some servers never rest. This is processor time, which other programs' load does not use up.
_MOST_CPU_SECONDS = 10
_LONGEST_STEP = 0.1


class Rest:
    """Time in which the program works, or waits for a processor, does not count.

    The wait ends early once nothing can wake the program in what is left of it. For a remote
    server, and on a system with no /proc, it is plain time.
    """

    def __init__(
        self, server: Child | None, seconds: float, *, client: Child | None = None
    ) -> None:
        """A `client` must rest too."""
        self.threads: list[ProcessThread] = []
        """As they were when last looked at."""
        self.has_timers = True
        """False once every thread has been seen in a wait that has no end of its own."""
        self._programs = [program for program in (server, client) if program]
        self._seconds = self._left = seconds
        self._began = self._read_at = time.monotonic()
        self._cpu_at_first: dict[Path, float] = {}
        self._cpu_used: dict[Path, float] = {}
        self._wakes: defaultdict[Path, list[float]] = defaultdict(list)
        """For each thread, how long the rest had lasted whenever it was found to have run."""

    @property
    def rested(self) -> float:
        return self._seconds - self._left

    @property
    def worked(self) -> float:
        return sum(self._cpu_used.values())

    @property
    def never_came(self) -> bool:
        return self.worked > _MOST_CPU_SECONDS

    @property
    def only_polls(self) -> bool:
        """Every thread that has a timer keeps waking, and finding nothing to do."""
        for thread in filter(has_timer, self.threads):
            # Early wakes may be from tidying up after the last request.
            if sum(moment > self.rested / 3 for moment in self._wakes[thread.folder]) < 2:
                return False
        return True

    def is_over(self) -> bool:
        """Call this often, and read the program's output between calls."""
        return self.is_complete() or self.never_came

    def is_complete(self) -> bool:
        """As `is_over`, however long the program works."""
        step = time.monotonic() - self._read_at
        if self._left > 0 and step >= min(_LONGEST_STEP, self._read_at - self._began):
            self._read(step)
        return self._left <= 0

    def disturb(self) -> None:
        """We are about to send it something, so what was seen of its sleep proves nothing."""
        self.threads = []

    def _read(self, step: float) -> None:
        earlier, self.threads = self.threads, self._look()
        self._read_at, self.has_timers = time.monotonic(), True
        for thread in set(self.threads) - set(earlier):
            at_first = self._cpu_at_first.setdefault(thread.folder, thread.cpu_seconds)
            self._cpu_used[thread.folder] = thread.cpu_seconds - at_first
            self._wakes[thread.folder].append(self.rested)
        if any(thread.is_busy for thread in self.threads):
            return
        # If we were kept waiting ourselves, it may have been too.
        self._left -= min(step, 2 * _LONGEST_STEP)
        # Threads are read one by one. Equal readings before and after show that none ran meanwhile.
        if earlier and earlier == self.threads:
            has_timers = any(map(has_timer, earlier))
            is_asleep = stay_asleep(earlier, self._left, self._programs[0].new_socket)
            if (is_asleep or not has_timers) and earlier == self._look():
                self.has_timers = has_timers
                self._left = 0 if is_asleep else self._left

    def _look(self) -> list[ProcessThread]:
        pids = [program.pids() for program in self._programs]
        return threads_of(set().union(*pids))
