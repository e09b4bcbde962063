"""What each API's module provides, and the answer that it is asked to put in its own words."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from drift_bot.block.encoding import Json, compact
from drift_bot.block.form import Form
from drift_bot.block.model import Block, Tool
from drift_bot.block.schema.document import Document
from drift_bot.dialects import turn_rules
from drift_bot.dialects.hosts import Destination
from drift_bot.dialects.refusal import Refusal

Body = dict[str, Json]
Headers = Mapping[str, str]
"""All of a request's, by lower-case name."""

# These reason unless they are told not to. GPT-5.1 to 5.4 do not, apart from their variants.
REASONS_UNASKED = re.compile(
    r"claude-([a-z]+-[5-9]\b|mythos)|gemini-(2\.5-(?!flash-lite)|[3-9]|(flash|pro)-latest)"
    r"|\bo\d\b|(?<!5\.3-)codex|gpt-oss|gpt-(5(?!\.|-chat)|5\.\d-(pro|chat)|5\.[5-9]|[6-9])"
    r"|deepseek.(reasoner|r1|v[4-9])|qwen3(?!.*(coder|instruct))|-thinking|-reasoning|magistral"
)


def serial_id(number: int) -> str:
    return f"driftbot{number:04}"


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Json]
    truncated: bool = False
    """Where arguments travel as text, it breaks off, and so cannot be parsed."""

    @property
    def arguments_text(self) -> str:
        text = compact(self.arguments).decode()
        return text[:-1] if self.truncated else text


@dataclass(frozen=True)
class Answer:
    """One turn of the model, in no dialect: reasoning, then text, then calls."""

    text: str = "ok"
    calls: tuple[Call, ...] = ()
    number: int = 0
    """Makes its ids unique. LangGraph, for one, replaces a message that has a known id."""
    may_reason: bool = True
    not_before: float = 0
    """It is held back until then, on the monotonic clock."""
    rank: str = ""
    """Of the answers to requests that run at once, the lowest goes first."""

    def id(self, prefix: str) -> str:
        return f"{prefix}_{serial_id(self.number)}"

    @property
    def call_ids(self) -> list[str]:
        first = self.id("call")
        others = [f"{first}_{number}" for number in range(2, len(self.calls) + 1)]
        return [first, *others] if self.calls else []

    @property
    def calls_by_id(self) -> list[tuple[str, Call]]:
        return list(zip(self.call_ids, self.calls, strict=True))

    def reasons(self, model: str | None, asked: bool | None) -> bool:
        """`asked` is None where the request turns reasoning neither on nor off."""
        if asked is None:
            asked = bool(REASONS_UNASKED.search((model or "").lower()))
        return self.may_reason and asked

    @property
    def thought(self) -> str:
        """Like the signature, it is new in each answer: some clients drop what they have seen."""
        return f"Let me think about {serial_id(self.number)}."

    @property
    def signature(self) -> str:
        """Valid base64, since some clients decode it."""
        return serial_id(self.number).ljust(28, "S")


class Reply(NamedTuple):
    body: bytes
    content_type: str = "application/json"
    status: int = 200


@dataclass(frozen=True, kw_only=True)
class Dialect:
    name: str
    paths: str
    """A pattern that is searched for in the request's path."""
    needs: tuple[str, ...]
    """A body has one of these keys. Other services have paths such as `/messages` too."""
    reply: Callable[[Form, Answer, Headers], Reply]
    recognises: Callable[[Body], bool] = lambda body: False
    """Whether a body that was saved without its path is surely written for this API."""
    respell: Callable[[Body], Body] = lambda body: body
    """Renames what only this API calls so, for `reading` to find."""
    side_calls: Mapping[str, Json] = field(default_factory=dict)
    """What clients ask on their way to the model: the reply, by a pattern for host and path."""

    refusals: Callable[[Block, Form, Destination], Iterable[Refusal]] = lambda *_: ()
    """Why its maker would refuse a request, beside what its file in definitions/ shows."""
    tool_refusals: Callable[[Tool, Document, Destination], Iterable[Refusal]] = lambda *_: ()
    list_refusals: Callable[[list[Tool]], Iterable[Refusal]] = lambda tools: ()
    reasoning_refusals: Callable[[Form, Form], Iterable[Refusal]] = turn_rules.reasoning_refusals
    """Given base's request and head's."""
    tolerated: str = "(?!)"
    """A pattern for the paths at which its maker ignores an undefined field or a null."""
    refuses_foreign_fields: bool = False
