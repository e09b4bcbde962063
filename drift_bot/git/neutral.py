"""A git state that is the same on both sides, for programs that put theirs in a prompt.

A run sees one commit with a fixed id, on `main`, and no change since. That commit stands for one
with the side's own files: https://git-scm.com/docs/git-replace.
"""

import hashlib
import os
import zlib
from functools import lru_cache
from pathlib import Path

from drift_bot.git.repository import OWN_AUTHOR, try_git

_SIGNATURE = f"{OWN_AUTHOR} <drift-bot@example.invalid> 1700000000 +0000"
_TAG = "v0.0.0"


def commit_seen(checkout: Path, *, contained: bool) -> str | None:
    """Gives the id of the commit that a run sees. Only a contained run gets the neutral one."""
    if contained and (files := neutral_git_files(checkout)):
        return files[checkout / ".git/refs/heads/main"].decode().strip()
    head = checkout / ".git/HEAD"
    return head.read_text().strip() if head.is_file() else None


@lru_cache(maxsize=16)
def neutral_git_files(checkout: Path) -> dict[Path, bytes]:
    """Gives the files that put the checkout in this state, by their paths."""
    git_folder = checkout / ".git"
    if not (git_folder / "index").is_file():
        return {}
    tree = try_git(checkout, "rev-parse", "HEAD^{tree}").text
    empty_tree = _object("tree", "", like=tree)
    shown, real = _commit(empty_tree[0]), _commit(tree)
    # `git describe` fails where there is no tag.
    tag_text = f"object {shown[0]}\ntype commit\ntag {_TAG}\ntagger {_SIGNATURE}\n\n{_TAG}\n"
    tag = _object("tag", tag_text, like=tree)
    texts = {
        "HEAD": "ref: refs/heads/main\n",
        "packed-refs": "",
        "refs/heads/main": f"{shown[0]}\n",
        f"refs/replace/{shown[0]}": f"{real[0]}\n",
        f"refs/tags/{_TAG}": f"{tag[0]}\n",
        # What an install or a build added differs between the sides.
        "info/exclude": "*\n",
    }
    files = {git_folder / name: text.encode() for name, text in texts.items()}
    for name, data in (empty_tree, shown, real, tag):
        files[git_folder / "objects" / name[:2] / name[2:]] = data
    return files


def _commit(tree: str) -> tuple[str, bytes]:
    text = f"tree {tree}\nauthor {_SIGNATURE}\ncommitter {_SIGNATURE}\n\nCheck\n"
    return _object("commit", text, like=tree)


def _object(kind: str, text: str, like: str) -> tuple[str, bytes]:
    """Gives an object's id, and its file's bytes. The id is as long as `like`.

    See https://git-scm.com/book/en/v2/Git-Internals-Git-Objects.
    """
    data = f"{kind} {len(text)}\0{text}".encode()
    algorithm = "sha256" if len(like) == 64 else "sha1"
    return hashlib.new(algorithm, data).hexdigest(), zlib.compress(data)


def object_folders(checkout: Path) -> list[Path]:
    """Gives the folders from which the checkout borrows objects. Git must be able to read them."""
    folders = [checkout / ".git/objects"]
    for folder in folders:
        alternates = folder / "info/alternates"
        rows = alternates.read_bytes().splitlines() if alternates.is_file() else []
        folders += {folder / os.fsdecode(row) for row in rows}.difference(folders)
    return folders[1:]
