"""Publishing for several pull requests at once: a merge group, or a push to a branch."""

import re
from collections.abc import Callable

from drift_bot.github import marker
from drift_bot.github.base_policy import BasePolicy
from drift_bot.github.client import NotFound
from drift_bot.github.event import MergeGroup, Push
from drift_bot.github.model import Pull
from drift_bot.github.publication import Publication
from drift_bot.github.repository import HostedRepository
from drift_bot.github.thread import Thread
from drift_bot.report.model import Report
from drift_bot.report.policy import Circumstances, acceptance_digests, decide, exit_code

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
MOST_PUSHED_COMMITS = 100
_QUEUE_BRANCH = re.compile(r"gh-readonly-queue/.+/pr-(\d+)-[^/]*$")


def publish_on_group(
    repository: HostedRepository, group: MergeGroup, report: Report, policy: BasePolicy
) -> Publication:
    publication, _ = _judge(repository, report, policy, lambda: _pulls_of_group(repository, group))
    if exit_code(publication.report) == 1:
        publication.preface = _IN_QUEUE
    return publication


def publish_on_push(
    repository: HostedRepository, push: Push, report: Report, policy: BasePolicy
) -> Publication:
    publication, pulls = _judge(repository, report, policy, lambda: pulls_of_push(repository, push))
    if push.previous and report.commits.base != push.previous:
        publication.warnings.append(
            "This was not compared with the branch's old tip, so it may not cover the whole push."
        )
    if exit_code(publication.report) != 1:
        return publication
    publication.preface = _MERGED
    if pulls:
        # A failed run only notifies whoever pushed, and under auto-merge that is a bot.
        body = publication.comment(marker.Marker(format=1, head=push.after), "merged")
        thread = Thread(repository, pulls[-1], policy.config, "merged")
        with publication.attempt("write the comment"):
            publication.comment_url = thread.write(body)
    return publication


def _judge(
    repository: HostedRepository, report: Report, policy: BasePolicy, find: Callable[[], list[Pull]]
) -> tuple[Publication, list[Pull]]:
    config = policy.config
    unaided = decide(report, config, Circumstances(same_repository=False))
    if exit_code(unaided) == 0:
        return Publication(unaided, policy), []
    pulls = find()
    threads = [Thread(repository, pull, config) for pull in pulls]
    cleared: set[str] = set()
    for thread in threads:
        cleared.update(thread.cleared())
    circumstances = Circumstances(
        security=bool(threads) and all(thread.is_security_update for thread in threads),
        same_repository=all(pull.same_repository for pull in pulls),
        accepted=marker.unfold(cleared, acceptance_digests(report, config)),
    )
    numbers = ", ".join(str(pull.number) for pull in pulls)
    notices = [f"Pull requests in this change: {numbers}."] if pulls else []
    return Publication(decide(report, config, circumstances), policy, notices=notices), pulls


def _pulls_of_group(repository: HostedRepository, group: MergeGroup) -> list[Pull]:
    """By the queue's branch names, which GitHub chooses. Authors choose the commit messages."""
    commits = set(repository.commits_between(group.base_sha, group.head_sha))
    branches = repository.branches_under(f"gh-readonly-queue/{group.branch}/")
    names = [group.head_ref, *(branch.ref for branch in branches if branch.object.sha in commits)]
    numbers = {int(match[1]) for match in map(_QUEUE_BRANCH.search, names) if match}
    return [repository.pull(number) for number in sorted(numbers)]


def pulls_of_push(repository: HostedRepository, push: Push) -> list[Pull]:
    """In the order that they were merged."""
    try:
        commits = repository.commits_between(push.previous, push.after) if push.previous else []
    except NotFound:  # the push rewrote history
        commits = []
    merged = {}
    for commit in commits[-MOST_PUSHED_COMMITS:] or [push.after]:
        for pull in repository.pulls_with(commit):
            if pull.merged_at and pull.base.ref == push.branch:
                merged[pull.number] = pull
    return list(merged.values())
