"""`drift-bot publish`: check an untrusted report, judge it, and tell GitHub and the runner.

The report is judged by the config of the branch that the change goes into, and by what GitHub says
of its pull requests. Nothing that the change itself holds can loosen the gate.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import msgspec

from drift_bot.core.errors import DriftBotError, InputError
from drift_bot.github import marker, runner, update_bots
from drift_bot.github.client import Forbidden, GitHubError
from drift_bot.github.model import Commit, Label, MergeGroup, Pull, Push, WorkflowRun
from drift_bot.github.repository import RepositoryClient, path_inside
from drift_bot.github.run import CurrentRun, Event
from drift_bot.github.thread import Acceptance, Thread
from drift_bot.report import layout, policy
from drift_bot.report.bot_rules import UpdateBot
from drift_bot.report.codec import load_report
from drift_bot.report.model import Report
from drift_bot.report.phrases import clipped
from drift_bot.report.templating import escape

# "Re-run failed jobs" would publish the same measurement again.
_RERUN = 'Choose "Re-run all jobs".'
_OUTDATED = "The pull request has been pushed to or closed since, so nothing was written to it."
_FORK = (
    "A fork's run cannot comment, and a change can only be accepted once it is in a comment. "
    "The fork-comment workflow in drift-bot's docs posts it."
)
# https://github.com/renovatebot/renovate/issues/36837
_RENOVATE_BLOCKED = (
    "Renovate does not merge a commit on which a check has ever failed. Tick its rebase box, or "
    "allow auto-merge in the repository's settings and leave `platformAutomerge` on."
)
_IN_QUEUE = (
    "**The merge queue's pull requests change what the model is sent in a way that none of them "
    "had accepted.** Once those ahead of it have merged, update this one's branch and read its "
    "comment.\n\n"
)
_MERGED = (
    "**This change is already merged, and nobody accepted it.** Updates that pass one by one can "
    "change what the model is sent together. A label no longer helps: revert it before the next "
    "deploy, or keep it knowingly.\n\n"
)


class _Ref(msgspec.Struct):
    ref: str
    object: Commit


class Publication:
    """A report on its way to GitHub, with the notices and warnings that it gathers."""

    def __init__(self, run: CurrentRun, report: Report, ref: str, config_file: str | None) -> None:
        """`ref` is the branch or commit whose config and template apply."""
        self.run = run
        self.repository = run.repository
        self.config, problem = self.repository.config_in_force(ref, config_file)
        self.config_problems = [problem] if problem else []
        # Notices are for whoever reads the report, and warnings for whoever keeps the workflow.
        self.notices: list[str] = []
        self.warnings: list[str] = []
        self.outdated = False
        self.comment_url = ""
        self._preface = ""
        self._update_bot: UpdateBot | None = None
        self._template = self._read_template(ref)
        self._measured = report
        self._digests = policy.acceptance_digests(report, self.config)
        # Until GitHub says otherwise, nothing speaks for the change.
        self._decide(same_repository=False)

    def _read_template(self, ref: str) -> str | None:
        if (file := self.config.comment.template) is None:
            return None
        try:
            if (data := self.repository.read(path_inside(file), ref)) is None:
                raise InputError(f"the base side has no {file}.")
            return data.decode("utf-8-sig")
        except (InputError, UnicodeDecodeError) as error:
            self.config_problems.append(f"The custom comment template was not used: {error}")
            return None

    def _decide(
        self, same_repository: bool, security: bool = False, cleared: Collection[str] = ()
    ) -> None:
        """Judge the measurement afresh. `cleared` are the digests that GitHub shows accepted."""
        accepted = marker.unfold(cleared, self._digests)
        circumstances = policy.Circumstances(security, same_repository, accepted)
        self.report = policy.decide(self._measured, self.config, circumstances)
        self.exit_code = policy.exit_code(self.report)
        self.label = policy.pull_label(self.report, self.config)

    def mark_outdated(self) -> None:
        self.outdated = True
        self.notices = [_OUTDATED]

    @contextmanager
    def attempt(self, action: str) -> Iterator[None]:
        """Turn a write that fails into a warning, so that the gate stays as it is."""
        try:
            yield
        except GitHubError as error:
            self.warnings.append(f"Could not {action}. {error.message}")

    def markdown(self, limit: int, *more_notices: str) -> str:
        return self._preface + layout.markdown(
            self.report,
            config=self.config,
            template=self._template,
            notices=[*self.notices, *self.config_problems, *more_notices],
            update_bot=self._update_bot,
            limit=limit - len(self._preface.encode()),
        )

    def _comment(self, remembered: marker.Marker, purpose: marker.Purpose) -> str:
        text = self.markdown(layout.COMMENT_BYTES - marker.RESERVED_BYTES)
        return marker.line(remembered, purpose) + text

    def on_pull(self, measured: Pull) -> None:
        """Judge, comment and label. `measured` is the pull request as the run first saw it."""
        try:
            thread = Thread(self.repository, self.repository.pull(measured.number), self.config)
            pull = latest = thread.pull
            # A check belongs to the head commit, so a pass on the old base would count for the new.
            if measured.base.ref != pull.base.ref:
                raise InputError(
                    f"This run is against {measured.base.ref}, and the pull request now goes into "
                    f"{pull.base.ref}. See its newest run, or add any label to start one."
                )
            self._decide(pull.same_repository, thread.is_security_update, thread.acceptance.digests)
            acceptance = self._review(thread.acceptance)
            self._add_bot_notices(pull)
            # A clean change gets no comment, but one that it had before is put right.
            body = None
            if thread.comment or self.report.verdict != "clean":
                body = self._comment(self._marker(pull, acceptance), "check")
            if body and not (thread.comment and thread.comment.body == body):
                # Look again just before writing, so as not to overwrite a newer run's comment.
                latest = self.repository.pull(measured.number)
        except Forbidden as error:
            # A token that cannot read pull requests still gives the summary and the gate.
            self._decide(measured.same_repository)
            self.notices = []
            problem = "Could not read the pull request, so no acceptance counts."
            self.warnings.append(f"{problem} {error.message}")
            return
        if any(one.head_sha != measured.head_sha or one.state != "open" for one in (pull, latest)):
            self.mark_outdated()
            return
        if body:
            with self.attempt("write the comment"):
                self.comment_url = thread.write(body)
        # A label that accepts nothing is taken off, so that someone can add it again.
        accepted = self.config.labels.accepted
        if pull.has_label(accepted) and not acceptance.digests and self.exit_code:
            with self.attempt(f"remove the label {accepted}"):
                thread.remove_label(accepted)
        with self.attempt("update the labels"):
            thread.set_label(self.label)
        if self.warnings and not measured.same_repository and not thread.comment:
            self.notices.append(_FORK)

    def _review(self, acceptance: Acceptance) -> Acceptance:
        """Say what became of the acceptance label, and return what is left of the acceptance."""
        label = self.config.labels.accepted
        if acceptance.refusal and self.exit_code:
            self.notices.append(f"The label {label} accepts nothing: {acceptance.refusal}.")
        elif acceptance.digests and self.exit_code == 1:
            self.notices.append(
                f"The acceptance by {acceptance.by} has lapsed, since this change has a finding "
                f"that it did not cover. Add {label} again to accept the change as it is now."
            )
            return Acceptance(label_event=acceptance.label_event)
        elif acceptance.digests and self.exit_code:  # an outage is not a new finding
            self.notices.append(
                f"The acceptance by {acceptance.by} stands, and does not cover a failed "
                f"measurement. To accept that too, remove {label} and add it again."
            )
        elif any(target.waiver == "accepted" for target in self.report.targets):
            how = "Released with a batch" if acceptance.in_batch else "Accepted"
            self.notices.append(f"{how} by {acceptance.by}.")
        return acceptance

    def _add_bot_notices(self, pull: Pull) -> None:
        """Say what keeps the update bot from going on, which neither bot says itself."""
        self._update_bot = bot = update_bots.update_bot(pull, self.config.security)
        # Only when the pull request is first held, since it takes several requests.
        if bot and self.exit_code and self.label and not pull.has_label(self.label):
            # Our label is written after the comment.
            pulls = [msgspec.structs.replace(pull, labels=(Label(self.label),))]
            with suppress(GitHubError):
                pulls += [one for one in self.repository.open_pulls() if one.number != pull.number]
                limits = update_bots.full_limits(self.repository, pull.base.ref, pulls, self.config)
                self.notices += [full.message for full in limits if pull.number in full.held]
        is_accepted = any(target.waiver == "accepted" for target in self.report.targets)
        merges_itself = "**Automerge**: Enabled" in (pull.body or "") and pull.auto_merge is None
        if bot == "renovate" and is_accepted and merges_itself:
            self.notices.append(_RENOVATE_BLOCKED)

    def _marker(self, pull: Pull, acceptance: Acceptance) -> marker.Marker:
        return marker.Marker(
            format=1,
            head=pull.head_sha,
            workflow=self.run.workflow,
            passes=self.exit_code == 0,
            batchable=policy.is_batchable(self.report, self.config),
            published=marker.fold(self._digests),
            accepted=acceptance.digests,
            accepted_by=acceptance.by,
            in_batch=acceptance.in_batch,
            label_event=acceptance.label_event,
            steps=tuple(filter(None, map(marker.step, self.report.targets)))[: marker.MOST_STEPS],
        )

    def on_merge_group(self, group: MergeGroup, branch: str) -> None:
        """Let a finding pass if it passed in one of the group's pull requests. Write nothing."""
        if self.exit_code:  # finding them takes requests
            self._decide_for_several(_queued_pulls(self.repository, group, branch))
        if self.exit_code == 1:
            self._preface = _IN_QUEUE

    def on_push(self, push: Push) -> None:
        """Comment on the last merged pull request if the push brought drift nobody accepted."""
        if push.previous and self.report.commits.base != push.previous:
            partial = "so it may not cover the whole push."
            self.warnings.append(f"This was not compared with the branch's old tip, {partial}")
        if self.exit_code == 0:
            return
        branch = push.ref.removeprefix("refs/heads/")
        pulls = self.repository.merged_pulls(branch, push.previous, push.head_sha)
        self._decide_for_several(pulls)
        if self.exit_code == 1:
            self._preface = _MERGED
        if self.exit_code == 1 and pulls:
            # A failed run only notifies whoever pushed, and under auto-merge that is a bot.
            body = self._comment(marker.Marker(format=1, head=push.head_sha), "merged")
            thread = Thread(self.repository, pulls[-1], self.config, "merged")
            with self.attempt("write the comment"):
                self.comment_url = thread.write(body)

    def _decide_for_several(self, pulls: list[Pull]) -> None:
        threads = [Thread(self.repository, pull, self.config) for pull in pulls]
        self._decide(
            same_repository=all(pull.same_repository for pull in pulls),
            security=bool(threads) and all(thread.is_security_update for thread in threads),
            cleared=set().union(*(thread.cleared() for thread in threads)),
        )
        if numbers := ", ".join(str(pull.number) for pull in pulls):
            self.notices.append(f"Pull requests in this change: {numbers}.")


