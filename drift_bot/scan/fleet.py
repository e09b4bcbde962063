"""From measurements to a fleet report: each repository's problems, and the sums over all."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from drift_bot import __version__
from drift_bot.block.encoding import compact, sha256
from drift_bot.block.verdict import WORST_FIRST, worst
from drift_bot.impact.model import Impact
from drift_bot.report import facts, story
from drift_bot.report.groups import Group
from drift_bot.report.model import Report, TargetReport
from drift_bot.report.phrases import clipped, joined
from drift_bot.report.policy import judged
from drift_bot.scan.model import (
    CurrentTarget,
    FleetReport,
    FleetVerdict,
    ForecastCost,
    NoForecast,
    PackageDrift,
    Problem,
    ProblemKind,
    RepositoryReport,
    Skipped,
)

VERDICTS: tuple[FleetVerdict, ...] = (*WORST_FIRST[:2], "missing", *WORST_FIRST[2:])
UNKNOWN: tuple[FleetVerdict, ...] = ("error", "missing")
_NO_FORECAST: dict[NoForecast, tuple[FleetVerdict, str]] = {
    "no-dependencies": ("clean", "Not made: it has no dependency file that drift-bot reads."),
    "remote": ("clean", "Not made: it is a remote server, with no versions to try."),
    "own-install": ("error", "Not made: drift-bot cannot upgrade a target's own `install`."),
}


def assess(measured: RepositoryReport) -> RepositoryReport:
    """The repository with its problems, verdict and cost worked out from what was measured."""
    problems = sorted(_problems(measured), key=lambda p: (p.passes, VERDICTS.index(p.verdict)))
    return msgspec.structs.replace(
        measured,
        verdict=_worst(problem.verdict for problem in problems),
        passes=all(problem.passes for problem in problems),
        problems=tuple(problems),
        cost=_total([_cost(target.impact) for target in _drifting(measured.forecast)]),
        issue_url=None,
    )


def missing(name: str, reason: str) -> RepositoryReport:
    problem = Problem(kind="failure", verdict="missing", summary=reason)
    return RepositoryReport(name=name, problems=(problem,))


def merge(repositories: Iterable[RepositoryReport], skipped: Sequence[Skipped]) -> FleetReport:
    ranked = sorted(repositories, key=lambda r: (VERDICTS.index(r.verdict), r.name.casefold()))
    return FleetReport(
        format=1,
        verdict=_worst(repository.verdict for repository in ranked),
        repositories=tuple(ranked),
        packages=_packages(ranked),
        cost=_total([repository.cost for repository in ranked]),
        skipped=tuple(skipped),
        version=__version__,
    )


def exit_code(fleet: FleetReport) -> int:
    failing: set[FleetVerdict] = set()
    for repository in fleet.repositories:
        failing.update(problem.verdict for problem in repository.problems if not problem.passes)
    if not failing:
        return 0
    return 3 if failing.issubset(UNKNOWN) else 1


def digest(repositories: Iterable[RepositoryReport]) -> str | None:
    """A digest of the problems, which tracking issues store. None when there are none.

    It leaves out what changes while the problems stay the same: commits, error output, prices, and
    the versions of the newest releases.
    """
    problems = []
    for repository in (repository for repository in repositories if not repository.passes):
        failing = sorted(
            [p.kind, p.verdict, p.target or ""] for p in repository.problems if not p.passes
        )
        changes = [_failing_changes(repository.drift), _failing_changes(repository.forecast)]
        pins = [target.pin_mismatch for target in repository.targets if target.pin_mismatch]
        problems.append([repository.name.casefold(), failing, changes, pins])
    return sha256(compact(problems))[:32] if problems else None


def _failing_changes(report: Report | None) -> list[object]:
    changes: list[object] = []
    for target in (target for target in _drifting(report) if not target.passes):
        findings = sorted(one.digest for one in target.findings if one.verdict != "clean")
        changes.append([target.name, sorted(target.culprits), findings])
    return changes


def _worst(verdicts: Iterable[FleetVerdict]) -> FleetVerdict:
    return min(verdicts, key=VERDICTS.index, default="clean")


def _drifting(report: Report | None) -> list[TargetReport]:
    targets = report.targets if report else ()
    return [target for target in targets if judged(target).verdict not in ("clean", "new", "error")]


def _problems(repository: RepositoryReport) -> Iterator[Problem]:
    due = {target.configured_name for target in repository.targets if target.can_be_forecast}
    forecast = repository.forecast.targets if repository.forecast else ()
    if repository.error or not repository.targets or due - {t.configured_name for t in forecast}:
        summary = clipped(repository.error or "The scan did not finish.", 500)
        yield Problem(kind="failure", verdict="error", summary=summary)
    drift = repository.drift.targets if repository.drift else ()
    for current in repository.targets:
        yield from _problems_today(current)
        if current.keeps_missing and all(target.name != current.name for target in drift):
            # It may be by design, as with a sliding window, so it keeps no issue open.
            yield Problem(
                kind="unstable",
                verdict="unstable",
                summary="Its requests do not extend one another, so the cache keeps missing.",
                target=current.name,
                passes=True,
            )
    yield from _changes("drift", drift)
    yield from _changes("forecast", forecast)


def _changes(kind: ProblemKind, targets: Iterable[TargetReport]) -> Iterator[Problem]:
    for target in targets:
        if (verdict := Group((target,)).verdict) not in ("clean", "new"):
            passes = target.passes and verdict != "error"
            summary = _summary(target)
            yield Problem(
                kind=kind, verdict=verdict, summary=summary, target=target.name, passes=passes
            )


def _summary(target: TargetReport) -> str:
    if target.verdict == "error" and target.failures:
        return clipped(target.failures[0].message, 500)
    bisections = target.forecast.bisections[:3] if target.forecast else ()
    firsts = ", ".join(
        f"{one.name} {one.first_drifting}" for one in bisections if one.first_drifting
    )
    return str(joined([story.why(Group((target,))), firsts and f"First to drift: {firsts}."]))


def _problems_today(current: CurrentTarget) -> Iterator[Problem]:
    name = current.name
    if current.side is None and not current.pin_mismatch:
        said = clipped(current.failure.message, 500) if current.failure else "No tools were listed."
        verdict: FleetVerdict = "broken" if current.broken else "error"
        yield Problem(kind="failure", verdict=verdict, summary=said, target=name)
    elif current.side and current.side.stable is False:
        summary = str(facts.instability(current.side))
        yield Problem(kind="unstable", verdict="unstable", summary=summary, target=name)
    if current.pin_mismatch:
        # A pin holds hashes, so the change cannot be shown to be cosmetic.
        summary = clipped(current.pin_mismatch, 500)
        yield Problem(kind="pin", verdict="interface", summary=summary, target=name)
    if current.no_forecast:
        # This never goes away, and an issue that can never close teaches people to ignore them.
        verdict, summary = _NO_FORECAST[current.no_forecast]
        yield Problem(kind="forecast", verdict=verdict, summary=summary, target=name, passes=True)


def _cost(impact: Impact | None) -> ForecastCost:
    if impact and impact.recurring and impact.recurring.new:
        monthly = impact.recurring.monthly_usd
        return ForecastCost(monthly_loss_usd=monthly, unpriced=int(monthly is None))
    if impact is None or impact.per_miss_usd is None:
        return ForecastCost(unpriced=1)
    return ForecastCost(
        per_miss_usd=impact.per_miss_usd,
        one_off_usd=impact.one_off_usd,
        monthly_growth_usd=impact.monthly_growth_usd,
        without_traffic=int(impact.one_off_usd is None),
    )


def _total(costs: Sequence[ForecastCost]) -> ForecastCost:
    """A figure that no target has stays unknown."""
    sums = {}
    for name in ForecastCost.__struct_fields__:
        if known := [getattr(cost, name) for cost in costs if getattr(cost, name) is not None]:
            sums[name] = sum(known)
    return ForecastCost(**sums)


def _packages(repositories: Sequence[RepositoryReport]) -> tuple[PackageDrift, ...]:
    cases = defaultdict(list)
    for repository in repositories:
        for target in (*_drifting(repository.forecast), *_drifting(repository.drift)):
            for package in target.culprits:
                cases[package].append((repository.name, judged(target).verdict))
    packages = []
    for package, seen in cases.items():
        names = tuple(sorted({name for name, _ in seen}))
        verdict = worst(verdict for _, verdict in seen)
        packages.append(PackageDrift(name=package, verdict=verdict, repositories=names))
    packages.sort(key=lambda p: (-len(p.repositories), VERDICTS.index(p.verdict), p.name))
    return tuple(packages)
