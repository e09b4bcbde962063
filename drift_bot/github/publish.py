"""`drift-bot publish`: check an untrusted report, judge it, and tell GitHub and the runner."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from drift_bot.core.errors import DriftBotError, InputError
from drift_bot.github import runner
from drift_bot.github.base_policy import read_policy
from drift_bot.github.client import GitHubError
from drift_bot.github.event import Event, MergeGroup, Push, RunContext, read_run
from drift_bot.github.merged import publish_on_group, publish_on_push
from drift_bot.github.model import Pull, WorkflowRun
from drift_bot.github.publication import Publication
from drift_bot.github.pull_request import OUTDATED, publish_on_pull
from drift_bot.github.repository import HostedRepository
from drift_bot.report import markup
from drift_bot.report.codec import load_report
from drift_bot.report.model import Report
from drift_bot.report.phrases import clipped
from drift_bot.report.policy import Circumstances, decide, exit_code, pull_label

_STATUS_CONTEXT = "drift-bot"
_STATES = {0: "success", 1: "failure", 3: "error"}
# "Re-run failed jobs" would publish the same measurement again.
_RERUN = 'Choose "Re-run all jobs".'


@dataclass(frozen=True)
class PublishOptions:
    config_file: str | None = None
    """A path in the repository."""
    status: bool = False


def publish(report_file: Path, options: PublishOptions, env: Mapping[str, str]) -> Publication:
    run = read_run(env)
    repository = run.hosted_repository()
    try:
        publication = _publish(repository, run, _measurement(report_file, run.event), options)
    except DriftBotError as error:
        _report_failure(error, env)
        if options.status:
            with contextlib.suppress(GitHubError):
                _fail_status(repository, run)
        raise
    report, code = publication.report, exit_code(publication.report)
    if options.status and not publication.outdated:
        description = f"The verdict is {report.verdict}, which {'fails' if code else 'passes'}"
        with publication.attempt("set the commit status"):
            url = publication.comment_url or run.url
            repository.set_status(
                _head(run.event), _STATUS_CONTEXT, _STATES[code], description, url
            )
    runner.write_summary(env, publication.markdown(runner.SUMMARY_BYTES, with_warnings=True))
    outputs = {
        "verdict": report.verdict,
        "passes": "false" if code else "true",
        "label": pull_label(report, publication.policy.config) or "",
        "comment-url": publication.comment_url,
    }
    runner.write_outputs(env, outputs)
    return publication


def _head(event: Event) -> str:
    if isinstance(event, Pull):
        return event.head.sha
    return event.after if isinstance(event, Push) else event.head_sha


def _measurement(file: Path, event: Event) -> Report:
    if not file.exists():
        raise InputError(
            f"{file}: there is no measurement. The job that measures failed, was cancelled or "
            "did not upload it; see that job's log."
        )
    report = load_report(file)
    commits = report.commits
    head = commits.pr_head if isinstance(event, Pull | WorkflowRun) else commits.head
    claims = [(head, _head(event))]
    if isinstance(event, MergeGroup):
        claims.append((commits.base, event.base_sha))
    for measured, wanted in claims:
        if measured != wanted:
            raise InputError(
                f"{file}: is for another commit: it names {clipped(measured or 'none', 64)}, and "
                f"this run is about {wanted}. {_RERUN}"
            )
    return report


def _publish(
    repository: HostedRepository, run: RunContext, report: Report, options: PublishOptions
) -> Publication:
    event, file = run.event, options.config_file
    if isinstance(event, MergeGroup):
        return publish_on_group(
            repository, event, report, read_policy(repository, event.branch, file)
        )
    if isinstance(event, Push):
        policy = read_policy(repository, event.previous or event.after, file)
        return publish_on_push(repository, event, report, policy)
    pull = event if isinstance(event, Pull) else _pull_of_run(repository, event)
    # The branch, since a pull request's `base.sha` can be days old.
    branch = pull.base.ref if pull else repository.default_branch()
    policy = read_policy(repository, branch, file)
    if pull is None:
        decided = decide(report, policy.config, Circumstances(same_repository=False))
        return Publication(decided, policy, notices=[OUTDATED], outdated=True)
    # The pull request's base may have been changed, or force-pushed, since the measurement.
    if not (report.commits.base and run.is_on(branch, report.commits.base)):
        raise InputError(f"The measurement is against a commit that is not on {branch}. {_RERUN}")
    return publish_on_pull(repository, pull, report, policy, run.workflow)


def _report_failure(error: DriftBotError, env: Mapping[str, str]) -> None:
    heading = "### ❌ drift-bot has no verdict, so the check fails"
    runner.write_summary(env, f"{heading}\n\n{markup.escape(error.message)}")
    runner.write_outputs(env, {"verdict": "error", "passes": "false"})


def _fail_status(repository: HostedRepository, run: RunContext) -> None:
    event = run.event
    if isinstance(event, Pull) and repository.pull(event.number).head.sha != event.head.sha:
        return
    repository.set_status(_head(event), _STATUS_CONTEXT, "error", "No usable measurement", run.url)


def _pull_of_run(repository: HostedRepository, run: WorkflowRun) -> Pull | None:
    """The run's own list of pull requests is empty for a fork, so look by branch."""
    if run.event != "pull_request" or run.head_repository is None:
        return None
    owner = run.head_repository.full_name.partition("/")[0]
    candidates = repository.open_pulls(head=f"{owner}:{run.head_branch}")
    return min(filter(run.is_for, candidates), key=lambda pull: pull.number, default=None)
