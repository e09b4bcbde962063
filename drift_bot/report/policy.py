"""The gate and the labels, worked out from what was measured and from the base side's policy."""

from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from drift_bot import __version__
from drift_bot.block.encoding import compact, sha256
from drift_bot.block.finding import Finding
from drift_bot.block.verdict import Verdict, worst
from drift_bot.core.config.model import Config
from drift_bot.core.config.tables import Labels
from drift_bot.report.model import Commits, DependencyEffect, Report, TargetReport, Waiver

_BATCHED: tuple[Verdict, ...] = ("interface", "cosmetic")
# These are `interface` only because nothing worse is proven, so someone must look.
_MAY_BE_REFUSED = "may-be-refused"
_NEVER_BATCHED = (_MAY_BE_REFUSED, "conversation-fails", "agent-gone")
_QUIET: tuple[Verdict, ...] = ("new", "clean")


@dataclass(frozen=True)
class Circumstances:
    """What is known of the pull request, from GitHub and never from the report."""

    security: bool = False
    same_repository: bool = True
    accepted: frozenset[str] = frozenset()
    """Digests from `acceptance_digests` that someone with write access has accepted."""


_ORDINARY = Circumstances()


def build_report(commits: Commits, targets: Iterable[TargetReport], config: Config) -> Report:
    """A new report of these measurements, with its gate decided."""
    decided = _decide_all(tuple(targets), commits, config, _ORDINARY)
    return Report(
        format=1, verdict=_overall(decided), commits=commits, targets=decided, version=__version__
    )


def decide(report: Report, config: Config, circumstances: Circumstances = _ORDINARY) -> Report:
    """The report with its verdicts, labels and gate worked out afresh."""
    targets = _decide_all(report.targets, report.commits, config, circumstances)
    return msgspec.structs.replace(report, verdict=_overall(targets), targets=targets)


def _overall(targets: tuple[TargetReport, ...]) -> Verdict:
    # A report of no targets has shown nothing to be clean.
    return worst([target.verdict for target in targets] or ["error"])


def judged(target: TargetReport) -> DependencyEffect:
    """The part of a target's difference that the dependencies answer for."""
    if target.cause == "source":
        return DependencyEffect(verdict="clean")
    if target.cause == "both" and (effect := target.dependency_effect):
        verdict = worst([effect.verdict, *(finding.verdict for finding in effect.findings)])
        return msgspec.structs.replace(effect, verdict=verdict)
    return DependencyEffect(verdict=_verdict(target), findings=target.findings, fix=target.fix)


def own_faults(target: TargetReport, config: Config) -> tuple[Finding, ...]:
    """The findings that the project's own edit caused, and that `fail-on-source` forbids."""
    if target.cause not in ("source", "both"):
        return ()
    of_dependencies = {finding.digest for finding in judged(target).findings}
    return tuple(
        finding
        for finding in target.findings
        if finding.verdict in config.fail_on_source
        and finding.verdict != "clean"
        and finding.digest not in of_dependencies
    )


def fails_as_source(target: TargetReport, config: Config) -> bool:
    """Whether the project's own edit fails the gate, whatever the dependencies did."""
    if own_faults(target, config):
        return True
    if target.cause != "source":
        return False
    verdict = _verdict(target)
    # An edit that makes the program hang, or need a host, stops it as surely as a crash does.
    ran_on_base = target.base and all(failure.side == "head" for failure in target.failures)
    if verdict == "error" and ran_on_base:
        verdict = "broken"
    return verdict != "clean" and verdict in config.fail_on_source


def may_batch(target: TargetReport) -> bool:
    """Whether the change costs one deploy at most, so that a batch may release it unread."""
    effect = judged(target)
    is_risky = any(finding.rule in _NEVER_BATCHED for finding in effect.findings)
    return effect.verdict in _BATCHED and not is_risky


def acceptance_digests(report: Report, config: Config) -> frozenset[str]:
    """What accepting this report accepts. They are stored in comments, so they never change."""
    return frozenset().union(
        *(_digests(target, report.commits, config) for target in report.targets)
    )


def exit_code(report: Report) -> int:
    """Of a report that `decide` has been through."""
    failed = set()
    for target in report.targets:
        if not target.passes:
            verdict = judged(target).verdict
            failed.add(_verdict(target) if verdict == "clean" else verdict)
    if report.targets and not failed:
        return 0
    return 3 if failed <= {"error"} else 1


def pull_label(report: Report, config: Config) -> str | None:
    """One label for all targets. A fix does not carry another target's drift out of the batch."""
    labels = config.labels
    given = {target.label for target in report.targets}
    in_order = labels.hold, labels.batch, labels.ship_alone
    return next((label for label in in_order if label in given), None)


def _verdict(target: TargetReport) -> Verdict:
    """The stated verdict, or a worse one where the rest of the target contradicts it."""
    verdict = worst([target.verdict, *(finding.verdict for finding in target.findings)])
    if verdict not in _QUIET:
        return verdict
    if target.base and target.head:
        return verdict if target.base.fingerprint == target.head.fingerprint else "interface"
    if target.head:
        return "new" if verdict == "new" else "error"
    return verdict if target.skipped and not target.base and not target.failures else "error"


