"""What a project's source shows, and the guesses at how to render it."""

import json
import re
import shlex
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Role = Literal["server", "agent", "consumed", "tools"]

# Words for a program or a route that does something else than serve or chat, whatever it imports.
_CHORES = re.compile(
    r"(?i)(?<![a-z])(smoke|e2e|tests?|verify|prod|production|deploy|release|publish|migrat\w*|seed"
    r"|smoketests?|healthcheck|sanity|canary"
    r"|backfill|bench\w*|evals?|evaluate|ingest|cron|delete|purge|reset|cleanup|admin)(?![a-z])"
)
_ENTRY_WORDS = re.compile(
    r"(?i)(?<![a-z])(main|index|server?|mcp|agent|app|api|bot|chat|assistant|run|cli)(?![a-z])"
)
CHAT_ROUTE = re.compile(r"(?i)chat|ask|message|agent|query|run|invoke|complet|generate|convers")
ID_FIELD = re.compile(r"(^id|_id|Id)$")
PROMPT_FIELD = re.compile(
    r"(?i)(user_?|new_?)?(messages?|prompt|question|query|input|text|content|task|topic)"
)


class Definition(NamedTuple):
    """A server, an agent or a tool, where the source defines it."""

    kind: Literal["server", "agent", "tool"]
    name: str
    file: str
    tools: frozenset[str] = frozenset()
    """The names of its tools, as far as the source shows them."""


@dataclass(frozen=True)
class Candidate:
    role: Role
    keys: dict[str, Any]
    """Target keys: a source, and whatever it needs."""
    shows: frozenset[Definition]
    """The servers or agents that it should render. It is not tried once others have."""


@dataclass
class Survey:
    candidates: list[Candidate] = field(default_factory=list)
    """The most faithful first: a program as it is really started sees every tool."""
    definitions: list[Definition] = field(default_factory=list)
    skipped_steps: list[str] = field(default_factory=list)
    """Steps of the build script that are not known to be harmless, and so are not run."""


def names_in(file: str, definitions: list[Definition]) -> frozenset[str]:
    return frozenset(one.name for one in definitions if one.file == file)


def is_chore(name: str) -> bool:
    return bool(_CHORES.search(name))


def is_chore_file(path: str) -> bool:
    """A package may well be called deploy_mcp, so a folder counts only by its whole name."""
    *folders, name = path.split("/")
    return is_chore(name) or any(map(_CHORES.fullmatch, folders))


def is_side_script(path: str) -> bool:
    """A script that calls a model is more often a check on production than the product."""
    *folders, name = path.split("/")
    return "scripts" in folders and not is_entry_name(name)


def is_entry_name(name: str) -> bool:
    return bool(_ENTRY_WORDS.search(name)) and not is_chore(name)


def text_for(name: str) -> str:
    """A value for a request's field of this name."""
    if name == "role":
        return "user"
    return "1" if ID_FIELD.search(name) else "hi"


def prompted(command: str, *, reads_input: bool, takes_argument: bool) -> str:
    """An agent's command, with something to say. It may ask for a name or a mode first."""
    if takes_argument:
        command += " hi"
    return f"yes hi | head -n 3 | {command}" if reads_input else command


def quoted(code: str) -> str:
    """One word for the shell, in the quotes that leave it easiest to read."""
    return shlex.quote(code) if re.search(r'["$`\\!]', code) else f'"{code}"'


def post(url: str, body: object, headers: dict[str, str]) -> str:
    """A command that sends a web service one request."""
    words = ["curl -fsSN", f'"{url}"' if "&" in url or "?" in url else url]
    unique = {name.lower(): value for name, value in headers.items()}
    for name, value in {"content-type": "application/json", **unique}.items():
        words.append(f"-H {shlex.quote(f'{name}: {value}')}")
    return " ".join([*words, "-d", shlex.quote(json.dumps(body))])
