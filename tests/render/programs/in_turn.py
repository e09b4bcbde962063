"""Runs several programs in one process, which then imports each SDK only once."""

import runpy
import sys

for name in sys.argv[1:]:
    runpy.run_module(name, run_name="__main__")
