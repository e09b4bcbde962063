"""A guess at a target, and what names say of the code behind them."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from drift_bot.init.inventory import Component

Role = Literal["server", "agent", "consumed", "tools"]

# A program, a route or a function with such a name does something else than serve or chat.
_MAINTENANCE = re.compile(
    r"(?i)(?<![a-z])(verify|prod|production|deploy|release|publish|migrat\w*|seed|backfill|ingest"
    r"|cron|delete|purge|reset|cleanup|admin)(?![a-z])"
)
_MAIN = re.compile(
    r"(?i)(?<![a-z])(main|index|server?|mcp|agent|app|api|bot|chat|assistant|run|cli)(?![a-z])"
)


@dataclass(frozen=True)
class Guess:
    role: Role
    keys: dict[str, Any]
    """Target keys: a source, and whatever it needs."""
    reaches: frozenset[Component]
    """The servers or agents that it may lead to. It is not tried once others have shown them."""
    name: str = ""
    """For its target, in a project that gets several."""
    subject: Component | None = None
    """The agent that it starts directly, and that any request therefore shows."""
    is_close_to: frozenset[Component] = frozenset()
    """The agents that it leads to with little in between."""
    is_object: bool = False
    """It runs an agent object, and none of the application's code around that."""


@dataclass
class Candidates:
    """All that is known of a project before its guesses are tried."""

    guesses: list[Guess] = field(default_factory=list)
    """The most faithful first: a program as it is really started sees every tool."""
    definitions: list[Component] = field(default_factory=list)
    skipped_steps: list[str] = field(default_factory=list)
    """Steps of the build script that are not known to be harmless, and so are not run."""


def is_maintenance(name: str) -> bool:
    """A package may well be called deploy_mcp, so a path's folder counts only by its whole name."""
    *folders, last = name.split("/")
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", last)
    return bool(_MAINTENANCE.search(words)) or any(map(_MAINTENANCE.fullmatch, folders))


def is_main(name: str) -> bool:
    return bool(_MAIN.search(name)) and not is_maintenance(name)
