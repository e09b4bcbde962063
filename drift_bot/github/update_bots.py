"""How Dependabot and Renovate replace their pull requests, and how many they keep open."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal

import msgspec
import yaml

from drift_bot.core.config.github import Security
from drift_bot.core.config.model import Config
from drift_bot.core.errors import InputError
from drift_bot.github.model import Pull
from drift_bot.github.repository import HostedRepository
from drift_bot.github.security import marked_by_bot
from drift_bot.report.advice import UpdateBot

BotName = Literal["dependabot", "renovate"]

_MOST_CLOSED_PULLS = 300
# A group's old pull request is closed before the new one is made, and a single package's after.
_REPLACED_WITHIN = timedelta(days=1)
# Such as dependabot/uv/pydantic-2.12.0, dependabot/pip/agents-0f3c1b2a9d or renovate/zod-4.x.
_VERSION_SUFFIX = re.compile(r"-(v?\d[^/]*|[0-9a-f]{7,10})$")

_DEPENDABOT_FILES = (".github/dependabot.yml", ".github/dependabot.yaml")
_DEPENDABOT_LIMIT = 5
# "Bump the agents group with 3 updates", or "Bump mcp from 1.1 to 1.2 in the agents group".
_GROUP_TITLE = re.compile(r"\bthe \S+ group\b")
# Dependabot's config and its branch names spell these differently.
_IN_BRANCH_NAMES = {
    "npm": "npm_and_yarn",
    "gomod": "go_modules",
    "mix": "hex",
    "gitsubmodule": "submodules",
}
_RENOVATE_FILES = (
    "renovate.json",
    "renovate.json5",
    ".github/renovate.json",
    ".github/renovate.json5",
    ".renovaterc",
    ".renovaterc.json",
)
_RENOVATE_LIMIT = 10
_RENOVATE_SETTING = re.compile(
    rb"prConcurrentLimit[\"':\s]*(\d+)|:prConcurrentLimitNone|:disableRateLimiting"
)
_LINE_COMMENT = re.compile(rb"^[ \t]*//.*", re.MULTILINE)


class FullLimit(msgspec.Struct, frozen=True, kw_only=True):
    """A bot that opens no more pull requests, partly because of those that drift-bot holds."""

    bot: BotName
    limit: int
    held: tuple[int, ...]

    @property
    def message(self) -> str:
        setting = "open-pull-requests-limit" if self.bot == "dependabot" else "prConcurrentLimit"
        return (
            f"{self.bot.title()} is at its limit of {self.limit} open pull requests, and drift-bot "
            f"holds {len(self.held)} of them. It proposes no other version update until one is "
            f"merged or closed, or you raise `{setting}`."
        )


class _DependabotUpdate(msgspec.Struct, rename="kebab"):
    package_ecosystem: str
    directory: str = "/"
    open_pull_requests_limit: int = _DEPENDABOT_LIMIT

    @property
    def branch_prefix(self) -> str:
        ecosystem = _IN_BRANCH_NAMES.get(self.package_ecosystem, self.package_ecosystem)
        folder = self.directory.replace(" ", "-").strip("/")
        return f"/{ecosystem.replace('-', '_')}/{folder}".rstrip("/") + "/"


class _DependabotConfig(msgspec.Struct):
    updates: list[_DependabotUpdate] = []


def update_bot(pull: Pull, security: Security) -> UpdateBot | None:
    """The bot whose commands work on this pull request. Dependabot has others for a group."""
    name = _bot_name(pull, security)
    if name == "dependabot" and _GROUP_TITLE.search(pull.title):
        return "dependabot-group"
    return name


def _bot_name(pull: Pull, security: Security) -> BotName | None:
    login = pull.user.login.casefold() if pull.user else ""
    if login in map(str.casefold, security.dependabot):
        return "dependabot"
    return "renovate" if login in map(str.casefold, security.renovate) else None


def closed_from_batch(repository: HostedRepository, branch: str, config: Config) -> list[Pull]:
    """Recent pull requests that waited for a batch and were closed unmerged."""
    recent = itertools.islice(repository.closed_pulls(branch), _MOST_CLOSED_PULLS)
    return [pull for pull in recent if not pull.merged_at and pull.has_label(config.labels.batch)]


def waiting_since(pull: Pull, closed: Sequence[Pull]) -> datetime | None:
    """When it was opened, or else the first of the `closed` ones that it has replaced in turn.

    Dependabot replaces a pull request at each release, so its own age may never reach a week.
    """
    for older in sorted(closed, key=lambda each: each.number, reverse=True):
        if _replaces(pull, older):
            pull = older
    return pull.created_at


def _replaces(newer: Pull, older: Pull) -> bool:
    if not (older.number < newer.number and older.closed_at and newer.created_at):
        return False
    return (
        older.user == newer.user
        and _VERSION_SUFFIX.sub("", older.head.ref) == _VERSION_SUFFIX.sub("", newer.head.ref)
        and abs(newer.created_at - older.closed_at) <= _REPLACED_WITHIN
    )


def full_limits(
    repository: HostedRepository, branch: str, pulls: Sequence[Pull], config: Config
) -> list[FullLimit]:
    """`pulls` are all the open ones. Both bots keep security updates outside their limit."""
    by_bot = defaultdict(list)
    for pull in pulls:
        if not marked_by_bot(pull, config.security):
            by_bot[_bot_name(pull, config.security)].append(pull)
    groups: list[tuple[BotName, int, list[Pull]]] = []
    if opened := by_bot["dependabot"]:
        settings = _first_file(repository, branch, _DEPENDABOT_FILES)
        groups += [("dependabot", *group) for group in _dependabot_groups(settings, opened)]
    if opened := by_bot["renovate"]:
        settings = _first_file(repository, branch, _RENOVATE_FILES)
        groups.append(("renovate", _renovate_limit(settings), opened))
    full = []
    for bot, limit, group in groups:
        held = sorted(pull.number for pull in group if _is_held(pull, config))
        if held and 0 < limit <= len(group):
            full.append(FullLimit(bot=bot, limit=limit, held=tuple(held)))
    return full


def _is_held(pull: Pull, config: Config) -> bool:
    labels = config.labels
    waits = pull.has_label(labels.hold) or pull.has_label(labels.batch)
    return waits and not pull.has_label(labels.accepted)


def _first_file(repository: HostedRepository, branch: str, files: Sequence[str]) -> bytes:
    try:
        return next(filter(None, (repository.read(file, branch) for file in files)), b"")
    except InputError:
        return b""


def _dependabot_groups(settings: bytes, pulls: Sequence[Pull]) -> list[tuple[int, list[Pull]]]:
    """Each entry of `updates` has a limit of its own. Gives it, with the entry's pull requests."""
    try:
        updates = msgspec.convert(yaml.safe_load(settings), _DependabotConfig, strict=False).updates
    except (yaml.YAMLError, ValueError, RecursionError):  # Dependabot reports that itself
        return []
    groups, remaining = [], list(pulls)
    for update in sorted(updates, key=lambda each: len(each.branch_prefix), reverse=True):
        own = [pull for pull in remaining if update.branch_prefix in f"/{pull.head.ref}"]
        remaining = [pull for pull in remaining if pull not in own]
        groups.append((update.open_pull_requests_limit, own))
    return groups


def _renovate_limit(settings: bytes) -> int:
    """Zero for none. A search, since the file may be JSON5 and presets can carry the number."""
    found = _RENOVATE_SETTING.search(_LINE_COMMENT.sub(b"", settings))
    if found is None:
        return _RENOVATE_LIMIT
    return int(found[1] or 0)
