"""Finding what differs between runs of one tree, and blanking exactly that. Pure functions.

Each module builds on the one before: `clock` reads timestamps, `text` masks a string, and
`blocks` whole tool lists and requests.
"""
