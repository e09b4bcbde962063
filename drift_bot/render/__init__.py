"""Running an installed tree to get its tool block."""
