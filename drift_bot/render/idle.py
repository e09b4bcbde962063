"""Telling whether a program is idle, so that the machine's load changes no result.

All of it comes from Linux's /proc: https://man7.org/linux/man-pages/man5/proc.5.html. A thread that
cannot be read or understood counts as able to wake at any moment.
"""

import contextlib
import math
import os
import re
import signal
import socket
import struct
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from drift_bot.core.process import Child

# Some servers are never idle. This is processor time, which other programs' load does not use up.
_MOST_CPU_SECONDS = 10
_LONGEST_STEP = 0.1  # between two looks at a program
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")

# The system calls in which an idle thread waits: https://man7.org/linux/man-pages/man2/syscalls.2.html
# Each kind has its numbers on each processor, and the argument that holds its time-out, if any.
_WAITS = {
    "read": ({"x86_64": [0], "aarch64": [63]}, None),
    "child": ({"x86_64": [61, 247], "aarch64": [95, 260]}, None),
    "socket": ({"x86_64": [43, 45, 47, 288], "aarch64": [202, 207, 212, 242]}, None),
    "signal": ({"x86_64": [34, 130], "aarch64": [133]}, None),
    "sleep": ({"x86_64": [35, 230], "aarch64": [101, 115]}, None),
    "futex": ({"x86_64": [202], "aarch64": [98]}, 3),
    "select": ({"x86_64": [23, 270], "aarch64": [72]}, 4),
    "ppoll": ({"x86_64": [271], "aarch64": [73]}, 2),
    "poll": ({"x86_64": [7]}, 2),
    "epoll": ({"x86_64": [232, 281], "aarch64": [22]}, 3),
}
_ALL_BITS = 0xFFFFFFFF
_LISTENING = "0A"
# Open files on which nothing happens unless the program or its client acts.
_PASSIVE_FILE = r"pipe:.*|anon_inode:\[(eventpoll|eventfd|pidfd|io_uring)\]|/dev/(null|u?random)"

# https://man7.org/linux/man-pages/man7/sock_diag.7.html
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_UDIAG_SHOW_PEER, _UNIX_DIAG_PEER = 4, 2
_PEER_REQUEST = struct.Struct("=IHH8x B3xIIIII")
_PEER_REPLY = struct.Struct("=4xH10x 16x 2xHI")


class ProcessThread(NamedTuple):
    """One reading of a thread. Two readings are equal only if it has not run between them."""

    folder: Path
    is_busy: bool
    """It is running, waiting for a processor or the disk, or suspended."""
    cpu_seconds: float
    started: float
    """In seconds since the machine did."""
    switches: int

    def waits_in(self) -> tuple[str | None, list[int]]:
        """Gives the kind of system call that it is in, and the arguments."""
        with contextlib.suppress(OSError, ValueError):
            number, *arguments = (self.folder / "syscall").read_text().split()
            for kind, (numbers, _) in _WAITS.items():
                if int(number) in numbers.get(os.uname().machine, ()):
                    return kind, [int(argument, 16) for argument in arguments]
        return None, []

    def sleep_left(self) -> float:
        """Gives the least time before its wait runs out: infinity if it has no timer."""
        kind, arguments = self.waits_in()
        if kind is None or kind == "sleep":
            return 0
        place = _WAITS[kind][1]
        if place is None:
            return math.inf
        if kind not in ("poll", "epoll"):
            return 0 if arguments[place] else math.inf  # a pointer, which is null for no time-out
        milliseconds = arguments[place] & _ALL_BITS
        if milliseconds == _ALL_BITS:  # -1
            return math.inf
        # The wait cannot have begun before the thread did.
        return milliseconds / 1000 - (time.clock_gettime(time.CLOCK_BOOTTIME) - self.started)


def threads_of(processes: Iterable[int | str]) -> list[ProcessThread]:
    """Each process is given by its id, or by its folder in a sandbox's own /proc."""
    found = []
    for process in sorted(map(str, processes)):
        with contextlib.suppress(OSError):  # it has just ended
            for folder in sorted(Path("/proc", process, "task").iterdir()):
                fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
                is_busy = fields[0] in (b"R", b"D", b"T")
                used = (int(fields[11]) + int(fields[12])) / _TICKS_A_SECOND
                started = int(fields[19]) / _TICKS_A_SECOND
                switches = re.findall(rb"ctxt_switches:\s*(\d+)", (folder / "status").read_bytes())
                found.append(ProcessThread(folder, is_busy, used, started, sum(map(int, switches))))
    return found


