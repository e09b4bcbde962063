"""The files through which a render and drift-bot tell each other things.

A render is usually ended by a kill, so each note is written as it happens. The names are also in
preload.cjs. This module loads before the user's code, so it imports only what is loaded already.
"""

import os

VARIABLE = "DRIFT_BOT_NOTES"
"""Names the folder."""

# Written by the probes, a line for each note.
LOADED = "loaded"
FRAMEWORK = "framework"
"""What a framework says of its own tools and agents, as JSON."""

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
