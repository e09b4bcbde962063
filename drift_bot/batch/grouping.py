"""Dependabot and Renovate settings that group the packages seen to drift."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Sequence

from drift_bot.batch.model import Grouping
from drift_bot.blame.inventory import INTERPRETER
from drift_bot.core.config.tables import Batch
from drift_bot.report.bot_rules import PLAIN_NAME
from drift_bot.report.model import Report, TargetReport

_GROUP = "tool-block"


def grouping(reports: Sequence[Report], schedule: Batch) -> Grouping | None:
    projects: dict[tuple[str, str], set[str]] = defaultdict(set)
    for report in reports:
        for target in report.targets:
            for name in _drifting_packages(target):
                projects[_project(target)].add(name)
    if not projects:
        return None
    packages = sorted(set().union(*projects.values()))
    updates = [
        _update(ecosystem, folder, sorted(names), schedule)
        for (ecosystem, folder), names in sorted(projects.items())
        if PLAIN_NAME.fullmatch(ecosystem)
    ]
    return Grouping(
        packages=tuple(packages),
        dependabot="\n".join(["version: 2", "updates:", *updates]) if updates else "",
        renovate=_renovate(packages, schedule),
    )


def _drifting_packages(target: TargetReport) -> list[str]:
    names = list(target.culprits)
    for culprit in target.blame.culprits if target.blame else ():
        names += culprit.moves_with
    return [name for name in names if name != INTERPRETER and PLAIN_NAME.fullmatch(name)]


def _project(target: TargetReport) -> tuple[str, str]:
    """Dependabot's name for the ecosystem, and the folder that it should look in."""
    side = target.head or target.base
    folder = posixpath.dirname(side.lock) if side and side.lock else target.path
    ecosystem = (side and side.package_ecosystem) or ""
    return ecosystem, posixpath.normpath(f"/{folder.lstrip('/')}")


def _update(ecosystem: str, folder: str, packages: list[str], schedule: Batch) -> str:
    day = f", day: {schedule.days[0]}" if schedule.days else ""
    return (
        f"  - package-ecosystem: {ecosystem}\n"
        f"    directory: {json.dumps(folder)}\n"
        f"    schedule: {{ interval: weekly{day} }}\n"
        f"    groups:\n"
        f"      {_GROUP}:\n"
        f"        patterns: {json.dumps(packages)}"
    )


def _renovate(packages: list[str], schedule: Batch) -> str:
    rule: dict[str, object] = {"groupName": _GROUP, "matchPackageNames": packages}
    if schedule.days:
        rule["schedule"] = [f"on {day}" for day in schedule.days]
    return json.dumps({"packageRules": [rule]}, indent=2)
