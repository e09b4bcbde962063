"""Find out what a dependency update does to an LLM agent's tool block."""

__version__ = "0.1.0"
