"""Moved: import from the package."""

# ruff: noqa: F401
# mypy: implicit-reexport

from drift_bot.block.finding import WORST_FIRST, Verdict, worst
