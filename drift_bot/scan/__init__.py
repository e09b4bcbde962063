"""Scans of many repositories: what to scan, what was found, and what to say about it."""
