"""Writing the pin file, and checking the working tree against it."""

from pathlib import Path

import msgspec

from drift_bot.core import limits
from drift_bot.core.errors import InputError
from drift_bot.core.files import read_bytes, write_whole
from drift_bot.measure.rendered import Rendered
from drift_bot.report.model import Side
from drift_bot.report.pins import PIN_FILE, Pin, pin_changes, read_pins, write_pins


class PinStatus(msgspec.Struct, frozen=True):
    """How one target or agent stands against its pin."""

    name: str
    fingerprint: str | None
    """None for a target that is pinned and no longer configured."""
    changes: tuple[str, ...]
    """How the block differs from the pin file as it was; empty when it matches."""
    stable: bool = True
    tools_only: bool = False
    """The pin file is from before whole requests were pinned, and does not cover all of this."""
    first_request_only: bool = False
    """It was written where the script could go further, or less far, than it can here."""


def pin_of(side: Side) -> Pin:
    assert side.content_fingerprint
    return Pin(
        fingerprint=side.fingerprint,
        content_fingerprint=side.content_fingerprint,
        bytes=side.bytes,
        tools=side.offset_map,
        parts=side.parts,
        depth=side.depth,
        first_request=side.first_request,
    )


def check_pins(rendered: Rendered, *, every_target: bool) -> list[PinStatus]:
    """Compare with the pin file. Unless `every_target` was rendered, pass over the others."""
    path = rendered.root / PIN_FILE
    if not path.exists():
        raise InputError(f"{path}: does not exist. Run `drift-bot pin`, and commit the file.")
    return _statuses(rendered, _read(path), every_target)


def update_pins(rendered: Rendered, *, every_target: bool) -> list[PinStatus]:
    """Write the pin file. Unless `every_target` was rendered, the others keep their pins."""
    path = rendered.root / PIN_FILE
    try:
        before = _read(path) if path.exists() else {}
    except InputError:
        if not every_target:
            raise
        before = {}  # all of it is about to be replaced, as after a merge conflict
    pins = {name: before[name] for name in before if not (every_target or _owner(name, rendered))}
    pins |= {name: pin_of(side) for name, side in rendered.sides.items()}
    write_whole(path, write_pins(pins))
    return _statuses(rendered, before, every_target)


def _read(path: Path) -> dict[str, Pin]:
    return read_pins(read_bytes(path, limits.JSON_FILE_BYTES), str(path))


def _owner(entry: str, rendered: Rendered) -> str | None:
    """Find the rendered target that an entry, named TARGET or TARGET/LABEL, belongs to."""
    owners = [name for name in rendered.targets if f"{entry}/".startswith(f"{name}/")]
    return max(owners, key=len, default=None)


def _under_pinned_names(rendered: Rendered, pins: dict[str, Pin]) -> dict[str, Side]:
    """Give each agent the name that it has in the pin file.

    When agents start at once, any of them may be first, and so get the target's own name.
    """
    sides = dict(rendered.sides)
    for target in rendered.targets:
        if target not in pins or not pin_changes(pins[target], sides[target]):
            continue
        seen = [name for name in sides if name.startswith(f"{target}/")]
        pinned = [name for name in pins if name.startswith(f"{target}/")]
        # The agent that was first when the pins were written, and the pin of today's first.
        was_first = [name for name in seen if not pin_changes(pins[target], sides[name])]
        is_first = [name for name in pinned if not pin_changes(pins[name], sides[target])]
        if was_first and is_first and is_first[0] not in sides.keys() - {was_first[0]}:
            first, sides[target] = sides[target], sides.pop(was_first[0])
            sides[is_first[0]] = first
    return sides


def _statuses(rendered: Rendered, pins: dict[str, Pin], every_target: bool) -> list[PinStatus]:
    """Judge each rendered entry, and then each pin that no entry matches."""
    statuses = []
    sides = _under_pinned_names(rendered, pins)
    for name, side in sides.items():
        target = _owner(name, rendered) or name
        pin = pins.get(target)
        # A pin with no `parts` was written by a drift-bot that saw only a first request's tools.
        tools_only = bool(pin and not pin.parts and sides.get(target, side).parts)
        depth = pin.depth if pin and not tools_only else side.depth
        changes: tuple[str, ...] = ()
        if name in pins:
            changes = pin_changes(pins[name], side)
        elif not tools_only and side.depth <= depth:  # a deeper script may lead to more agents
            changes = ("not pinned before",)
        stable, first_only = side.stable is not False, depth != side.depth
        statuses.append(PinStatus(name, side.fingerprint, changes, stable, tools_only, first_only))
    for name in [name for name in pins if name not in sides]:
        owner = _owner(name, rendered)
        # A shallower script than the pin's may not lead to this agent.
        if owner and not (owner in sides and sides[owner].depth < pins[name].depth):
            statuses.append(PinStatus(name, None, ("no longer seen",)))
        elif every_target and not owner:
            statuses.append(PinStatus(name, None, ("no longer a target",)))
    return statuses
