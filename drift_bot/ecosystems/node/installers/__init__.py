"""One module for each Node installer."""
