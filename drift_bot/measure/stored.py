"""Renders kept between runs, under the content of what the target is known to read."""

import hashlib
import os
from functools import cache
from pathlib import Path

import msgspec

import drift_bot
from drift_bot.blame.inventory import Inventory
from drift_bot.core.cache import RENDER_PREFIX, key
from drift_bot.ecosystems import environment
from drift_bot.measure.install import runtime_of
from drift_bot.measure.workbench import Plan, Workbench
from drift_bot.render.rendering import Renderings


class StoredSide(msgspec.Struct, frozen=True):
    renderings: Renderings
    inventory: Inventory
    strays: dict[str, str]
    runtime: str
    """Here and not in the entry's name, so that a miss starts no interpreter."""
    occasion: str


def load(bench: Workbench, plan: Plan) -> StoredSide | None:
    """A render of the same inputs, perhaps at another commit or on another day."""
    if not (bench.cache and plan.recipe.has_lock):
        return None
    try:
        found = msgspec.json.decode(bench.cache.read(_name(plan)) or b"", type=StoredSide)
    except msgspec.DecodeError:
        return None
    return found if found.runtime == _runtime(plan) else None


def save(
    bench: Workbench,
    plan: Plan,
    renderings: Renderings,
    inventory: Inventory,
    strays: dict[str, str],
) -> None:
    repeatable = inventory.locked and renderings.stable and not renderings.failures
    if bench.cache and plan.recipe.has_lock and repeatable and not plan.target.remote_url:
        entry = StoredSide(renderings, inventory, strays, _runtime(plan), occasion(bench, plan))
        bench.cache.write(_name(plan), msgspec.json.encode(entry))


def occasion(bench: Workbench, plan: Plan) -> str:
    """What any program can read beyond its inputs: other files, git's tags, and the date."""
    return key(plan.revision.commit, bench.repository.tags, bench.began.date())


def _name(plan: Plan) -> str:
    return RENDER_PREFIX + key(
        sorted(item for item in plan.revision.files.items() if plan.inputs.covers(item[0])),
        msgspec.structs.replace(plan.target, model=None, traffic=None, fail_on=None),
        environment.settings(),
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
    for folder, subfolders, files in os.walk(Path(drift_bot.__file__).parent):
        subfolders[:] = sorted(name for name in subfolders if name != "__pycache__")
        for name in sorted(files):
            digest.update(Path(folder, name).read_bytes())
    return digest.hexdigest()