def publish(
    report_file: Path, env: Mapping[str, str], config_file: str | None = None, status: bool = False
) -> Publication:
    """Publish a report. `config_file` is a path in the repository. `status` sets a status too."""
    run = CurrentRun(env)
    try:
        done = _publish(run, _measurement(report_file, run.event), config_file)
    except DriftBotError as error:
        heading = "### ❌ drift-bot has no verdict, so the check fails"
        runner.write_summary(env, f"{heading}\n\n{escape(error.message, 'md')}")
        runner.write_outputs(env, {"verdict": "error", "passes": "false"})
        with suppress(GitHubError):
            if status and not _was_pushed_to(run):
                _set_status(run, "error", "No usable measurement", run.url)
        raise
    verdict = done.report.verdict
    passes = done.exit_code == 0
    if status and not done.outdated:
        description = f"The verdict is {verdict}, which {'passes' if passes else 'fails'}"
        state = {0: "success", 1: "failure", 3: "error"}[done.exit_code]
        with done.attempt("set the commit status"):
            _set_status(run, state, description, done.comment_url or run.url)
    runner.write_summary(env, done.markdown(runner.SUMMARY_BYTES, *done.warnings))
    outputs = {"verdict": verdict, "passes": str(passes).lower(), "label": done.label or ""}
    runner.write_outputs(env, outputs | {"comment-url": done.comment_url})
    return done


