"""The files in which the probes tell drift-bot what they see, a line for each note.

A render is often ended by a kill, so each note is written as it happens. The names are also in
preload.cjs. This module loads before the user's code, so it imports only what is loaded already.
"""

import os

FOLDER_VARIABLE = "DRIFT_BOT_NOTES"
SEED_VARIABLE = "DRIFT_BOT_SEED"

LOADED = "loaded"
"""A top-level module or an npm package that the program asked for."""
MISSING = "missing"
"""A module or a package that it asked for and that was not found."""
FRAMEWORK = "framework"
"""What a framework says of its own tools and agents, as JSON."""

# The importer says on its standard output what came of an `import`. So does importer.mjs.
WRITTEN = "drift-bot:written"
SERVING = "drift-bot:serving"
UNSUPPORTED = "drift-bot:unsupported"

_FOLDER = os.environ.get(FOLDER_VARIABLE, "")


def write(name: str, line: str) -> None:
    try:
        with open(f"{_FOLDER}/{name}", "ab") as file:
            file.write(f"{line}\n".encode(errors="replace"))
    except OSError:
        pass  # the render is over, and its folder is gone
