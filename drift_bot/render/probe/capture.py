"""Everything that `capture` adds to a Python process."""

import atexit
import gc

from . import frameworks, guard, hooks, redirect


def install() -> None:
    guard.install()
    redirect.hide_stand_in()
    threads = {"threading": guard.entries.cover_new_threads}
    hooks.after_import({**redirect.PATCHES, **frameworks.PATCHES, **threads})
    # Collecting a framework's objects on the way out takes longer than the conversation.
    atexit.register(gc.freeze)
