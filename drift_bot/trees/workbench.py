"""One run's repository, scratch space and caches; and setting a side up in them."""

import itertools
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from drift_bot.core.config.model import Target
from drift_bot.trees.cache import Cache, default_folder
from drift_bot.trees.git import Repository
from drift_bot.trees.locks import Recipe, choose
from drift_bot.trees.revision import Revision
from drift_bot.trees.scratch import scratch_folder


@dataclass(frozen=True)
class Plan:
    """One side of one target, before anything is installed."""

    revision: Revision
    target: Target
    recipe: Recipe
    as_of: datetime | None = None
    """When to resolve what is not locked; by default, when the run began."""

    @classmethod
    def of(cls, revision: Revision, target: Target) -> "Plan":
        return cls(revision, target, choose(revision, target))

    def on_python(self, version: str) -> "Plan":

        return replace(self, target=msgspec.structs.replace(self.target, python=version))


class Workbench:
    def __init__(self, start: Path, scratch: Path, *, cache: bool) -> None:
        self.repository = Repository(start, scratch)
        self.began = datetime.now(UTC)
        self.cache = Cache(default_folder()) if cache else None
        self.run_cache = Cache(scratch / "cache")
        """For what unreviewed code has had its hands on. It ends with the run."""
        self.tools = scratch / "tools"
        self.tools.mkdir(parents=True)
        self._trees = scratch / "trees"
        self._serial = itertools.count(1000)

    def new_folder(self) -> Path:
        # Names of one length, so that a path cut short by a program is cut alike on each side.
        folder = self._trees / str(next(self._serial))
        folder.mkdir(parents=True)
        return folder

    def clear_trees(self) -> None:
        def empty(folder: str, files: list[str]) -> None:
            with suppress(OSError):
                for name in files:
                    Path(folder, name).unlink()

        # Unlinking mostly waits for the disk, so threads halve it.
        with ThreadPoolExecutor(16) as pool:
            for folder, _, files in os.walk(self._trees):
                pool.submit(empty, folder, files)
        shutil.rmtree(self._trees, ignore_errors=True)


@contextmanager
def workbench(start: Path, *, cache: bool = True) -> Iterator[Workbench]:
    with scratch_folder() as scratch:
        bench = Workbench(start, scratch, cache=cache)
        yield bench
        if bench.cache:
            bench.cache.trim()
