"""A scan's last stage: merge the results and tell people. It may hold a write token."""

import re
from collections.abc import Mapping
from pathlib import Path
from time import sleep

from msgspec.structs import replace

from drift_bot.core.errors import InputError
from drift_bot.core.progress import Progress
from drift_bot.github import marker, runner
from drift_bot.github.client import Client, GitHubError
from drift_bot.github.model import Issue
from drift_bot.github.repository import RepositoryClient, repository_path
from drift_bot.github.thread import Thread
from drift_bot.report.model import Report
from drift_bot.report.policy import acceptance_digests, exit_code, target_digests
from drift_bot.scan import fleet, model, views
from drift_bot.scan.model import FleetReport, RepositoryReport, ScanResult
from drift_bot.scan.stages import Scan

# GitHub's secondary limits allow 80 writes a minute and 500 an hour.
_MOST_WRITES = 450
# By an issue's scope.
_TITLES = {
    "repository": "drift-bot: what the agent sends its model needs attention",
    "fleet": "drift-bot: scan of what agents send their models",
}


def publish(
    scan: Scan, html: Path | None, issues: bool, issue_in: str | None
) -> tuple[FleetReport, list[str]]:
    """Give the report, and a sentence for each thing that could not be published.

    `issues` keeps an issue in each repository, and `issue_in` names where one is kept for all.
    """
    rows = {}
    snapshots = {}
    skipped = list(scan.plan.skipped)
    for index, entry in enumerate(scan.plan.entries):
        source = entry.source
        try:
            result = _result(scan, index)
        except InputError as error:
            rows[source] = fleet.missing(source.name, error.message)
            continue
        if result.has_no_targets and not entry.named:
            # Nobody said that it has an agent, so this is no failure, and it gets no issue.
            reason = "no config, and the scan could not set it up"
            skipped.append(model.Skipped(source.name, reason))
        else:
            rows[source] = _assessed(result.repository, source.kind == "github", scan)
            snapshots[source] = result.snapshot
    if not rows:
        problem = "no repository has a config or could be set up."
        raise InputError(f"{problem} Scan one by name to see why.")
    report = fleet.merge(rows.values(), skipped)

    tracker = Tracker(scan.env)
    if issue_in:
        report.issue_url = tracker.update(issue_in, "fleet", report)
    if issues:
        _keep_own_issues(tracker, rows, scan.progress)
    for source, snapshot in snapshots.items():
        # Drift that reached no issue must be found again by the next scan.
        if snapshot and not (snapshot.drift and source.name in tracker.unreported):
            model.write(scan.snapshot_file(source), snapshot)
    model.write(scan.work / "report" / "fleet.json", report)
    if html:
        html.parent.mkdir(parents=True, exist_ok=True)
        html.write_text(views.html(report), encoding="utf-8")
    if scan.env.get("GITHUB_STEP_SUMMARY"):
        runner.write_summary(scan.env, views.markdown(report, limit=runner.SUMMARY_BYTES))
    runner.write_outputs(scan.env, {"verdict": report.verdict})
    return report, tracker.failures


def _keep_own_issues(
    tracker: "Tracker", rows: dict[model.RepositoryAddress, RepositoryReport], progress: Progress
) -> None:
    hosted = [row for source, row in rows.items() if source.kind == "github"]
    if len(hosted) < len(rows):
        progress.note("Only a repository given as owner/name can have an issue of its own.")
    with progress.step("Updating issues"):
        for row in sorted(hosted, key=fleet.rank):  # the worst first, in case the writes run out
            if row.verdict != "missing":
                row.issue_url = tracker.update(row.name, "repository", fleet.merge([row]))


def _result(scan: Scan, index: int) -> ScanResult:
    source = scan.plan.entries[index].source
    absent = f"Shard {index % scan.plan.shards} delivered no result for it."
    if not scan.result_file(source).exists():
        raise InputError(absent)
    try:
        result = model.read(scan.result_file(source), ScanResult)
    except InputError as error:
        raise InputError(f"Its result is unusable: {error.message}") from error
    # A work folder can be used again, and so hold the results of an earlier plan.
    if result.plan != scan.plan.id or result.repository.name != source.name:
        raise InputError(f"{absent} The one there is from another run.")
    return result


