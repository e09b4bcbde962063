"""A cached copy of node_modules, as `npm ci` left it and before anything ran.

For the lock that it came from, it needs no npm at all. For another, npm fetches only what differs.
"""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from drift_bot.core import parse
from drift_bot.core.cache import Cache, key
from drift_bot.core.errors import DriftBotError
from drift_bot.ecosystems import environment
from drift_bot.ecosystems.documents import table
from drift_bot.ecosystems.node import manifest
from drift_bot.ecosystems.protocol import InstallContext
from drift_bot.git.revision import join

# Only in the archive. It holds a digest of the lock and the manifest that were installed.
_STAMP = "node_modules/.drift-bot-source"


def save(context: InstallContext) -> None:
    """Keep base's packages for later checks, and another side's for this check's mixes."""
    cache, name = _places(context)[0]
    if not context.reviewed:
        if cache.find(name):
            return
        # Most checks install head only once, and would never use its copy.
        if not cache.find(f"{name}-seen"):
            cache.write(f"{name}-seen", b"")
            return
    with contextlib.suppress(OSError, DriftBotError), cache.writing(name) as path:
        (context.root / _STAMP).write_text(key(*_sources(context).values()))
        context.run(["tar", "-cf", path, "node_modules"])
    (context.root / _STAMP).unlink(missing_ok=True)


def restore(context: InstallContext, options: Sequence[str]) -> bool:
    """Install from a copy. Return False if the install must be left to `npm ci`."""
    archives = [path for cache, name in _places(context) if (path := cache.find(name))]
    modules = context.root / "node_modules"
    if not archives or modules.exists():
        return False
    sources = _sources(context)
    try:
        context.run(["tar", "-xf", archives[0]])
        made_from = (context.root / _STAMP).read_text()
        (context.root / _STAMP).unlink()
        if made_from == key(*sources.values()) and _is_self_contained(context):
            return True
        _remove_lookalikes(context)
        context.run(["npm", "install", *options, "--package-lock", "--save", "--prefer-offline"])
        # Unlike `npm ci`, this mends a stale lock, and then the lock shows it.
        if _releases(context.lock.read_bytes()) <= _releases(sources[context.lock]):
            return True
    except (DriftBotError, OSError, ValueError):
        pass
    finally:
        for path, content in sources.items():
            path.write_bytes(content)
    shutil.rmtree(modules, ignore_errors=True)
    return False


def _places(context: InstallContext) -> list[tuple[Cache, str]]:
    """List the cache entries that a side may start from. The first is its own."""
    project = context.in_root("package.json").get("name"), context.recipe.root
    settings = context.revision.read(join(context.recipe.root, ".npmrc")), environment.settings()
    name = "npm-" + key(project, settings, sys.platform, os.uname().machine)
    places = [(context.cache, name)]
    if not context.reviewed:  # base never starts from what another side installed
        lock = context.revision.read(context.lock_name)
        places.insert(0, (context.run_cache, "npm-" + key(name, lock)))
    return places


def _sources(context: InstallContext) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in (context.lock, context.root / "package.json")}


def _is_self_contained(context: InstallContext) -> bool:
    """Tell whether one node_modules holds it all. Members and local packages have their own."""
    has_members = manifest.members(context.revision, context.recipe.root)
    return not has_members and not re.search(rb'"file:|"link"', context.lock.read_bytes())


def _remove_lookalikes(context: InstallContext) -> None:
    """Remove each package that has the version which the lock wants, but may have other files.

    That happens when a git dependency moves to another commit, or a tarball is replaced. npm would
    keep the old files: once any folder is newer than its record of what it installed, it goes by
    version alone. https://docs.npmjs.com/cli/configuring-npm/package-lock-json#hidden-lockfiles
    """
    record = parse.json((context.root / "node_modules/.package-lock.json").read_bytes())
    wanted = table(parse.json(context.lock.read_bytes()), "packages")
    for place, old in table(record, "packages").items():
        new = table(wanted, place)
        if not place.startswith("node_modules/") or old.get("version") != new.get("version"):
            continue
        fields = ["integrity"] if "integrity" in new else ["name", "resolved"]
        is_local = str(new.get("resolved")).startswith("file:")  # it can change under its lock
        if is_local or any(old.get(field) != new.get(field) for field in fields):
            shutil.rmtree(context.root / place, ignore_errors=True)


def _releases(lock: bytes) -> set[tuple[str, str]]:
    """Collect each package's place in node_modules, with its version."""
    places = table(parse.json(lock), "packages").items()
    return {(place, str(table(entry).get("version"))) for place, entry in places if place}
