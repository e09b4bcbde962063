"""The files and folders that commands name, directly or in the scripts that they run."""

import posixpath
import re
from collections.abc import Callable, Sequence

from drift_bot.ecosystems import commands, paths
from drift_bot.ecosystems.documents import document, table
from drift_bot.git.revision import Revision, ancestors, join, parent

_TASK_FILES = {"make": "Makefile", "just": "justfile"}
_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn", "bun"}
_SCRIPT_SUFFIXES = ("", ".sh", ".bash", ".zsh", ".mk")
_COMMENT = re.compile(r"(?:^|\s)#.*")
# As in `$ROOT/app` and `"$(dirname "$0")"/app`. Such a folder is mostly the script's, or the root.
_COMPUTED_FOLDER = re.compile(r"""(?:\$\w+|[})])["']?/""")


def named_in(revision: Revision, texts: Sequence[str], start: str) -> set[str]:
    """For commands that run in `start`. A folder that they only move to is left out."""
    places = commands.folders(texts, start)
    skipped = {*ancestors(start), *map(join, places)}
    found: set[str] = set()
    for word in commands.words(texts):
        for place in places:
            path, links = paths.resolve(revision, f"{place}/{word}")
            if not word.startswith("/") and path not in skipped and paths.exists(revision, path):
                found.update([path], links)
    return found


def named_through_scripts(
    revision: Revision, texts: Sequence[str], start: str, counts: Callable[[str], object] = bool
) -> set[str]:
    """The same, and what is named in those lines of their scripts that `counts` accepts."""
    found = named_in(revision, _with_tasks(revision, list(texts), start), start)
    pending = sorted(found)
    for script in pending:  # it grows as we go
        lines = list(filter(counts, _script_lines(revision, script)))
        for folder in dict.fromkeys((start, parent(script), ".")):
            named = named_in(revision, _with_tasks(revision, lines, folder), folder)
            new = named.difference(found, ancestors(start))
            found |= new
            pending += sorted(new)
    return found


def _with_tasks(revision: Revision, lines: list[str], start: str) -> list[str]:
    """With the file that `make` reads, and the commands behind `npm run start` and its like."""
    words = set(commands.words(lines))
    found = lines + [file for program, file in _TASK_FILES.items() if program in words]
    if _PACKAGE_MANAGERS.isdisjoint(words):
        return found
    tasks = table(document(revision, join(start, "package.json")), "scripts")
    names = [prefix + word for word in sorted(words) for prefix in ("", "pre", "post")]
    new = [str(tasks[name]) for name in names if name in tasks and str(tasks[name]) not in lines]
    return _with_tasks(revision, lines + new, start) if new else found


def _script_lines(revision: Revision, path: str) -> list[str]:
    text = revision.text(path) if posixpath.splitext(path)[1] in _SCRIPT_SUFFIXES else ""
    if "\0" in text:  # a compiled program
        return []
    return [_COMPUTED_FOLDER.sub(" ./", _COMMENT.sub("", line)) for line in text.splitlines()]