def _assessed(row: RepositoryReport, is_on_github: bool, scan: Scan) -> RepositoryReport:
    try:
        if row.drift and is_on_github:
            row.drift = with_acceptances(RepositoryClient(scan.env, row.name), row.drift)
    except GitHubError as error:
        scan.progress.note(f"{row.name}: accepted drift is reported too. {error.message}")
    return fleet.assess(row)


def with_acceptances(repository: RepositoryClient, drift: Report) -> Report:
    """Let the targets pass whose drift was accepted in the pull requests that brought it."""
    base, head = drift.commits.base, drift.commits.head
    if not (base and head) or base == head or exit_code(drift) == 0:
        return drift
    branch = repository.default_branch()
    config, _ = repository.config_in_force(branch)
    cleared = set()
    steps: list[str] = []
    for pull in repository.merged_pulls(branch, base, head):
        thread = Thread(repository, pull, config)
        cleared |= thread.cleared()
        if thread.has_passed:
            steps += thread.marker.steps
    covered = marker.unfold(cleared, acceptance_digests(drift, config))
    targets = []
    for target in drift.targets:
        digests = target_digests(target, drift.commits, config)
        # Two accepted changes to one place add up to a finding that neither pull request had.
        whole = marker.step(target)
        is_their_sum = whole and marker.is_sum_of(whole, steps)
        is_accepted = is_their_sum or (digests and digests <= covered)
        if is_accepted and not target.passes:
            target = replace(target, passes=True, waiver="accepted")
        targets.append(target)
    return replace(drift, targets=tuple(targets))


class Tracker:
    """Keeps tracking issues in step with a scan: opened on a problem, edited, closed when clean."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._client = Client(env)
        self._writes = 0
        self.failures: list[str] = []
        # The repositories whose problems did not reach an issue.
        self.unreported: set[str] = set()

    def update(self, repository: str, scope: str, about: FleetReport) -> str | None:
        """Bring an issue up to date, and give its address if it is open afterwards."""
        try:
            # The name may come from a plan that scanned code could have edited.
            return self._update(f"{repository_path(repository)}/issues", scope, about)
        except GitHubError as error:
            self.failures.append(f"The issue in {repository} was not updated. {error.message}")
            self.unreported.update(row.name for row in about.repositories)
            return None

    def _update(self, path: str, scope: str, about: FleetReport) -> str | None:
        digest = fleet.digest(about.repositories)
        if digest is None:
            issue, _ = self._find(path, scope, "open")
            if issue:
                closed = {"state": "closed", "state_reason": "completed"}
                closed |= self._next_body(scope, "clean", about)
                self._client.send("PATCH", f"{path}/{issue.number}", closed)
            return None
        issue, stored = self._find(path, scope, "all")
        if issue is None:
            new = {"title": _TITLES[scope]} | self._next_body(scope, digest, about)
            made = self._client.create(path, new, Issue, lambda: self._find(path, scope, "open")[0])
            return made.html_url
        if stored == digest and issue.state != "open":  # whoever closed it has read it
            return None
        # An outage does not erase what was found.
        any_passes = any(row.passes for row in about.repositories)
        is_outage = fleet.exit_code(about) == 3 and not any_passes
        if stored != digest and not (is_outage and issue.state == "open"):
            opened = {"state": "open"} | self._next_body(scope, digest, about)
            self._client.send("PATCH", f"{path}/{issue.number}", opened)
        return issue.html_url

    def _next_body(self, scope: str, digest: str, about: FleetReport) -> dict[str, str]:
        """Wait for this scan's next turn to write, and give the issue's text."""
        if self._writes == _MOST_WRITES:
            raise GitHubError("This scan has used its share of GitHub's limit on writes.")
        if self._writes:
            sleep(1)
        self._writes += 1
        first_line = f"<!-- drift-bot:scan format=1 scope={scope} gist={digest} -->"
        return {"body": f"{first_line}\n{views.markdown(about)}"}

    def _find(self, path: str, scope: str, state: str) -> tuple[Issue | None, str | None]:
        """Find our issue, and the digest of the problems that it shows."""
        login = self._client.login
        first_line = rf"<!-- drift-bot:scan format=\d+ scope={scope} gist=(\w+)[^>]*-->"
        for issue in self._client.pages(path, Issue, state=state, creator=login):
            # Anyone can open an issue that starts with our marker.
            is_ours = issue.user and issue.user.login.casefold() == login.casefold()
            found = re.match(first_line, issue.body or "")
            if found and is_ours and not issue.pull_request:
                return issue, found[1]
        return None, None
