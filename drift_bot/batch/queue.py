"""The pull requests that wait for a batch, and the branch that they wait to join."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from drift_bot.core.config.model import Config
from drift_bot.core.errors import InputError
from drift_bot.git.repository import try_git
from drift_bot.github.base_policy import read_config
from drift_bot.github.client import NotFound
from drift_bot.github.model import Pull
from drift_bot.github.repository import HostedRepository
from drift_bot.github.server import Server
from drift_bot.github.update_bots import closed_from_batch, waiting_since

UNCONFIRMED = "its own check has not reported this commit as fit for a batch"


@dataclass(frozen=True)
class Queue:
    """A repository's default branch, and the config there."""

    server: Server
    repository: HostedRepository
    branch: str
    config: Config
    config_file: str | None

    @cached_property
    def open_pulls(self) -> list[Pull]:
        pulls = self.repository.open_pulls(base=self.branch)
        return sorted(pulls, key=lambda pull: pull.number)

    def days_waited(self, pull: Pull, now: datetime) -> float:
        """With those of the pull requests that it replaced."""
        return age_days(waiting_since(pull, self._closed), now)

    @cached_property
    def _closed(self) -> list[Pull]:
        return closed_from_batch(self.repository, self.branch, self.config)


def open_queue(env: Mapping[str, str], name: str | None, config_file: str | None) -> Queue:
    server = Server.from_environment(env)
    name = name or env.get("GITHUB_REPOSITORY") or _origin()
    repository = HostedRepository(server.client(), name)
    try:
        branch = repository.default_branch()
    except NotFound as error:
        raise InputError(f"{name} does not exist, or GITHUB_TOKEN cannot see it.") from error
    config = read_config(lambda path: repository.read(path, branch), config_file)
    if config is None:
        raise no_config(name, branch, config_file)
    return Queue(server, repository, branch, config, config_file)


def no_config(repository: str, branch: str, config_file: str | None) -> InputError:
    return InputError(
        f"{repository} has no {config_file or 'drift-bot config'} on {branch}. "
        "Run `drift-bot init` there, or give the config's path with --config."
    )


def why_not_queued(pull: Pull, config: Config) -> str | None:
    if not pull.has_label(config.labels.batch):
        return f"it is not labelled {config.labels.batch}"
    if pull.has_label(config.labels.accepted):
        return "it is already accepted"
    if not pull.same_repository:
        return "it comes from a fork, so a person must accept it"
    return "it is a draft" if pull.draft else None


def age_days(since: datetime | None, now: datetime) -> float:
    return max(0, (now - (since or now)).total_seconds() / 86_400)


def _origin() -> str:
    url = try_git(Path.cwd(), "remote", "get-url", "origin").text
    if match := re.search(r"[:/]([\w-]+/[\w.-]+?)(?:\.git)?/?$", url):
        return match[1]
    raise InputError(
        "Cannot tell which repository is meant. Give it as --repo OWNER/NAME, or name branches."
    )
