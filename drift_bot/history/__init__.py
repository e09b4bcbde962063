"""Reads a user's logs, to check the stored calls against new tools or to measure traffic.

`survey` and `traffic` hold the entry points. A record goes this way:

    reader -> walker -> extract (with formats, classify and hidden_calls) -> store

`timeline` and `outlook` then work out from the counts when the old shape can be retired.
"""
