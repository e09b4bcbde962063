"""A block, and a measured side, in the report's terms."""

from typing import TYPE_CHECKING

import msgspec

from drift_bot.block.model import Block
from drift_bot.block.offsets import offset_map
from drift_bot.conversation.digest import part_digests, whole_digest
from drift_bot.report.model import Side

if TYPE_CHECKING:
    from drift_bot.measure.side import Measured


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


def side_of(measured: "Measured | None", block: Block | None) -> Side | None:
    if not (block and measured and measured.rendering and measured.inventory):
        return None
    return msgspec.structs.replace(
        side_of_block(block),
        stable=measured.rendering.stable,
        samples=len(measured.rendering.samples),
        instabilities=measured.rendering.instabilities,
        runtime=measured.inventory.runtime,
        lock=measured.plan.recipe.lock,
        locked=measured.inventory.locked,
        cached=measured.cached,
    )
