"""GitHub's API over PyGithub's transport: typed replies, bounded retries, named permissions.

PyGithub's own retries are off. They send a POST again, which duplicates comments, never retry a
PATCH, and sleep for as long as the server asks.
"""

import itertools
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from http.client import HTTPException
from typing import Any, TypeVar

import msgspec

from drift_bot import __version__
from drift_bot.core.errors import Undetermined

ACTIONS_BOT = "github-actions[bot]"
ATTEMPTS = 4
FIRST_WAIT_SECONDS = 1
LONGEST_WAIT_SECONDS = 90
_SECONDARY_LIMIT_SECONDS = 60
_TIMEOUT_SECONDS = 20
_PAGE_SIZE = 100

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


class _Transient(GitHubError):
    def __init__(self, message: str, status: int | None = None, wait: float = 0) -> None:
        super().__init__(message, status)
        self.wait = wait


class Client:
    """Not thread-safe. `needs` is always the permission that a request takes: "issues: write"."""

    def __init__(
        self,
        api_url: str,
        token: str | None,
        *,
        seconds_between_writes: float = 0,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        import github

        self._sleep = sleep
        self._token = token
        self._requester = github.Github(
            base_url=api_url.rstrip("/"),
            auth=github.Auth.Token(token) if token else None,
            user_agent=f"drift-bot/{__version__}",
            timeout=_TIMEOUT_SECONDS,
            retry=None,
            seconds_between_requests=0,
            seconds_between_writes=seconds_between_writes,
        ).requester

    def get(self, path: str, kind: type[T], *, needs: str, **query: str | int) -> T:
        _, reply = self._retry(lambda: self._request("GET", path, needs, query=query))
        return _typed(reply, kind, path)

    def pages(
        self, path: str, kind: type[T], *, needs: str, key: str | None = None, **query: str | int
    ) -> Iterator[T]:
        """Every item of a list. `key` names the list where the reply wraps it in an object."""
        for page in itertools.count(1):
            paged = {**query, "per_page": _PAGE_SIZE, "page": page}
            headers, reply = self._retry(partial(self._request, "GET", path, needs, query=paged))
            items = _typed(reply, dict, path).get(key) if key else reply
            for item in _typed(items, list, path):
                yield _typed(item, kind, path)
            if 'rel="next"' not in headers.get("link", ""):
                return

    def send(self, method: str, path: str, body: Any = None, *, needs: str) -> Any:
        """A write that does no harm when it arrives twice."""
        return self._retry(lambda: self._request(method, path, needs, body=body))[1]

    def create(
        self, path: str, body: Any, kind: type[T], *, needs: str, find: Callable[[], T | None]
    ) -> T:
        """A POST that must happen once. Before each retry, `find` looks for what it made."""
        attempts = itertools.count()

        def attempt() -> T:
            if next(attempts) and (made := find()) is not None:
                return made
            return _typed(self._request("POST", path, needs, body=body)[1], kind, path)

        return self._retry(attempt)

    def download(self, path: str, limit: int) -> bytes:
        """Not through PyGithub, which refuses a redirect to a storage host."""
        request = urllib.request.Request(self._requester.base_url + path)
        request.add_unredirected_header("Authorization", f"Bearer {self._token}")

        def attempt() -> bytes:
            try:
                with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as reply:
                    return bytes(reply.read(limit))
            except (OSError, ValueError, HTTPException) as error:
                raise _Transient(f"GET {path} failed ({type(error).__name__}).") from error

        return self._retry(attempt)

    @cached_property
    def login(self) -> str:
        """Who the token acts as. REST will not tell an App, which GITHUB_TOKEN is too."""
        query = {"query": "query { viewer { login } }"}
        try:
            reply = self.send("POST", self._requester.graphql_url, query, needs="metadata: read")
            return str(reply["data"]["viewer"]["login"])
        except (KeyError, TypeError):
            return ACTIONS_BOT
        except GitHubError as error:
            if error.status in (401, 403, 404):
                return ACTIONS_BOT
            raise

    def _retry(self, attempt: Callable[[], T]) -> T:
        for count in itertools.count(1):
            try:
                return attempt()
            except _Transient as error:
                wait = max(error.wait, FIRST_WAIT_SECONDS * 2 ** (count - 1))
                if wait > LONGEST_WAIT_SECONDS:
                    raise GitHubError(f"{error.message} It resets in {wait:.0f} s.") from error
                if count == ATTEMPTS:
                    raise GitHubError(f"{error.message} Tried {count} times.") from error
                self._sleep(wait)
        raise AssertionError("unreachable")

    def _request(
        self,
        method: str,
        path: str,
        needs: str,
        *,
        query: Mapping[str, str | int] | None = None,
        body: Any = None,
    ) -> tuple[dict[str, Any], Any]:
        import github

        request = f"{method} {path}"
        try:
            return self._requester.requestJsonAndCheck(method, path, dict(query or {}), input=body)
        except github.GithubException as error:
            said = error.data.get("message") if isinstance(error.data, dict) else None
            raise _failure(request, error.status, error.headers or {}, said or "", needs) from error
        except (OSError, ValueError) as error:
            # The exception's own text can quote the Authorization header.
            problem = f"GitHub gave no usable answer to {request} ({type(error).__name__})."
            raise _Transient(problem) from error
        except RuntimeError as error:
            raise GitHubError(f"{request}: {error}.") from error


def _failure(
    request: str, status: int, headers: Mapping[str, str], said: str, needs: str
) -> GitHubError:
    detail = f": {said.rstrip('.')}" if said else ""
    answer = f"GitHub answered {request} with {status}{detail}."
    limited = "retry-after" in headers or "rate limit" in said.lower()
    if status == 429 or (status == 403 and limited):
        return _Transient(f"GitHub's rate limit stopped {request}.", status, _wait(headers))
    if status >= 500:
        return _Transient(answer, status)
    if status == 403:
        return Forbidden(f"The token needs the permission `{needs}`. {answer}", status)
    if status == 401:
        return GitHubError(f"{answer} GITHUB_TOKEN is missing, wrong or expired.", status)
    return (NotFound if status == 404 else GitHubError)(answer, status)


def _wait(headers: Mapping[str, str]) -> float:
    if headers.get("retry-after", "").isdecimal():
        return int(headers["retry-after"])
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return int(reset) - time.time() + 1
    return _SECONDARY_LIMIT_SECONDS


def _typed(reply: object, kind: type[T], path: str) -> T:
    try:
        return msgspec.convert(reply, kind)
    except msgspec.ValidationError as error:
        raise GitHubError(f"GitHub's reply to {path} has an unexpected shape: {error}.") from error
