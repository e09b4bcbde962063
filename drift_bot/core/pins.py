"""The pin file: each target's fingerprint and offset map, committed beside the code."""

import json
from collections.abc import Mapping
from typing import Annotated, Literal, Protocol

import msgspec

from drift_bot.block.canonical import moved_tools
from drift_bot.block.model import Span
from drift_bot.core.errors import InputError
from drift_bot.core.files import parse_json

PIN_FILE = "drift-bot.lock"
_FORMAT = 1
_REMEDY = "Run `drift-bot pin` to write it afresh."

_Sha256 = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]


class PinnedTool(msgspec.Struct, frozen=True):
    """The tool's bytes are `block[start:end]`."""

    name: str
    start: int
    end: int
    sha256: _Sha256


class Pin(msgspec.Struct, frozen=True):
    fingerprint: _Sha256
    content_fingerprint: _Sha256
    bytes: int
    tools: tuple[PinnedTool, ...]


class _PinFile(msgspec.Struct):
    format: Literal[1]
    targets: dict[str, Pin]


class Pinnable(Protocol):
    """What a pin is checked against: a report's `Side`."""

    @property
    def fingerprint(self) -> str: ...
    @property
    def offset_map(self) -> tuple[Span, ...]: ...


def pin_changes(pin: Pin, side: Pinnable) -> tuple[str, ...]:
    """How `side` differs from its pin. Empty when it matches."""
    if pin.fingerprint == side.fingerprint:
        return ()
    pinned = [(tool.name, tool.sha256) for tool in pin.tools]
    return tuple(moved_tools(pinned, [(span.name, span.sha256) for span in side.offset_map]))


def read_pins(data: bytes, origin: str) -> dict[str, Pin]:
    if b"\n<<<<<<< " in b"\n" + data:
        raise InputError(f"{origin}: holds an unresolved merge conflict. {_REMEDY}")
    document = parse_json(data, origin)
    written = document.get("format") if isinstance(document, dict) else None
    if isinstance(written, int) and written > _FORMAT:
        raise InputError(
            f"{origin}: is in format {written}, and this drift-bot reads format "
            f"{_FORMAT}. Upgrade drift-bot."
        )
    try:
        return msgspec.convert(document, _PinFile).targets
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"{origin}: not a pin file: {error}. {_REMEDY}") from error


def write_pins(pins: Mapping[str, Pin]) -> bytes:
    """JSON with one line to a tool, so that a diff of the file names the tools that moved."""
    targets = ",\n".join(_target(name, pins[name]) for name in sorted(pins))
    text = f'{{\n  "format": {_FORMAT},\n  "targets": {{\n{targets}\n  }}\n}}\n'
    return text.encode(errors="backslashreplace")


def _target(name: str, pin: Pin) -> str:
    tools = ",\n".join(f"        {_json(msgspec.structs.asdict(tool))}" for tool in pin.tools)
    return (
        f"    {_json(name)}: {{\n"
        f'      "fingerprint": "{pin.fingerprint}",\n'
        f'      "content_fingerprint": "{pin.content_fingerprint}",\n'
        f'      "bytes": {pin.bytes},\n'
        f'      "tools": [\n{tools}\n      ]\n'
        "    }"
    )


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
