"""Loaded into the Python and Node processes of a run that cannot be contained."""
