"""A scan's last stage: merge the results and tell people. It may hold a write token."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from drift_bot.core.errors import InputError
from drift_bot.core.progress import Progress
from drift_bot.github import issues, marker, merged, runner
from drift_bot.github.base_policy import read_policy
from drift_bot.github.client import GitHubError
from drift_bot.github.event import Push
from drift_bot.github.repository import HostedRepository
from drift_bot.github.server import Server
from drift_bot.github.thread import Thread
from drift_bot.report.model import Report, TargetReport
from drift_bot.report.policy import acceptance_digests, exit_code
from drift_bot.scan import fleet, store, views
from drift_bot.scan.model import FleetReport, RepositoryReport, ScanResult
from drift_bot.scan.store import RepositoryAddress, ScanPlan

_TITLES: dict[issues.IssueScope, str] = {
    "repository": "drift-bot: what the agent sends its model needs attention",
    "fleet": "drift-bot: scan of what agents send their models",
}


@dataclass(frozen=True)
class Destinations:
    state: Path
    html: Path | None = None
    issues: bool = False
    issue_in: str | None = None


@dataclass(frozen=True)
class Published:
    report: FleetReport
    failures: list[str]
    """What could not be published."""

    @property
    def exit_code(self) -> int:
        return 3 if self.failures else fleet.exit_code(self.report)


def publish(
    plan: ScanPlan,
    workspace: store.Workspace,
    to: Destinations,
    env: Mapping[str, str],
    progress: Progress,
) -> Published:
    sources = [entry.source for entry in plan.entries]
    rows = [_row(plan, index, workspace) for index in range(len(sources))]
    server = Server.from_environment(env)
    assessed = []
    for source, (row, result) in zip(sources, rows, strict=True):
        assessed.append(_assessed(row, source, server, progress) if result else row)
    report = fleet.merge(assessed, plan.skipped)
    published = Published(report, [])
    unreported: set[str] = set()
    if to.issues or to.issue_in:
        hosted = {source.name for source in sources if source.kind == "github"}
        if to.issues and len(hosted) < len(sources):
            progress.note("Only a repository given as owner/name can have an issue of its own.")
        published, unreported = _track(report, hosted, to, server, progress)
    # Drift that reached no issue must be found again by the next scan.
    for source, (_, result) in zip(sources, rows, strict=True):
        if result and result.snapshot and not (source.name in unreported and result.snapshot.drift):
            store.write(store.snapshot_file(to.state, source), result.snapshot)
    store.write(workspace.report, published.report)
    if to.html:
        to.html.parent.mkdir(parents=True, exist_ok=True)
        to.html.write_text(views.html(published.report), encoding="utf-8")
    if env.get("GITHUB_STEP_SUMMARY"):
        runner.write_summary(env, views.markdown(published.report, limit=runner.SUMMARY_BYTES))
    runner.write_outputs(env, {"verdict": report.verdict})
    return published


def _row(
    plan: ScanPlan, index: int, workspace: store.Workspace
) -> tuple[RepositoryReport, ScanResult | None]:
    source = plan.entries[index].source
    absent = f"Shard {index % plan.shards} delivered no result for it."
    if not workspace.result(source).exists():
        return fleet.missing(source.name, absent), None
    try:
        result = store.read(workspace.result(source), ScanResult)
    except InputError as error:
        return fleet.missing(source.name, f"Its result is unusable: {error.message}"), None
    if result.plan != plan.id or result.repository.name != source.name:
        return fleet.missing(source.name, f"{absent} The one there is from another run."), None
    return result.repository, result


def _assessed(
    row: RepositoryReport, source: RepositoryAddress, server: Server, progress: Progress
) -> RepositoryReport:
    if row.drift and source.kind == "github":
        try:
            drift = with_acceptances(HostedRepository(server.client(), source.name), row.drift)
            row = msgspec.structs.replace(row, drift=drift)
        except GitHubError as error:
            progress.note(f"{source.name}: accepted drift is reported too. {error.message}")
    return fleet.assess(row)


def _track(
    report: FleetReport, hosted: set[str], to: Destinations, server: Server, progress: Progress
) -> tuple[Published, set[str]]:
    """Update the issues. Also gives the repositories whose problems did not reach one."""
    tracker = issues.Tracker(server.client(seconds_between_writes=issues.SECONDS_BETWEEN_WRITES))
    failures: list[str] = []
    unreported: set[str] = set()

    def update(name: str, scope: issues.IssueScope, about: FleetReport) -> str | None:
        try:
            return tracker.update(name, _issue_content(scope, about))
        except GitHubError as error:
            failures.append(f"The issue in {name} was not updated. {error.message}")
            unreported.update(repository.name for repository in about.repositories)
            return None

    with progress.step("Updating issues"):
        fleet_url = update(to.issue_in, "fleet", report) if to.issue_in else None
        rows = []
        for row in report.repositories:
            tracked = to.issues and row.name in hosted and row.verdict != "missing"
            url = update(row.name, "repository", fleet.merge([row], ())) if tracked else None
            rows.append(msgspec.structs.replace(row, issue_url=url))
    report = msgspec.structs.replace(report, repositories=tuple(rows), issue_url=fleet_url)
    return Published(report, failures), unreported


def _issue_content(scope: issues.IssueScope, about: FleetReport) -> issues.IssueContent:
    return issues.IssueContent(
        scope=scope,
        digest=fleet.digest(about.repositories),
        conclusive=fleet.exit_code(about) != 3 or any(r.passes for r in about.repositories),
        title=_TITLES[scope],
        body=partial(views.markdown, about),
    )


def with_acceptances(repository: HostedRepository, drift: Report) -> Report:
    """`drift` compares two commits of the default branch. Its accepted targets now pass."""
    base, head = drift.commits.base, drift.commits.head
    if not (base and head) or base == head or exit_code(drift) == 0:
        return drift
    branch = repository.default_branch()
    config = read_policy(repository, branch).config
    pulls = merged.pulls_of_push(repository, Push(after=head, before=base, ref=branch))
    cleared: set[str] = set()
    steps: list[str] = []
    for thread in (Thread(repository, pull, config) for pull in pulls):
        cleared |= set(thread.cleared())
        steps += thread.cleared_steps()
    covered = marker.unfold(cleared, acceptance_digests(drift, config))

    def reviewed(target: TargetReport) -> TargetReport:
        digests = acceptance_digests(msgspec.structs.replace(drift, targets=(target,)), config)
        # Two accepted changes to one place add up to a finding that neither pull request had.
        whole = marker.step(target)
        accepted = (digests and digests <= covered) or (whole and marker.is_sum_of(whole, steps))
        if target.passes or not accepted:
            return target
        return msgspec.structs.replace(target, passes=True, waiver="accepted")

    return msgspec.structs.replace(drift, targets=tuple(map(reviewed, drift.targets)))
