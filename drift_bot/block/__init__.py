"""The tool block: its bytes, and what a change to them means. Pure functions only."""
