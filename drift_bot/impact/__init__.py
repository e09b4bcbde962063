"""What a change costs in cache misses, and for how long old tool calls keep arriving."""
