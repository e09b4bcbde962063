"""The main job: what a change does to each target's tool block."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from drift_bot.block.finding import Finding, display_json
from drift_bot.core.config.load import folder_reader
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import InputError
from drift_bot.core.pins import PIN_FILE, pin_changes, read_pins
from drift_bot.core.progress import Progress
from drift_bot.git.revision import Revision
from drift_bot.measure.plans import plan_all, require_targets
from drift_bot.measure.scope import Scope, dependency_digest, scope_of
from drift_bot.measure.target_report import Difference, skipped_report, target_report
from drift_bot.measure.workbench import Plan, Workbench, workbench
from drift_bot.report.model import Cause, Commits, Report, TargetReport
from drift_bot.report.policy import build_report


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
        run = _Check(bench, old, new, selection, options, progress)
        parents = repository.parents(named)
        # GitHub tests a merge commit, whose second parent is the pull request's own head.
        pull_head = parents[1] if len(parents) == 2 else named
        commits = Commits(old.commit, named, pull_head)
        return build_report(commits, run.reports(), run.policy), run.policy


class _Check:
    def __init__(
        self,
        bench: Workbench,
        base: Revision,
        head: Revision,
        selection: Selection,
        options: CheckOptions,
        progress: Progress,
    ) -> None:
        self._bench, self._options, self._progress = bench, options, progress
        self._base, self._head, self._changed = base, head, head.changed_from(base)
        self._notes: dict[str, tuple[str, ...]] = {}
        old, new = self._configs(selection)
        require_targets(selection, old, new)
        self.policy = old or Config()
        # Prices are no part of the gate, so a change that adds them can use them.
        self._pricing = new or self.policy
        self._head_plans = plan_all(head, new or Config())
        self._base_plans = self._plan_base(self.policy)

    def _configs(self, selection: Selection) -> tuple[Config | None, Config | None]:
        new = selection.resolve(self._head.read)
        try:
            old = selection.resolve(self._base.read)
        except InputError as error:
            note = f"Base's config cannot be read: {error.message}"
            self._notes = dict.fromkeys(new.targets if new else (), (note,))
            return None, new
        if old is None and new is None:
            # Two commits from before the config was written.
            root = self._bench.repository.root
            old = new = selection.resolve(folder_reader(root))
        return old, new

    def _plan_base(self, config: Config) -> dict[str, Plan]:
        """A mistake that only base has must not fail the change that corrects it."""
        plans = {}
        for name, target in config.targets.items():
            try:
                plans[name] = Plan.of(self._base, target)
            except InputError as error:
                self._notes[name] = (f"On base, {error.message}",)
        return plans

    def reports(self) -> tuple[TargetReport, ...]:
        names = {**self._head_plans, **self._base_plans}
        scopes = {name: self._scope(name) for name in names}
        read = frozenset().union(*(scope.dependency_files for scope in scopes.values()))
        return tuple(
            msgspec.structs.replace(
                self._report(name, scope),
                not_measured=tuple(sorted(scope.unread - read)),
                notes=self._notes.get(name, ()),
            )
            for name, scope in scopes.items()
        )

    def _scope(self, name: str) -> Scope:
        old, new = self._base_plans.get(name), self._head_plans.get(name)
        if old and new:
            return scope_of(old, new, self._changed)
        only = old or new
        assert only
        scope = scope_of(
            replace(only, revision=self._base), replace(only, revision=self._head), self._changed
        )
        return replace(scope, source_changed=True)

    def _report(self, name: str, scope: Scope) -> TargetReport:
        base, head = self._base_plans.get(name), self._head_plans.get(name)
        if head is None:
            return self._removed(name, scope)
        if scope.untouched:
            return skipped_report(name, head.target)
        # Imported here, so that a run with nothing to measure ends at once.
        from drift_bot.measure.side import Measurer
        from drift_bot.measure.target import TargetChecker

        measurer = Measurer(self._bench, self._progress, name)
        checker = TargetChecker(
            measurer, self._pricing, self._options.blame, self._options.transcripts
        )
        report = checker.examine(base, head, scope)
        self._bench.clear_trees()
        return msgspec.structs.replace(report, pinned=self._is_pinned(report))

    def _removed(self, name: str, scope: Scope) -> TargetReport:
        plan = self._base_plans[name]
        message = "head has no such target, so its block is no longer watched"
        finding = Finding(
            rule="target-removed", verdict="interface", message=message, old=display_json(name)
        )
        cause: Cause = "both" if scope.dependencies_changed else "source"
        found = Difference("interface", (finding,))
        report = target_report(name, plan.target, self.policy, found, cause=cause)
        digest = dependency_digest(replace(plan, revision=self._head))
        return msgspec.structs.replace(report, dependency_digest=digest)

    def _is_pinned(self, report: TargetReport) -> bool:
        """Whether this very change pins head's block."""
        data = self._head.read(PIN_FILE)
        if not (PIN_FILE in self._changed and data and report.head and report.divergence):
            return False
        pin = read_pins(data, PIN_FILE).get(report.name)
        return pin is not None and not pin_changes(pin, report.head)
