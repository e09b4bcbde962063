"""The main job: what a change does to what each target sends its model."""

import os
import re
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from drift_bot.block.finding import Finding, display_json
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.pins import PIN_FILE, pin_changes, read_pins
from drift_bot.core.progress import Progress
from drift_bot.git.repository import OWN_AUTHOR, Repository
from drift_bot.git.revision import Revision
from drift_bot.measure.plans import Plans, plan_change
from drift_bot.measure.remote import split_off_remote
from drift_bot.measure.scope import Project, Scope, dependency_digest, same_dependencies, scope_of
from drift_bot.measure.target_report import Difference, remote_report, skipped_report, target_report
from drift_bot.measure.workbench import Plan, Workbench, workbench
from drift_bot.report.model import Cause, Commits, Report, TargetReport
from drift_bot.report.policy import build_report

# Not every `[bot]`: some of them write features. A batch's own commits combine updates.
_UPDATE_BOT = re.compile(rf"(?i)dependabot|renovate|pyup|depfu|snyk-bot|^{OWN_AUTHOR} ")
# Each project keeps about two cores busy, and part of its time goes to waiting for the disk.
_PROJECTS_AT_ONCE = min(4, max(2, (os.cpu_count() or 1) // 2))


@dataclass(frozen=True)
class CheckOptions:
    base: str | None = None
    """By default, head's merge base with the default branch."""
    head: str | None = None
    """By default, the working tree."""
    blame: bool = True
    cache: bool = True
    transcripts: Sequence[Path] = ()


def check(start: Path, selection: Selection, options: CheckOptions, progress: Progress) -> Report:
    return check_with_policy(start, selection, options, progress)[0]


def check_with_policy(
    start: Path, selection: Selection, options: CheckOptions, progress: Progress
) -> tuple[Report, Config]:
    """The report, and the config that it was judged by."""
    with workbench(start, cache=options.cache) as bench:
        repository = bench.repository
        named = repository.resolve(options.head or "HEAD")
        base = options.base or repository.merge_base(repository.default_branch(), named)
        old = repository.revision(repository.resolve(base))
        new = repository.revision(named if options.head else repository.working_tree())
        return check_revisions(bench, old, new, selection, options, progress)


def check_revisions(
    bench: Workbench,
    old: Revision,
    new: Revision,
    selection: Selection,
    options: CheckOptions,
    progress: Progress,
) -> tuple[Report, Config]:
    """`new` may be a scratch commit, which the report shows as the commit that it stands for."""
    repository = bench.repository
    named = repository.shown_as(new.commit)
    plans = plan_change(repository, old, new, selection)
    by_update_bot = new.commit == named and _is_by_update_bot(repository, old.commit, named)
    entries = _Check(bench, plans, by_update_bot, options, progress).entries()
    parents = repository.parents(named)
    # GitHub tests a merge commit, whose second parent is the pull request's own head.
    pull_head = parents[1] if len(parents) == 2 else named
    return build_report(Commits(old.commit, named, pull_head), entries, plans.policy), plans.policy


def _is_by_update_bot(repository: Repository, base: str, head: str) -> bool:
    authors = repository.authors(base, head)
    return bool(authors) and all(map(_UPDATE_BOT.search, authors))


class _Check:
    def __init__(
        self,
        bench: Workbench,
        plans: Plans,
        by_update_bot: bool,
        options: CheckOptions,
        progress: Progress,
    ) -> None:
        self._bench, self._plans = bench, plans
        self._options, self._progress = options, progress
        self._changed = plans.head_revision.changed_from(plans.base_revision)
        changed = self._changed - plans.config_files
        projects = [Project.of(plan) for plan in plans.every_plan]
        self._scopes: dict[str, Scope] = {}
        for name in {**plans.head, **plans.base}:
            base, head = plans.pair(name)
            scope = scope_of(base, head, changed, projects, by_update_bot=by_update_bot)
            if name not in plans.base.keys() & plans.head.keys():
                scope = replace(scope, source_changed=True)
            self._scopes[name] = scope

    def entries(self) -> list[TargetReport]:
        found: dict[str, list[TargetReport]] = {name: [] for name in self._scopes}
        pending: dict[str, tuple[Plan | None, Plan]] = {}
        for name, scope in self._scopes.items():
            base, head = self._plans.base.get(name), self._plans.head.get(name)
            if head is None:
                found[name] = [self._removed(name)]
            elif base is None:
                pending[name] = None, head
            else:
                remote, rest = split_off_remote(base, head)
                found[name] = [remote_report(name, head.target, label) for label in remote]
                if rest and scope.untouched:
                    found[name].insert(0, skipped_report(name, head.target))
                elif rest:
                    pending[name] = rest
        for name, measured in self._measure(pending).items() if pending else ():
            found[name] = measured + found[name]
        entries = []
        for name, (first, *others) in found.items():
            notes = (*self._plans.notes.get(name, ()), *first.notes)
            unread = tuple(sorted(self._scopes[name].unread))
            entries += [msgspec.structs.replace(first, not_measured=unread, notes=notes), *others]
        return [msgspec.structs.replace(one, pinned=self._is_pinned(one)) for one in entries]

    def _measure(self, pairs: dict[str, tuple[Plan | None, Plan]]) -> dict[str, list[TargetReport]]:
        """Targets that share an install go one after another, and the rest side by side."""
        # Imported here, so that a run with nothing to measure ends at once.
        from drift_bot.measure.install import sharing_key
        from drift_bot.measure.measured import Measured
        from drift_bot.measure.side import Measurer
        from drift_bot.measure.target import TargetChecker

        plans, options = self._plans, self._options

        def measure_group(group: list[str]) -> dict[str, list[TargetReport]]:
            bench, found = self._bench.section(), {}
            installs: dict[Hashable, Measured] = {}
            for name in group:
                measurer = Measurer(bench, self._progress, name, installs, name != group[-1])
                checker = TargetChecker(
                    measurer, plans.policy, options.blame, options.transcripts, plans.pricing
                )
                found[name] = checker.examine(*pairs[name], self._scopes[name])
            measurer.clear_trees()
            return found

        groups: dict[Hashable, list[str]] = {}
        for name, (_, head) in pairs.items():
            groups.setdefault(sharing_key(head), []).append(name)
        with ThreadPoolExecutor(_PROJECTS_AT_ONCE) as pool:
            measured = list(pool.map(measure_group, groups.values()))
        return {name: entries for found in measured for name, entries in found.items()}

    def _removed(self, name: str) -> TargetReport:
        plans, scope = self._plans, self._scopes[name]
        target = plans.base[name].target
        # A new target is compared with nothing, so renaming one could hide a new version.
        added = [plan for other, plan in plans.head.items() if other not in plans.base]
        moved = added and not any(same_dependencies(plans.base[name], plan) for plan in added)
        cause: Cause = "both" if scope.dependencies_changed or moved else "source"
        message = "head has no such target, so its block is no longer watched"
        finding = Finding(
            rule="target-removed", verdict="interface", message=message, old=display_json(name)
        )
        found = Difference("interface", (finding,))
        report = target_report(name, target, plans.policy, found, cause=cause)
        digest = dependency_digest(plans.pair(name)[1], scope)
        return msgspec.structs.replace(report, dependency_digest=digest)

    def _is_pinned(self, entry: TargetReport) -> bool:
        """Whether this very change pins what head sends."""
        if PIN_FILE not in self._changed or entry.verdict in ("clean", "new"):
            return False
        if not (data := self._plans.head_revision.read(PIN_FILE)):
            return False
        pin = read_pins(data, PIN_FILE).get(entry.name)
        if entry.head is None:  # an agent has gone, and its pin with it
            return bool(entry.parent and entry.base) and pin is None
        if pin is None or pin_changes(pin, entry.head):
            return False
        # A pin that base matches too, as an old one of the tools alone may, accepts nothing.
        return entry.base is None or bool(pin_changes(pin, entry.base))
