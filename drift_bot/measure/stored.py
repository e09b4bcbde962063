"""Renders kept between runs. One is used only if all that could change it is the same."""

import hashlib
from functools import cache
from pathlib import Path

import msgspec

import drift_bot
from drift_bot.blame.inventory import Inventory
from drift_bot.render.stability import Rendering
from drift_bot.trees import environment
from drift_bot.trees.cache import key
from drift_bot.trees.node.tools import find_node
from drift_bot.trees.python import interpreter
from drift_bot.trees.workbench import Plan, Workbench

_Stored = tuple[Rendering, Inventory]


def load(bench: Workbench, plan: Plan) -> _Stored | None:
    if not (bench.cache and plan.recipe.has_lock):
        return None
    try:
        return msgspec.json.decode(bench.cache.read(_name(bench, plan)) or b"", type=_Stored)
    except msgspec.DecodeError:
        return None


def save(bench: Workbench, plan: Plan, rendering: Rendering, inventory: Inventory) -> None:
    # A block that shows the date would be wrong after midnight, even within this run's day.
    repeatable = rendering.stable and not any(i.cause == "date" for i in rendering.instabilities)
    if bench.cache and plan.recipe.has_lock and inventory.locked and repeatable:
        bench.cache.write(_name(bench, plan), msgspec.json.encode((rendering, inventory)))


def _name(bench: Workbench, plan: Plan) -> str:
    runtime = find_node()[0] if plan.recipe.ecosystem == "node" else interpreter.of(plan)
    status = runtime.stat()
    return "render-" + key(
        plan.revision.commit,
        bench.repository.tags,  # a project's version may come from them
        msgspec.structs.replace(plan.target, model=None, traffic=None),
        (runtime, status.st_size, status.st_mtime_ns),
        environment.settings(),
        bench.began.date(),
        _own_code(),
    )


@cache
def _own_code() -> str:
    """Not the version number, which many commits share."""
    digest = hashlib.sha256()
    for path in sorted(Path(drift_bot.__file__).parent.rglob("*")):
        if path.is_file() and path.suffix != ".pyc":
            digest.update(path.read_bytes())
    return digest.hexdigest()
