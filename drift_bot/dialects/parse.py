"""Moved: import from the package."""

# ruff: noqa: F401
# mypy: implicit-reexport

from drift_bot.dialects.read_block import (
    MAX_DEPTH,
    MAX_REQUESTS,
    MAX_TOOLS,
    has_tools,
    parse_block,
    parse_requests,
    saved_form,
    with_items,
)
