"""Drift on the default branch: the blocks that the last scan saw, against today's."""

import contextlib
import json
from pathlib import Path

from drift_bot.block.parse import parse_block
from drift_bot.check import CheckOptions, check
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import InputError
from drift_bot.core.progress import Progress
from drift_bot.measure.target_report import Difference, target_report
from drift_bot.report.model import Cause, Commits, PackageChange, Report, TargetReport
from drift_bot.report.policy import build_report
from drift_bot.scan.model import Snapshot
from drift_bot.scan.plan import ScanSettings


def drift_since(
    earlier: Snapshot, today: Snapshot, clone: Path, config: Config, settings: ScanSettings
) -> Report | None:
    moved = tuple(
        name
        for name, target in today.targets.items()
        if name in earlier.targets
        and earlier.targets[name].side.fingerprint != target.side.fingerprint
    )
    if not moved:
        # Drift stays in the report until the branch moves on.
        return earlier.drift if earlier.commit == today.commit else None
    checked = _checked(earlier, today, clone, Selection(names=moved, config=config), settings)
    targets = [
        checked.get(name) or _from_stored_blocks(name, earlier, today, config) for name in moved
    ]
    return build_report(Commits(earlier.commit, today.commit, today.commit), targets, config)


def _checked(
    earlier: Snapshot, today: Snapshot, clone: Path, selection: Selection, settings: ScanSettings
) -> dict[str, TargetReport]:
    """A full check names the culprits. It counts only where it gives the blocks that were seen."""
    if earlier.commit == today.commit:
        return {}
    options = CheckOptions(earlier.commit, today.commit, blame=settings.blame, cache=settings.cache)
    with contextlib.suppress(InputError):  # a forced push has taken the old commit away
        return {
            target.name: target
            for target in check(clone, selection, options, Progress()).targets
            if target.base
            and target.head
            and target.base.fingerprint == earlier.targets[target.name].side.fingerprint
            and target.head.fingerprint == today.targets[target.name].side.fingerprint
        }
    return {}


def _from_stored_blocks(
    name: str, earlier: Snapshot, today: Snapshot, config: Config
) -> TargetReport:
    """From the stored block, since what an unlocked project once installed cannot be had again."""
    old, new = earlier.targets[name], today.targets[name]
    base, head = (parse_block(json.loads(seen.block)) for seen in (old, new))
    packages = tuple(
        PackageChange(package, old.packages.get(package), new.packages.get(package))
        for package in sorted(old.packages.keys() | new.packages.keys())
        if old.packages.get(package) != new.packages.get(package)
    )
    edited = earlier.commit != today.commit
    cause: Cause = "both" if edited else "dependencies"
    if not packages and (edited or new.side.instabilities):  # or else it shows today's date
        cause = "source"
    return target_report(
        name,
        config.targets[name],
        config,
        Difference.of_blocks(base, head),
        cause=cause,
        sides=(old.side, new.side),
        packages=packages,
        culprits=(packages[0].name,) if len(packages) == 1 and not edited else (),
    )
