"""Work that one test does and later ones need not repeat."""

import compileall
import contextlib
import os
import shutil
from pathlib import Path

import pytest

from drift_bot.core.cache import key
from tests.support.cli import ROOT
from tests.support.github_spec import DOWNLOADS


@pytest.fixture(scope="session", autouse=True)
def compiled_probe():
    """A contained run cannot keep the bytecode of our probe, so each would compile it again."""
    compileall.compile_dir(ROOT / "drift_bot/render/probe", quiet=2)


@pytest.fixture(autouse=True)
def private_cache(request, tmp_path, monkeypatch):
    cache = tmp_path / "drift-bot-cache"
    monkeypatch.setenv("DRIFT_BOT_CACHE", str(cache))
    has_real_packages = request.node.get_closest_marker("registry")
    with shared_bytecode(cache) if has_real_packages else contextlib.nullcontext():
        yield


@contextlib.contextmanager
def shared_bytecode(cache):
    """Start a cache with the bytecode that other tests compiled, and keep what it gains.

    Renders and installs are not shared. tests/ecosystems/test_bytecode.py starts from nothing.
    """
    sources = [ROOT / f"drift_bot/ecosystems/python/{name}.py" for name in ("bytecode", "compiler")]
    kept = DOWNLOADS / f"bytecode-{key(*map(Path.read_bytes, sources))[:16]}"
    entries = cache / "entries-v1"
    _link_bytecode(kept, entries)
    yield
    _link_bytecode(entries, kept)


def _link_bytecode(source, destination):
    """Entries are replaced and never edited, so caches can share their files."""
    for entry in source.glob("pyc-*"):
        place = destination / entry.name
        if place.exists() and place.stat().st_size >= entry.stat().st_size:
            continue
        destination.mkdir(parents=True, exist_ok=True)
        partial = destination / f"partial-{os.getpid()}"
        partial.unlink(missing_ok=True)
        try:
            partial.hardlink_to(entry)
        except OSError:  # they are on different file systems
            shutil.copy(entry, partial)
        partial.replace(place)
