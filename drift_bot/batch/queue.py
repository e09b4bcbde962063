"""The pull requests that wait for a batch, and the branch that they wait to join."""

import itertools
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path

from drift_bot.core.config.model import Config
from drift_bot.core.errors import InputError
from drift_bot.git.repository import try_git
from drift_bot.github.client import NotFound
from drift_bot.github.model import Pull
from drift_bot.github.repository import RepositoryClient, read_config
from drift_bot.github.thread import Thread
from drift_bot.github.update_bots import waiting_since

UNCONFIRMED = "its own check has not reported this commit as fit for a batch"
_MOST_CLOSED_PULLS = 300


class Queue:
    """A repository's default branch, its config there, and its open pull requests by number."""

    def __init__(self, env: Mapping[str, str], name: str | None, config_file: str | None) -> None:
        name = name or env.get("GITHUB_REPOSITORY") or _origin()
        self.repository = repository = RepositoryClient(env, name)
        try:
            self.branch = branch = repository.default_branch()
        except NotFound as error:
            raise InputError(f"{name} does not exist, or GITHUB_TOKEN cannot see it.") from error
        read = partial(repository.read, ref=branch)
        self.config = config_on(name, branch, read, config_file)
        pulls = repository.open_pulls(base=branch)
        self.threads = {pull.number: Thread(repository, pull, self.config) for pull in pulls}

    def why_not_queued(self, pull: Pull) -> str | None:
        if not pull.has_label(self.config.labels.batch):
            return f"it is not labelled {self.config.labels.batch}"
        if pull.has_label(self.config.labels.accepted):
            return "it is already accepted"
        if not pull.same_repository:
            return "it comes from a fork, so a person must accept it"
        return "it is a draft" if pull.draft else None

    def days_waited(self, pull: Pull) -> float:
        """Count its days, with those of the pull requests that it replaced."""
        return days_since(waiting_since(pull, self._closed))

    @cached_property
    def _closed(self) -> list[Pull]:
        """Recent pull requests that waited for a batch and were closed unmerged."""
        query = {"state": "closed", "base": self.branch, "sort": "updated", "direction": "desc"}
        closed = self.repository.pages("/pulls", Pull, **query)
        recent = itertools.islice(closed, _MOST_CLOSED_PULLS)
        label = self.config.labels.batch
        return [pull for pull in recent if not pull.merged_at and pull.has_label(label)]


def config_on(
    repository: str, branch: str, read: Callable[[str], bytes | None], file: str | None
) -> Config:
    if config := read_config(read, file):
        return config
    raise InputError(
        f"{repository} has no {file or 'drift-bot config'} on {branch}. "
        "Run `drift-bot init` there, or give the config's path with --config."
    )


def days_since(then: datetime | None) -> float:
    return max(0, (datetime.now(UTC) - then).total_seconds() / 86_400) if then else 0


def _origin() -> str:
    url = try_git(Path.cwd(), "remote", "get-url", "origin").text
    if match := re.search(r"[:/]([\w-]+/[\w.-]+?)(?:\.git)?/?$", url):
        return match[1]
    remedy = "Give it as --repo OWNER/NAME, or name branches."
    raise InputError(f"Cannot tell which repository is meant. {remedy}")
