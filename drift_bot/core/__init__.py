"""Configuration, errors, limits, the process runner and the types that layers share."""
