"""One model request, as it was sent. `dialects.read` turns it into the common form."""

from dataclasses import dataclass, field
from typing import Literal

from drift_bot.block.encoding import Json

SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
SYSTEM_ROLES = ("system", "developer")


@dataclass(frozen=True)
class ScriptedCall:
    """A tool call that the stand-in for the provider made up."""

    id: str | None
    name: str
    valid: bool
    """An invalid call runs no tool, and makes the framework write an error message."""
    arguments: dict[str, Json] | None = None
    """None where they were not stored."""
    offline: bool = False
    """Its run was refused a host, so that its tool may have failed for want of a network."""
    compared: Literal["all", "form", "nothing"] = "all"
    """`form` if the other side got other arguments, and `nothing` if it did not get the call."""


@dataclass(frozen=True)
class Request:
    body: dict[str, Json]
    path: str | None = None
    """The URL's path, when the request was captured."""
    host: str | None = None
    """None where it is unknown, or where the client was pointed at the stand-in."""
    headers: dict[str, str] = field(default_factory=dict)
    """From `dialects.kept_headers`."""
    calls: tuple[ScriptedCall, ...] = ()
    """The calls with which the stand-in answered this request."""
    earlier_calls: tuple[ScriptedCall, ...] = ()
    """Its calls to other agents earlier in the run, which a handoff passes on as history."""


def value_at(node: Json, *path: str) -> Json:
    """None where there is no such path."""
    for step in path:
        node = node.get(step) if isinstance(node, dict) else None
    return node
