"""Comparing all that an agent sends: every request, and every part of each."""
