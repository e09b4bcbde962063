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
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

_PROCESSES = Path("/proc")
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")

# The system calls in which an idle thread waits, by their numbers.
_WAITS = {
    "x86_64": {0: "read", 61: "wait", 247: "wait", 202: "futex", 232: "epoll", 281: "epoll"},
    "aarch64": {63: "read", 260: "wait", 95: "wait", 98: "futex", 22: "epoll"},
}.get(platform.machine(), {})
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


class Thread(NamedTuple):
    folder: Path
    is_busy: bool
    """It is running, waiting for a processor or the disk, or suspended."""
    cpu_seconds: float
    started: float
    """In seconds since the machine did."""
    switches: int
    """Grows whenever it has run."""


def threads_of(pids: Collection[int]) -> list[Thread]:
    found: list[Thread] = []
    for pid in sorted(pids):
        with contextlib.suppress(OSError):  # it has just ended
            found += map(_read_thread, sorted((_PROCESSES / f"{pid}/task").iterdir()))
    return found


def _read_thread(folder: Path) -> Thread:
    fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
    switches = re.findall(rb"ctxt_switches:\s*(\d+)", (folder / "status").read_bytes())
    return Thread(
        folder,
        is_busy=fields[0] in (b"R", b"D", b"T"),
        cpu_seconds=(int(fields[11]) + int(fields[12])) / _TICKS_A_SECOND,
        started=int(fields[19]) / _TICKS_A_SECOND,
        switches=sum(map(int, switches)),
    )


def stay_asleep(threads: Collection[Thread], seconds: float) -> bool:
    """Whether, for so long, only their client can wake them: no timer, and no other program."""
    processes = {thread.folder.parent.parent for thread in threads}
    try:
        return (
            bool(threads)
            and all(_sleep_left(thread) > seconds for thread in threads)
            and not any(map(_may_have_alarm, processes))
            and _hear_no_outsider(processes)
        )
    except (OSError, ValueError, struct.error):
        return False


def _sleep_left(thread: Thread) -> float:
    """The least time before its wait runs out."""
    number, *arguments = (thread.folder / "syscall").read_text().split()
    wait = _WAITS.get(int(number))
    if wait in ("read", "wait"):
        return math.inf
    if wait == "futex" and arguments[3] == "0x0":
        return math.inf
    if wait != "epoll":
        return 0
    # -1 means for ever, and comes to 49 days. The wait cannot have begun before the thread did.
    milliseconds = int(arguments[3], 16) & _ANY
    return milliseconds / 1000 - (time.clock_gettime(time.CLOCK_BOOTTIME) - thread.started)


def _may_have_alarm(process: Path) -> bool:
    [caught] = re.findall(rb"SigCgt:\s*(\w+)", (process / "status").read_bytes())
    return bool(int(caught, 16) & (1 << (signal.SIGALRM - 1)))


def _hear_no_outsider(processes: Collection[Path]) -> bool:
    sockets = set()
    for descriptor in (path for process in processes for path in (process / "fd").iterdir()):
        name = str(descriptor.readlink())
        if found := _SOCKET.fullmatch(name):
            sockets.add(int(found[1]))
        elif not (_PASSIVE_FILE.fullmatch(name) or (name[0] == "/" and descriptor.is_file())):
            return False
    # An event loop wakes itself through a pair of sockets.
    return all(_peer_of(inode) in sockets for inode in sockets)


def _peer_of(inode: int) -> int | None:
    """The other end of a connected Unix socket."""
    header = _PEER_REQUEST.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST
    question = socket.AF_UNIX, _ANY, inode, _UDIAG_SHOW_PEER, _ANY, _ANY
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_PEER_REQUEST.pack(*header, *question))
        kind, attribute, peer = _PEER_REPLY.unpack_from(kernel.recv(4096, socket.MSG_DONTWAIT))
    return int(peer) if (kind, attribute) == (_SOCK_DIAG_BY_FAMILY, _UNIX_DIAG_PEER) else None
