"""A server's URL and headers with their variables filled in, and those values kept secret."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import quote, urlsplit

from drift_bot.block.encoding import Json
from drift_bot.core.addresses import LOOPBACK
from drift_bot.core.errors import Undetermined
from drift_bot.core.mcp_config import fill_in, variables_in
from drift_bot.core.secrets import HIDDEN, SHORTEST_SECRET
from drift_bot.render.run import Run

# A pull request can edit the config, so the config cannot ask for the job's own credentials.
_NEVER_SENT = re.compile(r"GITHUB_TOKEN|GH_(ENTERPRISE_)?TOKEN|ACTIONS_.*|INPUT_.*|DRIFT_BOT_.*")
_CREDENTIAL_HEADER = re.compile(r"(?i)auth|key|token|secret|cookie")


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    is_remote: bool
    secrets: Mapping[str, str] = field(repr=False)
    """From each value that must not be shown to what is shown instead, the longest first."""

    @classmethod
    def of(cls, run: Run, url: str, headers: Mapping[str, str]) -> Self:
        """A server that `serve` started is the change's own code: it gets none of our variables."""
        is_served = bool(run.target.serve and re.match(rf"\w+://{LOOPBACK}(:|/|$)", url))
        variables = run.env if is_served else _job_variables() | run.target.env
        for name in variables_in(" ".join([url, *headers.values()])):
            if not variables.get(name):
                raise Undetermined(f"`{run.source}` needs ${name}, {_remedy(name, is_served)}")
        filled = {name: fill_in(text, variables).strip() for name, text in headers.items()}
        if unsendable := [name for name, text in filled.items() if re.search(r"[^ -~]", text)]:
            raise Undetermined(f"the header {unsendable[0]} holds a character that HTTP forbids")
        secrets = {} if is_served else _secrets(url, headers, variables)
        return cls(fill_in(url, variables), filled, not is_served, secrets)

    @property
    def is_loopback(self) -> bool:
        return bool(re.fullmatch(rf"{LOOPBACK}(:\d+)?", urlsplit(self.url).netloc))

    def hide(self, value: Json) -> Json:
        """A server may quote a header back, in an error or even in a description."""
        if not self.secrets:
            return value
        if isinstance(value, dict):
            return {self.hide(key): self.hide(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.hide(item) for item in value]
        if isinstance(value, str):
            for secret, shown in self.secrets.items():
                value = value.replace(secret, shown)
        return value


def _job_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _NEVER_SENT.fullmatch(name)}


def _remedy(name: str, is_served: bool) -> str:
    if is_served:
        return "which is not in the target's env"
    if _NEVER_SENT.fullmatch(name):
        return "which is never sent anywhere. Give the server a token under another name"
    return "which is not set"


def _secrets(url: str, headers: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, str]:
    named = set(re.findall(r"\$\{?(?:env:)?(\w+)", " ".join((url, *headers.values()))))
    values = {variables[name].strip(): f"${name}" for name in sorted(named & variables.keys())}
    for name, text in headers.items():
        if _CREDENTIAL_HEADER.search(name) and "$" not in text:
            values[text.strip()] = HIDDEN
    secrets = {}
    for value, shown in values.items():
        # In "Bearer abc", the token may be quoted without the word before it.
        for spelling in (value, quote(value, safe=""), value.rpartition(" ")[2]):
            if len(spelling) >= SHORTEST_SECRET:
                secrets[spelling] = shown
    return dict(sorted(secrets.items(), key=lambda secret: -len(secret[0])))
