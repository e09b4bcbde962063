"""Reading one repository on GitHub: its files, commits, pull requests and config."""

import base64
import posixpath
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from drift_bot.core.config.load import CONFIG_FILE, find_config
from drift_bot.core.config.model import Config
from drift_bot.core.errors import InputError, Undetermined
from drift_bot.git.repository import try_git
from drift_bot.github.client import Client, NotFound
from drift_bot.github.model import Commit, Pull, RepositoryInfo, WorkflowRun

OWNER_AND_NAME = r"[A-Za-z0-9_-]+/(?!\.\.?$)[A-Za-z0-9_.-]+?"
_MOST_PUSHED_COMMITS = 100


class RepositoryClient(Client):
    """A client whose paths, such as "/pulls/1", start at one repository."""

    def __init__(self, env: Mapping[str, str], name: str) -> None:
        super().__init__(env)
        self.name = name
        self.root = repository_path(name)
        self.clone_url = f"{self.url}/{name}.git"

    def default_branch(self) -> str:
        return self.get("", RepositoryInfo).default_branch

    def read(self, file: str, ref: str) -> bytes | None:
        """Read a file at a branch or commit. Give None where there is none."""
        try:
            found: Any = self.get(f"/contents/{quote(file)}", object, ref=ref)
        except NotFound:
            return None
        match found:
            case {"type": "file", "encoding": "base64", "content": str(content)}:
                return base64.b64decode(content)
        raise InputError(f"{file}: must be a file of at most 1 MB.")

    def config_in_force(self, ref: str, file: str | None = None) -> tuple[Config, str | None]:
        """Give the config that judges a change to `ref`, and what is wrong with it, if anything."""
        file = file and path_inside(file)
        try:
            return read_config(lambda name: self.read(name, ref), file) or Config(), None
        except InputError as error:
            # Otherwise the pull request that mends a bad config could not pass.
            problem = "The base side's config is not valid, so the defaults apply."
            return Config(), f"{problem} {error.message}"

    def commits_between(self, base: str, head: str) -> list[str]:
        path = f"/compare/{quote(base, safe='')}...{quote(head, safe='')}"
        return [commit.sha for commit in self.pages(path, Commit, key="commits")]

    def is_on(self, branch: str, commit: str) -> bool:
        try:
            # It is usually the tip, and asking git counts against none of the API's limits.
            return self.is_tip(branch, commit) or not self.commits_between(branch, commit)
        except NotFound:
            return False

    def is_tip(self, branch: str, commit: str | None) -> bool:
        ref = f"refs/heads/{branch}"
        env = self.git_credentials()
        listed = try_git(Path.cwd(), "ls-remote", "--heads", self.clone_url, ref, env=env)
        return f"{commit}\t{ref}" in listed.text.splitlines()

    def fetch(self, into: Path, *arguments: str) -> None:
        """Run `git fetch` with these options and refspecs."""
        env = self.git_credentials()
        fetched = try_git(into, "fetch", "--quiet", self.clone_url, *arguments, env=env)
        if fetched.code:
            problem = f"cannot fetch from {self.name}, which takes `contents: read`."
            raise Undetermined(problem, fetched.output)

    def pull(self, number: int) -> Pull:
        return self.get(f"/pulls/{number}", Pull)

    def open_pulls(self, **filters: str) -> list[Pull]:
        """List the open pull requests, the oldest first."""
        pulls = self.pages("/pulls", Pull, state="open", **filters)
        return sorted(pulls, key=lambda pull: pull.number)

    def merged_pulls(self, branch: str, old_tip: str | None, new_tip: str) -> list[Pull]:
        """List the pull requests that moved a branch between two commits, in order of merging."""
        commits = []
        if old_tip:
            with suppress(NotFound):  # a push rewrote history
                commits = self.commits_between(old_tip, new_tip)
        merged = {}
        for commit in commits[-_MOST_PUSHED_COMMITS:] or [new_tip]:
            for pull in self.pages(f"/commits/{quote(commit, safe='')}/pulls", Pull):
                if pull.merged_at and pull.base.ref == branch:
                    merged[pull.number] = pull
        return list(merged.values())

    def check_runs(self, pull: Pull, workflow: str | None) -> list[WorkflowRun]:
        """List the runs of a workflow that a pull request's head started, the oldest first."""
        found = []
        runs = self.pages("/actions/runs", WorkflowRun, "workflow_runs", head_sha=pull.head_sha)
        for run in runs:
            is_check = run.event == "pull_request" and run.path.partition("@")[0] == workflow
            if is_check and run.is_for(pull):
                found.append(run)
        return sorted(found, key=lambda run: run.id)


def repository_path(name: str) -> str:
    if not re.fullmatch(OWNER_AND_NAME, name):
        raise InputError(f"{name!r} is not a repository. Write it as owner/name.")
    return f"/repos/{name}"


def read_config(read: Callable[[str], bytes | None], file: str | None) -> Config | None:
    """Find the config among a commit's files. `file` is its path, if that is not the usual one."""
    if file is None:
        return find_config(read)
    usual = "pyproject.toml" if posixpath.basename(file) == "pyproject.toml" else CONFIG_FILE
    return find_config({usual: read(path_inside(file))}.get)


def path_inside(file: str) -> str:
    path = posixpath.normpath(file)
    if path.partition("/")[0] in ("", ".."):
        raise InputError(f"{file}: must be a path from the repository's root.")
    return path
