"""The main job: what a change does to what each target sends its model.

This file finds the two commits and the targets that there are to measure. `measure/target.py`
goes on from there. Nothing that compares or prices is imported until a target needs measuring.
"""

import os
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.progress import Progress
from drift_bot.git.revision import Revision
from drift_bot.measure import unmeasured
from drift_bot.measure.plans import PlannedSides, Plans, without_remote_servers
from drift_bot.measure.workbench import Workbench, workbench
from drift_bot.report.model import Commits, Report, TargetReport
from drift_bot.report.pins import PIN_FILE, pin_accepts, read_pins
from drift_bot.report.policy import build_report

# Each project keeps about two cores busy, and part of its time goes to waiting for the disk.
_PROJECTS_AT_ONCE = min(4, max(2, (os.cpu_count() or 1) // 2))
# How the ids of the rules about a conversation's later requests begin.
_RULES_ABOUT_TURNS = ("turn-", "request-count", "stored-history", "conversation-fails")


class CheckOptions(Struct, frozen=True):
    base: str | None = None
    """By default, head's merge base with the default branch."""
    head: str | None = None
    """By default, the working tree."""
    blame: bool = True
    cache: bool = True
    transcripts: Sequence[Path] = ()


def check(start: Path, selection: Selection, options: CheckOptions, progress: Progress) -> Report:
    """Check the repository around `start`, and return the report."""
    return check_with_policy(start, selection, options, progress)[0]


def check_with_policy(
    start: Path, selection: Selection, options: CheckOptions, progress: Progress
) -> tuple[Report, Config]:
    """Check the repository around `start`. Return the report, and the config that judged it."""
    with workbench(start, cache=options.cache) as bench:
        repository = bench.repository
        head = repository.resolve(options.head or "HEAD")
        base = options.base or repository.merge_base(repository.default_branch(), head)
        old = repository.revision(repository.resolve(base))
        new = repository.revision(head if options.head else repository.working_tree())
        return check_revisions(bench, old, new, selection, options, progress)


def check_revisions(
    bench: Workbench,
    old: Revision,
    new: Revision,
    selection: Selection,
    options: CheckOptions,
    progress: Progress,
) -> tuple[Report, Config]:
    """Plan every target, measure those that the change touches, and decide the gate.

    `new` may be a scratch commit, which the report shows as the commit that it stands for.
    """
    repository = bench.repository
    head = repository.shown_as(new.commit)
    authors = repository.authors(old.commit, head) if new.commit == head else []
    plans = Plans(repository, old, new, selection, authors)

    # Each target gets its entries, in the config's order. The first is the target's own.
    by_target: dict[str, list[TargetReport]] = {}
    pending: dict[str, PlannedSides] = {}
    for name, change in plans.changes.items():
        if name not in plans.head:
            by_target[name] = [unmeasured.removed_report(name, plans)]
            continue
        target = plans.head[name].target
        remote, planned = without_remote_servers(plans.to_observe(name))
        by_target[name] = [unmeasured.remote_report(name, target, label) for label in remote]
        if planned and name in plans.base and change.is_empty:
            by_target[name].insert(0, unmeasured.skipped_report(name, target))
        elif planned:
            pending[name] = planned
    if pending:
        for name, measured in _measure(bench, plans, pending, options, progress).items():
            by_target[name] = measured + by_target[name]

    entries = []
    for name, (first, *others) in by_target.items():
        notes = (*plans.notes.get(name, ()), *first.notes)
        uninstalled = unmeasured.uninstalled_files(name, plans)
        entries += [replace(first, not_measured=uninstalled, notes=notes), *others]
    # Whoever updates the pin file in the same change has seen and accepted what it pins.
    if PIN_FILE in plans.changed and (pin_file := new.read(PIN_FILE)):
        entries = [replace(entry, pinned=_is_pinned(entry, pin_file)) for entry in entries]
    if not selection.names:
        entries += unmeasured.unwatched_projects(plans)

    # GitHub tests a merge commit, whose second parent is the pull request's own head.
    parents = repository.parents(head)
    commits = Commits(old.commit, head, pr_head=parents[1] if len(parents) == 2 else head)
    return build_report(commits, entries, plans.policy), plans.policy


def _measure(
    bench: Workbench,
    plans: Plans,
    pending: dict[str, PlannedSides],
    options: CheckOptions,
    progress: Progress,
) -> dict[str, list[TargetReport]]:
    """Measure the targets. Those that share an install take turns, and the rest run at once."""
    # Imported here, so that a check with nothing to measure ends at once.
    from drift_bot import sandbox

    # Each of these starts a process once and remembers its answer. Do that while the imports load.
    bench.background.submit(sandbox.obstacle)
    bench.background.submit(next(iter(pending.values())).head.runtime)

    from drift_bot.measure.install import sharing_key
    from drift_bot.measure.observation import Observation, Observer
    from drift_bot.measure.target import TargetChecker
    from drift_bot.render.sampling import warm_up

    if any(planned.head.target.sees_requests for planned in pending.values()):
        bench.background.submit(warm_up)  # loads the model's stand-in while the installs run
    measured: dict[str, list[TargetReport]] = {}

    def measure_group(names: list[str]) -> None:
        own_bench = bench.with_own_trees()
        shared_trees: dict[Hashable, Observation] | None = {} if len(names) > 1 else None
        for name in names:
            observer = Observer(own_bench, progress, name, shared_trees)
            checker = TargetChecker(
                observer, plans.policy, options.blame, options.transcripts, plans.pricing
            )
            measured[name] = checker.check(pending[name], plans)
        own_bench.clear_trees()

    groups: dict[Hashable, list[str]] = {}
    for name, planned in pending.items():
        groups.setdefault(sharing_key(planned.head), []).append(name)
    with ThreadPoolExecutor(_PROJECTS_AT_ONCE) as pool:
        list(pool.map(measure_group, groups.values()))
    return measured


def _is_pinned(entry: TargetReport, pin_file: bytes) -> bool:
    """Whether the pins show what head sends, where that differs from what base sends."""
    if entry.verdict in ("clean", "new"):
        return False
    pins = read_pins(pin_file, PIN_FILE)
    pin = pins.get(entry.name)
    if entry.head is None:
        # An agent has gone, and its pin must have gone with it. If the pins were written under a
        # shallower script, that may never have led to the agent, and then nobody saw it go.
        parents_pin = pins.get(entry.parent or "")
        if pin or not (parents_pin and entry.base):
            return False
        return parents_pin.depth >= entry.base.depth
    turns_changed = any(finding.rule.startswith(_RULES_ABOUT_TURNS) for finding in entry.findings)
    return pin is not None and pin_accepts(pin, entry.base, entry.head, turns_changed=turns_changed)
