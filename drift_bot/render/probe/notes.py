"""The files in which the probes tell drift-bot what they see, a line for each note.

A render is often ended by a kill, so each note is written as it happens. The names are also in
preload.cjs. This module loads before the user's code, so it imports only what is loaded already.
"""

import os

VARIABLE = "DRIFT_BOT_NOTES"
"""Names the folder."""
SEED_VARIABLE = "DRIFT_BOT_SEED"

LOADED = "loaded"
"""A top-level module or an npm package that the program asked for."""
MISSING = "missing"
"""A module or a package that it asked for and that was not found."""
FRAMEWORK = "framework"
"""What a framework says of its own tools and agents, as JSON."""

_FOLDER = os.environ.get(VARIABLE, "")


def write(name: str, line: str) -> None:
    try:
        with open(f"{_FOLDER}/{name}", "ab") as file:  # noqa: PTH123
            file.write(f"{line}\n".encode(errors="replace"))
    except OSError:
        pass  # the render is over, and its folder is gone
