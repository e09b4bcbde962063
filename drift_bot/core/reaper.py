"""Ends a run's child processes, even when the run itself dies of `kill -9`.

Run as a script, it reads `+PGID` and `-PGID` lines until its standard input closes, which the
kernel does for us however the parent ends. Standard library only, so that it starts at once.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator

TAG_VARIABLE = "DRIFT_BOT_CHILD"


def kill_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def family(tag: str) -> set[int]:
    """List the processes that carry the tag, and their descendants. That takes /proc."""
    pids = {pid for pid, environment in _each_process("environ") if tag.encode() in environment}
    if not pids:
        return pids
    # MCP clients start servers in a session of their own and with a bare environment, so those
    # are known only by their parents. A stat line reads "PID (NAME) STATE PARENT ...".
    stats = _each_process("stat")
    parents = {pid: int(stat.rpartition(b")")[2].split()[1]) for pid, stat in stats if stat}
    while children := {pid for pid, parent in parents.items() if parent in pids} - pids:
        pids |= children
    return pids


def kill_tagged(tag: str) -> None:
    """Kill what left its process group: it still carries our random tag, or its parent does.

    Call this first. Once a parent is dead, nothing links its children to it.
    """
    killed: set[int] = set()
    # One of them may fork between the search and the kill.
    while found := family(tag) - killed:
        for pid in found:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        killed |= found


def _each_process(name: str) -> Iterator[tuple[int, bytes]]:
    with contextlib.suppress(FileNotFoundError):  # no /proc on macOS
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
                yield int(pid), file.read()


def _watch(tag: str) -> None:
    groups: set[int] = set()
    for line in sys.stdin:
        if line.startswith("+"):
            groups.add(int(line[1:]))
        else:
            groups.discard(int(line[1:]))
    kill_tagged(tag)
    for group in groups:
        kill_group(group)


if __name__ == "__main__":
    _watch(sys.argv[1])
