"""Sides and their differences, as entries of the report."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from drift_bot.block.finding import Finding
from drift_bot.block.model import Block
from drift_bot.block.offsets import offset_map
from drift_bot.block.verdict import Verdict
from drift_bot.conversation.compare import compare_blocks
from drift_bot.conversation.digest import first_request_digests, part_digests, whole_digest
from drift_bot.conversation.tools import Comparison
from drift_bot.core.config.model import Config, Target
from drift_bot.history.model import Replay
from drift_bot.impact.assess import Unstable, assess
from drift_bot.report.model import Cause, Coverage, Failure, Fix, PackageChange, Side, TargetReport

if TYPE_CHECKING:
    from drift_bot.measure.observation import Observation
    from drift_bot.render.rendering import Rendering


def entry_name(target: str, label: str) -> str:
    return f"{target}/{label}" if label else target


def side_of_block(block: Block) -> Side:
    return Side(
        fingerprint=block.fingerprint,
        bytes=len(block.data),
        content_fingerprint=block.content_fingerprint,
        dialect=block.dialect,
        offset_map=offset_map(block),
        parts=part_digests(block),
        digest=whole_digest(block),
    )


def side_of(
    side: "Observation | None", rendering: "Rendering | None", block: Block | None
) -> Side | None:
    """`block` is the rendering's, without the values that change on every run."""
    if not (side and side.inventory and rendering and block):
        return None
    recipe, course = side.plan.recipe, rendering.samples[0].course
    first = first_request_digests(block, with_turns=course.speaks_first) if course.depth else {}
    return msgspec.structs.replace(
        side_of_block(block),
        depth=course.depth,
        first_request=first,
        stable=None if rendering.sampled_once else rendering.stable,
        samples=len(rendering.samples),
        instabilities=rendering.instabilities,
        runtime=side.inventory.runtime,
        lock=recipe.lock,
        package_ecosystem=recipe.installer.files.package_ecosystem,
        locked=side.inventory.locked,
        cached=side.cached,
    )


def entries_of(target: str, side: "Observation") -> dict[str, tuple[Block, Side]]:
    """One side's blocks on their own, by the name of their entries."""
    # Imported here, since `diff` uses this module and renders nothing.
    from drift_bot.render.stability import masked

    entries = {}
    for label, rendering in side.renderings.blocks.items() if side.renderings else ():
        block = masked(rendering)
        described = side_of(side, rendering, block)
        assert described
        entries[entry_name(target, label)] = block, described
    return entries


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


def unread_report(name: str, base: "Observation") -> TargetReport:
    """For a change to files that base was seen not to read."""
    gap = "Head was not run: base's install, build and program read none of the changed files."
    coverage = Coverage(
        sees="requests" if base.plan.target.sees_requests else "tools",
        samples=0,
        not_compared=(gap,),
        contained=base.contained,
        refused=base.refused,
    )
    return msgspec.structs.replace(skipped_report(name, base.plan.target), coverage=coverage)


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
    varies_every_run = any(one.every_run for one in side.instabilities)
    return "per-request" if varies_every_run else "per-process"
