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
    """The processes that carry the tag, and their descendants. Empty where there is no /proc."""
    return _with_descendants(_tagged(tag))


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
        for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
            with contextlib.suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:  # noqa: PTH123
                yield int(pid), file.read()


def _tagged(tag: str) -> set[int]:
    return {pid for pid, environment in _each_process("environ") if tag.encode() in environment}


def _with_descendants(pids: set[int]) -> set[int]:
    """MCP clients start servers in a session of their own and with a bare environment."""
    stats = _each_process("stat") if pids else ()
    parents = {pid: int(stat.rpartition(b")")[2].split()[1]) for pid, stat in stats if stat}
    while children := {pid for pid, parent in parents.items() if parent in pids} - pids:
        pids |= children
    return pids


def _watch(tag: str) -> None:
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
    kill_tagged(tag)
    for group in groups:
        kill_group(group)


if __name__ == "__main__":
    _watch(sys.argv[1])
