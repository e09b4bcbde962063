"""Writing a commit's files to a folder of their own."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urljoin

from drift_bot.core.errors import Undetermined
from drift_bot.git.repository import Repository, git, try_git
from drift_bot.git.revision import SUBMODULE


def check_out(repository: Repository, commit: str, folder: Path) -> None:
    """The result is a repository too, with history and tags for builds that read a version there.

    It has no remote and none of the user's git config, where credentials live.
    """
    folder.mkdir(parents=True)
    _init(folder, repository.object_format)
    git_folder = folder / ".git"
    (git_folder / "objects/info/alternates").write_bytes(os.fsencode(repository.objects) + b"\n")
    (git_folder / "packed-refs").write_bytes(repository.tags)
    (git_folder / "HEAD").write_text(f"{commit}\n")
    if repository.shallow_file.exists():
        shutil.copy(repository.shallow_file, git_folder / "shallow")
    # Through the user's repository, whose config has their filters and partial-clone remote.
    places = {"GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": str(git_folder / "index")}
    repository.git("read-tree", "--reset", "-u", commit, **places)


def check_out_submodules(folder: Path, original: Path, needed: Callable[[str], bool]) -> None:
    """Fill `folder`'s submodules from the user's copies; fetch one only if it is `needed`."""
    if not (folder / ".gitmodules").is_file():
        return
    for row in os.fsdecode(git(folder, "ls-files", "--stage", "-z")).split("\0"):
        header, _, path = row.partition("\t")
        if not header.startswith(SUBMODULE):
            continue
        commit = header.split()[1]
        sources = [str(original / path)] if (original / path / ".git").exists() else []
        if needed(path):
            sources += _remote_of(folder, original, path)
        if any(_fetch(folder / path, source, commit) for source in sources):
            check_out_submodules(folder / path, original / path, lambda _: False)
        elif needed(path):
            raise Undetermined(
                f"cannot get commit {commit[:12]} of the submodule {path}. "
                "Fetch it into your clone (actions/checkout: `submodules: recursive`)."
            )


def _init(folder: Path, object_format: str) -> None:
    git(folder, "init", "--quiet", "--template=", f"--object-format={object_format}")


def _fetch(folder: Path, source: str, commit: str) -> bool:
    _init(folder, "sha1" if len(commit) == 40 else "sha256")
    # FETCH_HEAD would keep the URL, and any credential in it.
    fetch = ("fetch", "--quiet", "--no-write-fetch-head", "--depth=1", "--", source, commit)
    if try_git(folder, *fetch).code:
        return False
    git(folder, "checkout", "--quiet", "--detach", commit)
    return True


def _remote_of(folder: Path, original: Path, path: str) -> list[str]:
    listing = try_git(folder, "config", "--null", "--file", ".gitmodules", "--list").text
    settings = dict(row.partition("\n")[::2] for row in listing.split("\0"))
    urls = [
        settings.get(name.removesuffix("path") + "url", "")
        for name, value in settings.items()
        if name.endswith(".path") and value == path
    ]
    if not any(url.startswith(".") for url in urls):
        return urls
    origin = try_git(original, "config", "remote.origin.url").text or str(original)
    return [urljoin(origin + "/", url) for url in urls]
