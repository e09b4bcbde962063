"""Which files below a folder were opened, by any process."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from drift_bot.core.folders import walk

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
    try:
        from inotify_simple import INotify, flags

        watcher = INotify()
    except (ImportError, AttributeError, OSError):  # it is not Linux, or the user has too many
        yield lambda: None
        return
    prefixes: dict[int, str] = {}
    opened: set[str] = set()
    watched = [path for path, _ in islice(walk(folder, (".git", "node_modules")), _MOST_FOLDERS)]
    is_complete = len(watched) < _MOST_FOLDERS
    if with_git and (folder / ".git").is_dir():
        watched.append(f"{folder}/.git")
    try:
        while is_complete and watched:
            path = watched.pop()
            prefixes[watcher.add_watch(path, flags.OPEN)] = f"{path}/".removeprefix(f"{folder}/")
    except OSError:  # the user's watches have run out
        is_complete = False

    def opened_so_far() -> frozenset[str] | None:
        nonlocal is_complete
        while is_complete and (events := watcher.read(timeout=0)):
            for event in events:
                if event.mask & flags.Q_OVERFLOW:
                    is_complete = False
                elif event.name and not event.mask & flags.ISDIR:
                    # Python does not open a source whose bytecode it finds.
                    opened.add(_BYTECODE.sub(r"\1.py", prefixes[event.wd] + event.name))
        return frozenset(opened) if is_complete else None

    try:
        yield opened_so_far
    finally:
        # The kernel takes some 10 ms to close one.
        threading.Thread(target=watcher.close, daemon=True).start()
