"""What an agent sends: its tools, and the requests that carry them.

A `Request` is what was sent, in some API's own terms. `dialects.read` makes a `Form` of it, which
says the same in terms common to all APIs. A `Block` is a list of `Tool`s, with the `Form` that it
came in and the same agent's later requests.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import getitem
from typing import Any, Literal

import msgspec

from drift_bot.block.encoding import Json, JsonObject, compact, map_leaves, plain_number, sha256

SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
SYSTEM_ROLES = ("system", "developer")

DialectName = Literal[
    "anthropic", "openai-chat", "openai-responses", "gemini", "bedrock", "mcp", "ai-gateway"
]
PartKind = Literal["text", "call", "result", "reasoning", "other"]
ToolChoice = Literal["auto", "none", "any", "one"]

# These hold images, files and encrypted reasoning, whose bytes say nothing of their tokens.
_FILE_FIELDS = ("data", "bytes", "url", "image_url", "file_data")
_OPAQUE_FIELDS = (*_FILE_FIELDS, "signature", "thoughtSignature", "encrypted_content")


class BlockError(ValueError):
    """The value cannot be read as a tool list."""


class BlockTooLarge(BlockError):
    """The value is past a limit, and may well be a valid tool list."""


@dataclass(frozen=True)
class ScriptedCall:
    """A tool call that the stand-in for the provider made up."""

    id: str | None
    name: str
    valid: bool
    """An invalid call runs no tool, and makes the framework write an error message."""
    arguments: JsonObject | None = None
    """None where they were not stored."""
    offline: bool = False
    """Its run was refused a host, so its tool may have failed for want of a network."""
    compared: Literal["all", "form", "nothing"] = "all"
    """`form` if the other side got other arguments, and `nothing` if it did not get the call."""


@dataclass(frozen=True)
class Request:
    """One request to a model, as it was sent."""

    body: JsonObject
    path: str | None = None
    """The URL's path. None for a body that was saved without it."""
    host: str | None = None
    """None where it is unknown, or where the client was pointed at the stand-in."""
    headers: dict[str, str] = field(default_factory=dict)
    """Only those that `dialects.kept_headers` keeps."""
    calls: tuple[ScriptedCall, ...] = ()
    """The calls with which the stand-in answered this request."""
    earlier_calls: tuple[ScriptedCall, ...] = ()
    """Its calls to other agents earlier in the run, which a handoff passes on as history."""


class PromptPart(msgspec.Struct, frozen=True, dict=True):
    """One text, call, result or piece of reasoning, in the system prompt or in a turn.

    Requests share the parts of the turns that they repeat, so what is derived from one is cached.
    """

    place: str
    """Such as "system[1]" or "messages[3]". The parts of one turn have the same place."""
    role: str
    kind: PartKind
    content: JsonObject
    """A text has "text", a call "name" and "arguments", and a result "output"."""
    call_id: str | None = None
    marker: Json = None
    """The cache marker that closes this part."""
    in_system: bool = False
    """It is in the system prompt. A system message later in the conversation is a turn."""

    @property
    def value(self) -> Json:
        """The text of a plain text, and otherwise the whole content."""
        if self.content.keys() == {"text"}:
            return self.content["text"]
        return self.content

    @cached_property
    def data(self) -> bytes:
        return compact(self.content)

    @cached_property
    def sized_data(self) -> bytes:
        """Its value, with a hash in place of each image, file or long signature."""
        return compact(map_leaves(self.value, _hashed_if_opaque))

    @cached_property
    def speaker(self) -> bytes:
        """What the cache sees of it beside its content."""
        return compact([self.role, self.call_id])

    @cached_property
    def memo(self) -> dict[str, "PromptPart"]:
        """Other modules keep here what they have worked out from this part."""
        return {}


def _hashed_if_opaque(leaf: Json, key: str) -> Json:
    if key in _OPAQUE_FIELDS and isinstance(leaf, str) and re.match(r"\S{200}", leaf):
        return sha256(compact(leaf))
    return leaf


