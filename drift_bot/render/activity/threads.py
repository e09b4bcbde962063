"""What Linux tells of a program's threads: https://man7.org/linux/man-pages/man5/proc.5.html

Whatever cannot be read or recognised counts as able to wake at any moment.
"""

import contextlib
import math
import os
import platform
import re
import signal
import socket
import struct
import time
from collections.abc import Callable, Collection
from itertools import chain
from pathlib import Path
from typing import NamedTuple

_PROCESSES = Path("/proc")
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")

# The system calls in which an idle thread waits. With each is the argument that holds its
# time-out, if it can have one. https://man7.org/linux/man-pages/man2/syscalls.2.html
_TIMEOUT_ARGUMENTS = {
    **dict.fromkeys(("read", "wait", "accept", "recv", "pause")),
    "futex": 3,
    "ppoll": 2,
    "select": 4,
    "poll": 2,
    "epoll": 3,
}
_X86_64 = {
    0: "read",
    61: "wait",
    247: "wait",
    43: "accept",
    288: "accept",
    45: "recv",
    47: "recv",
    34: "pause",
    130: "pause",
    202: "futex",
    7: "poll",
    271: "ppoll",
    35: "sleep",
    230: "sleep",
    23: "select",
    270: "select",
    232: "epoll",
    281: "epoll",
}
_AARCH64 = {
    63: "read",
    95: "wait",
    260: "wait",
    202: "accept",
    242: "accept",
    207: "recv",
    212: "recv",
    133: "pause",
    98: "futex",
    73: "ppoll",
    101: "sleep",
    115: "sleep",
    72: "select",
    22: "epoll",
}
_WAITS = {"x86_64": _X86_64, "aarch64": _AARCH64}.get(platform.machine(), {})
_LISTENING = "0A"
# Open files on which nothing happens unless the program or its client acts.
_PASSIVE_FILE = re.compile(
    r"pipe:.*|anon_inode:\[(eventpoll|eventfd|pidfd|io_uring)\]|/dev/(null|u?random)"
)
_SOCKET = re.compile(r"socket:\[(\d+)\]")

# https://man7.org/linux/man-pages/man7/sock_diag.7.html
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_UDIAG_SHOW_PEER, _UNIX_DIAG_PEER, _ANY = 4, 2, 0xFFFFFFFF
_PEER_REQUEST = struct.Struct("=IHH8x B3xIIIII")
_PEER_REPLY = struct.Struct("=4xH10x 16x 2xHI")

NewSocket = Callable[..., socket.socket]


class ProcessThread(NamedTuple):
    folder: Path
    is_busy: bool
    """It is running, waiting for a processor or the disk, or suspended."""
    cpu_seconds: float
    started: float
    """In seconds since the machine did."""
    switches: int
    """Grows whenever it has run."""


def threads_of(pids: Collection[int]) -> list[ProcessThread]:
    found: list[ProcessThread] = []
    for pid in sorted(pids):
        with contextlib.suppress(OSError):  # it has just ended
            found += map(_read_thread, sorted((_PROCESSES / f"{pid}/task").iterdir()))
    return found


def _read_thread(folder: Path) -> ProcessThread:
    fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
    switches = re.findall(rb"ctxt_switches:\s*(\d+)", (folder / "status").read_bytes())
    return ProcessThread(
        folder,
        is_busy=fields[0] in (b"R", b"D", b"T"),
        cpu_seconds=(int(fields[11]) + int(fields[12])) / _TICKS_A_SECOND,
        started=int(fields[19]) / _TICKS_A_SECOND,
        switches=sum(map(int, switches)),
    )


def stay_asleep(
    threads: Collection[ProcessThread], seconds: float, new_socket: NewSocket = socket.socket
) -> bool:
    """Whether, for so long, only their client can wake them: no timer, and no other program.

    `new_socket` makes a socket on their network.
    """
    try:
        return (
            bool(threads)
            and all(_sleep_left(thread) > seconds for thread in threads)
            and not any(map(_may_have_alarm, _processes(threads)))
            and _hear_no_outsider(_processes(threads), new_socket)
        )
    except (OSError, ValueError, struct.error):
        return False


