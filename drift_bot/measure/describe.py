"""A block, and a measured side, in the report's terms."""

from typing import TYPE_CHECKING

import msgspec

from drift_bot.block.model import Block
from drift_bot.block.offsets import offset_map
from drift_bot.conversation.digest import part_digests, whole_digest
from drift_bot.report.model import Side

if TYPE_CHECKING:
    from drift_bot.measure.measured import Measured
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


def side_of(measured: "Measured", rendering: "Rendering", block: Block) -> Side:
    """`block` is the rendering's, without the values that change on every run."""
    assert measured.inventory
    recipe = measured.plan.recipe
    return msgspec.structs.replace(
        side_of_block(block),
        stable=None if rendering.sampled_once else rendering.stable,
        samples=len(rendering.samples),
        instabilities=rendering.instabilities,
        runtime=measured.inventory.runtime,
        lock=recipe.lock,
        package_ecosystem=recipe.installer.FILES.package_ecosystem,
        locked=measured.inventory.locked,
        cached=measured.cached,
    )


def entries_of(target: str, measured: "Measured") -> dict[str, tuple[Block, Side]]:
    """One side's blocks on their own, by the name of their entries."""
    # Imported here, since `diff` uses this module and renders nothing.
    from drift_bot.render.stability import masked

    entries = {}
    for label, rendering in measured.renderings.blocks.items() if measured.renderings else ():
        block = masked(rendering)
        entries[entry_name(target, label)] = block, side_of(measured, rendering, block)
    return entries
