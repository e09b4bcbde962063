"""Checkouts, installers and the cache: everything that puts a side on disk."""
