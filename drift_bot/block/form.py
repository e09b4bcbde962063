"""The common form: what a request says, in the same terms whatever its API."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from drift_bot.block.encoding import Json, compact, sha256
from drift_bot.block.request import Request

PartKind = Literal["text", "call", "result", "reasoning", "other"]
ToolChoice = Literal["auto", "none", "any", "one"]

# Images, files and sealed reasoning. Their size in bytes says nothing of their size in tokens.
_OPAQUE_FIELDS = (
    *("data", "bytes", "url", "image_url", "file_data"),
    *("signature", "thoughtSignature", "encrypted_content"),
)
_OPAQUE_TEXT = re.compile(r"\S{200}")


@dataclass(frozen=True)
class PromptPart:
    place: str
    """Such as "system[1]" or "messages[3]". The parts of one turn have one place."""
    role: str
    kind: PartKind
    content: dict[str, Json]
    """A text has "text", a call "name" and "arguments", and a result "output"."""
    call_id: str | None = None
    marker: Json = None
    """The cache marker that closes this part."""
    in_system: bool = False
    """It is in the system prompt. A system message later in the conversation is a turn."""

    @property
    def value(self) -> Json:
        """The text of a plain text, and otherwise the whole content."""
        return self.content["text"] if self.content.keys() == {"text"} else self.content

    # Requests share the parts of the turns that they repeat, so each of these is worked out once.

    @cached_property
    def data(self) -> bytes:
        return compact(self.content)

    @cached_property
    def sized_data(self) -> bytes:
        """Its value, with a hash in place of each image, file or long signature."""
        return compact(_without_opaque_text(self.value))

    @cached_property
    def memo(self) -> dict[str, "PromptPart"]:
        """For what other modules make of it."""
        return {}

    @cached_property
    def speaker(self) -> bytes:
        return compact([self.role, self.call_id])


@dataclass(frozen=True, kw_only=True)
class Form:
    request: Request
    api: str
    """The name of its dialect."""
    body: dict[str, Json]
    """The request's body, after its dialect has renamed what it alone calls by another name."""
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
    is_embedding: bool

    @cached_property
    def parts(self) -> list[PromptPart]:
        """The system prompt and the turns. Reading them is most of the work, and often needless."""
        return self.read_parts()


def _without_opaque_text(value: Json, key: str = "") -> Json:
    if isinstance(value, dict):
        return {name: _without_opaque_text(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_opaque_text(item) for item in value]
    if key in _OPAQUE_FIELDS and isinstance(value, str) and _OPAQUE_TEXT.match(value):
        return sha256(compact(value))
    return value