class IdleTimer:
    """Counts the time in which some programs neither work nor wait for a processor.

    It jumps to its end once nothing can wake them in the time that is left. With no program, as for
    a remote server, and on a system with no /proc, it counts plain time.
    """

    def __init__(self, seconds: float, *programs: Child | None) -> None:
        self.idle_seconds = 0.0
        self.cpu_seconds = 0.0
        self.has_timers = True
        """False once every thread has been seen in a wait that has no end of its own."""
        self.threads: list[ProcessThread] = []
        """As they were at the last look. Empty this after sending the program something."""
        self._programs = [program for program in programs if program]
        self._seconds = seconds
        self._began = self._looked_at = time.monotonic()
        self._cpu_seconds: dict[Path, float] = {}
        self._wakes: defaultdict[Path, list[float]] = defaultdict(list)
        """For each thread, the value of `idle_seconds` whenever it was found to have run."""

    @property
    def gave_up(self) -> bool:
        return self.cpu_seconds > _MOST_CPU_SECONDS

    def is_over(self) -> bool:
        """Whether to stop waiting. Call this often, and read the program's output between."""
        return self.has_run_out() or self.gave_up

    def has_run_out(self) -> bool:
        """As `is_over`, however long the program works."""
        self.look()
        return self.idle_seconds >= self._seconds

    def look(self) -> None:
        """Brings the attributes up to date. The looks are frequent at first, and then fewer."""
        step = time.monotonic() - self._looked_at
        is_due = step >= min(_LONGEST_STEP, self._looked_at - self._began)
        if not is_due or self.idle_seconds >= self._seconds:
            return
        earlier = self.threads
        self.threads = self._read_threads()
        self._looked_at = time.monotonic()
        self.has_timers = True
        for thread in set(self.threads) - set(earlier):
            before = self._cpu_seconds.get(thread.folder, thread.cpu_seconds)
            self.cpu_seconds += thread.cpu_seconds - before
            self._cpu_seconds[thread.folder] = thread.cpu_seconds
            self._wakes[thread.folder].append(self.idle_seconds)
        if any(thread.is_busy for thread in self.threads):
            return
        # If we were kept waiting ourselves, the program may have been too.
        self.idle_seconds += min(step, 2 * _LONGEST_STEP)
        # Threads are read one by one. Equal readings before and after show that none ran meanwhile.
        if earlier and earlier == self.threads:
            sleep_left = min(thread.sleep_left() for thread in earlier)
            if sleep_left > self._seconds - self.idle_seconds and earlier == self._read_threads():
                self.has_timers = sleep_left < math.inf
                if _only_client_can_wake(earlier, self._programs[0]):
                    self.idle_seconds = self._seconds

    def _read_threads(self) -> list[ProcessThread]:
        return threads_of(set().union(*(program.pids() for program in self._programs)))

    def only_polls(self) -> bool:
        """Whether every thread that has a timer keeps waking, and finding nothing to do."""
        for thread in self.threads:
            # Early wakes may be from tidying up after the last request.
            wakes = sum(moment > self.idle_seconds / 3 for moment in self._wakes[thread.folder])
            if wakes < 2 and thread.sleep_left() < math.inf:
                return False
        return True

    def is_reading(self, pipe: str) -> bool:
        """Whether a thread is blocked in reading this pipe."""
        for thread in self.threads:
            kind, arguments = thread.waits_in()
            if kind == "read":
                descriptor = thread.folder / f"fd/{arguments[0]}"
                with contextlib.suppress(OSError):  # it has just ended
                    if descriptor.readlink().name == pipe:
                        return True
        return False

    def is_sleeping(self) -> bool:
        """Whether a thread is in a plain sleep, after which it may go on."""
        return any(thread.waits_in()[0] == "sleep" for thread in self.threads)

    def is_listening(self) -> bool:
        """Whether a process has a TCP port open for clients."""
        for process in _processes(self.threads):
            with contextlib.suppress(OSError):
                tables = "".join(table.read_text() for table in (process / "net").glob("tcp*"))
                rows = [line.split() for line in tables.splitlines()]
                listeners = {f"socket:[{row[9]}]" for row in rows if row[3] == _LISTENING}
                if any(str(link.readlink()) in listeners for link in (process / "fd").iterdir()):
                    return True
        return False


def _only_client_can_wake(threads: list[ProcessThread], program: Child) -> bool:
    """Whether they wait for no alarm, and have nothing open on which another program could act."""
    sockets = set()
    try:
        for process in _processes(threads):
            [caught] = re.findall(rb"SigCgt:\s*(\w+)", (process / "status").read_bytes())
            if int(caught, 16) & (1 << (signal.SIGALRM - 1)):
                return False  # it may have set an alarm
            for descriptor in (process / "fd").iterdir():
                name = str(descriptor.readlink())
                is_plain_file = name.startswith("/") and descriptor.is_file()
                if found := re.fullmatch(r"socket:\[(\d+)\]", name):
                    sockets.add(int(found[1]))
                elif not (is_plain_file or re.fullmatch(_PASSIVE_FILE, name)):
                    return False
        # An event loop wakes itself through a pair of sockets. Any other may hear from outside.
        return all(_peer_of(inode, program) in sockets for inode in sockets)
    except (OSError, ValueError, struct.error):
        return False


def _processes(threads: list[ProcessThread]) -> set[Path]:
    return {thread.folder.parent.parent for thread in threads}


def _peer_of(inode: int, program: Child) -> int | None:
    """Asks the kernel for the other end of a connected Unix socket on the program's network."""
    header = _PEER_REQUEST.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST
    question = socket.AF_UNIX, _ALL_BITS, inode, _UDIAG_SHOW_PEER, _ALL_BITS, _ALL_BITS
    with program.new_socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_PEER_REQUEST.pack(*header, *question))
        kind, attribute, peer = _PEER_REPLY.unpack_from(kernel.recv(4096, socket.MSG_DONTWAIT))
    return int(peer) if (kind, attribute) == (_SOCK_DIAG_BY_FAMILY, _UNIX_DIAG_PEER) else None
