"""From measurements to a fleet report: each repository's problems, and the sums over all."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from drift_bot import __version__
from drift_bot.block import WORST_FIRST, compact, sha256, worst
from drift_bot.impact.model import Impact
from drift_bot.report import facts, summary
from drift_bot.report.groups import Group
from drift_bot.report.model import Forecast, Report, TargetReport
from drift_bot.report.phrases import clipped
from drift_bot.report.policy import judged
from drift_bot.scan import model
from drift_bot.scan.model import FleetReport, FleetVerdict, ForecastCost, Problem, RepositoryReport

VERDICTS: tuple[FleetVerdict, ...] = (*WORST_FIRST[:2], "missing", *WORST_FIRST[2:])
_SUMMARY_CHARS = 500
_NO_FORECAST: dict[model.NoForecast, tuple[FleetVerdict, str]] = {
    "no-dependencies": ("clean", "Not made: it has no dependency file that drift-bot reads."),
    "remote": ("clean", "Not made: it is a remote server, with no versions to try."),
    "own-install": ("error", "Not made: drift-bot cannot upgrade a target's own `install`."),
}


def assess(row: RepositoryReport) -> RepositoryReport:
    """Work out a repository's problems, verdict and cost afresh, from what was measured."""
    row.problems = sorted(_problems(row), key=lambda one: (one.passes, VERDICTS.index(one.verdict)))
    row.verdict = min((each.verdict for each in row.problems), key=VERDICTS.index, default="clean")
    row.passes = all(problem.passes for problem in row.problems)
    row.cost = _total([_cost(target.impact or Impact()) for target in _drifting(row.forecast)])
    row.issue_url = None
    return row


def missing(name: str, reason: str) -> RepositoryReport:
    return RepositoryReport(name, problems=[Problem("failure", "missing", reason)])


def merge(rows: Iterable[RepositoryReport], skipped: Sequence[model.Skipped] = ()) -> FleetReport:
    ranked = sorted(rows, key=rank)
    return FleetReport(
        format=1,
        verdict=ranked[0].verdict,
        repositories=tuple(ranked),
        packages=_packages(ranked),
        cost=_total([row.cost for row in ranked]),
        skipped=tuple(skipped),
        version=__version__,
    )


def rank(row: RepositoryReport) -> tuple[int, str]:
    return VERDICTS.index(row.verdict), row.name.casefold()


def needs_attention(row: RepositoryReport) -> bool:
    """Whether something was found. A repository can also fail because it could not be measured."""
    return any(not one.passes and one.verdict not in ("error", "missing") for one in row.problems)


def exit_code(fleet: FleetReport) -> int:
    if all(row.passes for row in fleet.repositories):
        return 0
    return 1 if any(map(needs_attention, fleet.repositories)) else 3


def digest(rows: Iterable[RepositoryReport]) -> str | None:
    """Make a digest of the problems, if there are any, for a tracking issue to store.

    It leaves out what changes while the problems stay the same: commits, error output, prices, and
    the versions of the newest releases.
    """
    problems = []
    for row in rows:
        if not row.passes:
            failing = [[p.kind, p.verdict, p.target or ""] for p in row.problems if not p.passes]
            changes = [_failing_changes(row.drift), _failing_changes(row.forecast)]
            pins = [target.pin_mismatch for target in row.targets if target.pin_mismatch]
            problems.append([row.name.casefold(), sorted(failing), changes, pins])
    return sha256(compact(problems))[:32] if problems else None


def _failing_changes(report: Report | None) -> list[object]:
    changes: list[object] = []
    for target in _drifting(report):
        if not target.passes:
            findings = sorted(each.digest for each in target.findings if each.verdict != "clean")
            changes.append([target.name, sorted(target.culprits), findings])
    return changes


def targets_of(report: Report | None) -> tuple[TargetReport, ...]:
    return report.targets if report else ()


def _drifting(report: Report | None) -> list[TargetReport]:
    no_drift = ("clean", "new", "error")
    return [target for target in targets_of(report) if judged(target).verdict not in no_drift]


