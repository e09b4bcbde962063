"""Servers, agents and tools in a Python project, read from its source without running it."""
