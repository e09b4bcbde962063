"""Several branches as one commit, with conflicting lock files combined by package version."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from packaging.version import InvalidVersion, Version

from drift_bot.blame.inventory import INTERPRETER, Inventory, changed_names
from drift_bot.core.config.model import Config
from drift_bot.core.errors import DriftBotError, Undetermined
from drift_bot.core.secrets import redact
from drift_bot.editors import relock
from drift_bot.editors.edit import Edit
from drift_bot.git.checkout import check_out
from drift_bot.git.repository import Repository, git, try_git
from drift_bot.measure.install import install
from drift_bot.measure.workbench import Plan, Workbench


@dataclass(frozen=True)
class Combined:
    repository: Path
    commit: str
    left_out: dict[str, str]
    """By head commit, why."""


def combine(
    repository: Path, base: str, heads: Sequence[str], config: Config, scratch: Path
) -> Combined:
    """Merge `heads` onto `base` in a clone under `scratch`, which the result points at."""
    original, clone = Repository(repository, scratch / "original"), scratch / "clone"
    base = original.resolve(base)
    check_out(original, base, clone)
    merger = _Merger(Workbench(clone, scratch / "bench", cache=False), config, base)
    state, left_out = _MergeState(base, base), {}
    for head in heads:
        try:
            state = merger.add(state, original.resolve(head))
        except DriftBotError as error:
            left_out[head] = redact(error.message)
    return Combined(clone, state.result, left_out)


@dataclass(frozen=True)
class _MergeState:
    merged: str
    """The textual merge, in which the earlier branch wins every conflict."""
    result: str
    """The same merge, relocked to the versions that the later branches asked for."""
    heads: tuple[str, ...] = ()
    relocked: frozenset[str] = field(default_factory=frozenset)
    """The targets whose dependency files have conflicted."""


class _Merger:
    def __init__(self, bench: Workbench, config: Config, base: str) -> None:
        self._bench, self._targets, self._base = bench, config.targets, base
        self._clone = bench.repository.root
        self._inventories: dict[tuple[str, str], Inventory] = {}

    def add(self, state: _MergeState, head: str) -> _MergeState:
        git(self._clone, "reset", "--quiet", "--hard", state.merged)
        relocked = state.relocked | self._merge(state.merged, head)
        merged, heads = self._tip(), (*state.heads, head)
        for name in sorted(relocked):
            pins = _highest(self._wanted(name, one) for one in heads)
            plan = self._plan(name, self._tip())
            edits = [Edit(package, version) for package, version in pins.items()]
            self._commit(plan, relock.relocked(self._bench, plan, edits))
        return _MergeState(merged, self._tip(), heads, relocked)

    def _merge(self, onto: str, head: str) -> set[str]:
        """Merge, and name the targets whose dependency files conflicted."""
        merge = ("merge", "--quiet", "--no-edit", "--no-ff")
        if not (done := try_git(self._clone, *merge, head)).code:
            return set()
        listed = git(self._clone, "diff", "--name-only", "--diff-filter=U", "-z")
        conflicts = set(os.fsdecode(listed).split("\0")[:-1])
        if not conflicts:
            raise Undetermined(f"git cannot merge it: {done.output}")
        git(self._clone, "merge", "--abort")
        plans = {name: self._plan(name, onto) for name in self._targets}
        files = {name: plan.inputs.dependency_files for name, plan in plans.items()}
        if others := conflicts.difference(*files.values()):
            raise Undetermined(f"it conflicts with the others in {', '.join(sorted(others))}")
        git(self._clone, *merge, "--no-commit", "--strategy-option=ours", head)
        # A lock file that mixes lines of two branches is invalid, so keep the earlier one whole.
        if locks := conflicts & {plan.recipe.lock for plan in plans.values()}:
            git(self._clone, "checkout", onto, "--", *sorted(locks))
        git(self._clone, "commit", "--quiet", "--allow-empty", "--no-edit")
        return {name for name in plans if files[name] & conflicts}

    def _wanted(self, name: str, head: str) -> dict[str, str]:
        """The versions that a branch moves to, from what each end of it installs."""
        fork = self._bench.repository.merge_base(self._base, head)
        old, new = self._inventory(name, fork), self._inventory(name, head)
        # A package that another pins exactly, as pydantic does pydantic-core, follows by itself.
        pinned: set[str] = set()
        for installed in new.packages.values():
            pinned.update(need.name for need in installed.needs if need.exact)
        wanted = {}
        for package in set(changed_names(old, new)) - {INTERPRETER} - (pinned - new.direct):
            found = new.packages.get(package)
            if found and len(found.versions) == 1 and not found.origin:
                wanted[package] = found.versions[0]
            elif package in old.direct:
                raise Undetermined(f"its change to {package} is not a plain change of version")
        return wanted

    def _inventory(self, name: str, commit: str) -> Inventory:
        if (name, commit) not in self._inventories:
            installed = install(self._bench, self._plan(name, commit))
            self._inventories[name, commit] = installed.inventory()
            installed.remove()
        return self._inventories[name, commit]

    def _commit(self, before: Plan, after: Plan) -> None:
        for path in after.revision.changed_from(before.revision):
            (self._clone / path).unlink()  # it may be a link
            (self._clone / path).write_bytes(after.revision.read(path) or b"")
        git(self._clone, "commit", "--quiet", "--all", "--allow-empty", "-m", "Combine versions")

    def _plan(self, name: str, commit: str) -> Plan:
        return Plan.of(self._bench.repository.revision(commit), self._targets[name])

    def _tip(self) -> str:
        return self._bench.repository.resolve("HEAD")


def _highest(requested: Iterable[dict[str, str]]) -> dict[str, str]:
    pins: dict[str, str] = {}
    for name, version in chain.from_iterable(versions.items() for versions in requested):
        known = pins.setdefault(name, version)
        try:
            pins[name] = version if known == version else max(known, version, key=Version)
        except InvalidVersion as error:
            raise Undetermined(f"it wants {name} {version}, and another wants {known}") from error
    return pins
