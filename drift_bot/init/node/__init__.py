"""Servers, agents and tools in a JavaScript or TypeScript project, read from its source."""
