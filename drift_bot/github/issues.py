"""The tracking issue of a scan: opened on a problem, edited in place, closed when clean."""

import re
from collections.abc import Callable
from typing import Literal

import msgspec

from drift_bot.github.client import Client, GitHubError
from drift_bot.github.model import User
from drift_bot.github.repository import HostedRepository

# GitHub's secondary limits allow 80 writes a minute and 500 an hour.
SECONDS_BETWEEN_WRITES = 1.0
MOST_WRITES = 450

IssueScope = Literal["repository", "fleet"]

_NOTHING = "clean"
_MARKER = re.compile(r"<!-- drift-bot:scan format=\d+ scope=(\w+) gist=(\w+)[^>]*-->")
_WRITE = "issues: write"


class Issue(msgspec.Struct, frozen=True, kw_only=True):
    number: int
    state: str
    html_url: str
    body: str | None = None
    user: User | None = None
    pull_request: object = None

    @property
    def marker(self) -> re.Match[str] | None:
        return _MARKER.match(self.body or "")


class IssueContent(msgspec.Struct, frozen=True, kw_only=True):
    scope: IssueScope
    digest: str | None
    """A digest of what there is to say; None when all is well."""
    conclusive: bool
    """False when all that there is to say is that something could not be measured."""
    title: str
    body: Callable[[], str]


class Tracker:
    """Keeps tracking issues in step with one scan, within one budget of writes."""

    def __init__(self, client: Client, most_writes: int = MOST_WRITES) -> None:
        self._client = client
        self._writes_left = most_writes

    def update(self, repository: str, content: IssueContent) -> str | None:
        """The address of the issue, if it is open afterwards."""
        path = f"{HostedRepository(self._client, repository).path}/issues"
        issue = self._find(path, content.scope, "all" if content.digest else "open")
        if issue is None:
            return self._create(path, content).html_url if content.digest else None
        is_open = issue.state == "open"
        # Someone who closes the issue has read it. An outage does not erase what was found.
        unchanged = issue.marker and issue.marker[2] == content.digest
        if unchanged or (is_open and content.digest and not content.conclusive):
            return issue.html_url if is_open else None
        edit = {"body": self._next_body(content), "state": "open"}
        if not content.digest:
            edit |= {"state": "closed", "state_reason": "completed"}
        self._client.send("PATCH", f"{path}/{issue.number}", edit, needs=_WRITE)
        return issue.html_url if content.digest else None

    def _create(self, path: str, content: IssueContent) -> Issue:
        issue = {"title": content.title, "body": self._next_body(content)}
        return self._client.create(
            path, issue, Issue, needs=_WRITE, find=lambda: self._find(path, content.scope, "open")
        )

    def _next_body(self, content: IssueContent) -> str:
        if not self._writes_left:
            raise GitHubError("This scan has used its share of GitHub's limit on writes.")
        self._writes_left -= 1
        digest = content.digest or _NOTHING
        marker = f"<!-- drift-bot:scan format=1 scope={content.scope} gist={digest} -->"
        return f"{marker}\n{content.body()}"

    def _find(self, path: str, scope: IssueScope, state: str) -> Issue | None:
        login = self._client.login
        issues = self._client.pages(path, Issue, needs="issues: read", state=state, creator=login)
        for issue in issues:
            ours = issue.user and issue.user.login.casefold() == login.casefold()
            if ours and not issue.pull_request and issue.marker and issue.marker[1] == scope:
                return issue
        return None
