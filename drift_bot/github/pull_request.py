"""Publishing on a pull request: its gate, our one comment, and our labels."""

import contextlib

import msgspec

from drift_bot.core.errors import InputError
from drift_bot.github import marker
from drift_bot.github.base_policy import BasePolicy
from drift_bot.github.client import Forbidden, GitHubError
from drift_bot.github.model import Label, Pull
from drift_bot.github.publication import Publication
from drift_bot.github.repository import HostedRepository
from drift_bot.github.thread import Acceptance, Thread
from drift_bot.github.update_bots import full_limits, update_bot
from drift_bot.report.model import Report
from drift_bot.report.policy import (
    Circumstances,
    acceptance_digests,
    decide,
    exit_code,
    pull_label,
)

OUTDATED = "The pull request has been pushed to or closed since, so nothing was written to it."
_FORK = (
    "A fork's run cannot comment, and a change can only be accepted once it is in a comment. "
    "The fork-comment workflow in drift-bot's docs posts it."
)
_RENOVATE_AUTOMERGE = "**Automerge**: Enabled"
# https://github.com/renovatebot/renovate/issues/36837
_RENOVATE_BLOCKED = (
    "Renovate does not merge a commit on which a check has ever failed. Tick its rebase box, or "
    "allow auto-merge in the repository's settings and leave `platformAutomerge` on."
)


def publish_on_pull(
    repository: HostedRepository,
    measured: Pull,
    report: Report,
    policy: BasePolicy,
    workflow: str | None,
) -> Publication:
    """`measured` is the pull request as it was when the run started."""
    try:
        thread = Thread(repository, repository.pull(measured.number), policy.config)
        _refuse_other_base(measured, thread.pull)
        publication = Publication(_decide(thread, report, policy), policy)
        acceptance = _review_acceptance(thread, publication)
        publication.update_bot = update_bot(thread.pull, policy.config.security)
        _add_bot_notices(thread, publication)
        remembered = _marker(thread, publication, acceptance, workflow)
        body = None
        if thread.comment is not None or publication.report.verdict != "clean":
            body = publication.comment(remembered)
        # Look again just before writing, so as not to overwrite a newer run's comment.
        is_current = thread.comment is not None and thread.comment.body == body
        latest = thread.pull if body is None or is_current else repository.pull(measured.number)
    except Forbidden as error:
        unseen = Circumstances(same_repository=measured.same_repository)
        warning = f"Could not read the pull request, so no acceptance counts. {error.message}"
        return Publication(decide(report, policy.config, unseen), policy, warnings=[warning])
    if any(p.head.sha != measured.head.sha or p.state != "open" for p in (thread.pull, latest)):
        return Publication(publication.report, policy, notices=[OUTDATED], outdated=True)
    if body:
        with publication.attempt("write the comment"):
            publication.comment_url = thread.write(body)
    _update_labels(thread, publication, acceptance)
    if publication.warnings and not measured.same_repository and not thread.comment:
        publication.notices.append(_FORK)
    return publication


def _refuse_other_base(measured: Pull, now: Pull) -> None:
    """A check belongs to the head commit, so a pass on the old base would count for the new."""
    if measured.base.ref != now.base.ref:
        raise InputError(
            f"This run is against {measured.base.ref}, and the pull request now goes into "
            f"{now.base.ref}. See its newest run, or add any label to start one."
        )


def _decide(thread: Thread, report: Report, policy: BasePolicy) -> Report:
    accepted = marker.unfold(thread.acceptance.digests, acceptance_digests(report, policy.config))
    circumstances = Circumstances(thread.is_security_update, thread.pull.same_repository, accepted)
    return decide(report, policy.config, circumstances)


def _review_acceptance(thread: Thread, publication: Publication) -> Acceptance:
    """Say what became of the acceptance label, and return what is left of the acceptance."""
    acceptance, code = thread.acceptance, exit_code(publication.report)
    label = publication.policy.config.labels.accepted
    if acceptance.refusal and code:
        publication.notices.append(f"The label {label} accepts nothing: {acceptance.refusal}.")
    elif acceptance.digests and code == 1:
        publication.notices.append(
            f"The acceptance by {acceptance.by} has lapsed, since this change has a finding that "
            f"it did not cover. Add {label} again to accept the change as it is now."
        )
        return Acceptance(label_event=acceptance.label_event)
    elif acceptance.digests and code:
        # An outage is not a new finding.
        publication.notices.append(
            f"The acceptance by {acceptance.by} stands, and does not cover a failed measurement. "
            f"To accept that too, remove {label} and add it again."
        )
    elif any(target.waiver == "accepted" for target in publication.report.targets):
        how = "Released with a batch" if acceptance.in_batch else "Accepted"
        publication.notices.append(f"{how} by {acceptance.by}.")
    return acceptance


def _add_bot_notices(thread: Thread, publication: Publication) -> None:
    """Say what keeps the update bot from going on, which neither bot says on the pull request."""
    pull, config = thread.pull, publication.policy.config
    label = pull_label(publication.report, config)
    # Only when the label is new, since it takes several requests.
    is_newly_held = label and not pull.has_label(label) and exit_code(publication.report)
    if publication.update_bot and label and is_newly_held:
        # Our label is written after the comment.
        labelled = msgspec.structs.replace(pull, labels=(Label(label),))
        with contextlib.suppress(GitHubError):
            others = [each for each in thread.repository.open_pulls() if each.number != pull.number]
            limits = full_limits(thread.repository, pull.base.ref, [labelled, *others], config)
            publication.notices += [full.message for full in limits if pull.number in full.held]
    accepted = any(target.waiver == "accepted" for target in publication.report.targets)
    merges_itself = _RENOVATE_AUTOMERGE in (pull.body or "") and pull.auto_merge is None
    if publication.update_bot == "renovate" and accepted and merges_itself:
        publication.notices.append(_RENOVATE_BLOCKED)


def _marker(
    thread: Thread, publication: Publication, acceptance: Acceptance, workflow: str | None
) -> marker.Marker:
    report, config = publication.report, publication.policy.config
    return marker.Marker(
        format=1,
        head=thread.pull.head.sha,
        workflow=workflow,
        passes=exit_code(report) == 0,
        batchable=marker.is_batchable(report, config),
        published=marker.fold(acceptance_digests(report, config)),
        accepted=acceptance.digests,
        accepted_by=acceptance.by,
        in_batch=acceptance.in_batch,
        label_event=acceptance.label_event,
        steps=tuple(filter(None, map(marker.step, report.targets)))[: marker.MOST_STEPS],
    )


def _update_labels(thread: Thread, publication: Publication, acceptance: Acceptance) -> None:
    repository, pull, config = thread.repository, thread.pull, publication.policy.config
    accepted = config.labels.accepted
    if pull.has_label(accepted) and not acceptance.digests and exit_code(publication.report):
        with publication.attempt(f"remove the label {accepted}"):
            repository.remove_label(pull.number, accepted)
    with publication.attempt("update the labels"):
        thread.set_label(pull_label(publication.report, config))
