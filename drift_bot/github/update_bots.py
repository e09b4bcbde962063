"""How Dependabot and Renovate mark security updates, replace pull requests, and limit them."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

import msgspec

from drift_bot.core import parse
from drift_bot.core.config.model import Config
from drift_bot.core.config.tables import Security
from drift_bot.core.errors import InputError
from drift_bot.github.model import Pull
from drift_bot.github.repository import HostedRepository
from drift_bot.report.bot_rules import UpdateBot

_FIRST_QUOTATION = re.compile(r"<details|<blockquote|^\s*>", re.IGNORECASE | re.MULTILINE)
_DEPENDABOT_OPENING = re.compile(r"\*\*This update includes (a security fix|security fixes)\.\*\*")
_DEPENDABOT_FOOTER = "<summary>Dependabot commands and options</summary>"
# After a space, since `requests[security]` is a package with an extra.
_RENOVATE_TITLE = re.compile(r"\s\[security\]( \([^()]+\))?\s*$", re.IGNORECASE)

_MOST_CLOSED_PULLS = 300
# A group's old pull request is closed before the new one is made, and a single package's after.
_REPLACED_WITHIN = timedelta(days=1)
# Such as dependabot/uv/pydantic-2.12.0, dependabot/pip/agents-0f3c1b2a9d or renovate/zod-4.x.
_VERSION_SUFFIX = re.compile(r"-(v?\d[^/]*|[0-9a-f]{7,10})$")

DEPENDABOT_FILES = (".github/dependabot.yml", ".github/dependabot.yaml")
_DEPENDABOT_LIMIT = 5
# Dependabot's config and its branch names spell these differently.
_IN_BRANCH_NAMES = {
    "npm": "npm_and_yarn",
    "gomod": "go_modules",
    "mix": "hex",
    "gitsubmodule": "submodules",
}
# https://docs.renovatebot.com/configuration-options/, in the order that Renovate looks.
RENOVATE_FILES = (
    *("renovate.json", "renovate.jsonc", "renovate.json5"),
    *(".github/renovate.json", ".github/renovate.jsonc", ".github/renovate.json5"),
    *(".renovaterc", ".renovaterc.json", ".renovaterc.jsonc", ".renovaterc.json5"),
)
_RENOVATE_LIMIT = 10
_RENOVATE_SETTING = re.compile(
    rb"prConcurrentLimit[\"':\s]*(\d+)|:prConcurrentLimitNone|:disableRateLimiting"
)
_COMMENT = re.compile(rb"^[ \t]*(?://.*|/\*(?s:.*?)\*/)", re.MULTILINE)


class FullLimit(msgspec.Struct, frozen=True, kw_only=True):
    """A bot that opens no more pull requests, partly because of those that drift-bot holds."""

    bot: UpdateBot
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
    login = pull.user.login.casefold() if pull.user else ""
    if login in map(str.casefold, security.dependabot):
        return "dependabot"
    return "renovate" if login in map(str.casefold, security.renovate) else None


def is_marked_as_security(pull: Pull, security: Security) -> bool:
    """By the bot itself, in its own way."""
    bot = update_bot(pull, security)
    if bot == "renovate":
        return bool(_RENOVATE_TITLE.search(pull.title))
    if bot == "dependabot" and pull.base.repo:
        return _dependabot_says_so(pull.body or "", pull.base.repo.full_name)
    return False


def _dependabot_says_so(body: str, repository: str) -> bool:
    """The body quotes release notes and commit messages, which anyone who publishes a package can
    write. So only the parts before the first quotation and after the last one are read."""
    if _DEPENDABOT_OPENING.search(_FIRST_QUOTATION.split(body, maxsplit=1)[0]):
        return True
    before, found, footer = body.rpartition(_DEPENDABOT_FOOTER)
    # A long body is cut short, and then its last footer can be a quoted one.
    quoted = before.count("<blockquote") > before.count("</blockquote") or "</blockquote" in footer
    own_alerts = (
        r"^You can disable automated security fix PRs for this repo from the "
        rf"\[Security Alerts page\]\(\S+/{re.escape(repository)}/network/alerts\)"
    )
    return bool(found and not quoted and re.search(own_alerts, footer, re.MULTILINE))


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
        if not is_marked_as_security(pull, config.security):
            by_bot[update_bot(pull, config.security)].append(pull)
    groups: list[tuple[UpdateBot, int, list[Pull]]] = []
    if opened := by_bot["dependabot"]:
        settings = _first_file(repository, branch, DEPENDABOT_FILES)
        groups += [("dependabot", *group) for group in _dependabot_groups(settings, opened)]
    if opened := by_bot["renovate"]:
        settings = _first_file(repository, branch, RENOVATE_FILES)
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
        updates = msgspec.convert(parse.yaml(settings), _DependabotConfig, strict=False).updates
    except ValueError:  # Dependabot reports that itself
        return []
    groups, remaining = [], list(pulls)
    for update in sorted(updates, key=lambda each: len(each.branch_prefix), reverse=True):
        own = [pull for pull in remaining if update.branch_prefix in f"/{pull.head.ref}"]
        remaining = [pull for pull in remaining if pull not in own]
        groups.append((update.open_pull_requests_limit, own))
    return groups


def _renovate_limit(settings: bytes) -> int:
    """Zero for none. A search, since the file may be JSON5 and presets can carry the number."""
    found = _RENOVATE_SETTING.search(_COMMENT.sub(b"", settings))
    if found is None:
        return _RENOVATE_LIMIT
    return int(found[1] or 0)
