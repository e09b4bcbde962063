"""Writing the pin file, and checking the working tree against it."""

from pathlib import Path

import msgspec

from drift_bot.block.model import Block
from drift_bot.block.offsets import offset_map
from drift_bot.core import limits
from drift_bot.core.errors import InputError
from drift_bot.core.files import read_bytes
from drift_bot.core.pins import PIN_FILE, Pin, PinnedTool, pin_changes, read_pins, write_pins
from drift_bot.measure.rendered import Rendered


class PinStatus(msgspec.Struct, frozen=True):
    name: str
    fingerprint: str | None
    """None for a target that is pinned and no longer configured."""
    changes: tuple[str, ...]
    """How the block differs from the pin file as it was; empty when it matches."""
    stable: bool = True


def pin_of(block: Block) -> Pin:
    tools = tuple(PinnedTool(*msgspec.structs.astuple(span)) for span in offset_map(block))
    return Pin(block.fingerprint, block.content_fingerprint, len(block.data), tools)


def check_pins(rendered: Rendered, *, every_target: bool) -> list[PinStatus]:
    path = rendered.root / PIN_FILE
    if not path.exists():
        raise InputError(f"{path}: does not exist. Run `drift-bot pin`, and commit the file.")
    return _statuses(rendered, _read(path), every_target)


def update_pins(rendered: Rendered, *, every_target: bool) -> list[PinStatus]:
    """With only some targets rendered, the others keep their pins."""
    path = rendered.root / PIN_FILE
    try:
        before = _read(path) if path.exists() else {}
    except InputError:
        if not every_target:
            raise
        before = {}  # all of it is about to be replaced, as after a merge conflict
    pins = {name: pin_of(block) for name, block in rendered.blocks.items()}
    draft = path.with_name(f".{PIN_FILE}.new")
    try:
        draft.write_bytes(write_pins(pins if every_target else before | pins))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return _statuses(rendered, before, every_target)


def _read(path: Path) -> dict[str, Pin]:
    return read_pins(read_bytes(path, limits.JSON_FILE_BYTES), str(path))


def _statuses(rendered: Rendered, pins: dict[str, Pin], every_target: bool) -> list[PinStatus]:
    statuses = []
    for name, side in rendered.sides.items():
        changes = pin_changes(pins[name], side) if name in pins else ("not pinned before",)
        statuses.append(PinStatus(name, side.fingerprint, changes, side.stable is not False))
    gone = [name for name in pins if every_target and name not in rendered.sides]
    return statuses + [PinStatus(name, None, ("no longer a target",)) for name in gone]
