"""The user's repository, read but never written: new objects go to a scratch folder."""

import os
import shutil
from collections.abc import Mapping
from functools import cache, cached_property, partial
from pathlib import Path

from drift_bot.core import limits, process, secrets
from drift_bot.core.errors import InputError, Undetermined
from drift_bot.git.revision import Revision, TreeEntry

OWN_AUTHOR = "drift-bot"

_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.splitIndex": "false",
    "core.sparseCheckout": "false",
    "core.safecrlf": "false",
    "submodule.recurse": "false",
    "commit.gpgSign": "false",
    "gc.auto": "0",
}
_VARIABLES = {
    "GIT_AUTHOR_NAME": OWN_AUTHOR,
    "GIT_AUTHOR_EMAIL": "drift-bot@example.invalid",
    "GIT_COMMITTER_NAME": OWN_AUTHOR,
    "GIT_COMMITTER_EMAIL": "drift-bot@example.invalid",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    # A download needs a credential, which CI does not keep. `check_out` asks for what it needs.
    "GIT_LFS_SKIP_SMUDGE": "1",
}
# Set when we run inside a git hook, and would point every command at the user's repository.
HOOK_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
)
_NEVER_SOURCE = ("node_modules", ".venv", "venv", "__pycache__")
_KEY_FILE_BYTES = 4096
_SHALLOW_HINT = " This clone is shallow: fetch more history (actions/checkout: `fetch-depth: 2`)."


def try_git(
    cwd: Path, *arguments: str | Path, env: Mapping[str, str] | None = None, given: bytes = b""
) -> process.Finished:
    """Run git with none of the user's hooks. `given` is its standard input."""
    options = []
    for name, value in _SETTINGS.items():
        options += ["-c", f"{name}={value}"]
    inherited = {name: value for name, value in os.environ.items() if name not in HOOK_VARIABLES}
    return process.run(
        ["git", *options, *arguments],
        cwd=cwd,
        env={**inherited, **_VARIABLES, **(env or {})},
        timeout=limits.GIT_SECONDS,
        given=given,
        trusted=True,
    )


def git(
    cwd: Path, *arguments: str | Path, env: Mapping[str, str] | None = None, given: bytes = b""
) -> bytes:
    """As `try_git`, for a command that must succeed. Gives its output."""
    done = try_git(cwd, *arguments, env=env, given=given)
    if done.code:
        raise Undetermined(f"git {arguments[0]} failed", done.output)
    return done.stdout


