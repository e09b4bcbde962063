"""Drift that was accepted in the pull requests that brought it needs no second report."""

import msgspec

from drift_bot.github import marker, membership
from drift_bot.github.base_policy import read_policy
from drift_bot.github.event import Push
from drift_bot.github.repository import HostedRepository
from drift_bot.github.thread import Thread
from drift_bot.report.model import Report, TargetReport
from drift_bot.report.policy import acceptance_digests, exit_code


def with_acceptances(repository: HostedRepository, drift: Report) -> Report:
    """`drift` compares two commits of the default branch. Its accepted targets now pass."""
    base, head = drift.commits.base, drift.commits.head
    if not (base and head) or base == head or exit_code(drift) == 0:
        return drift
    branch = repository.default_branch()
    config = read_policy(repository, branch).config
    pulls = membership.pulls_of_push(repository, Push(after=head, before=base, ref=branch))
    threads = [Thread(repository, pull, config) for pull in pulls]
    cleared = {digest for thread in threads for digest in thread.cleared()}
    steps = [step for thread in threads for step in thread.cleared_steps()]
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
