"""The configuration: its tables, and reading them from TOML."""
