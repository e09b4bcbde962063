"""The main job: what a change does to what each target sends its model."""

import os
import re
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import msgspec

from drift_bot.block.finding import Finding, display_json
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.pins import PIN_FILE, pin_accepts, read_pins
from drift_bot.core.progress import Progress
from drift_bot.ecosystems.registry import names_dependencies
from drift_bot.git.repository import OWN_AUTHOR, Repository
from drift_bot.git.revision import Revision, ancestors, parent
from drift_bot.measure.change import Change, change_between, dependency_digest, same_dependencies
from drift_bot.measure.entries import Difference, remote_report, skipped_report, target_report
from drift_bot.measure.plans import Pair, Plans, plan_change, without_remote_servers
from drift_bot.measure.unwatched import unwatched_projects
from drift_bot.measure.workbench import Plan, Workbench, workbench
from drift_bot.report.model import Cause, Commits, Report, TargetReport
from drift_bot.report.policy import build_report

# Not every `[bot]`: some of them write features. A batch's own commits combine updates.
_UPDATE_BOT = re.compile(rf"(?i)dependabot|renovate|pyup|depfu|snyk-bot|^{OWN_AUTHOR} ")
# Each project keeps about two cores busy, and part of its time goes to waiting for the disk.
_PROJECTS_AT_ONCE = min(4, max(2, (os.cpu_count() or 1) // 2))

_ABOUT_TURNS = ("turn-", "request-count", "stored-history", "conversation-fails")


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
    entries = _entries(bench, plans, by_update_bot, options, progress)
    if not selection.names:
        entries += unwatched_projects(plans, bench.opened_by_commands)
    parents = repository.parents(named)
    # GitHub tests a merge commit, whose second parent is the pull request's own head.
    pull_head = parents[1] if len(parents) == 2 else named
    return build_report(Commits(old.commit, named, pull_head), entries, plans.policy), plans.policy


def _is_by_update_bot(repository: Repository, base: str, head: str) -> bool:
    authors = repository.authors(base, head)
    return bool(authors) and all(map(_UPDATE_BOT.search, authors))


def _entries(
    bench: Workbench, plans: Plans, by_update_bot: bool, options: CheckOptions, progress: Progress
) -> list[TargetReport]:
    """Of every target that either side has, in the config's order."""
    changed = plans.head_revision.changed_from(plans.base_revision) - plans.config_files
    changes = {}
    for name in {**plans.head, **plans.base}:
        changes[name] = change_between(
            *plans.pair(name),
            changed,
            plans.every_plan,
            unwatched=plans.unwatched,
            by_update_bot=by_update_bot,
        )
    found: dict[str, list[TargetReport]] = {}
    pending: dict[str, Pair] = {}
    for name, change in changes.items():
        if name not in plans.head:
            found[name] = [_removed(name, plans, change)]
            continue
        target = plans.head[name].target
        remote, pair = without_remote_servers(plans.to_observe(name))
        found[name] = [remote_report(name, target, label) for label in remote]
        if pair and change.is_empty and name in plans.base:
            found[name].insert(0, skipped_report(name, target))
        elif pair:
            pending[name] = pair
    if pending:
        for name, measured in _measure(bench, plans, pending, changes, options, progress).items():
            found[name] = measured + found[name]

    entries = []
    for name, (first, *others) in found.items():
        notes = (*plans.notes.get(name, ()), *first.notes)
        unread = _not_measured(plans.pair(name)[1], changes[name])
        entries += [msgspec.structs.replace(first, not_measured=unread, notes=notes), *others]
    if PIN_FILE in changed and (data := plans.head_revision.read(PIN_FILE)):
        return [msgspec.structs.replace(one, pinned=_is_pinned(one, data)) for one in entries]
    return entries


def _measure(
    bench: Workbench,
    plans: Plans,
    pairs: dict[str, Pair],
    changes: dict[str, Change],
    options: CheckOptions,
    progress: Progress,
) -> dict[str, list[TargetReport]]:
    """Targets that share an install go one after another, and the rest side by side."""
    # Imported here, so that a check with nothing to measure ends at once.
    from drift_bot.measure.install import sharing_key
    from drift_bot.measure.observation import Observation, Observer
    from drift_bot.measure.target import TargetChecker

    def measure_group(names: list[str]) -> dict[str, list[TargetReport]]:
        section, found = bench.section(), {}
        shared: dict[Hashable, Observation] | None = {} if len(names) > 1 else None
        for name in names:
            observer = Observer(section, progress, name, shared)
            checker = TargetChecker(
                observer, plans.policy, options.blame, options.transcripts, plans.pricing
            )
            found[name] = checker.check(pairs[name], changes[name])
        section.clear_trees()
        return found

    groups: dict[Hashable, list[str]] = {}
    for name, pair in pairs.items():
        groups.setdefault(sharing_key(pair.head), []).append(name)
    measured: dict[str, list[TargetReport]] = {}
    with ThreadPoolExecutor(_PROJECTS_AT_ONCE) as pool:
        for found in pool.map(measure_group, groups.values()):
            measured |= found
    return measured


def _removed(name: str, plans: Plans, change: Change) -> TargetReport:
    base, head = plans.pair(name)
    # A new target may be compared with nothing, so renaming one could hide a new version.
    added = [plan for other, plan in plans.head.items() if other not in plans.base]
    moved = added and not any(same_dependencies(base, plan) for plan in added)
    cause: Cause = "both" if change.touches_dependencies or moved else "source"
    message = "head has no such target, so its block is no longer watched"
    finding = Finding(
        rule="target-removed", verdict="interface", message=message, old=display_json(name)
    )
    found = Difference("interface", (finding,))
    report = target_report(name, base.target, plans.policy, found, cause=cause)
    return msgspec.structs.replace(report, dependency_digest=dependency_digest(head, change))


def _not_measured(head: Plan, change: Change) -> tuple[str, ...]:
    """Changed files near the target that look like dependency files, and that nothing installs."""
    above = ancestors(head.target.folder)
    near = [
        path for path in change.uninstalled if head.inputs.covers(path) or parent(path) in above
    ]
    return tuple(sorted(filter(names_dependencies, near)))


def _is_pinned(entry: TargetReport, pin_file: bytes) -> bool:
    """Whether the pin file, which this very change updates, pins what head sends."""
    if entry.verdict in ("clean", "new"):
        return False
    pins = read_pins(pin_file, PIN_FILE)
    pin, own = pins.get(entry.name), pins.get(entry.parent or "")
    if entry.head is None:  # an agent has gone, and its pin with it
        # A shallower script may never have led to it, and then nobody saw it go.
        return bool(own and entry.base and own.depth >= entry.base.depth) and pin is None
    turns_changed = any(finding.rule.startswith(_ABOUT_TURNS) for finding in entry.findings)
    return pin is not None and pin_accepts(pin, entry.base, entry.head, turns_changed=turns_changed)