def _decide_all(
    targets: tuple[TargetReport, ...],
    commits: Commits,
    config: Config,
    circumstances: Circumstances,
) -> tuple[TargetReport, ...]:
    cheap = _within_tolerance(targets, config)
    decided = []
    for target in targets:
        effect = judged(target)
        accepted = _is_accepted(target, commits, config, circumstances.accepted)
        waiver = _waiver(target, config, circumstances, cheap=cheap, accepted=accepted)
        passes = waiver is not None or not _fails(target, config)
        if fails_as_source(target, config):
            waiver, passes = "accepted" if accepted else None, accepted
        separated = target.cause == "both" and target.dependency_effect
        decided.append(
            msgspec.structs.replace(
                target,
                verdict=_verdict(target),
                dependency_effect=effect if separated else None,
                label=_label(target, waiver, config.labels),
                passes=passes,
                waiver=waiver,
            )
        )
    return tuple(decided)


def _waiver(
    target: TargetReport,
    config: Config,
    circumstances: Circumstances,
    *,
    cheap: bool,
    accepted: bool,
) -> Waiver | None:
    """The first reason that applies, in the order of the table in docs/report.md."""
    effect, fails = judged(target), _fails(target, config)
    if effect.verdict in _QUIET and not fails:
        return None if _verdict(target) in _QUIET else "source"
    if _is_shown_to_be_mild(target) and circumstances.security:
        return "security"
    if _is_shown_to_be_mild(target) and effect.fix:
        return "fix"
    if not fails:
        return "fail-on"
    if effect.verdict == "cosmetic" and cheap:
        return "tolerated"
    can_be_pinned = effect.verdict in _BATCHED and not _may_be_refused(target)
    if target.pinned and circumstances.same_repository and can_be_pinned:
        return "pinned"
    return "accepted" if accepted else None


def _fails(target: TargetReport, config: Config) -> bool:
    verdict = judged(target).verdict
    if verdict in ("error", "clean"):
        return verdict == "error"
    failing = config.fail_on_for(target.configured_name)
    # It is `interface` for want of proof. If the provider does refuse it, it is `broken`.
    if _may_be_refused(target) and "broken" in failing:
        return True
    return verdict in failing


def _may_be_refused(target: TargetReport) -> bool:
    return any(finding.rule == _MAY_BE_REFUSED for finding in judged(target).findings)


def _within_tolerance(targets: Iterable[TargetReport], config: Config) -> bool:
    """One deploy pays for every target's cosmetic change, so it is their sum that must be small."""
    if config.tolerate_usd is None:
        return False
    total = 0.0
    for target in targets:
        if judged(target).verdict == "cosmetic" and _fails(target, config):
            if target.impact is None or target.impact.one_off_usd is None:
                return False
            total += target.impact.one_off_usd
    return total < config.tolerate_usd


def _is_shown_to_be_mild(target: TargetReport) -> bool:
    # A target that head removes or renames was not compared.
    if not (target.head and may_batch(target)):
        return False
    effect = judged(target)
    if any(finding.undecided for finding in effect.findings):
        return False
    # With no finding to show for it, an `interface` verdict could be anything.
    return effect.verdict == "cosmetic" or any(f.verdict == "interface" for f in effect.findings)


def _label(target: TargetReport, waiver: Waiver | None, labels: Labels) -> str | None:
    if judged(target).verdict in (*_QUIET, "error") or waiver == "tolerated":
        return None
    if not may_batch(target):
        return labels.hold
    return labels.ship_alone if waiver in ("security", "fix") else labels.batch


def _is_accepted(
    target: TargetReport, commits: Commits, config: Config, accepted: frozenset[str]
) -> bool:
    """A change that was accepted in a target is accepted in an agent of it that shows the same.

    A deeper script may reach agents that were not in the report which somebody accepted.
    """
    if _digests(target, commits, config) <= accepted:
        return True
    if not (target.parent and target.base and target.head):
        return False
    return (
        _digests(msgspec.structs.replace(target, name=target.parent), commits, config) <= accepted
    )


def _digests(target: TargetReport, commits: Commits, config: Config) -> set[str]:
    """Never empty for a target that fails, so that accepting nothing accepts nothing."""
    effect = judged(target)
    if fails_as_source(target, config):
        # The next edit may mend it or break it anew, so only this commit is accepted.
        own = sha256(compact([target.name, "source", commits.pr_head]))[:16]
        return {own} | _dependency_digests(target, effect, commits, config)
    return _dependency_digests(target, effect, commits, config)


def _dependency_digests(
    target: TargetReport, effect: DependencyEffect, commits: Commits, config: Config
) -> set[str]:
    if effect.verdict in _QUIET and not _fails(target, config):
        return set()
    changes = [finding for finding in effect.findings if finding.verdict != "clean"]
    parts: list[object] = [finding.digest for finding in changes]
    explained = any(finding.verdict == effect.verdict for finding in changes)
    if target.head and target.base and not explained:
        parts.append([effect.verdict, target.base.fingerprint, target.head.fingerprint])
    elif not (target.head and target.base):
        parts.append([effect.verdict, target.dependency_digest or commits.pr_head])
    return {sha256(compact([target.name, part]))[:16] for part in parts}
