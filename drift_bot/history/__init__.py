"""Reads a user's logs, to check the stored calls against new tools or to measure traffic.

`survey` and `traffic` hold the entry points. In a survey, a record goes this way:

    reader -> extract (with context and formats) -> classify -> store

`timeline` then works out from the counts when the old shape can be retired.
"""
