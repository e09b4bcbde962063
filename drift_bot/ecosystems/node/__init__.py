"""What is particular to Node projects, whichever installer they use."""
