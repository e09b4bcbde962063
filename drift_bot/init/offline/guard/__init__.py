"""Loaded into a tree's Python and Node, where the system has no network namespaces."""
