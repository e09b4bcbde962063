"""A place where a block differs from itself."""

from typing import Literal

import msgspec

InstabilityCause = Literal[
    "set-order", "timestamp", "random-id", "unknown", "date", "working-folder", "commit-id"
]
VaryingPart = Literal["tools", "system", "settings", "instructions"]


class Instability(msgspec.Struct, frozen=True, kw_only=True):
    cause: InstabilityCause
    """`date` and `working-folder` are spotted in one sample; the rest by comparing samples."""
    tool: str | None = None
    pointer: str | None = None
    """Relative to the tool."""
    every_run: bool = False
    """It differs even under one hash seed."""
    examples: tuple[str, ...] = ()
    part: VaryingPart = "tools"
    """`settings` are the model, the output schema, the headers and the cache key."""

    @property
    def is_remark(self) -> bool:
        return self.cause in ("date", "working-folder", "commit-id")
