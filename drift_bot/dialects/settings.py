"""Moved: import from the package."""

# ruff: noqa: F401
# mypy: implicit-reexport

from drift_bot.dialects.read_settings import (
    SettingsEntries,
    cache_request,
    earlier_reasoning,
    entries_for,
    settings_of,
    without_usual,
)
