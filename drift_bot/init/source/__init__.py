"""A project's source, parsed into one form for Python, JavaScript and TypeScript."""
