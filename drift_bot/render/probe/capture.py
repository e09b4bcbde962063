"""Everything that `capture` adds to a Python process."""

import atexit
import gc

from . import frameworks, hooks


def install() -> None:
    hooks.after_import(frameworks.PATCHES)
    # Collecting a framework's objects on the way out takes longer than the conversation.
    atexit.register(gc.freeze)
