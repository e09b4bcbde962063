"""The gate and the labels, worked out from what was measured and from the base side's config.

A report may come from a job that ran foreign code, so nothing here believes its `passes`, `waiver`
or `label`, and a verdict counts only as far as the rest of the entry bears it out.
"""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from drift_bot import __version__
from drift_bot.block import Verdict, compact, sha256, worst
from drift_bot.core.config.model import Config
from drift_bot.report.model import Commits, DependencyEffect, Report, TargetReport, Waiver

_MILD: tuple[Verdict, ...] = ("interface", "cosmetic")
_NO_DRIFT: tuple[Verdict, ...] = ("new", "clean")
# These are `interface` only because nothing worse is proven, so someone must look.
_NEVER_BATCHED = ("may-be-refused", "conversation-fails", "agent-gone")


class Circumstances(msgspec.Struct, frozen=True):
    """What is known of the pull request, from GitHub and never from the report."""

    security: bool = False
    same_repository: bool = True
    accepted: frozenset[str] = frozenset()
    """Digests from `acceptance_digests` that someone with write access has accepted."""


_ORDINARY = Circumstances()


def build_report(commits: Commits, targets: Iterable[TargetReport], config: Config) -> Report:
    """Make a report of these measurements, with its gate decided."""
    report = Report(format=1, verdict="error", commits=commits, targets=tuple(targets))
    return decide(replace(report, version=__version__), config)


def decide(report: Report, config: Config, circumstances: Circumstances = _ORDINARY) -> Report:
    """Work out a report's verdicts, labels and gate afresh."""
    is_cheap = _within_tolerance(report.targets, config)
    targets = []
    for target in report.targets:
        # Only an acceptance excuses the project's own edit.
        own_edit_fails = fails_as_source(target, config)
        waiver = None
        if not own_edit_fails:
            waiver = _waiver(target, config, circumstances, is_cheap)
        passes = waiver is not None or not (own_edit_fails or _fails(target, config))
        if not passes and _is_accepted(target, report.commits, config, circumstances.accepted):
            waiver = "accepted"
            passes = True
        label = _label(target, waiver, config)
        # A `dependency_effect` counts only where both source and dependencies changed.
        was_told_apart = target.cause == "both" and target.dependency_effect
        effect = judged(target) if was_told_apart else None
        decided = replace(target, verdict=_verdict(target), dependency_effect=effect)
        targets.append(replace(decided, label=label, passes=passes, waiver=waiver))
    # A report of no targets has shown nothing to be clean.
    verdict = worst([target.verdict for target in targets] or ["error"])
    return replace(report, verdict=verdict, targets=tuple(targets))


def exit_code(report: Report) -> int:
    """Give 0 if a decided report passes, 1 if it fails, and 3 if it could not tell."""
    failed = set()
    for target in report.targets:
        if not target.passes:
            # Where the dependencies did nothing, it is the project's own edit that fails.
            verdict = judged(target).verdict
            failed.add(_verdict(target) if verdict == "clean" else verdict)
    if report.targets and not failed:
        return 0
    return 3 if failed <= {"error"} else 1


def pull_label(report: Report, config: Config) -> str | None:
    """Pick one label for all targets. A fix does not carry another's drift out of the batch."""
    given = {target.label for target in report.targets}
    in_order = config.labels.hold, config.labels.batch, config.labels.ship_alone
    return next((label for label in in_order if label in given), None)


def judged(target: TargetReport) -> DependencyEffect:
    """Give the part of a target's difference that the dependencies answer for."""
    if target.cause == "source":
        return DependencyEffect(verdict="clean")
    if target.cause == "both" and (effect := target.dependency_effect):
        verdict = worst([effect.verdict, *(finding.verdict for finding in effect.findings)])
        return replace(effect, verdict=verdict)
    return DependencyEffect(verdict=_verdict(target), findings=target.findings, fix=target.fix)


def fails_as_source(target: TargetReport, config: Config) -> bool:
    """Whether the project's own edit has a verdict that `fail-on-source` forbids."""
    if target.cause not in ("source", "both"):
        return False
    of_dependencies = {finding.digest for finding in judged(target).findings}
    own = {finding.verdict for finding in target.findings if finding.digest not in of_dependencies}
    if target.cause == "source":
        verdict = _verdict(target)
        # An edit that makes the program hang, or need a host, stops it as surely as a crash does.
        ran_on_base = target.base and all(failure.side == "head" for failure in target.failures)
        own.add("broken" if verdict == "error" and ran_on_base else verdict)
    return bool(own.intersection(config.fail_on_source) - {"clean"})


def may_batch(target: TargetReport) -> bool:
    """Whether the change costs one deploy at most, so that it may wait for a batch."""
    effect = judged(target)
    is_risky = any(finding.rule in _NEVER_BATCHED for finding in effect.findings)
    return effect.verdict in _MILD and not is_risky


def is_batchable(report: Report, config: Config) -> bool:
    """Whether a batch may accept this whole report with nobody looking."""
    for target in report.targets:
        # Nobody saw what the update does to a target that it removes.
        is_mild = may_batch(target) and target.head is not None
        if fails_as_source(target, config) or not (is_mild or judged(target).verdict in _NO_DRIFT):
            return False
    return bool(report.targets)


