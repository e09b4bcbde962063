"""What a JSON Schema means, and how two of them differ."""
