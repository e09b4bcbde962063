"""How Dependabot and Renovate mark security updates, replace pull requests, and limit them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import msgspec

from drift_bot.core import parse
from drift_bot.core.config.model import Config
from drift_bot.core.config.tables import Security
from drift_bot.core.errors import InputError
from drift_bot.github.model import Pull
from drift_bot.github.repository import RepositoryClient
from drift_bot.report.bot_rules import UpdateBot

DEPENDABOT_FILES = (".github/dependabot.yml", ".github/dependabot.yaml")
# https://docs.renovatebot.com/configuration-options/, in the order that Renovate looks.
RENOVATE_FILES = (
    *("renovate.json", "renovate.jsonc", "renovate.json5"),
    *(".github/renovate.json", ".github/renovate.jsonc", ".github/renovate.json5"),
    *(".renovaterc", ".renovaterc.json", ".renovaterc.jsonc", ".renovaterc.json5"),
)
# After a space, since `requests[security]` is a package with an extra. Renovate may go on with the
# base branch and the kind of update, as in "[SECURITY] (main) (major)", and people add "[skip ci]".
_RENOVATE_TITLE = r"(?i)\s\[security\]( (\([^()]+\)|\[[^\[\]]+\]))*\s*$"
# Such as dependabot/uv/pydantic-2.12.0, dependabot/pip/agents-0f3c1b2a9d or renovate/zod-4.x.
_VERSION_SUFFIX = r"-(v?\d[^/]*|[0-9a-f]{7,10})$"
# Dependabot's config and its branch names spell these differently.
_IN_BRANCH_NAMES = {
    "npm": "npm_and_yarn",
    "gomod": "go_modules",
    "mix": "hex",
    "gitsubmodule": "submodules",
}


class FullLimit(msgspec.Struct, frozen=True):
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
    open_pull_requests_limit: int = 5


class _DependabotConfig(msgspec.Struct):
    updates: list[_DependabotUpdate] = []


def update_bot(pull: Pull, security: Security) -> UpdateBot | None:
    """Name the bot that opened this pull request, if one did."""
    login = pull.user.login.casefold() if pull.user else ""
    if login in map(str.casefold, security.dependabot):
        return "dependabot"
    if login in map(str.casefold, security.renovate):
        return "renovate"
    return None


def is_marked_as_security(pull: Pull, security: Security) -> bool:
    """Whether the bot that opened it says, in its own way, that it is a security update."""
    bot = update_bot(pull, security)
    body = pull.body or ""
    if bot == "renovate":
        return bool(re.search(_RENOVATE_TITLE, pull.title))
    if bot is None or pull.base.repo is None:
        return False
    # Dependabot quotes release notes and commit messages, which anyone who publishes a package can
    # write. So only the parts before the first quotation and after the last one are read.
    opening = re.split(r"(?im)<details|<blockquote|^\s*>", body, maxsplit=1)[0]
    if re.search(r"\*\*This update includes (a security fix|security fixes)\.\*\*", opening):
        return True
    before, found, footer = body.rpartition("<summary>Dependabot commands and options</summary>")
    # A long body is cut short, and then its last footer can be a quoted one.
    quoted = before.count("<blockquote") > before.count("</blockquote") or "</blockquote" in footer
    own_alerts = (
        r"(?m)^You can disable automated security fix PRs for this repo from the "
        rf"\[Security Alerts page\]\(\S+/{re.escape(pull.base.repo.full_name)}/network/alerts\)"
    )
    return bool(found and not quoted and re.search(own_alerts, footer))


def waiting_since(pull: Pull, closed: Sequence[Pull]) -> datetime | None:
    """Say when it was opened, or else the first of the `closed` ones that it replaced in turn.

    Dependabot replaces a pull request at each release, so its own age may never reach a week.
    """
    for older in sorted(closed, key=lambda each: each.number, reverse=True):
        if older.number < pull.number and older.closed_at and pull.created_at:
            subjects = {re.sub(_VERSION_SUFFIX, "", each.head.ref) for each in (older, pull)}
            # A group's old pull request is closed before the new one is made, and a single
            # package's after.
            is_close = abs(pull.created_at - older.closed_at) <= timedelta(days=1)
            if older.user == pull.user and len(subjects) == 1 and is_close:
                pull = older
    return pull.created_at


def full_limits(
    repository: RepositoryClient, branch: str, pulls: Sequence[Pull], config: Config
) -> list[FullLimit]:
    """Find the limits that the open `pulls` fill. Neither bot counts its security updates."""

    def settings_in(files: Sequence[str]) -> bytes:
        with suppress(InputError):
            return next(filter(None, (repository.read(file, branch) for file in files)), b"")
        return b""

    by_bot = defaultdict(list)
    for pull in pulls:
        if not is_marked_as_security(pull, config.security):
            by_bot[update_bot(pull, config.security)].append(pull)
    groups: list[tuple[UpdateBot, int, list[Pull]]] = []
    if opened := by_bot["dependabot"]:
        # Each entry of Dependabot's config has a limit of its own.
        for prefix, limit in _dependabot_limits(settings_in(DEPENDABOT_FILES)):
            own = [pull for pull in opened if prefix in f"/{pull.head.ref}"]
            opened = [pull for pull in opened if pull not in own]
            groups.append(("dependabot", limit, own))
    if opened := by_bot["renovate"]:
        groups.append(("renovate", _renovate_limit(settings_in(RENOVATE_FILES)), opened))
    full = []
    for bot, limit, group in groups:
        held = sorted(pull.number for pull in group if _is_held(pull, config))
        if held and 0 < limit <= len(group):
            full.append(FullLimit(bot, limit, tuple(held)))
    return full


def _is_held(pull: Pull, config: Config) -> bool:
    waits = pull.has_label(config.labels.hold) or pull.has_label(config.labels.batch)
    return waits and not pull.has_label(config.labels.accepted)


def _dependabot_limits(settings: bytes) -> list[tuple[str, int]]:
    """Give each entry's part of a branch name, and its limit. The most specific come first."""
    try:
        updates = msgspec.convert(parse.yaml(settings), _DependabotConfig, strict=False).updates
    except (msgspec.ValidationError, ValueError):  # Dependabot reports that itself
        return []
    limits = []
    for update in updates:
        ecosystem = _IN_BRANCH_NAMES.get(update.package_ecosystem, update.package_ecosystem)
        folder = update.directory.replace(" ", "-").strip("/")
        prefix = f"/{ecosystem.replace('-', '_')}/{folder}".rstrip("/") + "/"
        limits.append((prefix, update.open_pull_requests_limit))
    return sorted(limits, key=lambda each: -len(each[0]))


def _renovate_limit(settings: bytes) -> int:
    """Give the limit, or zero for none. The file may be JSON5, and presets can carry the number."""
    without_comments = re.sub(rb"(?m)^[ \t]*(?://.*|/\*(?s:.*?)\*/)", b"", settings)
    setting = rb"prConcurrentLimit[\"':\s]*(\d+)|:prConcurrentLimitNone|:disableRateLimiting"
    found = re.search(setting, without_comments)
    return int(found[1] or 0) if found else 10
