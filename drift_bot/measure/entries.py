"""Sides and their differences, as entries of the report. `diff` uses this, and runs nothing."""

from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from drift_bot.block import Block, Finding, Verdict
from drift_bot.block.offsets import offset_map
from drift_bot.conversation import Comparison, first_request_digests, part_digests, whole_digest
from drift_bot.core.config.model import Config, Target
from drift_bot.impact.assess import Unstable, assess
from drift_bot.render.rendering import Rendering
from drift_bot.report.model import Cause, Coverage, Fix, Side, TargetReport

if TYPE_CHECKING:
    from drift_bot.measure.observation import Observation


class Difference(Struct, frozen=True):
    """How two sides differ. The blocks are without the values that change on every run."""

    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    base: Block | None = None
    head: Block | None = None
    base_rendering: Rendering | None = None
    head_rendering: Rendering | None = None
    gaps: tuple[str, ...] = ()
    """What was not seen or not compared, as plain sentences."""
    comparison: Comparison | None = None
    fix: Fix | None = None

    @property
    def changes(self) -> list[Finding]:
        """The findings that are more than remarks."""
        return [finding for finding in self.findings if finding.verdict != "clean"]


def target_report(
    name: str,
    target: Target,
    config: Config,
    found: Difference,
    cause: Cause | None,
    sides: tuple[Side | None, Side | None],
    agents: int = 1,
    **other_fields: Any,
) -> TargetReport:
    """Write the report's entry for one difference, with its price."""
    base, head = sides
    impact = coverage = None
    if found.base and found.head:
        unstable: Unstable | None = None
        if head and head.stable is False:
            every_run = any(place.every_run for place in head.instabilities)
            unstable = "per-request" if every_run else "per-process"
        impact = assess(found.base, found.head, found.verdict, config, target, unstable)
    if found.head and head:
        coverage = Coverage(
            sees="requests" if found.head.requests else "tools",
            agents=agents,
            tools=len(found.head.tools),
            requests=len(found.head.requests),
            samples=head.samples,
            not_compared=found.gaps,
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
        canonical_absorbs=found.comparison.canonical_absorbs if found.comparison else None,
        impact=impact,
        coverage=coverage,
        **other_fields,
    )


def side_of_block(block: Block) -> Side:
    """Describe a block for the report, as far as its bytes tell."""
    return Side(
        fingerprint=block.fingerprint,
        bytes=len(block.data),
        content_fingerprint=block.content_fingerprint,
        dialect=block.dialect,
        offset_map=offset_map(block),
        parts=part_digests(block),
        digest=whole_digest(block),
    )


def side_of(side: "Observation", rendering: Rendering | None, block: Block | None) -> Side | None:
    """Describe a measured block. `block` is the rendering's, without its changing values."""
    if not (side.inventory and rendering and block):
        return None
    course = rendering.samples[0].course
    first = first_request_digests(block, with_turns=course.speaks_first) if course.depth else {}
    return replace(
        side_of_block(block),
        depth=course.depth,
        first_request=first,
        stable=None if rendering.sampled_once else rendering.stable,
        samples=len(rendering.samples),
        instabilities=rendering.instabilities,
        runtime=side.inventory.runtime,
        lock=side.plan.recipe.lock,
        package_ecosystem=side.plan.recipe.installer.package_ecosystem,
        locked=side.inventory.locked,
        cached=side.cached,
    )
