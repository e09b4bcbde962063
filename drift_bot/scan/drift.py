"""Drift on the default branch: what the last scan saw, against today."""

from collections.abc import Collection, Iterator
from pathlib import Path

import msgspec

from drift_bot.check import CheckOptions, check
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import InputError
from drift_bot.core.progress import Progress
from drift_bot.measure.describe import entry_name
from drift_bot.measure.difference import between_sides
from drift_bot.measure.target_report import target_report
from drift_bot.render.rendering import Rendering, Renderings, Sample
from drift_bot.report.model import Cause, Commits, PackageChange, Side, TargetReport
from drift_bot.report.policy import build_report
from drift_bot.scan.model import SeenTarget, Snapshot
from drift_bot.scan.plan import ScanSettings

_REMOTE = "This is a remote server: it changed by itself, and no pin can hold it back."


def next_snapshot(
    earlier: Snapshot,
    today: Snapshot,
    failed: Collection[str],
    clone: Path,
    config: Config,
    settings: ScanSettings,
) -> Snapshot:
    """`today` with its drift. What failed or was not scanned keeps its last good state."""
    unseen = {
        name: seen
        for name, seen in earlier.targets.items()
        if name in failed or not today.by_label(seen.parent or name)
    }
    edited = earlier.commit != today.commit
    moved = [
        entry
        for name in config.targets
        for entry in _compared(name, earlier.by_label(name), today.by_label(name), config, edited)
        if entry.name not in failed
    ]
    if moved and edited:
        options = CheckOptions(
            earlier.commit, today.commit, blame=settings.blame, cache=settings.cache
        )
        checked = _checked(moved, clone, config, options)
        moved = [checked.get(entry.name, entry) for entry in moved]
    # Drift stays in the report until the branch moves on.
    drift = None if edited else earlier.drift
    if moved:
        drift = build_report(Commits(earlier.commit, today.commit, today.commit), moved, config)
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
    stored = {
        id(renderings.blocks[label]): seen
        for renderings, side in ((old, earlier), (new, today))
        for label, seen in side.items()
    }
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
        sample = Sample(document=document, cut_short=seen.cut_short, crashed=seen.crashed)
        blocks[label] = Rendering(samples=(sample,), stable=True)
    return Renderings(blocks=blocks)


def _package_changes(
    earlier: dict[str, SeenTarget], today: dict[str, SeenTarget]
) -> tuple[PackageChange, ...]:
    """One install serves all of a target's entries."""
    old, new = (
        {name: version for seen in side.values() for name, version in seen.packages.items()}
        for side in (earlier, today)
    )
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
    # With nothing else changed, an instability on record is today's date in the text.
    return "source" if edited or (head and head.side.instabilities) else "dependencies"


def _checked(
    moved: list[TargetReport], clone: Path, config: Config, options: CheckOptions
) -> dict[str, TargetReport]:
    """A full check names the culprits. It counts only where it gives the blocks that were seen."""
    names = tuple(dict.fromkeys(entry.configured_name for entry in moved))
    try:
        report = check(clone, Selection(names=names, config=config), options, Progress())
    except InputError:  # a forced push has taken the old commit away
        return {}
    seen = {entry.name: entry for entry in moved}
    return {
        entry.name: entry
        for entry in report.targets
        if entry.name in seen
        and _is_same(entry.base, seen[entry.name].base)
        and _is_same(entry.head, seen[entry.name].head)
    }


def _is_same(checked: Side | None, seen: Side | None) -> bool:
    if not (checked and seen):
        return checked is seen
    return checked.fingerprint == seen.fingerprint and seen.digest in (None, checked.digest)
