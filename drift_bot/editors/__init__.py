"""Moving packages to other versions, for `hold`, `forecast` and `batch`.

Each gives `relock.relocked` a list of `Edit`s, and gets a scratch commit. There is one editor
module for each ecosystem.
"""
