"""Waiting for a server by what its processes do, so that the machine's load changes no result."""
