"""Revisions and checkouts: the only code that runs git."""
