"""Observations kept between checks. One holds while every file that it read is the same."""

import hashlib
import os
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

import drift_bot
from drift_bot import sandbox
from drift_bot.blame.inventory import Inventory
from drift_bot.core.cache import RENDER_PREFIX, key
from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems import environment
from drift_bot.ecosystems.launchers.commands import Launch
from drift_bot.git.revision import SUBMODULE, SYMLINK, Revision, TreeEntry
from drift_bot.measure.observation import Observation, Observer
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


def recall(bench: Workbench, plan: Plan) -> Observation | None:
    """Look up what an earlier check saw of the same files. A damaged entry counts as none."""
    if not (bench.cache and plan.recipe.has_lock):
        return None
    try:
        entry = msgspec.json.decode(bench.cache.read(name_of(plan)) or b"", type=StoredSide)
        is_same = entry.contents == _contents(plan.revision, entry.read)
        if not is_same or entry.machine != _machine(plan):
            return None
    except (msgspec.DecodeError, Undetermined):  # with no interpreter, measuring will say so
        return None
    renderings, ending = entry.renderings, entry.renderings.ending
    # Even on the same day, the same files may give something else if the clock had a say.
    timed_out = ending is not None and ending.kind in ("stuck", "busy")
    varies = any(block.shows_date or not block.stable for block in renderings.blocks.values())
    is_other_day = entry.day_and_tags != _day_and_tags(bench)
    return Observation(
        replace(plan, launches=entry.launches),
        "render",
        inventory=entry.inventory,
        renderings=renderings,
        read=entry.read,
        contained=renderings.contained,
        refused=renderings.refused,
        cached=True,
        outdated=is_other_day or timed_out or varies or renderings.reached_outside,
    )


def remember(bench: Workbench, side: Observation) -> None:
    """Keep a side for later checks, if installing and running it again would give the same."""
    plan, renderings, inventory = side.plan, side.renderings, side.inventory
    if not (bench.cache and renderings and inventory) or side.cached or renderings.failures:
        return
    if plan.target.remote_url or not (plan.recipe.has_lock and inventory.locked):
        return
    read = side.read and side.read.intersection(plan.revision.files)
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


def observe_base(observer: Observer, plan: Plan) -> Observation:
    """Observe a side that has been merged, and keep it."""
    base = observer.observe(plan, "base", reviewed=True)
    remember(observer.bench, base)
    return base


def name_of(plan: Plan) -> str:
    """Name a side's entry in the cache.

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
    target = replace(plan.target, model=None, traffic=None, fail_on=None)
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
    """Digest what a run depends on outside its tree: the sandbox and the runtime."""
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
