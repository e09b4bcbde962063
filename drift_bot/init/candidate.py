"""A project, and one guess at how its tools can be rendered."""

import posixpath
from dataclasses import dataclass, field
from typing import Any, Literal

from drift_bot.git.revision import Revision, join

Language = Literal["python", "node"]


@dataclass(frozen=True)
class Project:
    revision: Revision
    folder: str
    ecosystem: Language
    files: tuple[str, ...]
    """Its own source files, relative to `folder`, the shallowest first."""
    locks: tuple[str, ...]
    """The lock files of its ecosystem that could serve it, relative to the repository."""

    def path(self, name: str) -> str:
        return join(self.folder, name)

    def text(self, name: str) -> str:
        return self.revision.text(self.path(name))

    def relative(self, path: str) -> str:
        return posixpath.relpath(f"/{path}", f"/{self.folder}")


@dataclass(frozen=True)
class Candidate:
    kind: str
    value: str
    keys: dict[str, Any] = field(default_factory=dict)
    """Other target keys that it needs."""


def prompted(command: str, *, reads_input: bool, takes_argument: bool) -> str:
    """An agent's command, with something to say. It may ask for a name or a mode first."""
    if takes_argument:
        command += " hi"
    return f"yes hi | head -n 3 | {command}" if reads_input else command
