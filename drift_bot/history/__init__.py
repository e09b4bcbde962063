"""Stored tool calls, checked against a block."""
