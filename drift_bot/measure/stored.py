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
from drift_bot.ecosystems.launchers.commands import Launch
from drift_bot.git.revision import SUBMODULE, SYMLINK, Revision, TreeEntry
from drift_bot.measure.versions import is_code
from drift_bot.measure.workbench import Plan, Workbench
from drift_bot.render.rendering import Renderings

# How the id of an empty file begins, under SHA-1 and under SHA-256.
_EMPTY_FILE = ("e69de29bb2d1d643", "473a0f4c3be8a936")


class StoredSide(msgspec.Struct, frozen=True, kw_only=True):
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


def load(bench: Workbench, plan: Plan) -> StoredSide | None:
    if not (bench.cache and plan.recipe.has_lock):
        return None
    try:
        entry = msgspec.json.decode(bench.cache.read(name_of(plan)) or b"", type=StoredSide)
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
    entry = StoredSide(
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
    """The name of a side's entry in the cache.

    Commits that differ only in prose or data share a name, and `contents` tells them apart.
    Every file's name counts, since nobody sees a program list a folder.
    """
    files: list[tuple[str, object]] = []
    for path, entry in sorted(plan.revision.files.items()):
        is_own_code = is_code(path) and plan.inputs.covers(path)
        if is_own_code or path in plan.inputs.dependency_files:
            files.append((path, entry.oid))
        else:
            files.append((path, outline(entry)))
    target = msgspec.structs.replace(plan.target, model=None, traffic=None, fail_on=None)
    return RENDER_PREFIX + key(files, target, environment.settings(), _own_code())


def outline(entry: TreeEntry) -> tuple[str, str]:
    """What a program can learn of a file without opening it, as with `readlink` or `test -s`."""
    is_plain = entry.mode not in (SYMLINK, SUBMODULE) and not entry.oid.startswith(_EMPTY_FILE)
    return entry.mode, "" if is_plain else entry.oid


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
    """A digest of drift-bot itself. Its version number would not do: many commits share one."""
    digest = hashlib.sha256()
    for folder, subfolders, files in os.walk(Path(drift_bot.__file__).parent):
        subfolders[:] = sorted(name for name in subfolders if name != "__pycache__")
        for name in sorted(files):
            digest.update(Path(folder, name).read_bytes())
    return digest.hexdigest()
