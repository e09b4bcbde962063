"""The files through which a render and drift-bot tell each other things.

A render is usually ended by a kill, so each note is written as it happens. The names are also in
preload.cjs. This module loads before the user's code, so it imports only what is loaded already.
"""

import os

VARIABLE = "DRIFT_BOT_NOTES"
"""Names the folder."""

# Written by the probes, a line for each note.
WATCHED = "watched"
"""A probe is running."""
LOADED = "loaded"
SHARES = "shares"
"""The program used a local port, a file or a program through which another render may reach it."""
OUTSIDE = "outside"
"""It used an address, a file or a program that is not part of the tree."""
FRAMEWORK = "framework"
"""What a framework says of its own tools and agents, as JSON."""
GUARDED = "guarded"
"""A process that talks to the stand-in is one that the guard can stop."""
UNSEEN = "unseen"
"""Its id, then any way that it now has to act out of the guard's sight, such as an open file."""
STOPPED = "stopped"
"""The guard stopped the program, for this reason."""
CREATED = "created"
"""A file in which the program may be keeping its conversation."""
ESCAPED = "escaped"
"""The program tried to reach a provider by a transport that is not redirected."""

# Written by drift-bot.
CALL_OPEN = "call-open"
"""Exists while the program may not act, since it may be acting on an invalid call."""
HAND_WRITTEN = "hand-written"
"""Exists too if no known framework got that call. A pattern for the names of tools' functions."""
LOOPBACK_ONLY = "loopback-only"
"""Exists when clients are to see the stand-in's address, and not their usual host."""

# The invalid call.
UNKNOWN_TOOL = "drift_bot_no_such_tool"
INVALID_KEY = "drift_bot"

_FOLDER = os.environ.get(VARIABLE, "")


def path(name: str) -> str:
    return f"{_FOLDER}/{name}"


def exists(name: str) -> bool:
    return os.access(path(name), os.F_OK)


def read(name: str) -> str:
    try:
        with open(path(name), "rb") as file:  # noqa: PTH123
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def write(name: str, line: str = "yes") -> None:
    try:
        with open(path(name), "ab") as file:  # noqa: PTH123
            file.write(f"{line}\n".encode(errors="replace"))
    except OSError:
        pass  # the render is over, and its folder is gone