def _measurement(file: Path, event: Event) -> Report:
    """Read the report, and refuse one that is about other commits than this run is."""
    if not file.exists():
        raise InputError(
            f"{file}: there is no measurement. The job that measures failed, was cancelled or "
            "did not upload it; see that job's log."
        )
    report = load_report(file)
    commits = report.commits
    # For a pull request, `head` is the test merge, which GitHub can make again at any time.
    head = commits.pr_head if isinstance(event, Pull | WorkflowRun) else commits.head
    claims = [(head, event.head_sha)]
    if isinstance(event, MergeGroup):
        claims.append((commits.base, event.base_sha))
    for measured, wanted in claims:
        if measured != wanted:
            raise InputError(
                f"{file}: is for another commit: it names {clipped(measured or 'none', 64)}, and "
                f"this run is about {wanted}. {_RERUN}"
            )
    return report


def _publish(run: CurrentRun, report: Report, config_file: str | None) -> Publication:
    event = run.event
    if isinstance(event, MergeGroup):
        branch = event.base_ref.removeprefix("refs/heads/")
        publication = Publication(run, report, branch, config_file)
        publication.on_merge_group(event, branch)
        return publication
    if isinstance(event, Push):
        # The old tip's config, so that a push cannot loosen its own gate.
        publication = Publication(run, report, event.previous or event.head_sha, config_file)
        publication.on_push(event)
        return publication
    pull = event if isinstance(event, Pull) else _pull_of_run(run.repository, event)
    if pull is None:
        publication = Publication(run, report, run.repository.default_branch(), config_file)
        publication.mark_outdated()
        return publication
    # The branch, since a pull request's `base.sha` can be days old.
    branch = pull.base.ref
    publication = Publication(run, report, branch, config_file)
    # The pull request's base may have been changed, or force-pushed, since the measurement.
    if not (report.commits.base and run.repository.is_on(branch, report.commits.base)):
        raise InputError(f"The measurement is against a commit that is not on {branch}. {_RERUN}")
    publication.on_pull(pull)
    return publication


