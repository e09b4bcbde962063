"""The pin file: each target's fingerprints and offset map, committed beside the code."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec

from drift_bot.block.canonical import moved_tools
from drift_bot.block.model import Span
from drift_bot.core.errors import InputError
from drift_bot.core.files import parse_stored
from drift_bot.report.model import Side

PIN_FILE = "drift-bot.lock"
_REMEDY = "Run `drift-bot pin` to write it afresh."

_Sha256 = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]


class Pin(msgspec.Struct, frozen=True, omit_defaults=True):
    """One entry of the file, whose fields are written in this order."""

    fingerprint: _Sha256
    content_fingerprint: _Sha256
    bytes: int
    tools: tuple[Span, ...]
    depth: int = 0
    """How far the script could go where the pin was written. `parts` hold only at that depth."""
    parts: dict[str, str] = {}
    """A digest of each part beside the tools. A pin without any covers the tools alone."""
    first_request: dict[str, str] = {}
    """The digests that hold at any depth."""


class _PinFile(msgspec.Struct, omit_defaults=True):
    format: Literal[1]
    targets: dict[str, Pin]
    agents: dict[str, Pin] = {}
    """Kept apart, so that a file with one target still has one entry in `targets`."""


def pin_changes(pin: Pin, side: Side) -> tuple[str, ...]:
    """Say how `side` differs from its pin. The list is empty when they match."""
    changes = []
    if pin.fingerprint != side.fingerprint:
        pinned = [(tool.name, tool.sha256) for tool in pin.tools]
        changes += moved_tools(pinned, [(span.name, span.sha256) for span in side.offset_map])
    changes += [f"the {name} changed" for name, same in _compared(pin, side).items() if not same]
    return tuple(changes)


def _compared(pin: Pin, side: Side) -> dict[str, bool]:
    """Say of each part that the pin can judge whether it is the same."""
    if not pin.parts:
        return {}
    if pin.depth == side.depth:
        every = {**pin.parts, **side.parts}
        return {name: pin.parts.get(name) == side.parts.get(name) for name in every}
    # The pin's script went further than today's, or less far, so only the start can be compared.
    if pin.first_request:
        shared = [name for name in pin.first_request if name in side.first_request]
        return {name: pin.first_request[name] == side.first_request[name] for name in shared}
    # The pin has digests of a whole conversation, which went otherwise than today's. They still
    # tell of a part that no turn of the conversation changes.
    compared = {}
    for name, first in side.first_request.items():
        if pin.parts.get(name) in (first, side.parts[name]):
            compared[name] = True
        elif first == side.parts[name] and name not in ("turns", "endpoint"):
            compared[name] = False
    return compared


def pin_accepts(pin: Pin, base: Side | None, head: Side, *, turns_changed: bool) -> bool:
    """Whether whoever wrote the pin saw all that has changed between the two sides."""
    if pin_changes(pin, head):
        return False
    if base is None:
        return True
    if pin.parts and pin.depth != head.depth:
        # The turns differ too whenever the script does, as it does for a new tool.
        seen = {*_compared(pin, head), "turns", "number of requests"}
        unseen = head.parts.keys() - seen
        if turns_changed or any(base.parts.get(name) != head.parts[name] for name in unseen):
            return False
    # A pin that base matches too, as one of the tools alone may, accepts nothing.
    return bool(pin_changes(pin, base))


def read_pins(data: bytes, origin: str) -> dict[str, Pin]:
    if b"\n<<<<<<< " in b"\n" + data:
        raise InputError(f"{origin}: holds an unresolved merge conflict. {_REMEDY}")
    try:
        pins = msgspec.convert(parse_stored(data, origin), _PinFile)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"{origin}: not a pin file: {error}. {_REMEDY}") from error
    return pins.targets | pins.agents


def write_pins(pins: Mapping[str, Pin]) -> bytes:
    """Write JSON with one line to a tool, so that a diff of the file names the tools that moved."""
    file = _PinFile(format=1, targets={})
    for name in sorted(pins):
        is_agent = name.rpartition("/")[0] in pins
        section = file.agents if is_agent else file.targets
        section[name] = pins[name]
    text = json.dumps(msgspec.to_builtins(file), indent=2, ensure_ascii=False)
    # Only a tool's fields are indented by ten spaces, and only its closing brace by eight.
    text = re.sub(r"(?<=\{)\n {10}|\n {8}(?=\})", "", text)
    text = re.sub(r"\n {10}", " ", text)
    return f"{text}\n".encode(errors="backslashreplace")
