"""A guess at a target, and what names say of the code behind them."""

import re
import shlex
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from drift_bot.init.inventory import Component

CALL = "drift-bot-call"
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
class CallCommand:
    """A command of `drift-bot-call`."""

    names: tuple[str, ...]
    """What it calls. Each may be followed by its arguments, as JSON."""
    program: str = CALL
    app: str = ""
    stubs: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()
    """In Python, the libraries that it will load. In Node, the packages and files to suspect."""

    @property
    def is_python(self) -> bool:
        return not re.search(r"\.[cm]?[jt]sx?:", self.names[0])

    @property
    def words(self) -> list[str]:
        words = ["--app", self.app] if self.app else []
        for stub in self.stubs:
            words += ["--stub", stub]
        return [*words, *self.names]

    @property
    def command(self) -> str:
        return f"{self.program} {shlex.join(self.words)}"


@dataclass(frozen=True)
class Guess:
    role: Role
    keys: dict[str, Any]
    """Target keys: a source, and whatever it needs."""
    reaches: frozenset[Component]
    """The servers or agents that it may lead to. It is not tried once others have shown them."""
    name: str = ""
    """For its target, in a project that gets several."""
    call: CallCommand | None = None
    """The same through `drift-bot-call`, which a preview can try."""
    is_program: bool = False
    is_object: bool = False
    """It runs an agent object, and none of the application's code around that."""

    def making(self, call: CallCommand) -> "Guess":
        return replace(self, keys={**self.keys, "capture": call.command}, call=call)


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
