"""The gate and the labels, worked out from what was measured and from the base side's policy."""

from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from drift_bot import __version__
from drift_bot.block.encoding import compact, sha256
from drift_bot.block.verdict import Verdict, worst
from drift_bot.core.config.github import Labels
from drift_bot.core.config.model import Config
from drift_bot.report.model import Commits, DependencyEffect, Report, TargetReport, Waiver

_HELD: tuple[Verdict, ...] = ("broken", "breaking", "unstable")
_BATCHED: tuple[Verdict, ...] = ("interface", "cosmetic")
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
    decided = tuple(_decide(target, commits, config, _ORDINARY) for target in targets)
    return Report(
        format=1, verdict=_overall(decided), commits=commits, targets=decided, version=__version__
    )


def decide(report: Report, config: Config, circumstances: Circumstances = _ORDINARY) -> Report:
    """The report with its verdicts, labels and gate worked out afresh."""
    targets = tuple(
        _decide(target, report.commits, config, circumstances) for target in report.targets
    )
    return msgspec.structs.replace(report, verdict=_overall(targets), targets=targets)


def _overall(targets: tuple[TargetReport, ...]) -> Verdict:
    # A report of no targets has shown nothing to be clean.
    return worst(target.verdict for target in targets) if targets else "error"


def judged(target: TargetReport) -> DependencyEffect:
    """The part of a target's difference that the dependencies answer for."""
    if target.cause == "source":
        return DependencyEffect(verdict="clean")
    if target.cause == "both" and (effect := target.dependency_effect):
        verdict = worst([effect.verdict, *(finding.verdict for finding in effect.findings)])
        return msgspec.structs.replace(effect, verdict=verdict)
    return DependencyEffect(verdict=_verdict(target), findings=target.findings, fix=target.fix)


def acceptance_digests(report: Report, config: Config) -> frozenset[str]:
    """What accepting this report accepts. They are stored in comments, so they never change."""
    return frozenset().union(
        *(_digests(target, report.commits, config) for target in report.targets)
    )


def exit_code(report: Report) -> int:
    """Of a report that `decide` has been through."""
    failed = {judged(target).verdict for target in report.targets if not target.passes}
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


def _decide(
    target: TargetReport, commits: Commits, config: Config, circumstances: Circumstances
) -> TargetReport:
    verdict, effect = _verdict(target), judged(target)
    # A target that head removes or renames was not compared, so nothing shows it to be mild.
    alone = _travels_alone(effect, circumstances) if target.head else None
    fails = _fails(effect.verdict, config)
    waiver: Waiver | None = None
    if effect.verdict in _QUIET and not fails:
        waiver = None if verdict in _QUIET else "source"
    elif alone:
        waiver = alone
    elif not fails:
        waiver = "fail-on"
    elif target.pinned and circumstances.same_repository and effect.verdict in _BATCHED:
        waiver = "pinned"
    elif _digests(target, commits, config) <= circumstances.accepted:
        waiver = "accepted"
    return msgspec.structs.replace(
        target,
        verdict=verdict,
        dependency_effect=effect if target.cause == "both" and target.dependency_effect else None,
        label=_label(effect.verdict, alone is not None, config.labels),
        passes=not fails or waiver is not None,
        waiver=waiver,
    )


def _fails(verdict: Verdict, config: Config) -> bool:
    return verdict == "error" or (verdict != "clean" and verdict in config.fail_on)


def _travels_alone(effect: DependencyEffect, circumstances: Circumstances) -> Waiver | None:
    if effect.verdict not in _BATCHED or any(finding.undecided for finding in effect.findings):
        return None
    # With no finding to show for it, an `interface` verdict is not a decided one.
    if effect.verdict == "interface" and all(f.verdict != "interface" for f in effect.findings):
        return None
    if circumstances.security:
        return "security"
    return "fix" if effect.fix else None


def _label(verdict: Verdict, alone: bool, labels: Labels) -> str | None:
    if verdict in _BATCHED:
        return labels.ship_alone if alone else labels.batch
    return labels.hold if verdict in _HELD else None


def _digests(target: TargetReport, commits: Commits, config: Config) -> set[str]:
    """Never empty for a target that fails, so that accepting nothing accepts nothing."""
    effect = judged(target)
    if effect.verdict in _QUIET and not _fails(effect.verdict, config):
        return set()
    changes = [finding for finding in effect.findings if finding.verdict != "clean"]
    parts: list[object] = [finding.digest for finding in changes]
    explained = any(finding.verdict == effect.verdict for finding in changes)
    if target.head and target.base and not explained:
        parts.append([effect.verdict, target.base.fingerprint, target.head.fingerprint])
    elif not (target.head and target.base):
        parts.append([effect.verdict, target.dependency_digest or commits.pr_head])
    return {sha256(compact([target.name, part]))[:16] for part in parts}
