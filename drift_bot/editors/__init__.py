"""Moving packages to other versions, for `hold`, `forecast` and `batch`.

Each gives `relock.relocked` a list of `Edit`s, and gets a scratch commit. An ecosystem has two
functions here: one applies edits and locks again, and one lists a package's releases.
"""