def acceptance_digests(report: Report, config: Config) -> frozenset[str]:
    """Identify all that accepting this report accepts. Comments store these, so they are frozen."""
    each = [target_digests(target, report.commits, config) for target in report.targets]
    return frozenset().union(*each)


def target_digests(target: TargetReport, commits: Commits, config: Config) -> set[str]:
    """Identify one target's change. One that fails always has a digest, or it would be accepted."""

    def digest(*parts: object) -> str:
        return sha256(compact([target.name, *parts]))[:16]

    effect = judged(target)
    digests = set()
    if fails_as_source(target, config):
        # The next edit may mend it or break it anew, so only this commit is accepted.
        digests.add(digest("source", commits.pr_head))
    if effect.verdict in _NO_DRIFT and not _fails(target, config):
        return digests
    changes = [finding for finding in effect.findings if finding.verdict != "clean"]
    digests.update(digest(finding.digest) for finding in changes)
    # A verdict that no finding explains is bound to the dependency files, or else to the bytes.
    if not (target.base and target.head):
        digests.add(digest([effect.verdict, target.dependency_digest or commits.pr_head]))
    elif all(finding.verdict != effect.verdict for finding in changes):
        digests.add(digest([effect.verdict, target.base.fingerprint, target.head.fingerprint]))
    return digests


def _is_accepted(
    target: TargetReport, commits: Commits, config: Config, accepted: frozenset[str]
) -> bool:
    # A deeper script may reach agents that were not in the report which somebody accepted. So a
    # change that was accepted in a target is accepted in an agent of it that shows the same.
    if target.parent and target.base and target.head:
        as_parent = replace(target, name=target.parent)
        if target_digests(as_parent, commits, config) <= accepted:
            return True
    return target_digests(target, commits, config) <= accepted


def _verdict(target: TargetReport) -> Verdict:
    """Give the stated verdict, or a worse one where the rest of the target contradicts it."""
    verdict = worst([target.verdict, *(finding.verdict for finding in target.findings)])
    if verdict not in _NO_DRIFT:
        return verdict
    if target.base and target.head:
        is_same = target.base.fingerprint == target.head.fingerprint
        return verdict if is_same else "interface"
    # With a side missing, only a new target or a skipped one can be free of drift.
    is_new = target.head and verdict == "new"
    was_skipped = target.skipped and not (target.base or target.head or target.failures)
    return verdict if is_new or was_skipped else "error"


def _fails(target: TargetReport, config: Config) -> bool:
    """Whether what the dependencies did fails the gate, unless it is waived."""
    effect = judged(target)
    failing = config.fail_on_for(target.configured_name)
    if effect.verdict in ("error", "clean"):
        return effect.verdict == "error"
    # That is `interface` for want of proof. If the provider does refuse it, it is `broken`.
    may_be_refused = any(finding.may_be_refused for finding in effect.findings)
    return effect.verdict in failing or (may_be_refused and "broken" in failing)


def _waiver(
    target: TargetReport, config: Config, circumstances: Circumstances, is_cheap: bool
) -> Waiver | None:
    """Give the first reason to pass that applies, in the order of the table in docs/report.md."""
    effect = judged(target)
    fails = _fails(target, config)
    if effect.verdict in _NO_DRIFT and not fails:
        return None if _verdict(target) in _NO_DRIFT else "source"
    if circumstances.security and _is_shown_to_be_mild(target):
        return "security"
    if effect.fix and _is_shown_to_be_mild(target):
        return "fix"
    if not fails:
        return "fail-on"
    if effect.verdict == "cosmetic" and is_cheap:
        return "tolerated"
    can_be_pinned = effect.verdict in _MILD and not any(f.may_be_refused for f in effect.findings)
    if target.pinned and circumstances.same_repository and can_be_pinned:
        return "pinned"
    return None


def _within_tolerance(targets: Iterable[TargetReport], config: Config) -> bool:
    """One deploy pays for every target's cosmetic change, so it is their sum that must be small."""
    total = 0.0
    for target in targets:
        if judged(target).verdict == "cosmetic" and _fails(target, config):
            if target.impact is None or target.impact.one_off_usd is None:
                return False
            total += target.impact.one_off_usd
    return config.tolerate_usd is not None and total < config.tolerate_usd


def _is_shown_to_be_mild(target: TargetReport) -> bool:
    effect = judged(target)
    # A target that head removes or renames was not compared.
    if not (target.head and may_batch(target)) or any(f.undecided for f in effect.findings):
        return False
    # With no finding to show for it, an `interface` verdict could be anything.
    return effect.verdict == "cosmetic" or any(f.verdict == "interface" for f in effect.findings)


def _label(target: TargetReport, waiver: Waiver | None, config: Config) -> str | None:
    if judged(target).verdict in (*_NO_DRIFT, "error") or waiver == "tolerated":
        return None
    if not may_batch(target):
        return config.labels.hold
    if waiver in ("security", "fix"):
        return config.labels.ship_alone
    return config.labels.batch
