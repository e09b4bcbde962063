"""What the module for one API provides, and the records that it takes and gives.

A `Dialect` puts the stand-in's `Answer` into its API's own words, as a `Reply`. It also lists each
`Refusal`: a reason why its maker would not answer a request.
"""

import base64
import re
import struct
import zlib
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec

from drift_bot.block import ABSENT, Block, Form, Json, JsonObject, Tool, compact
from drift_bot.block.schema.document import Document
from drift_bot.dialects.hosts import MODELS, Destination

ID_PATTERN = r"driftbot\d{4,}"
"""Matches a `serial_id`, which every id, thought and signature of the stand-in's contains."""


def serial_id(number: int) -> str:
    return f"driftbot{number:04}"


class Call(msgspec.Struct, frozen=True):
    name: str
    arguments: JsonObject
    truncated: bool = False
    """Where arguments travel as text, that text breaks off and so cannot be parsed."""

    @property
    def arguments_text(self) -> str:
        text = compact(self.arguments).decode()
        return text[:-1] if self.truncated else text


class Answer(msgspec.Struct, frozen=True):
    """One turn of the model, in no API's words: reasoning, then text, then calls."""

    text: str = "ok"
    calls: tuple[Call, ...] = ()
    number: int = 0
    """Makes its ids unique. LangGraph, for one, replaces a message that has a known id."""
    not_before: float = 0
    """It is held back until then, on the monotonic clock."""
    rank: str = ""
    """Of the answers to requests that run at once, the lowest goes first."""

    def id(self, prefix: str) -> str:
        return f"{prefix}_{serial_id(self.number)}"

    @property
    def call_ids(self) -> list[str]:
        """The first call has the answer's own id, and the others end in "_2", "_3" and so on."""
        first = self.id("call")
        others = [f"{first}_{number}" for number in range(2, len(self.calls) + 1)]
        return [first, *others] if self.calls else []

    @property
    def calls_by_id(self) -> list[tuple[str, Call]]:
        return list(zip(self.call_ids, self.calls, strict=True))

    def reasons(self, model: str | None, *switches: Json) -> bool:
        """Say whether the model would reason before it answers.

        `switches` are the request's settings for reasoning. One that is not given is None.
        """
        if all(switch is None for switch in switches):
            return bool(re.search(MODELS["reasons_unasked"], (model or "").lower()))
        return any(switch not in (None, False, "none", "disabled") for switch in switches)

    @property
    def thought(self) -> str:
        """Like the signature, it is new in each answer: some clients drop what they have seen."""
        return f"Let me think about {serial_id(self.number)}."

    @property
    def signature(self) -> str:
        """Valid base64, since some clients decode it."""
        return serial_id(self.number).ljust(28, "S")


class Reply(NamedTuple):
    """An HTTP response. The static methods make one in each framing that providers use."""

    body: bytes
    content_type: str = "application/json"
    status: int = 200

    @staticmethod
    def json(document: Json) -> "Reply":
        return Reply(compact(document))

    @staticmethod
    def json_lines(events: Iterable[Json]) -> "Reply":
        return Reply(b"".join(compact(event) + b"\n" for event in events), "application/x-ndjson")

    @staticmethod
    def server_sent(events: Iterable[Json], named_by: str = "", ending: bytes = b"") -> "Reply":
        """Frame server-sent events.

        `named_by` is the field that is repeated as each event's name.
        """
        stream = b""
        for event in events:
            if named_by:
                stream += f"event: {event[named_by]}\n".encode()
            stream += b"data: %s\n\n" % compact(event)
        return Reply(stream + ending, "text/event-stream")

    @staticmethod
    def aws_events(events: Iterable[tuple[str, Json]]) -> "Reply":
        """Frame pairs of a name and an event in AWS's binary stream.

        https://smithy.io/2.0/aws/amazon-eventstream.html
        """
        stream = b""
        fields = {":message-type": "event", ":event-type": "", ":content-type": "application/json"}
        for kind, event in events:
            headers = b""
            payload = compact(event)
            for name, value in (fields | {":event-type": kind}).items():
                headers += bytes([len(name)]) + name.encode()
                headers += struct.pack(">BH", 7, len(value)) + value.encode()  # 7 means a string.
            # The 16 bytes are the two lengths and the two checksums.
            prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
            stream += _with_checksum(_with_checksum(prelude) + headers + payload)
        return Reply(stream, "application/vnd.amazon.eventstream")

    @staticmethod
    def aws_chunks(events: Iterable[Json]) -> "Reply":
        """Wrap a model's own events as Bedrock's `invoke` does."""
        encoded = [base64.b64encode(compact(event)).decode() for event in events]
        return Reply.aws_events(("chunk", {"bytes": text}) for text in encoded)


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))


class Refusal(NamedTuple):
    """One reason to refuse a request. If it is certain the update is broken, and otherwise held."""

    rule: str
    """An id from block/rules.toml."""
    problem: str
    """Without counts or places, so that the same fault in many places is one finding."""
    value: Json = ABSENT
    """What a reader should look for in the request."""
    pointer: str | None = None
    subject: str | None = None
    """The field, setting or beta."""
    instance: str | None = None
    """Tells it from others of its kind in one request, so that base's cannot hide it."""
    uncertain: bool = False
    """The host gets the request, and may or may not refuse it."""
    reported: bool = False
    """Only users' reports tell of the rule. This changes nothing but the wording."""
    disputed: bool = False
    """Such a request may have worked, so an update gets no credit for mending it."""

    # judge.py fills these in.
    tool: str | None = None
    host: str | None = None
    """None if the fault is against a specification."""
    host_is_guessed: bool = False
    """Nothing says that this host gets the request."""

    @property
    def is_certain(self) -> bool:
        return not self.host_is_guessed and not self.uncertain

    @property
    def kind(self) -> tuple[str | None, ...]:
        """Equal for the same fault on base and on head."""
        return self.rule, self.tool, self.problem, self.instance


Refusals = Iterable[Refusal]


class Dialect(msgspec.Struct, frozen=True, kw_only=True):
    """One API: how to recognise a request for it, how to answer one, and what its maker refuses."""

    name: str
    paths: str
    """A pattern that is searched for in the request's path."""
    needs: tuple[str, ...]
    """A body must have one of these keys, since other services have paths like `/messages` too."""
    reply: Callable[[Form, Answer], Reply]
    recognises: Callable[[JsonObject], bool] = lambda body: False
    """Whether a body that was saved without its path is surely written for this API."""
    respell: Callable[[JsonObject], JsonObject] = lambda body: body
    """Renames the fields that only this API has to what the large APIs call them."""

    refusals: Callable[[Block, Form, Destination], Refusals] = lambda *_: ()
    """Why its maker would refuse a request, beyond what its file in definitions/ shows."""
    tool_refusals: Callable[[Document, Destination], Refusals] = lambda *_: ()
    """Their pointers start at the root of the tool's schema."""
    list_refusals: Callable[[list[Tool]], Refusals] = lambda tools: ()
    """The limits on all of a request's tools together."""
    reasoning_refusals: Callable[[Refusals, Form], Refusals] = lambda found, head: found
    """Given the reasoning that head has lost or altered: what of that its maker minds."""
    tolerated: str = "(?!)"
    """A pattern for the paths at which its maker ignores an undefined field or a null."""
    refuses_foreign_fields: bool = False
    """Its maker is known to refuse a field that belongs to another API."""
