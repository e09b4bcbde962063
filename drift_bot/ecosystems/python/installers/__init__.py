"""One module for each Python installer."""