def has_timer(thread: ProcessThread) -> bool:
    return _sleep_left(thread) < math.inf


def any_reads(threads: Collection[ProcessThread], file: str) -> bool:
    for thread in threads:
        wait, arguments = _wait_of(thread)
        with contextlib.suppress(OSError):
            if wait == "read" and str((thread.folder / f"fd/{arguments[0]}").readlink()) == file:
                return True
    return False


def any_sleeps(threads: Collection[ProcessThread]) -> bool:
    return any(_wait_of(thread)[0] == "sleep" for thread in threads)


def only_serve(threads: Collection[ProcessThread]) -> bool:
    """Whether they listen on a port, and none is in a plain sleep after which it may go on."""
    if any_sleeps(threads):
        return False
    for process in _processes(threads):
        with contextlib.suppress(OSError):
            tables = "".join(table.read_text() for table in (process / "net").glob("tcp*"))
            rows = [line.split() for line in tables.splitlines()]
            listeners = {f"socket:[{row[9]}]" for row in rows if row[3] == _LISTENING}
            if any(str(one.readlink()) in listeners for one in (process / "fd").iterdir()):
                return True
    return False


def _processes(threads: Collection[ProcessThread]) -> set[Path]:
    return {thread.folder.parent.parent for thread in threads}


def _wait_of(thread: ProcessThread) -> tuple[str | None, list[int]]:
    """The system call that it is in, and the arguments."""
    try:
        number, *arguments = (thread.folder / "syscall").read_text().split()
        return _WAITS.get(int(number)), [int(argument, 16) for argument in arguments]
    except (OSError, ValueError):
        return None, []


def _sleep_left(thread: ProcessThread) -> float:
    """The least time before its wait runs out."""
    wait, arguments = _wait_of(thread)
    if wait is None or wait not in _TIMEOUT_ARGUMENTS:
        return 0
    place = _TIMEOUT_ARGUMENTS[wait]
    if place is None:
        return math.inf
    if wait not in ("poll", "epoll"):
        return 0 if arguments[place] else math.inf  # a pointer, which is null for no time-out
    milliseconds = arguments[place] & _ANY
    if milliseconds == _ANY:  # -1
        return math.inf
    # The wait cannot have begun before the thread did.
    return milliseconds / 1000 - (time.clock_gettime(time.CLOCK_BOOTTIME) - thread.started)


def _may_have_alarm(process: Path) -> bool:
    [caught] = re.findall(rb"SigCgt:\s*(\w+)", (process / "status").read_bytes())
    return bool(int(caught, 16) & (1 << (signal.SIGALRM - 1)))


def _hear_no_outsider(processes: Collection[Path], new_socket: NewSocket) -> bool:
    sockets = set()
    for descriptor in chain.from_iterable((process / "fd").iterdir() for process in processes):
        name = str(descriptor.readlink())
        if found := _SOCKET.fullmatch(name):
            sockets.add(int(found[1]))
        elif not (_PASSIVE_FILE.fullmatch(name) or (name[0] == "/" and descriptor.is_file())):
            return False
    # An event loop wakes itself through a pair of sockets.
    return all(_peer_of(inode, new_socket) in sockets for inode in sockets)


def _peer_of(inode: int, new_socket: NewSocket) -> int | None:
    """The other end of a connected Unix socket."""
    header = _PEER_REQUEST.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST
    question = socket.AF_UNIX, _ANY, inode, _UDIAG_SHOW_PEER, _ANY, _ANY
    with new_socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_PEER_REQUEST.pack(*header, *question))
        kind, attribute, peer = _PEER_REPLY.unpack_from(kernel.recv(4096, socket.MSG_DONTWAIT))
    return int(peer) if (kind, attribute) == (_SOCK_DIAG_BY_FAMILY, _UNIX_DIAG_PEER) else None
