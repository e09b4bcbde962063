"""Code that runs inside a tree under test: the standard library alone, on Python 3.9 or newer."""
