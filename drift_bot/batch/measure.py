"""`drift-bot batch`: measure the queued pull requests, each alone and all together.

It runs their code, and writes nothing to GitHub or to the user's repository.
"""

import bisect
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import msgspec

from drift_bot.batch.combine import Combination
from drift_bot.batch.model import BatchReport, Queued
from drift_bot.batch.queue import UNCONFIRMED, Queue, config_on, days_since
from drift_bot.batch.summary import add_figures
from drift_bot.check import CheckOptions, check
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import DriftBotError, InputError
from drift_bot.core.folders import scratch_folder
from drift_bot.core.progress import Progress
from drift_bot.git.repository import Repository, git
from drift_bot.github.update_bots import full_limits
from drift_bot.report.model import Report
from drift_bot.report.policy import is_batchable, judged

# The head commits of some members, in the order in which they are merged.
Heads = tuple[str, ...]


class BatchOptions(msgspec.Struct, frozen=True):
    progress: Progress
    config_file: str | None = None
    blame: bool = True
    cache: bool = True


def measure_queue(queue: Queue, options: BatchOptions) -> BatchReport:
    """Measure the open pull requests that have the batch label."""
    config = queue.config
    repository = queue.repository
    pulls = [thread.pull for thread in queue.threads.values()]
    batch = BatchReport(format=1, repository=repository.name, branch=queue.branch)
    batch.full_limits = full_limits(repository, queue.branch, pulls, config)
    accepted = []
    for pull in pulls:
        if pull.has_label(config.labels.batch):
            age = round(queue.days_waited(pull), 2)
            queued = Queued(pull.number, pull.title, pull.head_sha, age)
            queued.left_out = queue.why_not_queued(pull)
            batch.pulls.append(queued)
            if pull.has_label(config.labels.accepted) and pull.same_repository:
                accepted.append(queued)
    if not batch.members:
        return batch
    with scratch_folder() as folder:
        with options.progress.step(f"Fetching {repository.name}"):
            git(folder, "init", "--quiet")
            git(folder, "remote", "add", "origin", repository.clone_url)
            wanted = batch.members + accepted
            heads = [f"{pull.head}:refs/heads/batch/{pull.number}" for pull in wanted]
            repository.fetch(folder, f"refs/heads/{queue.branch}:refs/heads/batch/base", *heads)
        base = git(folder, "rev-parse", "refs/heads/batch/base").decode().strip()
        merges = _Merges(folder, base, config, options)
        merges.measure_each(batch)
        # Leave out what a release would keep back, so that it releases the very set measured. If
        # that is every member, nothing will be released, and the figures may as well cover them.
        confirmed = [pull for pull in batch.members if queue.threads[pull.number].is_fit_for_batch]
        for member in batch.members:
            if confirmed and member not in confirmed:
                member.left_out = UNCONFIRMED
        merges.measure_together(batch, accepted)
    add_figures(batch, config)
    return batch


def measure_branches(
    start: Path, branches: Sequence[str], base: str | None, options: BatchOptions
) -> tuple[BatchReport, Config]:
    """Measure branches of the repository around `start`, with no GitHub."""
    with scratch_folder() as scratch:
        local = Repository(start, scratch)
        base = base or local.default_branch()
        tip = local.resolve(base)
        config = config_on(local.root.name, base, local.revision(tip).read, options.config_file)
        batch = BatchReport(format=1, repository=local.root.name, branch=base)
        for number, branch in enumerate(dict.fromkeys(branches), 1):
            head = local.resolve(branch)
            log = local.git("log", "--no-show-signature", "--format=%at %s", f"{tip}..{head}")
            if not log:
                raise InputError(f"{branch} has no commit that the base lacks. Check --base.")
            # A branch takes its title and its age from its first commit.
            written, _, title = log.splitlines()[-1].decode(errors="replace").partition(" ")
            age = round(days_since(datetime.fromtimestamp(int(written), UTC)), 2)
            batch.pulls.append(Queued(number, title, head, age, branch))
        merges = _Merges(local.root, tip, config, options)
        merges.measure_each(batch)
        merges.measure_together(batch, [])
    add_figures(batch, config)
    return batch, config


class _Merge(msgspec.Struct, frozen=True):
    heads: Heads
    unmerged: dict[str, str]
    """By head commit, why it could not be merged."""
    report: Report | None = None
    """None if nothing could be merged."""
    is_fit: bool = False


