"""What is particular to Python projects, whichever installer they use."""
