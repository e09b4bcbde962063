"""What follows from a batch's measurements, and how that is shown."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Sequence

from drift_bot.batch.model import BatchReport, DeployCost, Grouping
from drift_bot.blame.inventory import INTERPRETER
from drift_bot.core.config.model import Config
from drift_bot.impact.model import Impact
from drift_bot.report.bot_rules import PLAIN_NAME
from drift_bot.report.codec import dump_report
from drift_bot.report.coverage import containment
from drift_bot.report.groups import list_changes
from drift_bot.report.model import Blame, Report, TargetReport
from drift_bot.report.policy import decide, is_batchable, judged
from drift_bot.report.templating import render_view

_GROUP = "tool-block"


def add_figures(batch: BatchReport, config: Config) -> None:
    """Work out the verdicts and costs afresh, since a batch from a file is untrusted."""
    batch.combined = combined = batch.combined and decide(batch.combined, config)
    for pull in batch.pulls:
        pull.report = pull.report and decide(pull.report, config)
        pull.cancelled_out = False
    batch.grouping = _grouping([pull.report for pull in batch.pulls if pull.report], config)
    batch.separately = batch.together = batch.saving_usd = None
    if not (combined and is_batchable(combined, config)):
        return
    for pull in batch.members:
        pull.cancelled_out = pull.report is not None and _cancels_out(pull.report, combined)
    batch.separately = _cost([pull.report for pull in batch.members if pull.report])
    batch.together = _cost([combined])
    if batch.separately.one_off_usd is not None and batch.together.one_off_usd is not None:
        batch.saving_usd = batch.separately.one_off_usd - batch.together.one_off_usd


def exit_code(batch: BatchReport) -> int:
    if batch.combined and not batch.together:  # only a batch that is fit has a cost
        return 3 if batch.combined.verdict == "error" else 1
    unmeasured = any(pull.measurement_failed for pull in batch.pulls)
    return 3 if unmeasured or (batch.release and batch.release.failures) else 0


def show(batch: BatchReport, output_format: str, config: Config) -> str:
    if output_format == "json":
        return dump_report(batch)
    targets = batch.combined.targets if batch.combined else ()
    found = []
    failures = []
    for target in targets:
        found += [(target, finding) for finding in judged(target).findings]
        failures += [f"{target.name}: {failure.message}" for failure in target.failures]
    changes = [str(each.summary) for each in list_changes(found, targets) if each.kind != "note"]
    warnings = batch.release.failures if batch.release else []
    return render_view(
        "batch",
        output_format,
        batch=batch,
        labels=config.labels,
        changes=changes + failures,
        warnings=warnings + [limit.message for limit in batch.full_limits],
        containment=containment(target.coverage for target in targets),
    )


def _drifted(report: Report) -> list[TargetReport]:
    return [one for one in report.targets if judged(one).verdict in ("cosmetic", "interface")]


def _cancels_out(alone: Report, combined: Report) -> bool:
    """Whether a member changes something alone, and none of that is left in the batch."""
    if not _drifted(alone):
        return False
    if not _drifted(combined):
        return True
    own, remaining = _changed_tools(alone), _changed_tools(combined)
    return bool(own and remaining) and own.isdisjoint(remaining)


def _changed_tools(report: Report) -> set[tuple[str, str | None]]:
    """Go by tool, since two changes to one can add up to a finding that neither has alone."""
    changed = set()
    for target in _drifted(report):
        findings = judged(target).findings
        changed |= {(target.name, each.tool) for each in findings if each.verdict != "clean"}
    return changed


def _cost(deploys: Sequence[Report]) -> DeployCost:
    impacts = []
    for report in deploys:
        impacts += [target.impact or Impact() for target in _drifted(report)]
    return DeployCost(
        cold_windows=sum(bool(_drifted(report)) for report in deploys),
        one_off_usd=_total([impact.one_off_usd for impact in impacts]),
        per_miss_usd=_total([impact.per_miss_usd for impact in impacts]),
    )


def _total(amounts: list[float | None]) -> float | None:
    """Add up the amounts, if every one is known."""
    return None if None in amounts else sum(filter(None, amounts))


def _grouping(reports: Sequence[Report], config: Config) -> Grouping | None:
    """Write both bots' settings that put the packages seen to drift in one pull request."""
    by_project: dict[tuple[str, str], set[str]] = defaultdict(set)
    for report in reports:
        for target in report.targets:
            names = set(target.culprits)
            for culprit in (target.blame or Blame()).culprits:
                names.update(culprit.moves_with)
            # The names come from an untrusted report, and the bots read some as patterns.
            for name in filter(PLAIN_NAME.fullmatch, names - {INTERPRETER}):
                by_project[_project(target)].add(name)
    if not by_project:
        return None
    days = config.batch.days
    entries = []
    day = f", day: {days[0]}" if days else ""
    for (ecosystem, folder), names in sorted(by_project.items()):
        if PLAIN_NAME.fullmatch(ecosystem):
            entries += [
                f"  - package-ecosystem: {ecosystem}",
                f"    directory: {json.dumps(folder)}",
                f"    schedule: {{ interval: weekly{day} }}",
                f"    groups:\n      {_GROUP}:\n        patterns: {json.dumps(sorted(names))}",
            ]
    packages = sorted(set().union(*by_project.values()))
    rule: dict[str, object] = {"groupName": _GROUP, "matchPackageNames": packages}
    if days:
        rule["schedule"] = [f"on {day}" for day in days]
    return Grouping(
        packages=tuple(packages),
        dependabot="\n".join(["version: 2", "updates:", *entries]) if entries else "",
        renovate=json.dumps({"packageRules": [rule]}, indent=2),
    )


def _project(target: TargetReport) -> tuple[str, str]:
    """Give Dependabot's name for the ecosystem, and the folder that it should look in."""
    side = target.head or target.base
    folder = posixpath.dirname(side.lock) if side and side.lock else target.path
    ecosystem = (side and side.package_ecosystem) or ""
    return ecosystem, posixpath.normpath(f"/{folder.lstrip('/')}")
