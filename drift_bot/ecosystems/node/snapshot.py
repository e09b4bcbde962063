"""A cached copy of node_modules, as `npm ci` left it and before anything ran.

For the lock that it came from, it needs no npm at all. For another, npm fetches only what differs.
"""

import contextlib
import platform
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from drift_bot.core import parse
from drift_bot.core.cache import key
from drift_bot.core.errors import DriftBotError
from drift_bot.ecosystems import environment
from drift_bot.ecosystems.context import InstallContext
from drift_bot.ecosystems.documents import document, table
from drift_bot.ecosystems.node import manifest
from drift_bot.git.revision import join

# Only in the archive. It holds a digest of the lock and the manifest that were installed.
_STAMP = "node_modules/.drift-bot-source"


def save(context: InstallContext) -> None:
    """Base's is kept for later checks. Any other is kept for this check, since blame repeats it."""
    name = _name(context)
    cache = context.cache or context.run_cache
    if not context.reviewed:
        name = _name_in_run(context)
        cache = context.run_cache
    assert cache
    # Most checks install head only once, and would never use its copy.
    if not context.reviewed and not cache.find(f"{name}-seen"):
        cache.write(f"{name}-seen", b"")
    elif context.reviewed or not cache.find(name):
        with contextlib.suppress(OSError, DriftBotError), cache.writing(name) as path:
            (context.root / _STAMP).write_text(key(*_sources(context).values()))
            context.run(["tar", "-cf", path, "node_modules"])
        (context.root / _STAMP).unlink(missing_ok=True)


def restore(context: InstallContext, options: Sequence[str]) -> bool:
    """Install from a copy. False if it must be left to `npm ci`."""
    archive = _find(context)
    modules = context.root / "node_modules"
    if archive is None or modules.exists():
        return False
    sources = _sources(context)
    try:
        context.run(["tar", "-xf", archive])
        made_from = (context.root / _STAMP).read_text()
        (context.root / _STAMP).unlink()
        if made_from == key(*sources.values()) and _is_self_contained(context):
            return True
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


def _find(context: InstallContext) -> Path | None:
    names = [_name(context)]
    if not context.reviewed:  # base never starts from what another side installed
        names.insert(0, _name_in_run(context))
    for name in names:
        for cache in (context.cache, context.run_cache):
            if cache and (archive := cache.find(name)):
                return archive
    return None


def _name(context: InstallContext) -> str:
    root, revision = context.recipe.root, context.revision
    project = document(revision, join(root, "package.json")).get("name")
    settings = revision.read(join(root, ".npmrc")), environment.settings()
    return "npm-" + key(project, root, settings, sys.platform, platform.machine())


def _name_in_run(context: InstallContext) -> str:
    return "npm-" + key(_name(context), context.revision.read(context.recipe.lock or ""))


def _sources(context: InstallContext) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in (context.lock, context.root / "package.json")}


def _is_self_contained(context: InstallContext) -> bool:
    """A workspace's members and local packages have manifests and node_modules of their own."""
    has_members = manifest.members(context.revision, context.recipe.root)
    return not has_members and not re.search(rb'"file:|"link"', context.lock.read_bytes())


def _releases(lock: bytes) -> set[tuple[str, str]]:
    """Each package's place in node_modules, with its version."""
    places = table(parse.json(lock), "packages").items()
    return {(place, str(table(entry).get("version"))) for place, entry in places if place}
