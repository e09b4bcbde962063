"""Several branches as one commit, with conflicting lock files combined by package version."""

import os
from collections.abc import Sequence
from functools import cache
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


class Combination:
    """The merge of `heads` onto `base`, made in a clone under `scratch`."""

    def __init__(
        self, repository: Path, base: str, heads: Sequence[str], config: Config, scratch: Path
    ) -> None:
        self.clone = scratch / "clone"
        self.commit = base
        # By head commit, why it could not be merged.
        self.left_out: dict[str, str] = {}
        check_out(Repository(repository, scratch / "original"), base, self.clone)
        self._bench = Workbench(self.clone, scratch / "bench", cache=False)
        self._base = base
        self._targets = config.targets
        self._inventory = cache(self._install)
        # Each head goes onto the textual merge so far, in which the earlier branch wins every
        # conflict. Only then are the targets that had a conflict locked again.
        merged = base
        included: list[str] = []
        conflicted: set[str] = set()
        for head in heads:
            try:
                git(self.clone, "reset", "--quiet", "--hard", merged)
                to_relock = conflicted | self._merge(merged, head)
                textual = self._tip()
                for name in sorted(to_relock):
                    self._relock(name, [*included, head])
            except DriftBotError as error:
                self.left_out[head] = redact(error.message)
            else:
                merged = textual
                included.append(head)
                conflicted = to_relock
                self.commit = self._tip()

    def _merge(self, onto: str, head: str) -> set[str]:
        """Merge, and name the targets whose dependency files conflicted."""
        merge = ("merge", "--quiet", "--no-edit", "--no-ff")
        if not (done := try_git(self.clone, *merge, head)).code:
            return set()
        listed = git(self.clone, "diff", "--name-only", "--diff-filter=U", "-z")
        conflicts = set(os.fsdecode(listed).split("\0")[:-1])
        if not conflicts:
            raise Undetermined(f"git cannot merge it: {done.output}")
        git(self.clone, "merge", "--abort")
        plans = {name: self._plan(name, onto) for name in self._targets}
        files = {name: plan.inputs.dependency_files for name, plan in plans.items()}
        if others := conflicts.difference(*files.values()):
            raise Undetermined(f"it conflicts with the others in {', '.join(sorted(others))}")
        git(self.clone, *merge, "--no-commit", "--strategy-option=ours", head)
        # A lock file that mixes lines of two branches is invalid, so keep the earlier one whole.
        if locks := conflicts & {plan.recipe.lock for plan in plans.values()}:
            git(self.clone, "checkout", onto, "--", *sorted(locks))
        git(self.clone, "commit", "--quiet", "--allow-empty", "--no-edit")
        return {name for name in plans if files[name] & conflicts}

    def _relock(self, name: str, heads: Sequence[str]) -> None:
        """Commit a target's lock with the highest version of each package that any head wants."""
        pins: dict[str, str] = {}
        for head in heads:
            for package, version in self._wanted(name, head).items():
                known = pins.setdefault(package, version)
                try:
                    if version != known and Version(version) > Version(known):
                        pins[package] = version
                except InvalidVersion as error:
                    problem = f"it wants {package} {version}, and another wants {known}"
                    raise Undetermined(problem) from error
        before = self._plan(name, self._tip())
        edits = [Edit(package, version) for package, version in pins.items()]
        after = relock.relocked(self._bench, before, edits).revision
        for path in after.changed_from(before.revision):
            (self.clone / path).unlink()  # it may be a link
            (self.clone / path).write_bytes(after.read(path) or b"")
        git(self.clone, "commit", "--quiet", "--all", "--allow-empty", "-m", "Combine versions")

    def _wanted(self, name: str, head: str) -> dict[str, str]:
        """Find the versions that a branch moves to, from what each end of it installs."""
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

    def _install(self, name: str, commit: str) -> Inventory:
        installed = install(self._bench, self._plan(name, commit))
        inventory = installed.inventory()
        installed.remove()
        return inventory

    def _plan(self, name: str, commit: str) -> Plan:
        return Plan.of(self._bench.repository.revision(commit), self._targets[name])

    def _tip(self) -> str:
        return self._bench.repository.resolve("HEAD")
