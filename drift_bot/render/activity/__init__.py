"""Waiting for a program by what its processes do, so that the machine's load changes no result."""
