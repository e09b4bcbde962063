"""GitHub's API over PyGithub's transport: typed replies, bounded retries and named permissions.

PyGithub's own retries are off. They send a POST again, which duplicates comments, never retry a
PATCH, and sleep for as long as the server asks.
"""

import base64
import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from time import sleep, time
from typing import Any, TypeVar

import msgspec

from drift_bot import __version__
from drift_bot.core.errors import InputError, Undetermined

ACTIONS_BOT = "github-actions[bot]"
_PUBLIC = "https://github.com"
_ATTEMPTS = 4
_LONGEST_WAIT_SECONDS = 90
_TIMEOUT_SECONDS = 20
# The permission that each part of a repository's API takes, where it has another name.
_SCOPES = {
    "": "metadata",
    "collaborators": "metadata",
    "compare": "contents",
    "git": "contents",
    "commits": "pull-requests",
    "pulls": "pull-requests",
    "labels": "issues",
}

T = TypeVar("T")


class GitHubError(Undetermined):
    """A request failed, and trying again did not or would not help."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Forbidden(GitHubError):
    """The token lacks a permission, which the message names."""


class NotFound(GitHubError):
    """There is no such thing, or the token cannot see it."""


class _TryAgain(Exception):
    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


class Client:
    """Talks to the GitHub that the runner's variables name. It is not thread-safe."""

    root = ""
    """What the path of every request starts with."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.url = _address(env, "GITHUB_SERVER_URL", _PUBLIC)
        usual_api = "https://api.github.com" if self.url == _PUBLIC else f"{self.url}/api/v3"
        self.api_url = _address(env, "GITHUB_API_URL", usual_api)
        self.token = (env.get("GITHUB_TOKEN") or env.get("GH_TOKEN") or "").strip()

    def get(self, path: str, kind: type[T], **query: str | int) -> T:
        _, reply = _retry(lambda: self._request("GET", path, query))
        return _typed(reply, kind, path)

    def pages(self, path: str, kind: type[T], key: str = "", **query: str | int) -> Iterator[T]:
        """Read every item of a list. `key` names the list where the reply wraps it in an object."""
        for page in itertools.count(1):
            paged = {**query, "per_page": 100, "page": page}
            headers, reply = _retry(partial(self._request, "GET", path, paged))
            items = _typed(reply, dict, path).get(key) if key else reply
            for item in _typed(items, list, path):
                yield _typed(item, kind, path)
            if 'rel="next"' not in headers.get("link", ""):
                return

    def send(self, method: str, path: str, body: object = None) -> Any:
        """Make a write that does no harm when it arrives twice."""
        return _retry(lambda: self._request(method, path, body=body))[1]

    def create(self, path: str, body: object, kind: type[T], find: Callable[[], T | None]) -> T:
        """Make a POST that must happen once. Before each retry, `find` looks for what it made."""
        return _retry(lambda: _typed(self._request("POST", path, body=body)[1], kind, path), find)

    def download(self, path: str, limit: int) -> bytes:
        """Read up to `limit` bytes. PyGithub would refuse the redirect to a storage host."""
        import urllib.request
        from http.client import HTTPException

        request = urllib.request.Request(self.api_url + self.root + path)
        # The storage host's address is signed, and must not be sent the token.
        request.add_unredirected_header("Authorization", f"Bearer {self.token}")

        def attempt() -> bytes:
            try:
                with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as reply:
                    return bytes(reply.read(limit))
            except (OSError, ValueError, HTTPException) as error:
                raise _TryAgain(f"GET {path} failed ({type(error).__name__}).") from error

        return _retry(attempt)

    @cached_property
    def login(self) -> str:
        """Who the token acts as. The REST API will not tell an App, which GITHUB_TOKEN is too."""
        try:
            reply = self.send("POST", self._requester.graphql_url, {"query": "{viewer {login}}"})
            return str(reply["data"]["viewer"]["login"])
        except (KeyError, TypeError, Forbidden, NotFound):
            return ACTIONS_BOT

    def git_credentials(self) -> dict[str, str]:
        """Give variables that sign one git command in, and leave nothing on disk."""
        if not self.token:
            return {}
        secret = base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
        header = f"http.{self.url}/.extraheader"
        return {
            "GIT_CONFIG_COUNT": "2",
            # The empty value drops a header that a checkout left behind: GitHub refuses two.
            "GIT_CONFIG_KEY_0": header,
            "GIT_CONFIG_VALUE_0": "",
            "GIT_CONFIG_KEY_1": header,
            "GIT_CONFIG_VALUE_1": f"Authorization: Basic {secret}",
        }

    @cached_property
    def _requester(self) -> Any:
        import github  # it takes a third of a second, and many runs only need git

        return github.Github(
            base_url=self.api_url,
            auth=github.Auth.Token(self.token) if self.token else None,
            user_agent=f"drift-bot/{__version__}",
            timeout=_TIMEOUT_SECONDS,
            retry=None,
            seconds_between_requests=0,
            seconds_between_writes=0,
        ).requester

    def _request(
        self, method: str, path: str, query: Mapping[str, object] = {}, body: object = None
    ) -> Any:
        """Give the reply's headers and its JSON. `path` may also be a whole address."""
        from github import GithubException

        if not path.startswith("http"):
            path = self.root + path
        try:
            return self._requester.requestJsonAndCheck(method, path, dict(query), input=body)
        except GithubException as error:
            said = error.data.get("message") if isinstance(error.data, dict) else None
            raise _failure(method, path, error.status, error.headers or {}, said or "") from error
        except (OSError, ValueError) as error:
            # The exception's own text can quote the Authorization header.
            kind = type(error).__name__
            raise _TryAgain(f"GitHub gave no usable answer to {method} {path} ({kind}).") from error
        except RuntimeError as error:  # a redirect that PyGithub will not follow
            raise GitHubError(f"{method} {path}: {error}.") from error