class _Merges:
    """Merges sets of heads onto `base` in scratch clones of `folder`, and checks each set once."""

    def __init__(self, folder: Path, base: str, config: Config, options: BatchOptions) -> None:
        self._folder = folder
        self._base = base
        self._config = config
        self._options = options
        self._merge = cache(self._merge_and_check)

    def measure_each(self, batch: BatchReport) -> None:
        for pull in batch.members:
            self._options.progress.note(f"Measuring {pull.name} alone.")
            try:
                merge = self._merge((pull.head,))
            except DriftBotError as error:
                pull.left_out = f"it cannot be measured: {error.message}"
                pull.measurement_failed = True
                continue
            pull.report = merge.report
            pull.left_out = merge.unmerged.get(pull.head)
            if merge.report and not merge.is_fit:
                _leave_out(pull, f"alone on today's {batch.branch}", merge.report)

    def measure_together(self, batch: BatchReport, accepted: Sequence[Queued]) -> None:
        """`accepted` have yet to merge, and may never. The batch must be harmless either way."""
        if not batch.members:
            return
        self._options.progress.note("Measuring them together.")
        # The order matters: where two members clash, the later one is left out.
        oldest_first = sorted(batch.members, key=lambda pull: -pull.age_days)
        heads = tuple(dict.fromkeys(pull.head for pull in oldest_first))
        ahead = tuple(pull.head for pull in accepted if self._may_merge(pull))

        def worse(members: Heads) -> _Merge:
            """Give their merge without the accepted ones or, if that is fit, with them."""
            merge = self._merge(members)
            return self._merge(ahead + members) if merge.is_fit else merge

        # First those that clash with an accepted pull request, then those that clash among
        # themselves.
        spoilers: dict[str, Heads] = {head: (head,) for head in heads if not worse((head,)).is_fit}
        if others := _without(heads, *spoilers):
            spoilers |= find_spoilers(others, lambda members: worse(members).is_fit)
        together = self._merge(_without(heads, *spoilers))
        batch.combined = together.report
        names = {pull.head: pull.name for pull in (*accepted, *batch.members)}
        for pull in batch.members:
            pull.left_out = together.unmerged.get(pull.head)
            if pull.head in spoilers:
                spoiled = worse(spoilers[pull.head])
                assert spoiled.report
                company = ", ".join(names[head] for head in _without(spoiled.heads, pull.head))
                _leave_out(pull, f"together with {company}", spoiled.report)

    def _may_merge(self, accepted: Queued) -> bool:
        """One that has since turned harmful by itself must not hold up every later batch."""
        try:
            merge = self._merge((accepted.head,))
        except InputError:  # its config is invalid, which fails its own check too
            return False
        return merge.is_fit or (merge.report is not None and merge.report.verdict == "error")

    def _merge_and_check(self, heads: Heads) -> _Merge:
        options = self._options
        with scratch_folder() as scratch:
            combined = Combination(self._folder, self._base, heads, self._config, scratch)
            if len(combined.left_out) == len(heads):
                return _Merge(heads, combined.left_out)
            selection = Selection(config=self._config if options.config_file else None)
            # Only a member's own report names culprits.
            blame = options.blame and len(heads) == 1
            sides = CheckOptions(self._base, combined.commit, blame=blame, cache=options.cache)
            report = check(combined.clone, selection, sides, options.progress)
        return _Merge(heads, combined.left_out, report, is_batchable(report, self._config))


def _leave_out(pull: Queued, where: str, report: Report) -> None:
    """Record why it cannot join. `report` is of an unfit merge that has this pull request."""
    pull.left_out = f"{where}, its verdict is {report.verdict}"
    pull.measurement_failed = report.verdict == "error"
    if report.verdict == "interface":
        # That verdict can usually be batched, so it explains nothing.
        changed = [target for target in report.targets if judged(target).verdict == "interface"]
        harm = f"{where}, its change is not shown to be harmless"
        for target in changed:
            if any(finding.may_be_refused for finding in target.findings):
                harm = "the model's host may refuse its requests"
        if any(target.head is None for target in changed):
            harm = "it removes a target or an agent"
        pull.left_out = f"{harm}, so a person must accept it"


def find_spoilers(members: Heads, is_fit: Callable[[Heads], bool]) -> dict[str, Heads]:
    """Give each member to leave out, with a combination that it spoils. The rest fit together.

    Every member must be fit alone. Where there is a choice, later members go. `is_fit` installs,
    so it is asked about few combinations.
    """
    spoilers = {}
    while not is_fit(members):
        # The shortest start of the list that is unfit.
        starts = [members[:count] for count in range(2, len(members) + 1)]
        spoiled = starts[bisect.bisect_left(starts, True, key=lambda start: not is_fit(start))]
        # Best is a member of it whose absence is enough to mend the whole batch.
        enough = (member for member in reversed(spoiled) if is_fit(_without(members, member)))
        spoiler = next(enough, spoiled[-1])
        spoilers[spoiler] = spoiled
        members = _without(members, spoiler)
    return spoilers


def _without(members: Heads, *unwanted: str) -> Heads:
    return tuple(member for member in members if member not in unwanted)
