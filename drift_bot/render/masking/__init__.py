"""Finding what differs between runs of one tree, and blanking exactly that. Pure functions."""