def _pull_of_run(repository: RepositoryClient, run: WorkflowRun) -> Pull | None:
    """Find a run's pull request by its branch, since a fork's run lists none."""
    if run.event != "pull_request" or run.head_repository is None:
        return None
    owner = run.head_repository.full_name.partition("/")[0]
    return next(filter(run.is_for, repository.open_pulls(head=f"{owner}:{run.head_branch}")), None)


def _queued_pulls(repository: RepositoryClient, group: MergeGroup, branch: str) -> list[Pull]:
    """Find them by the queue's branch names, which GitHub chooses. Authors choose messages."""
    commits = repository.commits_between(group.base_sha, group.head_sha)
    queue = f"heads/gh-readonly-queue/{quote(branch)}/"
    refs = repository.get(f"/git/matching-refs/{queue}", list[_Ref])
    numbers = set()
    for name in [group.head_ref, *(ref.ref for ref in refs if ref.object.sha in commits)]:
        if found := re.search(r"gh-readonly-queue/.+/pr-(\d+)-[^/]*$", name):
            numbers.add(int(found[1]))
    return [repository.pull(number) for number in sorted(numbers)]


def _was_pushed_to(run: CurrentRun) -> bool:
    pull = run.event
    return isinstance(pull, Pull) and run.repository.pull(pull.number).head_sha != pull.head_sha


def _set_status(run: CurrentRun, state: str, description: str, url: str | None) -> None:
    status = {"context": "drift-bot", "state": state, "description": description, "target_url": url}
    run.repository.send("POST", f"/statuses/{run.event.head_sha}", status)