@dataclass(frozen=True, kw_only=True)
class Form:
    """What a request says, in the same terms whatever its API."""

    request: Request
    api: str
    """The name of its dialect."""
    body: JsonObject
    """The request's body, after its dialect has renamed what it alone calls by another name."""
    path: str
    """Empty if it is not known."""
    model: str | None
    endpoint: str | None
    """The path, whatever the model and whether or not the reply is streamed."""
    turns_key: str | None
    turns: list[Json]
    """As they are in `body`."""
    read_parts: Callable[[], list[PromptPart]] = field(compare=False)
    system: list[Json]
    """The system prompt in all the places where it can be, without cache markers."""
    output_schema: Json
    """A list of them, if the request gives one in several places."""
    wants_json: bool
    has_stored_history: bool
    """The provider holds the earlier turns, and the request has only the new ones."""
    tool_choice: ToolChoice
    chosen_tool: str | None
    parallel_calls: bool
    """The model may make several calls in one turn."""

    @cached_property
    def parts(self) -> list[PromptPart]:
        """The system prompt and the turns. Reading them is most of the work, and often needless."""
        return self.read_parts()


@dataclass(frozen=True)
class Tool:
    """One tool, in the spelling of any API."""

    name: str
    """A built-in tool with no name is named after its type."""
    dialect: DialectName
    path: tuple[str | int, ...]
    """The way from the block's items to `value`."""
    value: JsonObject
    """The whole tool, with any envelope such as {"type": "function", "function": ...}."""
    declaration: JsonObject
    """The object inside `value` that holds the name, description and flags."""
    schema_path: tuple[str, ...] | None
    """The way from `value` to the input schema. None for a tool that has none."""
    builtin: bool = False
    """The provider defines it, as it does web search."""
    mcp_fields: JsonObject = field(default_factory=dict)
    """What an MCP server listed and a client does not forward to the model."""
    has_typed_schema: bool = False
    """Its schema is in Gemini's subset of OpenAPI, and not JSON Schema."""

    @property
    def deferred(self) -> bool:
        """The model sees it only once a tool search has found it."""
        return bool(self.declaration.get("defer_loading"))

    @property
    def schema(self) -> Json:
        return reduce(getitem, self.schema_path, self.value) if self.schema_path else None


class Span(msgspec.Struct, frozen=True):
    """Where one tool is in its block: its bytes are `block.data[start:end]`."""

    name: str
    start: int
    end: int
    sha256: str


class Breakpoint(msgspec.Struct, frozen=True):
    """A cache marker among the tools."""

    items: int
    """How many items of the block come before the cache marker."""
    marker: Json


@dataclass(frozen=True)
class Block:
    """A list of tools, and all else that one agent sends with them."""

    items: list[Json]
    """The tool list without its cache markers. One item can hold several tools."""
    tools: tuple[Tool, ...]
    breakpoints: tuple[Breakpoint, ...] = ()
    form: Form | None = None
    """The rest of the request, when the tools came in a whole request body."""
    later: tuple["Block", ...] = ()
    """The same agent's later requests, in order, each with its own tools."""
    instructions: str | None = None
    """An MCP server's, which clients put in the system prompt. None where they are not known."""
    unmasked: "Block | None" = field(default=None, compare=False, repr=False)
    """The block as it was sent, if values that change on every run are masked in this one."""
    loaded_tools: tuple[Tool, ...] = ()
    """Those that a tool search has put among the turns. They are no part of `items`."""
    memo: dict[object, Any] = field(default_factory=dict, init=False, compare=False, repr=False)
    """Other modules keep here what they have worked out from this block."""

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
    def tools_by_key(self) -> dict[tuple[str, int], Tool]:
        """The key is a tool's name, and how many tools before it have the same one."""
        seen: Counter[str] = Counter()
        tools = {}
        for tool in self.tools:
            tools[tool.name, seen[tool.name]] = tool
            seen[tool.name] += 1
        return tools

    @cached_property
    def data(self) -> bytes:
        return compact(self.items)

    @cached_property
    def fingerprint(self) -> str:
        return sha256(self.data)

    @cached_property
    def content_fingerprint(self) -> str:
        """A hash that, like a thinking signature, ignores order and `1` against `1.0`."""
        tools = []
        for tool in self.tools:
            tools.append((tool.name, compact(map_leaves(tool.value, plain_number), sort_keys=True)))
        return sha256(b"[" + b",".join(data for _, data in sorted(tools)) + b"]")

    @property
    def dialect(self) -> DialectName | None:
        # A built-in tool looks much the same in several dialects, so it tells the least.
        if self.tools:
            return min(self.tools, key=lambda tool: tool.builtin).dialect
        return None
