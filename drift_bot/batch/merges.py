"""Measuring a batch's members on top of the default branch, each alone and all together."""

import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import msgspec

from drift_bot.batch.combine import combine
from drift_bot.batch.model import BatchReport, Queued
from drift_bot.check import CheckOptions, check
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import DriftBotError, InputError
from drift_bot.core.progress import Progress
from drift_bot.core.scratch import scratch_folder
from drift_bot.github.marker import is_batchable
from drift_bot.report.model import Report
from drift_bot.report.policy import judged

_Heads = tuple[str, ...]
T = TypeVar("T")


@dataclass(frozen=True)
class BatchOptions:
    now: datetime
    progress: Progress = field(default_factory=Progress)
    blame: bool = True
    cache: bool = True


@dataclass(frozen=True)
class _MeasuredMerge:
    heads: _Heads
    report: Report | None
    """None if nothing could be merged."""
    unmerged: dict[str, str]
    """By head commit, why."""
    is_fit: bool

    @property
    def failed(self) -> bool:
        return self.report is not None and self.report.verdict == "error"


@dataclass
class Merges:
    """Merges sets of heads onto `base` in scratch clones of `folder`, and checks each set once."""

    folder: Path
    base: str
    config: Config
    config_file: str | None
    options: BatchOptions
    _measured: dict[_Heads, _MeasuredMerge] = field(default_factory=dict)

    def each_alone(self, batch: BatchReport) -> BatchReport:
        pulls = tuple(self._alone(pull, batch.branch) for pull in batch.pulls)
        return msgspec.structs.replace(batch, pulls=pulls)

    def together(self, batch: BatchReport, accepted: Sequence[Queued] = ()) -> BatchReport:
        """`accepted` have yet to merge, and may never. The batch must be harmless either way."""
        if not batch.members:
            return batch
        self.options.progress.note("Measuring them together.")
        oldest_first = sorted(batch.members, key=lambda pull: -pull.age_days)
        heads = tuple(dict.fromkeys(pull.head for pull in oldest_first))
        ahead = tuple(pull.head for pull in accepted if self._may_merge(pull))
        spoiled = self._spoiled_merges(heads, ahead)
        together = self._merge(tuple(head for head in heads if head not in spoiled))
        names = {pull.head: pull.name for pull in (*accepted, *batch.members)}

        def placed(pull: Queued) -> Queued:
            if pull.left_out:
                return pull
            if merge := spoiled.get(pull.head):
                others = ", ".join(names[head] for head in merge.heads if head != pull.head)
                return _left_out(pull, f"together with {others}", merge)
            return msgspec.structs.replace(pull, left_out=together.unmerged.get(pull.head))

        pulls = tuple(map(placed, batch.pulls))
        return msgspec.structs.replace(batch, pulls=pulls, combined=together.report)

    def _alone(self, pull: Queued, branch: str) -> Queued:
        if pull.left_out:
            return pull
        self.options.progress.note(f"Measuring {pull.name} alone.")
        try:
            merge = self._merge((pull.head,))
        except DriftBotError as error:
            problem = f"it cannot be measured: {error.message}"
            return msgspec.structs.replace(pull, left_out=problem, measurement_failed=True)
        pull = msgspec.structs.replace(
            pull, report=merge.report, left_out=merge.unmerged.get(pull.head)
        )
        if merge.report and not merge.is_fit:
            return _left_out(pull, f"alone on today's {branch}", merge)
        return pull

    def _may_merge(self, accepted: Queued) -> bool:
        """One that has since turned harmful by itself must not hold up every later batch."""
        try:
            merge = self._merge((accepted.head,))
        except InputError:  # its config is invalid, which fails its own check too
            return False
        return merge.is_fit or merge.failed

    def _spoiled_merges(self, heads: _Heads, ahead: _Heads) -> dict[str, _MeasuredMerge]:
        """Each head to leave out, with a merge that it spoils."""

        def worst(members: _Heads) -> _MeasuredMerge:
            merge = self._merge(members)
            return self._merge((*ahead, *members)) if merge.is_fit else merge

        spoiled = {head: merge for head in heads if not (merge := worst((head,))).is_fit}
        if rest := tuple(head for head in heads if head not in spoiled):
            spoilers = find_spoilers(rest, lambda members: worst(members).is_fit)
            spoiled |= {head: worst(members) for head, members in spoilers.items()}
        return spoiled

    def _merge(self, heads: _Heads) -> _MeasuredMerge:
        if heads not in self._measured:
            with scratch_folder() as scratch:
                combined = combine(self.folder, self.base, heads, self.config, scratch)
                report = None
                if len(combined.left_out) < len(heads):
                    report = self._check(combined.repository, combined.commit, len(heads) == 1)
            is_fit = report is not None and is_batchable(report, self.config)
            self._measured[heads] = _MeasuredMerge(heads, report, combined.left_out, is_fit)
        return self._measured[heads]

    def _check(self, clone: Path, commit: str, alone: bool) -> Report:
        selection = Selection(config=self.config if self.config_file else None)
        blame = self.options.blame and alone
        options = CheckOptions(base=self.base, head=commit, blame=blame, cache=self.options.cache)
        return check(clone, selection, options, self.options.progress)


def _left_out(pull: Queued, where: str, merge: _MeasuredMerge) -> Queued:
    """`merge` has this pull request in it, and is not fit for a batch."""
    report = merge.report
    assert report
    reason = f"{where}, its verdict is {report.verdict}"
    if report.verdict == "interface":
        changed = [target for target in report.targets if judged(target).verdict == "interface"]
        harm = f"{where}, its change is not shown to be harmless"
        for target in changed:
            if any(finding.may_be_refused for finding in target.findings):
                harm = "the model's host may refuse its requests"
        if any(target.head is None for target in changed):
            harm = "it removes a target or an agent"
        reason = f"{harm}, so a person must accept it"
    return msgspec.structs.replace(pull, left_out=reason, measurement_failed=merge.failed)


def find_spoilers(
    members: Sequence[T], is_fit: Callable[[tuple[T, ...]], bool]
) -> dict[T, tuple[T, ...]]:
    """Each member to leave out, with a combination that it spoils. The rest are fit together.

    Every member must be fit alone. Where there is a choice, later members go. `is_fit` installs,
    so it is asked about few combinations.
    """
    kept = tuple(members)
    spoilers = {}
    while not is_fit(kept):
        spoiled = _first_unfit_prefix(kept, is_fit)
        enough = (member for member in reversed(spoiled) if is_fit(_without(kept, member)))
        spoiler = next(enough, spoiled[-1])
        spoilers[spoiler] = spoiled
        kept = _without(kept, spoiler)
    return spoilers


def _first_unfit_prefix(
    members: tuple[T, ...], is_fit: Callable[[tuple[T, ...]], bool]
) -> tuple[T, ...]:
    prefixes = [members[:count] for count in range(2, len(members) + 1)]
    return prefixes[bisect.bisect_left(prefixes, True, key=lambda prefix: not is_fit(prefix))]


def _without(members: tuple[T, ...], member: T) -> tuple[T, ...]:
    return tuple(other for other in members if other != member)
