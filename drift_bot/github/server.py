"""Which GitHub to talk to, and as whom: github.com or an Enterprise server."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from drift_bot.core.errors import InputError, Undetermined
from drift_bot.git.repository import try_git
from drift_bot.github.client import Client

_PUBLIC = "https://github.com"


@dataclass(frozen=True)
class Server:
    url: str
    api_url: str
    token: str | None = field(repr=False)

    @classmethod
    def from_environment(cls, env: Mapping[str, str]) -> Self:
        url = _address(env, "GITHUB_SERVER_URL", _PUBLIC)
        usual_api = "https://api.github.com" if url == _PUBLIC else f"{url}/api/v3"
        token = (env.get("GITHUB_TOKEN") or env.get("GH_TOKEN") or "").strip()
        return cls(url, _address(env, "GITHUB_API_URL", usual_api), token or None)

    def client(self, *, seconds_between_writes: float = 0) -> Client:
        return Client(self.api_url, self.token, seconds_between_writes=seconds_between_writes)

    def clone_url(self, repository: str) -> str:
        return f"{self.url}/{repository}.git"

    def git_credentials(self) -> dict[str, str]:
        """Variables that sign one git command in to this server, and leave nothing on disk."""
        if not self.token:
            return {}
        secret = base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
        header = f"http.{self.url}/.extraheader"
        # The empty value drops a header that a checkout left behind: GitHub refuses two.
        return {
            "GIT_CONFIG_COUNT": "2",
            "GIT_CONFIG_KEY_0": header,
            "GIT_CONFIG_VALUE_0": "",
            "GIT_CONFIG_KEY_1": header,
            "GIT_CONFIG_VALUE_1": f"Authorization: Basic {secret}",
        }

    def fetch(self, repository: str, arguments: Sequence[str], *, into: Path) -> None:
        """`git fetch` from `owner/name`; `arguments` are options and refspecs."""
        fetch = ("fetch", "--quiet", self.clone_url(repository), *arguments)
        fetched = try_git(into, *fetch, env=self.git_credentials())
        if fetched.code:
            problem = f"cannot fetch from {repository}, which takes `contents: read`."
            raise Undetermined(problem, fetched.output)

    def tip(self, repository: str, branch: str, *, cwd: Path) -> str | None:
        """None if git cannot say."""
        ref = f"refs/heads/{branch}"
        listed = try_git(
            cwd, "ls-remote", "--heads", self.clone_url(repository), ref, env=self.git_credentials()
        )
        lines = (line.partition("\t") for line in listed.text.splitlines())
        return next((commit for commit, _, name in lines if name == ref), None)


def _address(env: Mapping[str, str], variable: str, default: str) -> str:
    address = (env.get(variable) or default).strip().rstrip("/")
    try:
        parts = urlsplit(address)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return address
    except ValueError:
        pass
    raise InputError(f"{variable} must be an http or https address, such as {default}.")
