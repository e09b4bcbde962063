"""The command line. Modules here import their use case late, to keep --help quick."""
