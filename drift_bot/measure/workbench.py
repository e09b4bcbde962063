"""What one side is to be installed from, and the scratch space and caches that a check has."""

import copy
import itertools
import shutil
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from drift_bot.core.cache import Cache, default_folder
from drift_bot.core.config.model import Target
from drift_bot.core.folders import scratch_folder
from drift_bot.ecosystems.launchers.commands import Launch
from drift_bot.ecosystems.locks import choose
from drift_bot.ecosystems.protocol import InstallPlan
from drift_bot.ecosystems.walk import InputWalk
from drift_bot.git.repository import Repository
from drift_bot.git.revision import Revision, TreeEntry


class Plan(InstallPlan, frozen=True, dict=True):
    """One side of one target, before anything is installed."""

    as_of: datetime | None = None
    """When to resolve what is not locked; by default, when the run began."""
    launches: tuple[Launch, ...] = ()
    """Those that an earlier run of this side was seen to make."""

    @classmethod
    def of(cls, revision: Revision, target: Target, **settings: object) -> "Plan":
        """Choose the installer for a target, or for one that differs from it in `settings`."""
        target = replace(target, **settings)
        return cls(revision, target, choose(revision, target))

    @cached_property
    def inputs(self) -> InputWalk:
        return InputWalk(self)

    def resolved_at(self, now: datetime) -> str:
        """Return the time as of which packages are resolved, where no lock names their versions.

        The target's `as-of` holds only for the manifest that it names. An edited one is resolved
        anew, as a deploy would resolve it, or an update could never show any drift.
        """
        blob, _, day = (self.target.as_of or "").partition("@")
        manifest = self.revision.files.get(self.recipe.lock or "")
        if day and manifest and manifest.oid.startswith(blob):
            return f"{day}T23:59:59Z"
        return f"{self.as_of or now:%Y-%m-%dT%H:%M:%SZ}"

    def runtime(self) -> Path | None:
        """The program that would run this side, found without installing anything."""
        return self.recipe.ecosystem.runtime(self)

    def with_settings(self, **settings: object) -> "Plan":
        return replace(self, target=replace(self.target, **settings))


class Workbench:
    """What all the installs of one command share: the repository, scratch space and the caches.

    A tree is a folder in the scratch space that holds one checkout and its packages.
    """

    def __init__(self, start: Path, scratch: Path, *, cache: bool) -> None:
        self.repository = Repository(start, scratch)
        self.began = datetime.now(UTC)
        self.cache = Cache(default_folder()) if cache else None
        self.run_cache = Cache(scratch / "cache")
        """For files that unreviewed code could have changed. It ends with the run."""
        self.tools = scratch / "tools"
        self.tools.mkdir(parents=True)
        self.background = ThreadPoolExecutor(2)
        """For work whose result nobody waits for, such as deleting a tree."""
        self.trees: dict[Path, Callable[[], None]] = {}
        """Each tree's folder, with what saves its useful parts before it is deleted."""
        self._removals: list[Future[None]] = []
        # Names of one length, so that a path cut short by a program is cut alike on each side.
        self._scratch, self._serial = scratch, itertools.count(1000)

    def with_own_trees(self) -> "Workbench":
        """Make a copy for another thread, which can then clear its trees and leave the others."""
        other = copy.copy(self)
        other.trees, other._removals = {}, []
        return other

    def amended(self, plan: Plan, files: Mapping[str, TreeEntry | None]) -> Plan:
        """Move a plan to a scratch commit, in which these files are set, or removed if None."""
        if not files:
            return plan
        commit = self.repository.amended(plan.revision.commit, files)
        return replace(plan, revision=self.repository.revision(commit))

    def new_folder(self) -> Path:
        folder = self._scratch / "trees" / str(next(self._serial))
        folder.mkdir(parents=True)
        self.trees[folder] = lambda: None
        return folder

    def discard(self, folder: Path) -> None:
        """Delete a tree while the run goes on."""

        def remove(save: Callable[[], None]) -> None:
            save()
            shutil.rmtree(folder, ignore_errors=True)

        if folder in self.trees:
            self._removals.append(self.background.submit(remove, self.trees.pop(folder)))

    def clear_trees(self) -> None:
        """Delete every tree, and wait until they are gone."""
        for folder in list(self.trees):
            self.discard(folder)
        while self._removals:
            self._removals.pop().result()


@contextmanager
def workbench(start: Path, *, cache: bool = True) -> Iterator[Workbench]:
    with scratch_folder() as scratch:
        bench = Workbench(start, scratch, cache=cache)
        with bench.background:
            yield bench
        if bench.cache:
            bench.cache.trim()