def _problems(row: RepositoryReport) -> Iterator[Problem]:
    drift = targets_of(row.drift)
    forecast = targets_of(row.forecast)
    # A result that lacks a forecast which it should have is unfinished, and never clean.
    due = {target.configured_name for target in row.targets if target.can_be_forecast}
    if row.error or not row.targets or due - {target.configured_name for target in forecast}:
        said = clipped(row.error or "The scan did not finish.", _SUMMARY_CHARS)
        yield Problem("failure", "error", said)
    for current in row.targets:
        yield from _problems_today(current)
        if current.keeps_missing and all(target.name != current.name for target in drift):
            # It may be by design, as with a sliding window, so it keeps no issue open.
            said = "Its requests do not extend one another, so the cache keeps missing."
            yield Problem("unstable", "unstable", said, current.name, passes=True)
    yield from _changes("drift", drift)
    yield from _changes("forecast", forecast)


def _problems_today(current: model.CurrentTarget) -> Iterator[Problem]:
    name = current.name
    if current.side is None and not current.pin_mismatch:
        said = current.failure.message if current.failure else "No tools were listed."
        verdict: FleetVerdict = "broken" if current.broken else "error"
        yield Problem("failure", verdict, clipped(said, _SUMMARY_CHARS), name)
    elif current.side and current.side.stable is False:
        yield Problem("unstable", "unstable", str(facts.instability(current.side)), name)
    if current.pin_mismatch:
        # A pin holds hashes, so the change cannot be shown to be cosmetic.
        yield Problem("pin", "interface", clipped(current.pin_mismatch, _SUMMARY_CHARS), name)
    if current.no_forecast:
        # This never goes away, and an issue that can never close teaches people to ignore them.
        yield Problem("forecast", *_NO_FORECAST[current.no_forecast], name, passes=True)


def _changes(kind: model.ProblemKind, targets: Iterable[TargetReport]) -> Iterator[Problem]:
    for target in targets:
        group = Group([target])
        if group.verdict in ("clean", "new"):
            continue
        said = str(summary.cause(group))
        bisections = (target.forecast or Forecast()).bisections[:3]
        firsts = [f"{one.name} {one.first_drifting}" for one in bisections if one.first_drifting]
        if target.verdict == "error" and target.failures:
            said = clipped(target.failures[0].message, _SUMMARY_CHARS)
        elif firsts:
            said += " " + clipped(f"First to drift: {', '.join(firsts)}.", _SUMMARY_CHARS)
        # No waiver makes a failed measurement pass a scan.
        passes = target.passes and group.verdict != "error"
        yield Problem(kind, group.verdict, said, target.name, passes)


def _cost(impact: Impact) -> ForecastCost:
    if impact.recurring and impact.recurring.new:
        monthly = impact.recurring.monthly_usd
        return ForecastCost(monthly_loss_usd=monthly, unpriced=int(monthly is None))
    if impact.per_miss_usd is None:
        return ForecastCost(unpriced=1)
    return ForecastCost(
        per_miss_usd=impact.per_miss_usd,
        one_off_usd=impact.one_off_usd,
        monthly_growth_usd=impact.monthly_growth_usd,
        without_traffic=int(impact.one_off_usd is None),
    )


def _total(costs: Sequence[ForecastCost]) -> ForecastCost:
    """Add up the costs. A figure that no target has stays unknown."""
    sums = {}
    for name in ForecastCost.__struct_fields__:
        if known := [getattr(cost, name) for cost in costs if getattr(cost, name) is not None]:
            sums[name] = sum(known)
    return ForecastCost(**sums)


def _packages(rows: Sequence[RepositoryReport]) -> tuple[model.PackageDrift, ...]:
    """List the culprits, with those that reach the most repositories first."""
    repositories = defaultdict(set)
    verdicts = defaultdict(set)
    for row in rows:
        for target in _drifting(row.forecast) + _drifting(row.drift):
            for package in target.culprits:
                repositories[package].add(row.name)
                verdicts[package].add(judged(target).verdict)
    packages = [
        model.PackageDrift(package, worst(verdicts[package]), tuple(sorted(names)))
        for package, names in repositories.items()
    ]
    packages.sort(key=lambda one: (-len(one.repositories), VERDICTS.index(one.verdict), one.name))
    return tuple(packages)
