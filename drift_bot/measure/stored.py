"""Observations kept between checks. One holds while every file that it read is the same."""

import hashlib
import os
from functools import cache
from pathlib import Path

import msgspec

import drift_bot
from drift_bot import sandbox
from drift_bot.blame.inventory import Inventory
from drift_bot.core.cache import RENDER_PREFIX, key
from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems import environment
from drift_bot.ecosystems.launchers.syntax import Launch
from drift_bot.git.revision import SUBMODULE, SYMLINK, Revision
from drift_bot.measure.versions import is_code
from drift_bot.measure.workbench import Plan, Workbench
from drift_bot.render.rendering import Renderings


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    renderings: Renderings
    inventory: Inventory
    launches: tuple[Launch, ...]
    read: frozenset[str] | None
    contents: str
    """A digest of the files that were read, or of them all where that is not known."""
    machine: str
    """Here and not in the entry's name, so that a miss starts no interpreter."""
    day_and_tags: str

    def is_outdated(self, bench: Workbench) -> bool:
        """Whether the same files might give something else now."""
        renderings = self.renderings
        if self.day_and_tags != _day_and_tags(bench) or renderings.reached_outside:
            return True
        if renderings.ending and renderings.ending.kind in ("stuck", "busy"):
            return True  # how far it got was up to the clock
        return any(one.shows_date or not one.stable for one in renderings.blocks.values())


def load(bench: Workbench, plan: Plan) -> Entry | None:
    if not (bench.cache and plan.recipe.has_lock):
        return None
    try:
        entry = msgspec.json.decode(bench.cache.read(name_of(plan)) or b"", type=Entry)
        is_same = entry.contents == _contents(plan.revision, entry.read)
        return entry if is_same and entry.machine == _machine(plan) else None
    except (msgspec.DecodeError, Undetermined):  # with no interpreter, measuring will say so
        return None


def save(
    bench: Workbench,
    plan: Plan,
    renderings: Renderings,
    inventory: Inventory,
    read: frozenset[str] | None,
) -> None:
    repeatable = plan.recipe.has_lock and inventory.locked and not renderings.failures
    if not (bench.cache and repeatable) or plan.target.remote_url:
        return
    if read is not None:
        read = read.intersection(plan.revision.files)
    entry = Entry(
        renderings=renderings,
        inventory=inventory,
        launches=plan.launches,
        read=read,
        contents=_contents(plan.revision, read),
        machine=_machine(plan),
        day_and_tags=_day_and_tags(bench),
    )
    bench.cache.write(name_of(plan), msgspec.json.encode(entry))


def name_of(plan: Plan) -> str:
    """Commits that differ only in prose or data share a name, and `contents` tells them apart."""
    files = []
    for path, entry in sorted(plan.revision.files.items()):
        is_input = path in plan.inputs.dependency_files or (
            is_code(path) and plan.inputs.covers(path)
        )
        # Every name and link counts, since nobody sees a program list a folder or follow a link.
        files.append(
            (path, entry.mode, entry.oid if is_input or entry.mode in (SYMLINK, SUBMODULE) else "")
        )
    target = msgspec.structs.replace(plan.target, model=None, traffic=None, fail_on=None)
    return RENDER_PREFIX + key(files, target, environment.settings(), _own_code())


def _contents(revision: Revision, read: frozenset[str] | None) -> str:
    paths = sorted(revision.files if read is None else read)
    return key([revision.files.get(path) for path in paths])


def _day_and_tags(bench: Workbench) -> str:
    return key(bench.began.date(), bench.repository.tags)


def _machine(plan: Plan) -> str:
    is_contained = sandbox.obstacle() is None
    program = plan.runtime()
    if program is None:
        return key(is_contained)
    status = program.stat()
    return key(is_contained, program, status.st_size, status.st_mtime_ns)


@cache
def _own_code() -> str:
    """Not the version number, which many commits share."""
    digest = hashlib.sha256()
    for folder, subfolders, files in os.walk(Path(drift_bot.__file__).parent):
        subfolders[:] = sorted(name for name in subfolders if name != "__pycache__")
        for name in sorted(files):
            digest.update(Path(folder, name).read_bytes())
    return digest.hexdigest()
