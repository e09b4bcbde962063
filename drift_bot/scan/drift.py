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
from drift_bot.scan.model import ScanSettings, SeenTarget, Snapshot

_REMOTE = "This is a remote server: it changed by itself, and no pin can hold it back."

# A configured target's entries, by label.
_Entries = dict[str, SeenTarget]


def add_drift(
    today: Snapshot,
    earlier: Snapshot,
    failed: Collection[str],
    clone: Path,
    selection: Selection,
    config: Config,
    settings: ScanSettings,
) -> None:
    """Give `today` its drift. What failed or was not scanned keeps its last good state."""
    drifted: list[TargetReport] = []
    base = earlier.commit
    for name in config.targets:
        old, new = earlier.by_label(name), today.by_label(name)
        # A target that the last scans failed on was last seen at an older commit.
        carried = (seen.commit for label, seen in old.items() if seen.commit and label in new)
        since = next(carried, earlier.commit)
        edited = since != today.commit
        compared = _compare(name, old, new, config, edited)
        entries = [entry for entry in compared if entry.name not in failed]
        if entries and edited:
            options = CheckOptions(since, today.commit, blame=settings.blame, cache=settings.cache)
            entries = _explain(entries, clone, replace(selection, names=(name,)), options)
        if entries and since != earlier.commit:
            base = since
        drifted += entries
    if drifted:
        today.drift = build_report(Commits(base, today.commit, today.commit), drifted, config)
    elif earlier.commit == today.commit:  # drift stays in the report until the branch moves on
        today.drift = earlier.drift
    # Otherwise a change that arrives during an outage would never be reported.
    scanned = {seen.parent or name for name, seen in today.targets.items()}
    for name, seen in earlier.targets.items():
        if name in failed or (seen.parent or name) not in scanned:
            seen.commit = seen.commit or earlier.commit
            today.targets.setdefault(name, seen)


def _compare(
    name: str, earlier: _Entries, today: _Entries, config: Config, edited: bool
) -> Iterator[TargetReport]:
    """Compare stored blocks, since what an unlocked project once installed cannot be had again."""
    if not (earlier and today):
        return
    # One install serves all of a target's entries.
    before, after = (next(iter(entries.values())).packages for entries in (earlier, today))
    moved = sorted(key for key in before | after if before.get(key) != after.get(key))
    updates = tuple(PackageChange(key, before.get(key), after.get(key)) for key in moved)
    # The state that drift-bot 1.0 wrote has nothing but the first agent's tools.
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
        is_remote = bool(head and head.remote)
        packages = () if is_remote else updates
        entry = target_report(
            entry_name(name, label),
            target,
            config,
            found,
            cause=_cause(base, head, bool(packages), edited),
            sides=(base.side if base else None, head.side if head else None),
            packages=packages,
            agents=len(today),
        )
        if len(packages) == 1 and not edited:
            entry = msgspec.structs.replace(entry, culprits=(packages[0].name,))
        if is_remote:
            entry = msgspec.structs.replace(entry, notes=(_REMOTE,))
        yield msgspec.structs.replace(entry, parent=name if label else None)


def _cause(base: SeenTarget | None, head: SeenTarget | None, updated: bool, edited: bool) -> Cause:
    """Tell the cause from whether packages were `updated`, and whether the branch was `edited`."""
    if base and head and head.remote:  # no commit changes a remote server
        return "dependencies"
    if updated:
        return "both" if edited else "dependencies"
    if edited or (head and _is_dated(head.side)):
        return "source"
    # With no commit in between, whatever changed came from outside the repository.
    return "dependencies"


def _renderings(entries: _Entries, tools_only: bool) -> Renderings:
    blocks = {}
    for label, seen in entries.items():
        document = seen.block if tools_only or seen.whole is None else seen.whole
        course = seen.course or {"cut_short": seen.cut_short, "crashed": seen.crashed}
        sample = Sample(document=document, course=msgspec.convert(course, Course))
        blocks[label] = Rendering(samples=(sample,), stable=True)
    return Renderings(blocks=blocks)


def _explain(
    drifted: list[TargetReport], clone: Path, selection: Selection, options: CheckOptions
) -> list[TargetReport]:
    """Add to one target's drift what a check of the commits in between can tell."""
    try:
        report = check(clone, selection, options, Progress())
    except InputError:  # a forced push has taken the old commit away
        return drifted
    checked = {entry.name: entry for entry in report.targets}
    explained = []
    for seen in drifted:
        found = checked.get(seen.name)
        if found and _is_same(found.base, seen.base) and _is_same(found.head, seen.head):
            seen = found  # it names the culprits
        elif report.verdict == "clean" and seen.cause == "source" and not _is_dated(seen.head):
            # Both commits give the same today, so it changed outside them, by no package we see.
            seen = msgspec.structs.replace(seen, cause="dependencies")
        explained.append(seen)
    return explained


def _is_dated(side: Side | None) -> bool:
    """With nothing else changed, an instability on record is today's date in the text."""
    return bool(side and side.instabilities)


def _is_same(checked: Side | None, seen: Side | None) -> bool:
    if not (checked and seen):
        return checked is seen
    return checked.fingerprint == seen.fingerprint and seen.digest in (None, checked.digest)
