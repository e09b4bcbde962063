"""Ends a run's child processes, even when the run itself dies of `kill -9`.

Run as a script, it reads `+PGID` and `-PGID` lines until its standard input closes, which the
kernel does for us however the parent ends. Standard library only, so that it starts at once.
"""

import contextlib
import os
import signal
import sys

TAG_VARIABLE = "DRIFT_BOT_CHILD"


def kill_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def kill_tagged(tag: str) -> None:
    """Kill descendants that left their process group. They still carry our random tag."""
    needle = f"{TAG_VARIABLE}={tag}".encode()
    with contextlib.suppress(FileNotFoundError):  # no /proc on macOS
        for entry in os.scandir("/proc"):
            if entry.name.isdigit():
                with contextlib.suppress(OSError), open(f"{entry.path}/environ", "rb") as file:  # noqa: PTH123
                    if needle in file.read():
                        os.kill(int(entry.name), signal.SIGKILL)


def _watch(tag: str) -> None:
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
    for group in groups:
        kill_group(group)
    kill_tagged(tag)


if __name__ == "__main__":
    _watch(sys.argv[1])
