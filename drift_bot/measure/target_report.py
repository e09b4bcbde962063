"""The one place where a target's entry in the report is assembled."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from drift_bot.block.finding import Finding
from drift_bot.block.model import Block
from drift_bot.block.verdict import Verdict
from drift_bot.conversation.compare import compare_blocks
from drift_bot.conversation.tools import Comparison
from drift_bot.core.config.model import Config, Target
from drift_bot.history.model import Replay
from drift_bot.impact.assess import Unstable, assess
from drift_bot.measure.describe import entry_name, side_of_block
from drift_bot.report.model import Cause, Coverage, Failure, Fix, PackageChange, Side, TargetReport

if TYPE_CHECKING:
    from drift_bot.render.rendering import Rendering


@dataclass(frozen=True)
class Difference:
    """How two sides differ. The blocks are without the values that change on every run."""

    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    base: Block | None = None
    head: Block | None = None
    comparison: Comparison | None = None
    fix: Fix | None = None
    base_rendering: "Rendering | None" = None
    head_rendering: "Rendering | None" = None
    gaps: tuple[str, ...] = ()
    """What was not seen or not compared, as plain sentences."""
    failures: tuple[Failure, ...] = ()

    @classmethod
    def of_blocks(
        cls, base: Block, head: Block, config: Config | None = None, model: str | None = None
    ) -> "Difference":
        """For two saved blocks, of which there are no further samples."""
        comparison = compare_blocks(base, head, config or Config(), model)
        fix: Fix | None = "mends-rule" if comparison.mends_rule else None
        return cls(comparison.verdict, comparison.findings, base, head, comparison, fix)


def target_report(
    name: str,
    target: Target,
    config: Config,
    found: Difference,
    *,
    cause: Cause | None,
    sides: tuple[Side | None, Side | None] | None = None,
    packages: tuple[PackageChange, ...] = (),
    culprits: tuple[str, ...] = (),
    replay: Replay | None = None,
    agents: int = 1,
) -> TargetReport:
    """Without `sides`, each is described from its block alone."""
    base, head = sides or (_side(found.base), _side(found.head))
    impact = None
    if found.base and found.head:
        impact = assess(
            found.base,
            found.head,
            verdict=found.verdict,
            config=config,
            target=target,
            unstable=_how_unstable(head),
        )
    return TargetReport(
        name=name,
        path=target.folder,
        verdict=found.verdict,
        cause=None if found.verdict == "clean" else cause,
        base=base,
        head=head,
        divergence=found.comparison.divergence if found.comparison else None,
        findings=found.findings,
        fix=found.fix,
        packages=packages,
        culprits=culprits,
        canonical_absorbs=found.comparison.canonical_absorbs if found.comparison else None,
        impact=impact,
        replay=replay,
        coverage=_coverage(found, head, agents),
    )


def skipped_report(name: str, target: Target) -> TargetReport:
    return TargetReport(name=name, path=target.folder, verdict="clean", skipped=True)


def remote_report(name: str, target: Target, label: str) -> TargetReport:
    gap = (
        f"{label or target.remote_url} is a remote server, the same on both sides, so this change "
        "cannot alter it. `drift-bot pin --check` and `drift-bot scan` watch it."
    )
    coverage = Coverage(sees="tools", samples=0, not_compared=(gap,))
    report = skipped_report(entry_name(name, label), target)
    return msgspec.structs.replace(report, coverage=coverage, parent=name if label else None)


def _coverage(found: Difference, head: Side | None, agents: int) -> Coverage | None:
    if not (found.head and head):
        return None
    return Coverage(
        sees="requests" if found.head.requests else "tools",
        agents=agents,
        tools=len(found.head.tools),
        requests=len(found.head.requests),
        samples=head.samples,
        not_compared=found.gaps,
    )


def _side(block: Block | None) -> Side | None:
    return side_of_block(block) if block else None


def _how_unstable(side: Side | None) -> Unstable | None:
    if side is None or side.stable is not False:
        return None
    return "per-request" if any(one.every_run for one in side.instabilities) else "per-process"
