"""Writing a commit's files to a folder of their own."""

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urljoin

from drift_bot.core import secrets
from drift_bot.core.errors import Undetermined
from drift_bot.git.repository import Repository, git, try_git
from drift_bot.git.revision import SUBMODULE

_LFS_POINTER = b"version https://git-lfs"

Needed = Callable[[str], bool]
"""Says whether a render may need the submodule or the Git LFS file at this path."""


def check_out(
    repository: Repository, commit: str, folder: Path, needed: Needed | None = None
) -> None:
    """Writes a commit's files to `folder`.

    The result is a repository too, with history and tags for builds that read a version there. It
    has no remote and none of the user's git config, where credentials live. With `needed`, the
    submodules and Git LFS files whose paths it accepts are fetched as well.
    """
    git_folder = _new_repository(folder, repository.object_format)
    (git_folder / "objects/info/alternates").write_bytes(os.fsencode(repository.objects) + b"\n")
    (git_folder / "packed-refs").write_bytes(repository.tags)
    _set_head(repository, commit, git_folder)
    if repository.shallow_file.exists():
        shutil.copy(repository.shallow_file, git_folder / "shallow")
    # Through the user's repository, whose config has their filters and partial-clone remote.
    places = {"GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": str(git_folder / "index")}
    repository.git("read-tree", "--reset", "-u", commit, env=places)
    if needed:
        _check_out_submodules(folder, repository.root, needed)
        _fill_lfs_files(repository, folder, needed, places)
    _make_harmless(folder)


def _make_harmless(folder: Path) -> None:
    """Cut each link that leads out of the checkout, and learn which secrets it holds."""
    root = folder.resolve()
    for parent, folders, files in os.walk(folder):
        for name in (*folders, *files):
            path = Path(parent, name)
            if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(root):
                was_folder = path.is_dir()
                path.unlink()
                if was_folder:
                    path.mkdir()  # so that a program can still keep its data there
            elif secrets.is_dotenv_file(name) and path.is_file():
                secrets.remember_credentials(secrets.read_dotenv(path.read_bytes()))


def _set_head(repository: Repository, commit: str, git_folder: Path) -> None:
    """A scratch commit shows its original's id, so that `git describe` says the same of both.

    See https://git-scm.com/docs/git-replace.
    """
    shown = repository.shown_as(commit)
    (git_folder / "HEAD").write_text(f"{shown}\n")
    if shown != commit:
        (git_folder / "refs/replace").mkdir()
        (git_folder / "refs/replace" / shown).write_text(repository.replacement_for(commit) + "\n")


def _fill_lfs_files(
    repository: Repository, folder: Path, needed: Needed, places: dict[str, str]
) -> None:
    """Downloads Git LFS files. One that cannot be had stays a pointer, since few are ever read."""
    listed = repository.git("ls-files", "-z", "--", ":(attr:filter=lfs)", env=places)
    paths = [path for path in os.fsdecode(listed).split("\0")[:-1] if needed(path)]
    if not paths:
        return
    for path in paths:
        (folder / path).unlink()  # or git would find it up to date
    env = {**places, "GIT_LFS_SKIP_SMUDGE": "0", "GIT_LFS_SKIP_DOWNLOAD_ERRORS": "1"}
    names = os.fsencode("\0".join(paths))
    repository.git("checkout-index", "--index", "-z", "--stdin", env=env, given=names)
    for path in paths:
        with suppress(OSError), (folder / path).open("rb") as file:
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                repository.missing_lfs_files.add(path)


def _check_out_submodules(folder: Path, original: Path, needed: Needed) -> None:
    """Fill `folder`'s submodules from the user's copies; fetch one only if it is `needed`."""
    if not (folder / ".gitmodules").is_file():
        return
    for row in os.fsdecode(git(folder, "ls-files", "--stage", "-z")).split("\0"):
        header, _, path = row.partition("\t")
        if not header.startswith(SUBMODULE):
            continue
        commit = header.split()[1]
        sources = []
        if (original / path / ".git").exists():
            sources.append(str(original / path))
        if needed(path):
            sources += _remote_of(folder, original, path)
        if any(_fetch(folder / path, source, commit) for source in sources):
            _check_out_submodules(folder / path, original / path, lambda _: False)
        elif needed(path):
            raise Undetermined(
                f"cannot get commit {commit[:12]} of the submodule {path}. "
                "Fetch it into your clone (actions/checkout: `submodules: recursive`)."
            )


def _new_repository(folder: Path, object_format: str) -> Path:
    """Makes an empty repository, and gives its .git folder."""
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--quiet", "--template=", f"--object-format={object_format}")
    return folder / ".git"


def _fetch(folder: Path, source: str, commit: str) -> bool:
    """Checks out one commit of another repository in `folder`. Gives whether `source` had it."""
    _new_repository(folder, "sha1" if len(commit) == 40 else "sha256")
    # FETCH_HEAD would keep the URL, and any credential in it.
    fetch = ("fetch", "--quiet", "--no-write-fetch-head", "--depth=1", "--", source, commit)
    if try_git(folder, *fetch).code:
        return False
    git(folder, "checkout", "--quiet", "--detach", commit)
    return True


def _remote_of(folder: Path, original: Path, path: str) -> list[str]:
    """Gives the URLs that .gitmodules has for a submodule. A relative one starts at `origin`."""
    listing = try_git(folder, "config", "--null", "--file", ".gitmodules", "--list").text
    urls = []
    for name in re.findall(rf"([^\0]*)\.path\n{re.escape(path)}\0", listing):
        url = try_git(folder, "config", "--file", ".gitmodules", f"{name}.url").text
        if url.startswith("."):
            origin = try_git(original, "config", "remote.origin.url").text or str(original)
            url = urljoin(origin + "/", url)
        urls.append(url)
    return urls
