"""Moved: import from the package."""

# ruff: noqa: F401
# mypy: implicit-reexport

from drift_bot.block.encoding import value_at
from drift_bot.block.model import SYSTEM_KEYS, SYSTEM_ROLES, Request, ScriptedCall
