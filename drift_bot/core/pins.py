"""The pin file: each target's fingerprints and offset map, committed beside the code."""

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
    parts: dict[str, str] = {}
    """A digest of each part beside the tools. A pin without any covers the tools alone."""


class _PinFile(msgspec.Struct):
    format: Literal[1]
    targets: dict[str, Pin]
    agents: dict[str, Pin] = {}
    """Kept apart, so that a file with one target still has one entry in `targets`."""


class Pinnable(Protocol):
    """What a pin is checked against: a report's `Side`."""

    @property
    def fingerprint(self) -> str: ...
    @property
    def offset_map(self) -> tuple[Span, ...]: ...
    @property
    def parts(self) -> Mapping[str, str]: ...


def pin_changes(pin: Pin, side: Pinnable) -> tuple[str, ...]:
    """How `side` differs from its pin. Empty when it matches."""
    changes = []
    if pin.fingerprint != side.fingerprint:
        pinned = [(tool.name, tool.sha256) for tool in pin.tools]
        changes += moved_tools(pinned, [(span.name, span.sha256) for span in side.offset_map])
    if pin.parts:
        names = {**pin.parts, **side.parts}
        moved = [name for name in names if pin.parts.get(name) != side.parts.get(name)]
        changes += [f"the {name} changed" for name in moved]
    return tuple(changes)


def covers_tools_only(pin: Pin | None, side: Pinnable) -> bool:
    """The pin was written by a drift-bot that saw only the tools of `side`'s first request."""
    return pin is not None and not pin.parts and bool(side.parts)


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
        pins = msgspec.convert(document, _PinFile)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"{origin}: not a pin file: {error}. {_REMEDY}") from error
    return pins.targets | pins.agents


def write_pins(pins: Mapping[str, Pin]) -> bytes:
    """JSON with one line to a tool, so that a diff of the file names the tools that moved."""
    agents = [name for name in pins if name.rpartition("/")[0] in pins]
    sections = {"targets": pins.keys() - agents, "agents": agents}
    lines = [f'  "format": {_FORMAT}']
    for section, names in sections.items():
        if names or section == "targets":
            entries = ",\n".join(_target(name, pins[name]) for name in sorted(names))
            lines.append(f'  "{section}": {{\n{entries}\n  }}')
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode(errors="backslashreplace")


def _target(name: str, pin: Pin) -> str:
    tools = ",\n".join(f"        {_json(msgspec.structs.asdict(tool))}" for tool in pin.tools)
    fields = [
        f'      "fingerprint": "{pin.fingerprint}"',
        f'      "content_fingerprint": "{pin.content_fingerprint}"',
        f'      "bytes": {pin.bytes}',
        f'      "tools": [\n{tools}\n      ]',
    ]
    if pin.parts:
        parts = ",\n".join(f"        {_json(part)}: {_json(pin.parts[part])}" for part in pin.parts)
        fields.append(f'      "parts": {{\n{parts}\n      }}')
    return f"    {_json(name)}: {{\n" + ",\n".join(fields) + "\n    }"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
