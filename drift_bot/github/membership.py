"""Which pull requests an event is about, where its payload does not say."""

import re

from drift_bot.github.client import NotFound
from drift_bot.github.event import MergeGroup, Push
from drift_bot.github.model import Pull, WorkflowRun
from drift_bot.github.repository import HostedRepository

MOST_PUSHED_COMMITS = 100
_QUEUE_BRANCH = re.compile(r"gh-readonly-queue/.+/pr-(\d+)-[^/]*$")


def pull_of_run(repository: HostedRepository, run: WorkflowRun) -> Pull | None:
    """The run's own list of pull requests is empty for a fork, so look by branch."""
    if run.event != "pull_request" or run.head_repository is None:
        return None
    owner = run.head_repository.full_name.partition("/")[0]
    candidates = repository.open_pulls(head=f"{owner}:{run.head_branch}")
    return min(filter(run.is_for, candidates), key=lambda pull: pull.number, default=None)


def pulls_of_group(repository: HostedRepository, group: MergeGroup) -> list[Pull]:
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
    merged = {
        pull.number: pull
        for commit in commits[-MOST_PUSHED_COMMITS:] or [push.after]
        for pull in repository.pulls_with(commit)
        if pull.merged_at and pull.base.ref == push.branch
    }
    return list(merged.values())
