"""Renders kept between runs. One is used only if all that could change it is the same."""

import hashlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

import drift_bot
from drift_bot.blame.inventory import Inventory
from drift_bot.core.cache import key
from drift_bot.ecosystems import environment
from drift_bot.measure.inputs import inputs_of
from drift_bot.measure.install import runtime_of
from drift_bot.measure.workbench import Plan, Workbench
from drift_bot.render.stability import Rendering


class Stored(NamedTuple):
    rendering: Rendering
    inventory: Inventory
    runtime: str
    """Here and not in the entry's name, so that a miss starts no interpreter."""
    origin: str


def load(bench: Workbench, plan: Plan) -> Stored | None:
    """A render of the same inputs, perhaps at another commit."""
    if not (bench.cache and plan.recipe.has_lock):
        return None
    try:
        found = msgspec.json.decode(bench.cache.read(_name(bench, plan)) or b"", type=Stored)
    except msgspec.DecodeError:
        return None
    return found if found.runtime == _runtime(plan) else None


def save(bench: Workbench, plan: Plan, rendering: Rendering, inventory: Inventory) -> None:
    # A block that shows the date would be wrong after midnight, even within this run's day.
    dated = any(place.cause == "date" for place in rendering.instabilities)
    if bench.cache and plan.recipe.has_lock and inventory.locked and rendering.stable and not dated:
        entry = Stored(rendering, inventory, _runtime(plan), origin(bench, plan))
        bench.cache.write(_name(bench, plan), msgspec.json.encode(entry))


def origin(bench: Workbench, plan: Plan) -> str:
    """What a program can read beyond its inputs: other files, and a version from git's tags."""
    return key(plan.revision.commit, bench.repository.tags)


def _name(bench: Workbench, plan: Plan) -> str:
    inputs = inputs_of(plan.revision, plan.target, plan.recipe)
    return "render-" + key(
        sorted(item for item in plan.revision.files.items() if inputs.covers(item[0])),
        msgspec.structs.replace(plan.target, model=None, traffic=None),
        environment.settings(),
        bench.began.date(),
        _own_code(),
    )


def _runtime(plan: Plan) -> str:
    program = runtime_of(plan)
    if program is None:
        return ""
    status = program.stat()
    return key(program, status.st_size, status.st_mtime_ns)


@cache
def _own_code() -> str:
    """Not the version number, which many commits share."""
    digest = hashlib.sha256()
    for path in sorted(Path(drift_bot.__file__).parent.rglob("*")):
        if path.suffix != ".pyc" and path.is_file():
            digest.update(path.read_bytes())
    return digest.hexdigest()
