"""Drift on the default branch: what the last scan saw, against today."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from drift_bot.check import CheckOptions, check
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import InputError
from drift_bot.core.progress import Progress
from drift_bot.measure.difference import between_sides
from drift_bot.measure.entries import target_report
from drift_bot.measure.plans import entry_name
from drift_bot.render.rendering import Course, Rendering, Renderings, Sample
from drift_bot.report.model import Cause, Commits, PackageChange, Side, TargetReport
from drift_bot.report.policy import build_report
from drift_bot.scan.model import SeenTarget, Snapshot
from drift_bot.scan.store import ScanSettings

_REMOTE = "This is a remote server: it changed by itself, and no pin can hold it back."


def next_snapshot(
    earlier: Snapshot,
    today: Snapshot,
    failed: Collection[str],
    clone: Path,
    selection: Selection,
    config: Config,
    settings: ScanSettings,
) -> Snapshot:
    """`today` with its drift. What failed or was not scanned keeps its last good state."""
    unseen = {
        name: msgspec.structs.replace(seen, commit=seen.commit or earlier.commit)
        for name, seen in earlier.targets.items()
        if name in failed or not today.by_label(seen.parent or name)
    }
    moved: list[TargetReport] = []
    base = earlier.commit
    for name in config.targets:
        old, new = earlier.by_label(name), today.by_label(name)
        carried = (seen.commit for label, seen in old.items() if seen.commit and label in new)
        since = next(carried, earlier.commit)
        edited = since != today.commit
        entries = list(_compared(name, old, new, config, edited))
        entries = [entry for entry in entries if entry.name not in failed]
        if entries and edited:
            options = CheckOptions(since, today.commit, blame=settings.blame, cache=settings.cache)
            only = replace(selection, names=(name,))
            entries = _explained(entries, clone, only, options)
        if entries and since != earlier.commit:
            base = since
        moved += entries
    # Drift stays in the report until the branch moves on.
    drift = earlier.drift if earlier.commit == today.commit else None
    if moved:
        drift = build_report(Commits(base, today.commit, today.commit), moved, config)
    return msgspec.structs.replace(today, targets=unseen | today.targets, drift=drift)


def _compared(
    name: str,
    earlier: dict[str, SeenTarget],
    today: dict[str, SeenTarget],
    config: Config,
    edited: bool,
) -> Iterator[TargetReport]:
    """From the stored blocks, since what an unlocked project once installed cannot be had again."""
    if not (earlier and today):
        return
    tools_only = any(seen.whole is None for seen in earlier.values())
    if tools_only:
        today = {label: seen for label, seen in today.items() if label in earlier}
    old, new = _renderings(earlier, tools_only), _renderings(today, tools_only)
    # Pairing may give today's agents the labels that they had before.
    stored = {id(old.blocks[label]): seen for label, seen in earlier.items()}
    stored |= {id(new.blocks[label]): seen for label, seen in today.items()}
    target = config.targets[name]
    for label, found in between_sides(old, new, config, target.model).items():
        if found.verdict == "clean":
            continue
        base, head = stored.get(id(found.base_rendering)), stored.get(id(found.head_rendering))
        packages = () if head and head.remote else _package_changes(earlier, today)
        entry = target_report(
            entry_name(name, label),
            target,
            config,
            found,
            cause=_cause(base, head, bool(packages), edited),
            sides=(base.side if base else None, head.side if head else None),
            packages=packages,
            culprits=(packages[0].name,) if len(packages) == 1 and not edited else (),
            agents=len(today),
        )
        notes = (_REMOTE,) if head and head.remote else ()
        yield msgspec.structs.replace(entry, parent=name if label else None, notes=notes)


def _renderings(entries: dict[str, SeenTarget], tools_only: bool) -> Renderings:
    blocks = {}
    for label, seen in entries.items():
        document = seen.block if tools_only or seen.whole is None else seen.whole
        course = seen.course or {"cut_short": seen.cut_short, "crashed": seen.crashed}
        sample = Sample(document=document, course=msgspec.convert(course, Course))
        blocks[label] = Rendering(samples=(sample,), stable=True)
    return Renderings(blocks=blocks)


def _package_changes(
    earlier: dict[str, SeenTarget], today: dict[str, SeenTarget]
) -> tuple[PackageChange, ...]:
    """One install serves all of a target's entries."""
    old, new = (next(iter(side.values())).packages for side in (earlier, today))
    return tuple(
        PackageChange(name, old.get(name), new.get(name))
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    )


def _cause(
    base: SeenTarget | None, head: SeenTarget | None, packages_moved: bool, edited: bool
) -> Cause:
    if base and head and head.remote:  # no commit changes a remote server
        return "dependencies"
    if packages_moved:
        return "both" if edited else "dependencies"
    return "source" if edited or (head and _varies(head.side)) else "dependencies"


def _explained(
    moved: list[TargetReport], clone: Path, selection: Selection, options: CheckOptions
) -> list[TargetReport]:
    """One target's drift, with what a check of the commits in between can add to it."""
    try:
        report = check(clone, selection, options, Progress())
    except InputError:  # a forced push has taken the old commit away
        return moved
    checked = {entry.name: entry for entry in report.targets}

    def explain(seen: TargetReport) -> TargetReport:
        found = checked.get(seen.name)
        if found and _is_same(found.base, seen.base) and _is_same(found.head, seen.head):
            return found  # it names the culprits
        # Both commits give the same today, so it changed outside them, and by no package we see.
        if report.verdict == "clean" and seen.cause == "source" and not _varies(seen.head):
            return msgspec.structs.replace(seen, cause="dependencies")
        return seen

    return list(map(explain, moved))


def _varies(side: Side | None) -> bool:
    """With nothing else changed, an instability on record is today's date in the text."""
    return bool(side and side.instabilities)


def _is_same(checked: Side | None, seen: Side | None) -> bool:
    if not (checked and seen):
        return checked is seen
    return checked.fingerprint == seen.fingerprint and seen.digest in (None, checked.digest)
