"""Noticing that a program which has not ended has nothing more to say."""

import contextlib
import os
import time
from pathlib import Path

_PROCESSES = Path("/proc")
_READINGS = 3
# The share of a core that an idle event loop may use.
_IDLE_SHARE = 0.03
# Without /proc, a busy program cannot be told from an idle one.
_BLIND_FACTOR = 5
_MOST_SECONDS = 60


class QuietWatch:
    """A program is quiet once it has neither sent nor computed anything for a while.

    Time alone would not do: on a loaded machine, an import between two requests can take long.
    """

    def __init__(self, mark: str) -> None:
        """`mark` is in the environment of each of the program's processes."""
        self._mark = os.fsencode(mark)
        self._read_at = 0.0
        self._ticks: int | None = None
        self._idle_readings = 0

    def is_quiet(self, since: float, seconds: float) -> bool:
        """`since` is when it last sent something, on the monotonic clock. Call this often."""
        now = time.monotonic()
        if not (_PROCESSES / "self/stat").exists():
            return now - since > _BLIND_FACTOR * seconds
        if since > self._read_at:
            self._read_at, self._ticks, self._idle_readings = since, None, 0
        if now - self._read_at >= seconds / (_READINGS + 1):
            ticks, running = self._read()
            allowed = _IDLE_SHARE * (now - self._read_at) * os.sysconf("SC_CLK_TCK")
            idle = self._ticks is not None and not running and abs(ticks - self._ticks) <= allowed
            self._idle_readings = self._idle_readings + 1 if idle else 0
            self._read_at, self._ticks = now, ticks
        return self._idle_readings >= _READINGS or now - since > _MOST_SECONDS

    def _read(self) -> tuple[int, bool]:
        """The processor time that its processes have used, and whether one wants more."""
        ticks, running = 0, False
        for process in _PROCESSES.glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if self._mark in (process / "environ").read_bytes():
                    # https://man7.org/linux/man-pages/man5/proc_pid_stat.5.html
                    fields = (process / "stat").read_bytes().rpartition(b")")[2].split()
                    running |= fields[0] in (b"R", b"D")
                    ticks += sum(map(int, fields[11:15]))
        return ticks, running
