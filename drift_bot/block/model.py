"""A tool block and its parts."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import msgspec

from drift_bot.block.encoding import Json, compact, sha256
from drift_bot.block.form import Form, PromptPart
from drift_bot.block.request import Request

Dialect = Literal[
    "anthropic", "openai-chat", "openai-responses", "gemini", "bedrock", "mcp", "ai-gateway"
]


class BlockError(ValueError):
    """The value cannot be read as a tool list."""


class BlockTooLarge(BlockError):
    """The value is past a limit, and may well be a valid tool list."""


class Span(msgspec.Struct, frozen=True):
    """One row of the offset map: a tool's bytes are `block[start:end]`."""

    name: str
    start: int
    end: int
    sha256: str


@dataclass(frozen=True)
class Tool:
    name: str
    """A built-in tool with no name is named after its type."""
    dialect: Dialect
    path: tuple[str | int, ...]
    """From the block to `value`."""
    value: dict[str, Json]
    """The whole tool, envelope included."""
    declaration: dict[str, Json]
    """The object inside `value` that holds the name, description and flags."""
    schema_path: tuple[str, ...] | None
    """From `value` to the input schema; None for a tool that has none."""
    builtin: bool = False
    """Defined by the provider (web search and the like), not by the user."""
    mcp_fields: dict[str, Json] = field(default_factory=dict)
    """What an MCP server listed and a host does not forward."""
    has_typed_schema: bool = False
    """Its schema is in Gemini's subset of OpenAPI, and not JSON Schema."""
    is_strict_by_default: bool = False

    @property
    def deferred(self) -> bool:
        """The model sees it only once a tool search has found it."""
        return bool(self.declaration.get("defer_loading"))

    @property
    def schema(self) -> Json:
        if self.schema_path is None:
            return None
        node = self.value
        for step in self.schema_path:
            node = node[step]
        return node


@dataclass(frozen=True)
class Breakpoint:
    items: int
    """How many items of the block come before the cache marker."""
    marker: Json


@dataclass(frozen=True)
class Block:
    items: list[Json]
    tools: tuple[Tool, ...]
    breakpoints: tuple[Breakpoint, ...] = ()
    form: Form | None = None
    """The rest of the request, when the tools came in a whole request body."""
    later: tuple["Block", ...] = ()
    """The same agent's later requests, in order, each with its own tools."""
    instructions: str | None = None
    """An MCP server's, which hosts put in the system prompt. None where they are not known."""
    unmasked: "Block | None" = field(default=None, compare=False, repr=False)
    """The block as it was sent, if values that change on every run are masked in this one."""
    loaded_tools: tuple[Tool, ...] = ()
    """Those that a tool search has put among the turns. They are no part of `items`."""
    memo: dict[object, Any] = field(default_factory=dict, init=False, compare=False, repr=False)
    """For what other modules work out from a block again and again."""

    @property
    def request(self) -> Request | None:
        return self.form.request if self.form else None

    @property
    def requests(self) -> tuple[Request, ...]:
        return tuple(each.request for each in (self, *self.later) if each.request)

    @property
    def prompt(self) -> list[PromptPart]:
        """The first request's system prompt and turns."""
        return self.form.parts if self.form else []

    @cached_property
    def data(self) -> bytes:
        return compact(self.items)

    @cached_property
    def fingerprint(self) -> str:
        return sha256(self.data)

    @cached_property
    def content_fingerprint(self) -> str:
        """Ignores key order, tool order, and `1` against `1.0`, as thinking signatures do."""
        tools = sorted(
            (tool.name, compact(_with_integers(tool.value), sort_keys=True)) for tool in self.tools
        )
        return sha256(b"[" + b",".join(data for _, data in tools) + b"]")

    @property
    def dialect(self) -> Dialect | None:
        return min(self.tools, key=lambda tool: tool.builtin).dialect if self.tools else None


def _with_integers(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _with_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_integers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
