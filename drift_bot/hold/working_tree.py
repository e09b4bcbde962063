"""The one step of `hold` that touches the user's files. It changes all of them or none."""

import os
from pathlib import Path

from drift_bot.core import files
from drift_bot.core.errors import InputError
from drift_bot.git.repository import Repository, git
from drift_bot.git.revision import Revision

_NAMED_FILES = 5


def require_clean(root: Path) -> None:
    """So that `git diff` afterwards shows the hold alone, and `git restore` undoes it."""
    if conflicts := _listed(root, "diff", "--name-only", "--diff-filter=U", "-z"):
        raise InputError(
            f"git has unresolved conflicts in {conflicts}. Finish or abort that merge first."
        )
    if changed := _listed(root, "diff", "--name-only", "-z", "HEAD", "--"):
        raise InputError(f"there are uncommitted changes in {changed}. Commit or stash them first.")


def _listed(root: Path, *arguments: str) -> str:
    names = list(dict.fromkeys(os.fsdecode(git(root, *arguments)).split("\0")[:-1]))
    more = f" and {len(names) - _NAMED_FILES} more" if names[_NAMED_FILES:] else ""
    return ", ".join(names[:_NAMED_FILES]) + more


def write(repository: Repository, head: Revision, held: Revision) -> None:
    """Turn a working tree that has `head` into one that has `held`."""
    # The checks took a while, and the user may have gone on working.
    if repository.resolve("HEAD") != head.commit:
        raise InputError("another commit was checked out meanwhile. Run `hold` again.")
    require_clean(repository.root)
    contents: dict[Path, bytes | None] = {}
    for name in sorted(held.changed_from(head)):
        path = repository.root / name
        if name not in head.files and os.path.lexists(path):
            raise InputError(f"{name} is in the way: git does not track it, and the hold adds it.")
        contents[path] = None
        if name in held.files:
            # With `--filters`, line endings are those of the user's own checkout.
            contents[path] = repository.git("cat-file", "--filters", f"{held.commit}:{name}")

    originals: dict[Path, bytes | None] = {}
    try:
        for path, content in contents.items():
            original = path.read_bytes() if path.exists() else None
            _replace(path, content)
            originals[path] = original
    except BaseException:  # a full disk, or Ctrl-C
        for path, original in originals.items():
            _replace(path, original)
        raise


def _replace(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink()
    else:
        files.write_whole(path, content)
