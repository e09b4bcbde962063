"""One module for each source in `core.config.keys.SOURCES`.

Each has `read(program: Program) -> Results`, and is imported only when a target needs it.
"""
