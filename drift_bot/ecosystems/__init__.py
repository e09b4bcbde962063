"""Each language's lock files, installers, runtime and version rules."""
