"""Find what to hold, make the edits in a scratch commit, check that, and only then write it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from packaging.utils import canonicalize_name

from drift_bot.blame.inventory import INTERPRETER, changed_names
from drift_bot.check import CheckOptions, check_revisions
from drift_bot.core.config.load import suggest
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import DriftBotError, InputError, Undetermined
from drift_bot.core.progress import Progress
from drift_bot.core.secrets import redact
from drift_bot.ecosystems.registry import range_rule
from drift_bot.editors.edit import Edit
from drift_bot.editors.relock import relocked
from drift_bot.git.revision import Revision
from drift_bot.hold import working_tree
from drift_bot.hold.edits import edits_to_hold
from drift_bot.measure.install import install, sharing_key
from drift_bot.measure.plans import Plans
from drift_bot.measure.workbench import Plan, Workbench, workbench
from drift_bot.report import bot_rules
from drift_bot.report.codec import FORMAT, load_report
from drift_bot.report.model import Report
from drift_bot.report.policy import exit_code, judged

# The packages to hold, each with its bound where one is known.
_Wanted = dict[str, str | None]
_Steps = list[tuple[Plan, list[Edit]]]


@dataclass(frozen=True)
class HoldOptions:
    packages: Sequence[str] = ()
    report: Path | None = None
    base: str | None = None
    """By default, the merge base with the default branch."""
    dry_run: bool = False
    cache: bool = True


class HeldPackage(msgspec.Struct, frozen=True):
    name: str
    version: str
    bound: str | None


class HoldResult(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    held: tuple[HeldPackage, ...] = ()
    diff: str = ""
    written: bool = False
    dependabot: str = ""
    renovate: str = ""
    report: Report
    """The check of the branch with `diff` applied."""


def hold(
    start: Path, selection: Selection, options: HoldOptions, progress: Progress
) -> tuple[HoldResult, Config]:
    """The result, and the config that its report was judged by."""
    with workbench(start, cache=options.cache) as bench:
        repository = bench.repository
        head = repository.revision(repository.resolve("HEAD"))
        working_tree.require_clean(repository.root)
        fork = options.base or repository.merge_base(repository.default_branch(), head.commit)
        base = repository.revision(repository.resolve(fork))
        if base.commit == head.commit:
            raise InputError("this branch has no update to hold. Switch to one, or pass --base.")

        def check(revision: Revision) -> tuple[Report, Config]:
            return check_revisions(bench, base, revision, selection, CheckOptions(), progress)

        culprits = None
        if options.report:
            culprits = _culprits(_saved_report(options.report, head))
        elif not options.packages:
            report, config = check(head)
            if not (culprits := _culprits(report)):
                return HoldResult(report=report), config

        with progress.step("find what must stay back"):
            steps = _steps(bench, base, head, selection, culprits, options.packages)
        tried = set()
        for candidate in _gentlest_first(steps):
            with progress.step("edit and relock"):
                edited = _edited(bench, head, candidate)
            if edited.commit in tried:
                continue
            tried.add(edited.commit)
            attempt, held = candidate, edited
            report, config = check(held)
            if not _slipped_through(report, attempt):
                break

        # A gate that lets drift pass must not make a hold that missed look as if it had worked.
        if (missed := _slipped_through(report, attempt)) and not exit_code(report):
            raise Undetermined(
                f"the installer would not keep {missed[0]} back. Nothing was changed."
            )
        writes = not (options.dry_run or exit_code(report))
        if writes:
            working_tree.write(repository, head, held)
        options_of_diff = ("--no-color", "--no-ext-diff", "--no-textconv")
        diff = repository.git("diff", *options_of_diff, head.commit, held.commit)
    return _result(attempt, diff.decode(errors="replace"), writes, report), config


def _saved_report(file: Path, head: Revision) -> Report:
    report = load_report(file)
    if head.commit not in (report.commits.head, report.commits.pr_head):
        raise InputError(f"{file}: is the report of another commit than the one checked out.")
    if not _culprits(report):
        raise InputError(f"{file}: names no package as a culprit, so there is nothing to hold.")
    return report


def _culprits(report: Report) -> dict[str, _Wanted]:
    """By configured target. Where the search was not finished, the suspects count too."""
    found: dict[str, _Wanted] = {}
    for entry in report.targets:
        if entry.blame and judged(entry).verdict != "clean":
            wanted = found.setdefault(entry.configured_name, {})
            if not entry.blame.confirmed:
                wanted.update(dict.fromkeys(entry.blame.suspects))
            wanted.update({culprit.name: culprit.bound for culprit in entry.blame.culprits})
    return {name: wanted for name, wanted in found.items() if wanted}


def _steps(
    bench: Workbench,
    base: Revision,
    head: Revision,
    selection: Selection,
    culprits: dict[str, _Wanted] | None,
    named: Sequence[str],
) -> _Steps:
    """The edits for each install. Targets that share one also share its edits."""
    plans = Plans(bench.repository, base, head, selection)
    spellings = [*named, *map(canonicalize_name, named)]
    installs: dict[Hashable, tuple[str, _Wanted]] = {}
    for target, plan in plans.head.items():
        wanted = culprits.get(target, {}) if culprits else dict.fromkeys(spellings)
        if wanted:
            installs.setdefault(sharing_key(plan), (target, {}))[1].update(wanted)

    steps, updated = [], set()
    for target, wanted in installs.values():
        old_plan, new_plan = plans.pair(target)
        old_tree, new_tree = install(bench, old_plan), install(bench, new_plan)
        old, new = old_tree.inventory(), new_tree.inventory()
        updated.update(changed_names(old, new))
        if edits := edits_to_hold(old, new, wanted, range_rule(new), nests=new.nests):
            steps.append((new_plan, edits))
        bench.clear_trees()
    for name in named:
        if not {name, canonicalize_name(name)} & updated:
            raise InputError(f"this branch does not update {name}. {suggest(name, updated)}")
    if not steps:
        raise InputError("this branch updates none of the report's culprits. Check --base.")
    return steps


def _gentlest_first(steps: _Steps) -> list[_Steps]:
    """A range may let in a patch that drifts too, and in Node a private copy may be what drifts."""
    with_copies, exact = [], []
    for plan, edits in steps:
        with_copies.append((plan, [replace(one, every_copy=True) for one in edits]))
        exact.append((plan, [replace(one, every_copy=True, bound=None) for one in edits]))
    return [steps, with_copies, exact]


def _edited(bench: Workbench, head: Revision, steps: _Steps) -> Revision:
    revision = head
    try:
        for plan, edits in steps:
            revision = relocked(bench, replace(plan, revision=revision), edits).revision
    except DriftBotError as error:
        message = f"could not relock, so nothing was changed: {error.message}"
        raise Undetermined(redact(message), redact(error.output)) from error
    return revision


def _slipped_through(report: Report, steps: _Steps) -> list[str]:
    """The held packages that still differ from base, in a target that still drifts."""
    moved: set[str] = set()
    for entry in report.targets:
        if judged(entry).verdict != "clean":
            moved.update(package.name for package in entry.packages)
    return sorted(moved & _held(steps).keys())


def _held(steps: _Steps) -> dict[str, HeldPackage]:
    held = {}
    for _, edits in steps:
        for edit in edits:
            if edit.version and not edit.follows:
                held[edit.name] = HeldPackage(edit.name, edit.version, edit.bound)
    return held


def _result(steps: _Steps, diff: str, written: bool, report: Report) -> HoldResult:
    held = _held(steps)
    bounds = {one.name: one.bound or f"<={one.version}" for one in held.values()}
    bounds.pop(INTERPRETER, None)
    return HoldResult(
        held=tuple(held.values()),
        diff=diff,
        written=written,
        dependabot=bot_rules.dependabot_rule(bounds),
        renovate=bot_rules.renovate_rule(bounds),
        report=report,
    )
