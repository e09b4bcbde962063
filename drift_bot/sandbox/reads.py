"""Which files below a folder were opened, by any process."""

import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

_NOT_SOURCE = (".git", "node_modules")
# Each takes one of the user's watches, of which Linux may allow only 8,192 in all.
_MOST_FOLDERS = 2000
_BYTECODE = re.compile(r"__pycache__/([^/.]+)\.[^/]+\.pyc$")


@contextmanager
def watch_reads(
    folder: Path, *, with_git: bool = False
) -> Iterator[Callable[[], frozenset[str] | None]]:
    """Gives a function that lists them so far, from `folder`. None means that it cannot tell.

    A file that is only tested for, or whose name is only listed, does not count as read.
    `with_git` also watches the files at the top of .git, which show that git was used.
    """
    if sys.platform != "linux":
        yield lambda: None
        return
    from inotify_simple import INotify, flags

    try:
        watcher = INotify()
    except OSError:  # the user has too many
        yield lambda: None
        return
    prefixes: dict[int, str] = {}
    opened: set[str] | None = set()

    def listed() -> frozenset[str] | None:
        nonlocal opened
        while opened is not None and (events := watcher.read(timeout=0)):
            if any(event.mask & flags.Q_OVERFLOW for event in events):
                opened = None
            else:
                files = (event for event in events if event.name and not event.mask & flags.ISDIR)
                opened.update(prefixes[event.wd] + event.name for event in files)
        if opened is None:
            return None
        # Python does not open a source whose bytecode it finds.
        return frozenset(_BYTECODE.sub(r"\1.py", path) for path in opened)

    try:
        git_folder = [".git/"] if with_git and (folder / ".git").is_dir() else []
        for prefix in _folders_below(folder) + git_folder:
            prefixes[watcher.add_watch(f"{folder}/{prefix}", flags.OPEN)] = prefix
    except OSError:
        opened = None
    try:
        yield listed
    finally:
        # The kernel takes some 10 ms to close one.
        threading.Thread(target=watcher.close, daemon=True).start()


def _folders_below(folder: Path) -> list[str]:
    """Each ends with a slash, but for the empty one that stands for `folder` itself."""
    prefixes = []
    for path, below, _ in os.walk(folder):
        below[:] = [name for name in below if name not in _NOT_SOURCE]
        prefixes.append(f"{path}/".removeprefix(f"{folder}/"))
        if len(prefixes) > _MOST_FOLDERS:
            raise OSError("too many folders to watch")
    return prefixes