def _retry(attempt: Callable[[], T], find: Callable[[], T | None] = lambda: None) -> T:
    """Try up to four times. If `find` shows that a failed attempt did arrive, give what it made."""
    count = 0
    while True:
        try:
            return attempt()
        except _TryAgain as error:
            wait = max(error.wait, 2**count)
            count += 1
            if wait > _LONGEST_WAIT_SECONDS:
                raise GitHubError(f"{error} It resets in {wait:.0f} s.") from error
            if count == _ATTEMPTS:
                raise GitHubError(f"{error} Tried {count} times.") from error
        sleep(wait)
        if (made := find()) is not None:
            return made


def _failure(
    method: str, path: str, status: int, headers: Mapping[str, str], said: str
) -> Exception:
    """Choose the error for a reply's status. `said` is GitHub's own message."""
    detail = f": {said.rstrip('.')}" if said else ""
    answer = f"GitHub answered {method} {path} with {status}{detail}."
    # GitHub also answers 403 for a rate limit, which only the headers or the message tell apart.
    is_limited = "retry-after" in headers or "rate limit" in said.lower()
    if status == 429 or (status == 403 and is_limited):
        return _TryAgain(f"GitHub's rate limit stopped {method} {path}.", _wait(headers))
    if status >= 500:
        return _TryAgain(answer)
    if status == 403:
        return Forbidden(f"The token needs the permission `{_needs(method, path)}`. {answer}", 403)
    if status == 401:
        return GitHubError(f"{answer} GITHUB_TOKEN is missing, wrong or expired.", status)
    if status == 404:
        return NotFound(answer, status)
    return GitHubError(answer, status)


def _needs(method: str, path: str) -> str:
    """Name the permission that a request takes, such as "issues: write"."""
    part, *rest = path.split("/")[4:] or [""]  # after /repos/OWNER/NAME
    # A pull request's comments, events and labels are found under /issues too.
    if part == "issues" and len(rest) > 1:
        part = "pulls"
    level = "read" if method == "GET" else "write"
    return f"{_SCOPES.get(part, part)}: {level}"


def _wait(headers: Mapping[str, str]) -> float:
    """Give the seconds that a rate limit lasts. Where GitHub does not say, it asks for a minute."""
    if headers.get("retry-after", "").isdecimal():
        return int(headers["retry-after"])
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return int(reset) - time() + 1
    return 60


def _typed(reply: object, kind: type[T], path: str) -> T:
    try:
        return msgspec.convert(reply, kind)
    except msgspec.ValidationError as error:
        raise GitHubError(f"GitHub's reply to {path} has an unexpected shape: {error}.") from error


def _address(env: Mapping[str, str], variable: str, default: str) -> str:
    address = (env.get(variable) or default).strip().rstrip("/")
    if not re.fullmatch(r"(?i)https?://([\w.-]+|\[[\w:]+\])(:[1-9]\d{0,4})?(/\S*)?", address):
        raise InputError(f"{variable} must be an http or https address, such as {default}.")
    return address