class Repository:
    def __init__(self, start: Path, scratch: Path) -> None:
        """Opens the repository around `start`. `scratch` takes whatever git has to write."""
        found = try_git(
            start,
            *("rev-parse", "--show-object-format", "--path-format=absolute", "--show-toplevel"),
            *("--git-path", "objects", "--git-path", "index", "--git-path", "shallow"),
        )
        if found.code:
            raise InputError(f"{start} is not inside a git repository.", found.output)
        self.object_format, *paths = os.fsdecode(found.stdout).splitlines()
        self.root, objects, self._index, self.shallow_file = map(Path, paths)
        self._scratch = scratch
        self.objects = scratch / "objects"
        (self.objects / "info").mkdir(parents=True)
        (self.objects / "info/alternates").write_bytes(os.fsencode(objects) + b"\n")
        self._env = {"GIT_OBJECT_DIRECTORY": str(self.objects)}
        self._blob = cache(partial(self.git, "cat-file", "blob"))
        self._commit = cache(partial(self.git, "cat-file", "commit"))
        self._shown_as: dict[str, str] = {}
        self.missing_lfs_files: set[str] = set()
        """Those that a checkout needed, and had to leave as pointers."""

    def git(
        self, *arguments: str | Path, env: Mapping[str, str] | None = None, given: bytes = b""
    ) -> bytes:
        return git(self.root, *arguments, env={**self._env, **(env or {})}, given=given)

    def _query(self, *arguments: str) -> str | None:
        """Gives what a command prints, or None if it fails."""
        done = try_git(self.root, *arguments, env=self._env)
        return None if done.code else done.text

    def _commit_of(self, ref: str) -> str | None:
        return self._query(
            "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"
        )

    def resolve(self, ref: str) -> str:
        """Gives the id of the commit that a branch, tag or other name stands for."""
        if commit := self._commit_of(ref):
            return commit
        if ref == "HEAD":
            raise InputError(f"{self.root} has no commit yet. Make a first one.")
        hint = _SHALLOW_HINT if self.shallow_file.exists() else " Check its name, or fetch it."
        raise InputError(f"{ref!r} is not a commit in {self.root}.{hint}")

    def merge_base(self, one: str, other: str) -> str:
        if commit := self._query("merge-base", one, other):
            return commit
        hint = _SHALLOW_HINT if self.shallow_file.exists() else ""
        raise InputError(f"{one} and {other} have no common ancestor. Pass --base.{hint}")

    def default_branch(self) -> str:
        configured = self._query("config", "init.defaultBranch") or "main"
        names = dict.fromkeys(("main", "master", configured, "trunk", "develop"))
        for ref in ("origin/HEAD", *(f"origin/{name}" for name in names), *names):
            if self._commit_of(ref):
                return ref
        raise InputError("cannot tell which branch is the default one. Pass --base.")

    def _header(self, commit: str, name: str) -> list[str]:
        """Gives the values of the commit object's lines that start with `name`."""
        lines = self._commit(commit).partition(b"\n\n")[0].decode(errors="replace").split("\n")
        return [line.removeprefix(f"{name} ") for line in lines if line.startswith(f"{name} ")]

    def parents(self, commit: str) -> list[str]:
        return self._header(commit, "parent")  # in a shallow clone, `git log` would hide them

    def committed_at(self, commit: str) -> int:
        *_, seconds, _zone = self._header(commit, "committer")[0].split()
        return int(seconds)

    def authors(self, base: str, head: str) -> list[str]:
        """Gives who wrote the commits that `head` adds, merges aside, as far as they are here."""
        options = ("--no-merges", "--no-show-signature", "--format=%an <%ae>")
        return os.fsdecode(self.git("log", *options, f"{base}..{head}", "--")).splitlines()

    @cached_property
    def tags(self) -> bytes:
        """All the tags, in the form of a packed-refs file."""
        return self.git("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")

    def revision(self, commit: str) -> Revision:
        files = {}
        for row in self.git("ls-tree", "-r", "-z", "--full-tree", commit).split(b"\0")[:-1]:
            header, _, path = row.partition(b"\t")
            mode, _, oid = header.decode().split()
            files[os.fsdecode(path)] = TreeEntry(mode, oid)
        return Revision(commit, files, self._blob)

    def working_tree(self) -> str:
        """Commits the working tree, with its untracked files that git does not ignore.

        Those that hold secrets are left out, since they lead to real services.
        """
        head = self.resolve("HEAD")
        index = self._scratch / "working-index"
        if self._index.exists():
            shutil.copy2(self._index, index)  # keeps the times by which git skips unchanged files
        env = {"GIT_INDEX_FILE": str(index)}
        self.git("add", "--update", "--sparse", env=env)
        skipped = [f"--exclude={name}/" for name in _NEVER_SOURCE]
        untracked = self.git("ls-files", "-z", "--others", "--exclude-standard", *skipped, env=env)
        if names := [name for name in untracked.split(b"\0")[:-1] if self._may_copy(name)]:
            from_input = ("--pathspec-from-file=-", "--pathspec-file-nul")
            env["GIT_LITERAL_PATHSPECS"] = "1"
            self.git("add", "--sparse", *from_input, given=b"\0".join(names), env=env)
        return self._commit_index(head, env)

    def _may_copy(self, untracked: bytes) -> bool:
        name = os.fsdecode(untracked)
        # A name that ends in a slash is a repository of its own.
        if name.endswith("/") or secrets.is_secrets_file(name):
            return False
        path = self.root / name
        if path.is_symlink() or not path.is_file():
            return True
        with path.open("rb") as file:
            return not secrets.holds_private_key(file.read(_KEY_FILE_BYTES))

    def amended(self, parent: str, files: Mapping[str, TreeEntry | None]) -> str:
        """Makes a commit on top of `parent`, with these files set, or removed where None."""
        env = {"GIT_INDEX_FILE": str(self._scratch / f"index-{os.urandom(8).hex()}")}
        self.git("read-tree", parent, env=env)
        # https://git-scm.com/docs/git-update-index#_using_index_info
        removals = additions = ""
        for path, entry in files.items():
            if entry:
                additions += f"{entry.mode} {entry.oid}\t{path}\0"
            else:
                removals += f"0 {'0' * len(parent)}\t{path}\0"
        rows = os.fsencode(removals + additions)
        self.git("update-index", "-z", "--index-info", given=rows, env=env)
        return self._commit_index(parent, env)

    def store_bytes(self, data: bytes, mode: str) -> TreeEntry:
        oid = self.git("hash-object", "-w", "--stdin", given=data)
        return TreeEntry(mode, oid.decode().strip())

    def with_files_of(self, commit: str, other: str) -> str:
        """Makes a commit on top of `commit` that has all the files of `other`."""
        return self._commit_tree(commit, self._tree_of(other))

    def shown_as(self, commit: str) -> str:
        """Gives the user's commit that a scratch commit stands for. Any other is itself."""
        return self._shown_as.get(commit, commit)

    def replacement_for(self, commit: str) -> str:
        """Makes a copy of the commit that `commit` stands for, but with `commit`'s files."""
        # A commit object's first line names its tree.
        rest = self._commit(self.shown_as(commit)).partition(b"\n")[2]
        copy = f"tree {self._tree_of(commit)}\n".encode() + rest
        oid = self.git("hash-object", "-w", "--literally", "-t", "commit", "--stdin", given=copy)
        return oid.decode().strip()

    def _tree_of(self, commit: str) -> str:
        return self._header(commit, "tree")[0]

    def _commit_index(self, parent: str, env: dict[str, str]) -> str:
        return self._commit_tree(parent, self.git("write-tree", env=env).decode().strip())

    def _commit_tree(self, parent: str, tree: str) -> str:
        if tree == self._tree_of(parent):
            return parent
        # The parent's date, so that the same files always give the same commit.
        date = f"@{self.committed_at(parent)} +0000"
        dates = {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
        output = self.git("commit-tree", tree, "-p", parent, "-m", "scratch", env=dates)
        commit = output.decode().strip()
        self._shown_as[commit] = self.shown_as(parent)
        return commit
