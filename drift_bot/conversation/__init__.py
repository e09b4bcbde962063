"""Comparing all that an agent sends: every request, and every part of each."""

# ruff: noqa: F401
# mypy: implicit-reexport

from drift_bot.conversation.digest import (
    first_request_digests,
    part_digests,
    shared_prefix,
    whole_digest,
)
from drift_bot.conversation.requests import compare_blocks
from drift_bot.conversation.tools import Comparison, compare_tools
