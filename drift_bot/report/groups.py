"""A report's entries, grouped so that one cause is told once, however many agents it reached."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from drift_bot.block.finding import Finding
from drift_bot.block.verdict import WORST_FIRST, Verdict
from drift_bot.core.config.model import Config
from drift_bot.report.changes import ListedChange, changes_in
from drift_bot.report.model import Failure, TargetReport
from drift_bot.report.policy import fails_as_source, judged


@dataclass(frozen=True, eq=False)
class Group:
    targets: tuple[TargetReport, ...]
    own_edit: bool = False
    """The author's own edit fails the gate, so no package is to be held."""

    @property
    def lead(self) -> TargetReport:
        return self.targets[0]

    @property
    def is_about_source(self) -> bool:
        return self.own_edit or self.lead.cause == "source"

    @cached_property
    def verdict(self) -> Verdict:
        """What the gate judged where that is a drift, or else what the two sides show."""
        verdict = judged(self.lead).verdict
        return self.lead.verdict if verdict == "clean" or self.own_edit else verdict

    def findings_of(self, target: TargetReport) -> Sequence[Finding]:
        """What the dependencies did, unless it is the source that the report is about."""
        return target.findings if self.is_about_source else judged(target).findings

    @cached_property
    def changes(self) -> list[ListedChange]:
        """The first gives the headline."""
        return changes_in([(target, self.findings_of(target)) for target in self.targets])

    @cached_property
    def source_changes(self) -> list[ListedChange]:
        """In a mixed change, those that the gate does not judge."""
        found = []
        for target in self.targets:
            reported = {finding.digest for finding in self.findings_of(target)}
            found.append((target, [one for one in target.findings if one.digest not in reported]))
        return changes_in(found)

    @property
    def leading_changes(self) -> list[ListedChange]:
        return [change for change in self.changes if change.first.verdict == self.verdict]

    @property
    def leading_finding(self) -> Finding | None:
        return self.leading_changes[0].first if self.leading_changes else None

    @property
    def only_closes_extra_keys(self) -> bool:
        leading = self.leading_changes
        return bool(leading) and all(change.first.extra_keys_only for change in leading)

    @property
    def fails_alike(self) -> bool:
        """Both sides stopped at one stage, with one message and one last line."""
        sides = {failure.side for failure in self.lead.failures}
        return len(sides) == 2 and len(set(map(_ending, self.lead.failures))) == 1

    @property
    def was_already_broken(self) -> bool:
        failures = self.lead.failures
        only_base = {failure.side for failure in failures} == {"base"}
        return (only_base or self.fails_alike) and all(failure.own_fault for failure in failures)


def groups_of(targets: Sequence[TargetReport], config: Config) -> list[Group]:
    """What fails comes first, then the worst, then the widest."""
    alike: dict[object, list[Group]] = {}
    for target in targets:
        alone = Group((target,), fails_as_source(target, config))
        alike.setdefault(_cause_and_outcome(alone), []).append(alone)
    groups = []
    for members in alike.values():
        members.sort(key=lambda member: -len(member.lead.findings))
        groups.append(Group(tuple(member.lead for member in members), members[0].own_edit))
    return sorted(groups, key=_rank)


def _cause_and_outcome(alone: Group) -> object:
    target, finding = alone.lead, alone.leading_finding
    # One package, or one failure, in several projects is one cause.
    culprits = target.blame.culprits if target.blame else ()
    cause = frozenset((one.name, one.base, one.head) for one in culprits)
    endings = tuple(map(_ending, target.failures))
    return (
        (cause or endings or target.configured_name, target.cause, alone.own_edit),
        (alone.verdict, target.passes, target.waiver, target.label, target.skipped),
        (finding and finding.rule, endings),
        (target.audience, sees_requests(target), bool(target.base), bool(target.head)),
    )


def _rank(group: Group) -> tuple[object, ...]:
    finding = group.leading_finding
    # Of clean targets, the one that claims least gives the headline.
    claims_more = group.verdict == "clean" and sees_requests(group.lead)
    return (
        group.lead.passes,
        WORST_FIRST.index(group.verdict),
        not (finding and finding.may_be_refused),
        group.lead.skipped,
        claims_more,
        -len(group.targets),
    )


def _ending(failure: Failure) -> tuple[str, str, str]:
    return failure.stage, failure.message, failure.output.strip().rpartition("\n")[2]


def sees_requests(target: TargetReport) -> bool:
    return target.coverage is not None and target.coverage.sees == "requests"


def noun_for(targets: Sequence[TargetReport]) -> str:
    is_one_program = len({target.configured_name for target in targets}) == 1
    return "agent" if is_one_program and any(map(sees_requests, targets)) else "target"
