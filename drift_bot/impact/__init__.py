"""What a change costs in cache misses, and for how long old tool calls keep arriving.

Start reading at `assess`. `rules` says how a model's cache behaves, and `layout` shows a request
as that cache sees it. `estimate` finds and prices what is lost once, and `recurring` finds what is
lost on every turn. `prices` turns tokens into dollars, and `model` holds the figures.
"""
