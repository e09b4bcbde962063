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


def neutral_commit(*, like: str) -> str:
    """Its id, in a repository whose ids are as long as `like`."""
    empty_tree, _ = _object("tree", "", like)
    return _commit(empty_tree)[0]


@lru_cache(maxsize=16)
def neutral_git_files(checkout: Path) -> dict[Path, bytes]:
    """The files that give the checkout this state, by their paths."""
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
    """Its id, and the bytes of its file: https://git-scm.com/book/en/v2/Git-Internals-Git-Objects"""
    data = f"{kind} {len(text)}\0{text}".encode()
    algorithm = "sha256" if len(like) == 64 else "sha1"
    return hashlib.new(algorithm, data).hexdigest(), zlib.compress(data)


def object_folders(checkout: Path) -> list[Path]:
    """Where the checkout borrows its objects from, which git must be able to read."""
    folders = [checkout / ".git/objects"]
    for folder in folders:
        alternates = folder / "info/alternates"
        rows = alternates.read_bytes().splitlines() if alternates.is_file() else []
        folders += {folder / os.fsdecode(row) for row in rows}.difference(folders)
    return folders[1:]
