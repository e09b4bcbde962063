"""Drift on the default branch: the blocks that the last scan saw, against today's."""

import contextlib
import json
from pathlib import Path

from drift_bot import __version__
from drift_bot.block.compare import compare
from drift_bot.block.parse import parse_block
from drift_bot.check import CheckOptions, check
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import InputError
from drift_bot.core.progress import Progress
from drift_bot.impact.assess import assess
from drift_bot.report.model import Cause, Commits, PackageChange, Report, TargetReport
from drift_bot.report.policy import decide
from drift_bot.scan.model import Snapshot
from drift_bot.scan.plan import Settings


def drift_since(
    then: Snapshot, now: Snapshot, clone: Path, config: Config, settings: Settings
) -> Report | None:
    moved = tuple(
        name
        for name, target in now.targets.items()
        if name in then.targets and then.targets[name].side.fingerprint != target.side.fingerprint
    )
    if not moved:
        # Nothing has happened since it was found, so it is still the news.
        return then.drift if then.commit == now.commit else None
    checked = _checked(then, now, clone, Selection(names=moved, config=config), settings)
    report = Report(
        format=1,
        verdict="error",
        commits=Commits(then.commit, now.commit, now.commit),
        targets=tuple(checked.get(name) or _remembered(name, then, now, config) for name in moved),
        version=__version__,
    )
    return decide(report, config)


def _checked(
    then: Snapshot, now: Snapshot, clone: Path, selection: Selection, settings: Settings
) -> dict[str, TargetReport]:
    """A full check names the culprits. It counts only where it gives the blocks that were seen."""
    if then.commit == now.commit:
        return {}
    options = CheckOptions(then.commit, now.commit, blame=settings.blame, cache=settings.cache)
    with contextlib.suppress(InputError):  # a forced push has taken the old commit away
        return {
            target.name: target
            for target in check(clone, selection, options, Progress()).targets
            if target.base
            and target.head
            and target.base.fingerprint == then.targets[target.name].side.fingerprint
            and target.head.fingerprint == now.targets[target.name].side.fingerprint
        }
    return {}


def _remembered(name: str, then: Snapshot, now: Snapshot, config: Config) -> TargetReport:
    """From the stored block, since what an unlocked project installed then cannot be had again."""
    old, new = then.targets[name], now.targets[name]
    base, head = (parse_block(json.loads(seen.block)) for seen in (old, new))
    found = compare(base, head)
    packages = tuple(
        PackageChange(package, old.packages.get(package), new.packages.get(package))
        for package in sorted(old.packages.keys() | new.packages.keys())
        if old.packages.get(package) != new.packages.get(package)
    )
    edited = then.commit != now.commit
    cause: Cause = "both" if edited else "dependencies"
    if not packages and (edited or new.side.instabilities):  # or else it shows today's date
        cause = "source"
    return TargetReport(
        name=name,
        path=config.targets[name].folder,
        verdict=found.verdict,
        cause=cause,
        base=old.side,
        head=new.side,
        divergence=found.divergence,
        findings=found.findings,
        packages=packages,
        culprits=(packages[0].name,) if len(packages) == 1 and not edited else (),
        canonical_absorbs=found.canonical_absorbs,
        impact=assess(
            base, head, verdict=found.verdict, config=config, target=config.targets[name]
        ),
    )
